"""Scheduled runs lose nothing: when two start at once, when one is killed, or after a new model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit

import gpcal
from gpcal._cli import main
from gpcal._io.ledger import Ledger, open_ledger

from support import data_folder

RNG = np.random.default_rng(1)
U, INCOME = 1.5 * RNG.normal(size=4000) - 1, RNG.lognormal(10.5, 0.5, 4000).round()
TABLE = pd.DataFrame({"id": np.arange(4000) + 500, "score": expit(U), "income": INCOME})
TABLE["channel"] = RNG.choice(["<b>web</b>", "branch"], 4000)
TABLE["label"] = 1 * (RNG.random(4000) < expit(U - np.log(INCOME) + 10.5))
OLD_JOBS = sorted(Path(__file__).parents[1].glob("release/*/job"))
# It dies without any cleanup, at that call of a step that makes something last.
KILLED = """
import os, sys
from gpcal._cli import main
from gpcal._io.ledger import Ledger

steps = iter(range(int(sys.argv[1]), -1, -1))
def dying(step):
    return lambda *arguments: step(*arguments) if next(steps) else os._exit(137)
os.replace, Ledger.commit = dying(os.replace), dying(Ledger.commit)
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, gp):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["fitted", "a", "b", "c"]):
        TABLE[1000 * number : 1000 * (number + 1)].to_csv(f"{name}.csv", index=False)
    gp("fit fitted.csv --features income channel -o model.json")


def start(line, *before):
    command = [sys.executable, *(before or ["-m", "gpcal"]), *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(run):
    run.communicate(timeout=120)
    return run.returncode


def at_once(held, *lines):
    """Start the runs, and let them go only when all of them wait for the same file."""
    with open_ledger(held, print, to_write=True):
        runs = [start(line) for line in lines]
        for run in runs:
            assert "Waiting for another run" in run.stderr.readline()
    return [finish(run) for run in runs]


def n_rows(path):
    found = gpcal.load(path)
    if isinstance(found, gpcal.CalibrationMonitor):
        return found.n_rows_
    return int(found.summary().split(" rows")[0].split()[-1].replace(",", ""))


def n_new(gp, line, status=0):
    return json.loads(gp(f"{line} --json", status=status).out)["n_new"]


JOBS = pytest.mark.parametrize(
    ("command", "result", "n_before"),
    [("update", "model.json", 1000), ("monitor", "model.monitor.json", 0)],
)


@pytest.mark.slow
@JOBS
def test_runs_at_once_take_turns(command, result, n_before):
    assert at_once(result, *(f"{command} model.json {name}.csv" for name in "aba")) == [0, 0, 0]
    assert n_rows(result) == n_before + 2000


@pytest.mark.slow
@JOBS
def test_a_kill_at_any_step_leaves_the_file_and_its_ledger_agreeing(gp, command, result, n_before):
    gp(f"{command} model.json a.csv")
    for n_steps in range(10):
        status = finish(start(f"{command} model.json b.csv", "-c", KILLED, str(n_steps)))
        if status == 0:
            break
        assert (status, n_rows(result)) == (137, n_before + 1000)
    assert n_steps >= 3
    assert n_rows(result) == n_before + 2000
    assert [n_new(gp, f"{command} model.json {name}.csv") for name in "abc"] == [0, 0, 1000]


@JOBS
def test_a_full_disk_after_the_ledger_was_written_loses_no_row(
    gp, monkeypatch, command, result, n_before
):
    def commit_and_fail(ledger, commit=Ledger.commit):
        commit(ledger)
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "commit", commit_and_fail)
        gp(f"{command} model.json a.csv", status=1)
    assert n_new(gp, f"{command} model.json a.csv") == 1000
    assert n_rows(result) == n_before + 1000


def test_one_command_undoes_an_update(gp):
    assert "no update to undo" in gp("undo model.json", status=1).err
    gp("update model.json a.csv")
    before = Path("model.json").read_bytes()
    assert "gpcal undo model.json" in gp("update model.json b.csv").err
    gp("update model.json b.csv")  # This changes nothing, so the earlier model is still kept.
    gp("undo model.json")
    assert Path("model.json").read_bytes() == before
    assert "no update to undo" in gp("undo model.json", status=1).err
    assert [n_new(gp, f"update model.json {name}.csv") for name in "ab"] == [0, 1000]
    gp("fit c.csv -o model.json")
    assert "no update to undo" in gp("undo model.json", status=1).err
    assert n_new(gp, "update model.json a.csv") == 1000


def test_an_update_into_another_file_may_be_moved_into_place(gp):
    gp("update model.json a.csv -o next.json")
    assert (n_rows("model.json"), n_new(gp, "update next.json a.csv")) == (1000, 0)
    os.replace("next.json", "model.json")
    assert [n_new(gp, f"update model.json {name}.csv") for name in ("fitted", "a")] == [0, 0]


def test_a_damaged_ledger_is_named_with_a_remedy(gp):
    Path("model.json.ledger").write_text("no database, and longer than its header " * 9)
    assert "If you delete it" in gp("update model.json a.csv", status=1).err
    Path("model.json.ledger").unlink()
    gp("update model.json a.csv")


def test_a_level_adds_up_over_updates_and_is_not_shipped_until_it_has_five_rows(gp):
    rows = TABLE[1000:1400].copy()
    rows.loc[rows.index[::50], "channel"] = "kiosk"
    is_named = []
    for first in range(0, 400, 100):
        rows[first : first + 100].to_csv("few.csv", index=False)
        gp("update model.json few.csv")
        is_named.append("kiosk" in Path("model.json").read_text())
    assert is_named == [False, False, True, True]


