"""The package as a whole: its import and its demo."""

import re

import matplotlib.image
from threadpoolctl import threadpool_info

import gpcal
from gpcal._cli import main

from support import run_python, simulate


def test_import_and_use_are_light_and_leave_global_state_alone():
    run_python(
        "-c",
        """
import os, sys, warnings
import numpy as np

def state():
    return np.geterr(), list(warnings.filters), dict(os.environ), str(np.random.get_state())

before = state()
import gpcal
assert state() == before

import sklearn.calibration, sklearn.linear_model  # these set a few filters of their own
before = state()
from gpcal import *
GPCalibration(random_state=None).fit([0.2, 0.9, 0.6], [0, 1, 0]).predict_interval([0.5])
assert state() == before
assert not {"tensorflow", "torch", "matplotlib"} & set(sys.modules)
""",
    )


def test_a_fit_gives_blas_its_threads_back():
    before = threadpool_info()
    gpcal.GPCalibration(logits=True).fit(*simulate())
    assert threadpool_info() == before


def test_every_public_name_loads():
    assert all(getattr(gpcal, name).__doc__ for name in gpcal.__all__)
    assert not hasattr(gpcal, "GPCalibrator")


def test_the_demo_shows_an_improvement_and_draws_it(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path / "new")]) == 0
    printed = capsys.readouterr().out
    before, after = (
        float(re.search(rf"{name} +([\d.]+)", printed)[1])
        for name in ("Uncalibrated", "GP calibration")
    )
    assert after < before / 2
    assert matplotlib.image.imread(tmp_path / "new" / "reliability.png").std() > 0.1
    assert "Recommendation: gp" in (tmp_path / "new" / "report.html").read_text(encoding="utf-8")


def test_the_demo_reports_a_folder_that_it_cannot_make(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["demo", "--out", str(tmp_path / "file")]) == 1
    assert "Choose another folder" in capsys.readouterr().err
