"""`predict_log_proba`."""

import numpy as np
import pytest
from scipy.special import log_softmax

from gpcal import GPCalibration, NoCalibration, TemperatureScaling

from support import simulate


@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_is_the_logarithm_and_finite_but_for_masks(make, n_classes):
    logits, labels = simulate(100, n_classes)
    fitted = make(logits=True).fit(logits, labels)
    for own in (
        fitted,
        fitted.with_class_prior(np.arange(1, n_classes + 1) * 2 / (n_classes**2 + n_classes)),
    ):
        np.testing.assert_allclose(
            own.predict_log_proba(logits), np.log(own.predict_proba(logits)), atol=1e-12
        )
    extreme = 1e6 * logits[:5]
    extreme[0, 0] = -np.inf
    np.testing.assert_array_equal(np.isfinite(fitted.predict_log_proba(extreme)), extreme > -np.inf)


@pytest.mark.parametrize("kind", [TemperatureScaling, NoCalibration])
def test_it_is_accurate_where_the_probability_underflows_or_rounds_to_one(kind):
    fitted = kind(logits=True).fit(*simulate(100, 3))
    temperature = getattr(fitted, "temperature_", 1)
    logits = temperature * np.array([[0, -5000, -9000], [0, -50, -9000]])
    logs = fitted.predict_log_proba(logits)
    np.testing.assert_allclose(logs[:, 1:], log_softmax(logits / temperature, axis=1)[:, 1:])
    assert logs[1, 0] == pytest.approx(-np.exp(-50), rel=1e-9, abs=0)


def test_it_follows_subgroups_and_the_class_axis():
    logits, labels = simulate(400, 3)
    maps, sites = logits.reshape(100, 4, 3).transpose(0, 2, 1), np.arange(100) % 2
    maps[sites == 1] *= 3
    fitted = GPCalibration(logits=True, class_axis=1).fit(maps, labels.reshape(100, 4), None, sites)
    for levels in (sites, np.full(100, 7)):
        expected = np.log(fitted.predict_proba(maps, levels))
        np.testing.assert_allclose(fitted.predict_log_proba(maps, levels), expected, atol=1e-12)
