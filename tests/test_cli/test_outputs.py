"""What the commands leave on the disk and on the terminal."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from gpcal._utils.files import write_atomically

TABLE = "score,label\n0.1,0\n0.4,1\n0.6,0\n0.9,1\n"


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_model(gp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scores.csv").write_text(TABLE)
    gp("fit scores.csv --method temperature -o model.json")


@pytest.mark.parametrize(
    "line",
    [
        "fit scores.csv -o",
        "adapt model.json --class-prior 0.1 -o",
        "export model.json -o",
        "compare scores.csv --methods none --n-splits 2 --report",
    ],
)
@pytest.mark.slow
def test_a_table_is_never_replaced_by_something_else(gp, line, monkeypatch):
    monkeypatch.setattr("gpcal._cli._report.draw", lambda *arguments: [(Figure((1, 1)), "")])
    Path("other.csv").write_text(TABLE)
    assert "would be lost" in gp(f"{line} other.csv", status=1).err
    assert Path("other.csv").read_text() == TABLE
    for _ in range(2):  # What a command wrote itself, it may replace.
        gp(f"{line} own.csv")


def test_an_unknown_suffix_is_no_export(gp):
    assert "End its name in .onnx, .py" in gp("export model.json -o model.sq1", status=1).err
    assert not Path("model.sq1").exists()


def test_a_draft_is_as_private_as_its_target():
    Path("private").touch(0o600)
    with write_atomically("private") as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_a_command_that_is_stopped_leaves_no_draft():
    Path("many.csv").write_text("score\n" + "0.5\n" * 10**6)
    before = set(os.listdir())
    line = "-m gpcal apply model.json many.csv -o out.jsonl"
    with subprocess.Popen([sys.executable, *line.split()]) as process:
        while process.poll() is None and set(os.listdir()) == before:
            time.sleep(0.01)
        process.terminate()
    assert (process.returncode, set(os.listdir())) == (128 + signal.SIGTERM, before)


def test_an_error_in_writing_names_the_file(gp):
    assert (
        "/dev/full: No space left" in gp("apply model.json scores.csv -o /dev/full", status=1).err
    )


def test_control_characters_never_reach_the_terminal(gp):
    Path("odd.csv").write_text(
        "score,label,s\x1b[2J\n0.1,0,a\x1b[2J\n0.4,1,b\x9b\n0.9,1,b\n", "utf-8"
    )
    printed = [
        *gp("evaluate odd.csv --by s\x1b[2J"),
        *gp("fit odd.csv --by s\x1b[2J -o m\x1b.json"),
        *gp("evaluate no\x1b[2J.csv", status=1),
    ]
    assert not {"\x1b", "\x9b"} & set("".join(printed))
    assert "no\\x1b[2J.csv" in printed[-1]
