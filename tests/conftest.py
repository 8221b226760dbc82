import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from support import CALIBRATORS, NO_DATA, marks_of

# Real data is not distributed, and scikit-learn's checks of the array API do not concern gpcal.
ALLOWED_SKIPS = (NO_DATA, "array_api")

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
        help="fail every test that would skip, except for want of GPCAL_DATA",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


def _fail_if_skipped(report, config):
    if not config.getoption("--no-skips") or not report.skipped or hasattr(report, "wasxfail"):
        return report
    if not any(reason in str(report.longrepr) for reason in ALLOWED_SKIPS):
        report.outcome, report.longrepr = "failed", f"It must not skip: {report.longrepr}"
    return report
