"""With two classes, the defaults notice a rate that is off, and certain scores decide nothing."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from gpcal import NoCalibration, cross_validate, metrics, plots

# At 0.3 the event occurs in 40% of the rows, and at 0.7 in 80%: the top label's errors cancel.
RISKS = np.repeat([0.3, 0.7], 10)
OUTCOMES = np.concatenate([np.arange(10) < 4, np.arange(10) < 8]).astype(int)


@pytest.mark.parametrize("name", ["ece", "mce", "smooth_ece"])
def test_errors_on_the_two_sides_of_a_half_do_not_cancel(name):
    metric = metrics.METRICS[name]
    assert metric(OUTCOMES, RISKS) == pytest.approx(0.1)
    assert metric(OUTCOMES, RISKS, target="top_label") == pytest.approx(0, abs=1e-9)
    assert metric(np.tile(OUTCOMES, (3, 1)).T, np.tile(RISKS, (3, 1)).T) == pytest.approx(0.1)


def test_plots_scorers_and_comparisons_judge_the_positive_class():
    assert plots.ReliabilityDisplay.from_predictions(OUTCOMES, RISKS).ece == pytest.approx(0.1)
    scorer = metrics.scorer(metrics.expected_calibration_error)
    assert scorer(NoCalibration().fit(RISKS, OUTCOMES), RISKS, OUTCOMES) == pytest.approx(-0.1)
    rows = np.append(0.5, RISKS), np.append(0, OUTCOMES)
    table = cross_validate(*rows, ["none"], split=np.arange(21) == 0).table
    assert table["ece"].item() == pytest.approx(0.1)


def test_the_test_finds_log_odds_that_are_too_low():
    rng = np.random.default_rng(1)
    risks = rng.uniform(0.05, 0.95, (20, 500))
    outcomes = rng.random(risks.shape) < expit(logit(risks) + 0.5)
    tests = [
        metrics.calibration_test(y, p, n_resamples=99) for y, p in zip(outcomes, risks, strict=True)
    ]
    assert sum(test.p_value <= 0.05 for test in tests) >= 17


def test_certain_scores_are_counted_and_decide_neither_slope_nor_intercept():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(size=200)
    outcomes = rng.random(200) < expit(1.3 * log_odds)
    y, p = np.append(outcomes, [1, 0, 1]), np.append(expit(log_odds), [0, 0, 1])
    regression = LogisticRegression(C=1e12, tol=1e-8).fit(log_odds[:, None], outcomes)
    assert metrics.calibration_slope(y, p) == pytest.approx(regression.coef_.item(), rel=1e-4)
    shifted = expit(log_odds + metrics.calibration_intercept(y, p))
    assert shifted.mean() == pytest.approx(outcomes.mean())
    assert metrics.certain_scores(y, p) == (3, 1)
    assert metrics.certain_scores(y, NoCalibration().fit(p, y).predict_proba(p)) == (3, 1)
    assert np.isnan(metrics.calibration_slope(y[200:], p[200:]))
    assert np.isnan(metrics.calibration_intercept(y[200:], p[200:]))


def intervals_of_the_ece(shift, n_samples):
    rng = np.random.default_rng(1)
    risks = rng.uniform(0.02, 0.98, (n_samples, 500))
    outcomes = rng.random(risks.shape) < expit(logit(risks) + shift)
    pairs = zip(outcomes, risks, strict=True)
    return np.transpose([metrics.bootstrap_interval(y, p, n_resamples=200) for y, p in pairs])


def test_an_interval_contains_its_estimate():
    estimate, low, high = intervals_of_the_ece(0, 5)
    assert ((low >= 0) & (low < estimate) & (estimate <= high)).all()


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 0.2, 0.8])
def test_an_interval_covers_the_true_error(shift):
    grid = np.linspace(0.02, 0.98, 10_000)
    truth = np.mean(expit(logit(grid) + shift) - grid).round(9)
    _, low, high = intervals_of_the_ece(shift, 100)
    print(f"coverage at 90%: {np.mean((low <= truth) & (truth <= high)):.2f}")
    assert np.mean((low <= truth) & (truth <= high)) >= 0.84  # two standard errors below 90%
    assert np.mean(high - low) < 0.12
