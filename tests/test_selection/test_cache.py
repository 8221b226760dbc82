"""A cache gives old results only for the same code."""

import json
import shutil
from pathlib import Path

import pytest

import gpcal
from gpcal import cross_validate

from support import run_python, simulate

SCRIPT = """
import sys
import numpy as np
import gpcal, helper

POWER = 1.0

class Mine(gpcal.Calibrator):
    floor = 0.01

    def _fit_map(self, log_probabilities, labels, weights):
        if "x" not in {"a", "b", "c"}:
            print("fitted", file=sys.stderr)

    def _apply_map(self, log_probabilities):
        return np.exp(POWER * helper.scale() * log_probabilities) + self.floor

def first(labels, p):
    return p[:, 0].mean()

scores, labels = np.linspace(0.1, 0.8, 40), np.arange(40) % 2
result = gpcal.cross_validate(scores, labels, Mine(), measures=[first], n_splits=1, cache="cache")
print(result.table["first"].item())
"""
EDITS = [
    ("POWER = 1.0", "POWER = 2.0"),
    ("0.01", "0.1"),
    ("np.exp(", "np.exp2("),
    (".mean()", ".max()"),
]


@pytest.mark.slow
def test_an_edit_is_noticed_and_a_new_process_is_not(tmp_path):
    def run(script, scale=1):
        (tmp_path / "helper.py").write_text(f"def scale():\n    return {scale}\n")
        (tmp_path / "script.py").write_text(script)
        done = run_python("-B", "script.py", cwd=tmp_path)
        return json.loads(done.stdout), "fitted" in done.stderr

    value, _ = run(SCRIPT)
    assert run("# A comment moves every line.\n" + SCRIPT) == (value, False)
    assert run(SCRIPT, scale=3)[0] != value


@pytest.mark.parametrize("edit", EDITS, ids=str)
def test_an_edit_in_a_notebook_is_noticed(edit, tmp_path, monkeypatch):
    def run(script):
        cells = {"__name__": "__main__"}
        exec(script.replace(", helper", "").replace("helper.scale()", "1"), cells)
        return cells["result"].table["first"].item()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gpcal._registry.SUBCLASSES", {})
    assert run(SCRIPT) != run(SCRIPT.replace(*edit))


def test_lambdas_are_told_apart(tmp_path):
    def run(value):
        options = {"measures": {"m": lambda y, p: value}, "n_splits": 1, "cache": tmp_path}
        return cross_validate(*simulate(), "none", logits=True, **options).table["m"].item()

    assert [run(1), run(2), run(1)] == [1, 2, 1]
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.slow
def test_a_change_anywhere_in_gpcal_is_noticed(tmp_path):
    shutil.copytree(Path(gpcal.__file__).parent, tmp_path / "gpcal")
    script = """
import gpcal
rows = [0.2, 0.9, 0.7, 0.6] * 9, [0, 1, 0, 1] * 9
result = gpcal.cross_validate(*rows, "temperature", split=[True] * 18 + [False] * 18, cache="cache")
print(result.table["log_loss"].item())
"""
    before = run_python("-B", "-c", script, cwd=tmp_path).stdout
    with open(tmp_path / "gpcal" / "_numerics" / "temperature.py", "a", encoding="utf-8") as file:
        file.write("fit_log_beta = lambda *_, **__: 2.0\n")
    assert run_python("-B", "-c", script, cwd=tmp_path).stdout != before
