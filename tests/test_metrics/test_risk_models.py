from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from gpcal import metrics

PARTS = (metrics.miscalibration, metrics.discrimination, metrics.uncertainty)
EVERY = (
    metrics.observed_over_expected,
    metrics.calibration_slope,
    metrics.calibration_intercept,
    metrics.roc_auc,
    *PARTS,
)


def sample(seed, n=2000, base=-2.0):
    """Labels, probabilities with ties, a slope of 1/2, and weights."""
    rng = np.random.default_rng(seed)
    z = rng.normal(base, 1.2, n).round(1)
    return (rng.random(n) < expit(z)).astype(int), expit(2 * z + 1), rng.uniform(0.2, 3, n)


@pytest.mark.parametrize("base", [0, -2, -5])
@pytest.mark.parametrize("weighted", [False, True])
def test_rates_and_slopes_agree_with_statsmodels(base, weighted):
    y, p, w = sample(0, base=base)
    w = w if weighted else np.ones(len(y))
    sm = pytest.importorskip("statsmodels.api")
    glm = partial(sm.GLM, y, family=sm.families.Binomial(), freq_weights=w)
    expected = [
        w @ y / (w @ p),
        glm(sm.add_constant(logit(p))).fit().params[1],
        glm(np.ones(len(y)), offset=logit(p)).fit().params[0],
        roc_auc_score(y, p, sample_weight=w),
    ]
    assert [f(y, p, sample_weight=w) for f in EVERY[:4]] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("loss", "theirs", "factor"),
    [("log_loss", "LogLoss", 1), ("brier", "SquaredError", 2)],
)
def test_the_split_agrees_with_model_diagnostics(loss, theirs, factor):
    y, p, w = sample(1)
    scoring = pytest.importorskip("model_diagnostics.scoring")
    expected = scoring.decompose(y, p, w, scoring_function=getattr(scoring, theirs)()).row(
        0, named=True
    )
    parts = [part(y, p, loss=loss, sample_weight=w) for part in PARTS]
    assert parts == pytest.approx([factor * expected[part.__name__] for part in PARTS])
    whole = metrics.METRICS[loss](y, p, sample_weight=w)
    assert parts[0] - parts[1] + parts[2] == pytest.approx(whole)


def test_the_slope_s_interval_is_that_of_the_regression():
    y, p, _ = sample(2)
    sm = pytest.importorskip("statsmodels.api")
    expected = sm.Logit(y, sm.add_constant(logit(p))).fit(disp=0).conf_int(0.1)[1]
    _, *ends = metrics.bootstrap_interval(y, p, metric=metrics.calibration_slope, n_resamples=400)
    assert ends == pytest.approx(expected, abs=0.012)


def test_what_is_undefined_is_nan():
    assert np.isnan(metrics.calibration_slope([0, 1, 1], [0.3, 0.3, 0.3]))
    assert np.isnan(metrics.calibration_slope([0, 0, 1], [0.1, 0.3, 0.8]))
    assert np.isnan(metrics.observed_over_expected([0, 1], [0.0, 0.0]))
    for metric in EVERY[1:4]:
        assert np.isnan(metric([0, 0], [0.2, 0.4], classes=[0, 1]))


@pytest.mark.parametrize("metric", EVERY)
def test_scores_of_0_and_1_and_many_classes(metric):
    assert np.isfinite(metric([0, 1, 0, 1, 0, 1, 0], [0, 0, 0.4, 0.6, 0.7, 1, 1]))
    with pytest.raises(ValueError, match="needs two classes"):
        metric([0, 1, 2], np.eye(3))


def test_subgroups_come_worst_first():
    rng = np.random.default_rng(0)
    site = rng.choice(["a", "b", "steep", "far", None], 8000)
    z = rng.normal(0, 1.5, 8000)
    y = rng.random(8000) < expit(np.select([site == "steep", site == "far"], [z / 2, z + 1.5], z))
    table = metrics.calibration_by_subgroup(y, expit(z), pd.Series(site, name="site"))
    assert list(table["level"][table["miscalibrated"]]) == ["far", "steep"]
    assert sorted(table["level"][2:]) == ["", "a", "b"]
    worst, rows = table.iloc[0], site == "far"
    assert (worst["column"], worst["n_rows"]) == ("site", rows.sum())
    assert worst["ratio"] == pytest.approx(y[rows].mean() / expit(z[rows]).mean())


def test_a_level_of_equal_scores_gets_the_binomial_test():
    y = np.arange(1000) < 9
    table = metrics.calibration_by_subgroup(y, np.full(1000, 0.002), ["a"] * 1000)
    tail = binomtest(9, 1000, 0.002, "greater").pvalue
    assert table["p_value"][0] == pytest.approx(4 * tail)  # It has two sides, and two tests.


@pytest.mark.parametrize(
    ("base", "spread", "copies"), [(0, 1, 1), (-5, 1, 1), (0, 6, 1), (-1, 1, 5)]
)
def test_many_calibrated_levels_raise_few_false_alarms(base, spread, copies):
    rng, alarms = np.random.default_rng(0), []
    for _ in range(40):
        p = expit(rng.normal(base, spread, 3000))
        rows = (rng.random(3000) < p, p, rng.integers(200, size=3000))
        table = metrics.calibration_by_subgroup(*(np.repeat(part, copies) for part in rows))
        alarms.append(table["miscalibrated"].any())
    assert np.mean(alarms) <= 0.075


@pytest.mark.parametrize("metric", EVERY)
def test_weights_repeat_rows_and_labels_follow_the_classes(metric):
    y, p, _ = sample(3)
    weights, names = np.arange(len(y)) % 4, np.array(["z", "a"])
    expected = metric(y.repeat(weights), p.repeat(weights))
    assert metric(names[y], p, sample_weight=weights, classes=names) == pytest.approx(expected)


@pytest.mark.parametrize("metric", [metrics.roc_auc, metrics.miscalibration])
def test_many_unweighted_rows_score_as_with_weights(metric):
    rng = np.random.default_rng(0)
    risks = np.append(rng.random(40_000).round(3), [-0.0, 0.0, 1.0])
    labels = rng.random(len(risks)) < risks**2
    assert metric(labels, risks) == pytest.approx(
        metric(labels, risks, sample_weight=risks * 0 + 2)
    )


def test_the_slope_of_many_rows_is_that_of_logistic_regression():
    rng = np.random.default_rng(0)
    log_odds = 3 * rng.normal(size=80_000)
    labels = rng.random(80_000) < expit(0.6 * log_odds - 1)
    exact = minimize(
        lambda b: np.mean(np.logaddexp(0, z := b[0] + b[1] * log_odds) - labels * z),
        [0, 1],
        tol=1e-9,
    )
    assert metrics.calibration_slope(labels, expit(log_odds)) == pytest.approx(exact.x[1], rel=1e-5)