@pytest.mark.parametrize(
    "change",
    [
        "update model.json c.csv",
        "fit c.csv --features income channel -o model.json",
        "fit c.csv --method platt -o model.json",
        "adapt model.json --class-prior 0.33 -o other.json",
    ],
)
def test_the_history_goes_on_with_any_other_model(gp, change):
    TABLE[1000:2000].assign(label=1).to_csv("a.csv", index=False)
    gp("monitor model.json a.csv", status=3)
    before = gpcal.load("model.monitor.json").history_
    gp(change)
    model = "other.json" if "other" in change else "model.json"
    line = f"monitor {model} b.csv --state model.monitor.json"
    assert "The model has changed" in gp(line).err
    assert "The model has changed" not in gp(line).err
    monitor = gpcal.load("model.monitor.json")
    assert (monitor.n_rows_, monitor.restarts_, monitor.alarm_) == (2000, [1000], None)
    assert monitor.history_["evidence"].max() >= min(before["evidence"].max(), 20)


@pytest.mark.parametrize("job", OLD_JOBS, ids=lambda job: job.parent.name)
def test_a_job_of_a_release_goes_on(gp, job):
    shutil.copytree(job, "old")
    watched = pd.read_csv("old/watched.csv", dtype=str)
    more = watched[:150].assign(
        id=range(2000, 2150), logit=watched["logit"].astype(float)[:150] + 0.01
    )
    pd.concat([watched, more]).to_csv("grown.csv", index=False)
    shown = [gp(f"monitor old/model.json {name}.csv").out for name in ("grown", "old/watched")]
    assert shown == ["No alarm in 550 rows.\n"] * 2
    assert n_new(gp, "update old/model.json grown.csv") == 550


@pytest.mark.parametrize(
    ("income", "words"), [(100 * INCOME, "far above the fit's range"), (np.nan, "is empty in 100%")]
)
def test_a_broken_column_is_reported_without_labels_and_is_not_learned(gp, income, words):
    broken = TABLE.assign(income=income)[1000:2000]
    broken.assign(label=None).to_csv("pending.csv", index=False)
    broken.to_csv("broken.csv", index=False)
    assert words in gp("monitor model.json pending.csv", status=4).out
    assert words in gp("apply model.json pending.csv -o out.csv").err
    assert words in "".join(gp("check-shift model.json pending.csv"))
    assert "--force" in gp("update model.json broken.csv", status=1).err
    assert n_new(gp, "update model.json broken.csv --force") == 1000


def test_the_report_tells_the_whole_history_and_keeps_text_as_text(gp):
    rows = TABLE[1000:2500].assign(date=pd.date_range("2026", periods=1500, freq="h"))
    rows.assign(label=rows["label"].where(rows["channel"] == "branch", 1)).to_csv(
        "a.csv", index=False
    )
    rows.assign(label=None).to_csv("pending.csv", index=False)
    gp("monitor model.json pending.csv --report page.html --plot plot.png")
    assert "No alarm in 0 rows" in Path("page.html").read_text()
    alarm = gp("monitor model.json a.csv", status=3).out.split(" Since")[0]
    gp("fit fitted.csv --features channel -o model.json")
    gp("monitor model.json c.csv --report page.html")
    page = Path("page.html").read_text()
    for text in (
        alarm,
        "No alarm in 1,000 rows since",
        "&lt;b&gt;web",
        "<img",
        "1,000 rows are new",
    ):
        assert text in page
    assert "<b>" not in page


@pytest.mark.slow
def test_two_years_of_real_inspections(gp):
    """Failures are known at once, and passes a month later. In year 2, more licences fail."""
    rows = pd.read_parquet(data_folder() / "features" / "inspections_forest.parquet")
    rng = np.random.default_rng(0)
    rows = rows.iloc[rng.permutation(len(rows))[:29000]].rename(columns={"InspType_g": "kind"})
    month = np.maximum(np.arange(29000) // 1000 - 5, -1)
    is_drifted = (month >= 14) & (rows["kind"] == "License") & (rng.random(29000) < 0.25)
    rows = rows[["score", "kind"]].assign(
        id=[f"inspection-{n}" for n in rng.permutation(29000)],
        label=rows["label"].mask(is_drifted, 1),
        date=pd.PeriodIndex.from_ordinals(660 + month, freq="M").to_timestamp(),
    )
    rows[month < 0].to_csv("fitted.csv", index=False)
    gp("fit fitted.csv --features kind -o model.json")

    def extract(now):
        """The last six months, sorted by id."""
        is_known = (month < now) | (rows["label"] == 1)
        known = rows.assign(label=rows["label"].astype(object).where(is_known))
        known[(month <= now) & (month > now - 6)].sort_values("id").to_csv("x.csv", index=False)

    watch, alarms = "monitor model.json x.csv", {}
    for now in range(1, 25):
        extract(now)
        if now == 6:
            assert at_once("model.monitor.json", watch, watch) == [0, 0]
        if now == 9:
            assert finish(start(watch, "-c", KILLED, "2")) == 137
        status = main(watch.split())
        if now == 3:
            assert main(watch.split()) == 0
        monitor = gpcal.load("model.monitor.json")
        assert monitor.n_rows_ == 1000 * now
        assert status == (3 if monitor.alarm_ else 0)
        if status:
            alarms[now] = monitor.summary()
            gp("update model.json x.csv")
    assert 14 < min(alarms) <= 17
    assert "kind is License" in alarms[min(alarms)].replace("'", "")
    assert "too low" in alarms[min(alarms)]
    assert_array_equal(monitor.restarts_, [1000 * now for now in alarms if now < 24])
    assert monitor.alarm_ is None
