"""The package as a whole: its import and its demo."""

import os
import re
import sys
import tomllib
from itertools import chain
from pathlib import Path

import matplotlib.image
import pytest
from packaging.requirements import Requirement
from threadpoolctl import threadpool_info, threadpool_limits

import gpcal
from gpcal._cli import main

from support import ROOT, run_python, simulate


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
    calibrator = gpcal.GPCalibration(logits=True)
    with threadpool_limits(2):
        before = threadpool_info()
        calibrator.fit(*simulate())
        assert threadpool_info() == before


def test_every_public_name_loads():
    assert all(getattr(gpcal, name).__doc__ for name in gpcal.__all__)
    assert not hasattr(gpcal, "GPCalibrator")


@pytest.mark.slow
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


def test_a_users_own_folders_keep_working(tmp_path):
    for package in ("experiments", "classifiers"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "run1.py").write_text("print('mine')")
        # As installed, ours is a regular package, which Python prefers to a plain folder.
        installed = {**os.environ, "PYTHONPATH": str(Path(gpcal.__file__).parents[1])}
        assert run_python("-m", f"{package}.run1", cwd=tmp_path, env=installed).stdout == "mine\n"


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = chain(project["dependencies"], *project["optional-dependencies"].values())
    declared = {Requirement(line).name.replace("-", "_") for line in lines}
    modules = {"scikit_learn": "sklearn", "pillow": "PIL", "ppi_python": "ppi_py"}
    declared = {modules.get(name, name) for name in declared}
    ours, imported = {"gpcal", "classifiers", "experiments"}, set()
    for path in chain(*((Path(gpcal.__file__).parents[1] / own).rglob("*.py") for own in ours)):
        imports = r"^ *(?:import (\w+)[\w.]*(?: as \w+)?$|from (\w+)[\w.]* import )"
        imported.update(*re.findall(imports, path.read_text(encoding="utf-8"), re.MULTILINE))
    assert imported - declared - ours - sys.stdlib_module_names == {""}


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.15"])
def test_no_allowed_install_pairs_numpy_1_with_a_pyarrow_that_fails_on_it(python):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pair, needs = (
        {"numpy": "1.26.4", "pyarrow": "26.0.0"},
        map(Requirement, project["dependencies"]),
    )
    applying = [n for n in needs if not n.marker or n.marker.evaluate({"python_version": python})]
    assert not all(pair[need.name] in need.specifier for need in applying if need.name in pair)


def test_an_extra_that_brings_gpflow_states_its_limit_on_numpy():
    # Otherwise pip settles on NumPy 2 first, and then backtracks through every other package.
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = {name: "\n".join(lines) for name, lines in project["optional-dependencies"].items()}
    with_gpflow = [name for name, text in extras.items() if "gpflow" in text]
    assert "experiments" in with_gpflow
    assert [name for name in with_gpflow if "numpy<2" not in extras[name]] == []
