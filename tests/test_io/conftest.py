import json

import pytest

from gpcal._cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, checks its status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        got, printed = main(line.split()), capsys.readouterr()
        assert got == status, printed.err
        return printed

    return run


@pytest.fixture
def evaluate(command, monkeypatch):
    """The estimate of each metric, for a file and options."""
    monkeypatch.setattr("gpcal._cli._evaluate.count_resamples", lambda n_rows: 5)
    monkeypatch.setattr("gpcal._cli._verdict.count_resamples", lambda n_rows: 5)

    def run(line):
        figures = json.loads(command(f"evaluate {line} --json").out)["measures"]
        return {name: interval["estimate"] for name, interval in figures.items()}

    return run
