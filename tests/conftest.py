import os
import sqlite3  # noqa: F401  Once TensorFlow is loaded, its own SQLite, without EXP, would be used.
from pathlib import Path

# The workers already fill the cores, and the libraries' idle threads would spin against them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from support import CALIBRATORS, marks_of

ALLOWED_SKIP = "array_api"  # scikit-learn's checks of the array API do not concern gpcal.
collect_ignore = ["test_censored/against_scikit_survival.py"]  # CI runs it by its name.

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=12,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=[pytest.param(name, marks=marks_of(name)) for name in CALIBRATORS])
def make(request):
    """The constructor of each calibrator in turn."""
    return CALIBRATORS[request.param]


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail every test that would skip, also for want of GPCAL_DATA",
    )


def pytest_runtest_logreport(report):
    """CI lists the tests that its first run passed, so that its second need not repeat them."""
    is_passed = report.when == "call" and report.passed and "PYTEST_XDIST_WORKER" not in os.environ
    if is_passed and (path := os.environ.get("LIST_PASSED_TESTS")):
        with open(path, "a", encoding="utf-8") as file:
            print(report.nodeid, file=file)


def pytest_collection_modifyitems(items):
    if path := os.environ.get("LEAVE_OUT_TESTS"):
        passed = set(Path(path).read_text(encoding="utf-8").splitlines())
        items[:] = [item for item in items if item.nodeid not in passed]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


def _fail_if_skipped(report, config):
    if not config.getoption("--no-skips") or not report.skipped or hasattr(report, "wasxfail"):
        return report
    if ALLOWED_SKIP not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"It must not skip: {report.longrepr}"
    return report
