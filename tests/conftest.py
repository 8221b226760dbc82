import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from support import CALIBRATORS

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


@pytest.fixture(params=CALIBRATORS)
def make(request):
    """The constructor of each calibrator in turn."""
    return CALIBRATORS[request.param]
