"""Intervals and tests count copies, weights and counts by the information that they carry."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import softmax

from gpcal import metrics
from gpcal.plots import ReliabilityDisplay

from support import simulate


def sample(form, seed, n_rows=400, bias=0.0):
    """Arguments of a metric, and the independent weighted observations behind them."""
    rng = np.random.default_rng(seed)
    tied = form in ("ties", "counts", "tiny weights on ties", "survey weights on ties")
    p = rng.choice(np.linspace(0.1, 0.9, 6), n_rows) if tied else rng.uniform(0.05, 0.95, n_rows)
    y, w = (rng.random(n_rows) < p + bias).astype(int), np.ones(n_rows)
    if form == "counts":
        pairs, counts = np.unique(p + 1j * y, return_counts=True)
        return (pairs.imag.astype(int), pairs.real, counts), (y, p, w)
    if form.endswith("copies"):
        w = rng.integers(1, 9, n_rows) if form == "uneven copies" else np.full(n_rows, 5)
        rows = rng.permutation(np.arange(n_rows).repeat(w))
        return (y[rows], p[rows], None), (y, p, w)
    if "weights" in form:
        w = rng.uniform(500, 1500, n_rows) if "survey" in form else w / n_rows
    return (y, p, w), (y, p, w)


every_form = pytest.mark.parametrize(
    "form",
    [
        *("copies", "uneven copies", "survey weights", "tiny weights"),
        *("ties", "counts", "tiny weights on ties", "survey weights on ties"),
    ],
)


@every_form
def test_an_interval_is_as_wide_as_the_standard_error_says(form):
    (y, p, w), (labels, q, weights) = sample(form, 0)
    errors = (q > 0.5) != labels
    deviation = np.linalg.norm(weights * (errors - np.average(errors, weights=weights)))
    _, low, high = metrics.bootstrap_interval(y, p, metric=metrics.error_rate, sample_weight=w)
    assert high - low == pytest.approx(2 * 1.645 * deviation / weights.sum(), rel=0.12)


@every_form
@pytest.mark.slow
def test_the_calibration_test_keeps_its_level_and_its_power(form):
    def alarms(n_samples, bias=0.0):
        samples = (sample(form, seed, bias=bias)[0] for seed in range(n_samples))
        options = {"n_resamples": 39, "target": "positive_class", "n_bins": 5}
        tests = (metrics.calibration_test(y, p, sample_weight=w, **options) for y, p, w in samples)
        return np.mean([test.p_value <= 0.1 for test in tests])

    assert 0.02 <= alarms(100) <= 0.19  # three standard errors
    assert alarms(10, bias=0.15) >= 0.9


@every_form
def test_the_diagram_and_the_debiased_error_count_observations(form):
    (y, p, w), (labels, q, weights) = sample(form, 0, bias=0.1)
    options = {"n_bins": 1, "target": "positive_class", "sample_weight": w}
    n_rows = weights.sum() ** 2 / (weights**2).sum()
    promised, observed = (np.average(values, weights=weights) for values in (q, labels))
    display = ReliabilityDisplay.from_predictions(y, p, **options)
    width = 2 * 1.645 * np.sqrt(promised * (1 - promised) / n_rows)
    assert (display.chance_high - display.chance_low).item() == pytest.approx(width, rel=0.06)
    expected = (observed - promised) ** 2 - observed * (1 - observed) / (n_rows - 1)
    debiased = metrics.expected_calibration_error(y, p, p=2, form="debiased", **options)
    assert debiased**2 == pytest.approx(expected)


def test_a_crowd_at_a_saturated_score_is_not_one_observation():
    y, p, _ = sample("copies", 0)[0]
    y, p = np.append(y, np.ones(8000, int)), np.append(p, np.ones(8000))
    estimate, low, high = metrics.bootstrap_interval(y, p, metric=metrics.error_rate)
    assert high - low < 0.5 * estimate


def test_the_calibration_test_holds_no_copy_of_its_input():
    z, y = simulate(8000, 500)
    p = softmax(z, axis=1).astype(np.float32)
    tracemalloc.start()
    try:
        result = metrics.calibration_test(y, p, n_resamples=50)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < p.nbytes / 2
    assert result.p_value > 0.01
