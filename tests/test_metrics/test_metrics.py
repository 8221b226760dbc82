import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy.special import softmax
from scipy.stats import norm
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score

from gpcal import metrics
from gpcal.metrics import expected_calibration_error as ece

from support import simulate

TOOLS = {
    "per_label",
    "METRICS",
    "Metric",
    "bootstrap_interval",
    "calibration_test",
    "scorer",
    "calibration_by_subgroup",
    "certain_scores",
}
OF_TWO_CLASSES = {
    "observed_over_expected",
    "calibration_slope",
    "calibration_intercept",
    "roc_auc",
    "integrated_calibration_index",
    "miscalibration",
    "discrimination",
    "uncertainty",
    "net_benefit",
}
MEASURES = {
    name: getattr(metrics, name) for name in sorted(set(metrics.__all__) - TOOLS - OF_TWO_CLASSES)
} | {
    "equal mass": partial(ece, binning="equal_mass"),
    "classwise": partial(ece, target="classwise", p=2),
    "debiased": partial(ece, form="debiased"),
    "bin centre": partial(ece, form="bin_centre"),
}
every_measure = pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES.keys())


def predictions(n_rows=500, n_classes=4, sharpen=2.0, seed=0):
    logits, labels = simulate(n_rows, n_classes, seed=seed)
    return labels, softmax(sharpen * logits, axis=1)


def test_a_case_by_hand():
    y = [0, 0, 1, 2]
    p = [[0.9, 0.1, 0], [0.5, 0.3, 0.2], [0.7, 0.2, 0.1], [0.2, 0.2, 0.6]]  # right but for row 2
    # Bins (0.4, 0.6], (0.6, 0.8] and (0.8, 1] have gaps 0.45 (two rows), 0.7 and 0.1.
    assert ece(y, p, n_bins=5) == approx((0.9 + 0.7 + 0.1) / 4)
    assert ece(y, p, n_bins=5, p=2) == approx(np.sqrt((2 * 0.45**2 + 0.49 + 0.01) / 4))
    assert ece(y, p, n_bins=5, p=np.inf) == approx(0.7)
    assert ece(y, p, n_bins=5, p=1e4) == approx(0.7, rel=1e-3)
    assert metrics.maximum_calibration_error(y, p, n_bins=5) == approx(0.7)
    assert ece(y, p, n_bins=2, binning="equal_mass") == approx((0.45 + 0.3) / 2)
    assert ece(y, p, n_bins=1, target="classwise") == approx((0.075 + 0.05 + 0.025) / 3)
    # Two bins on [1/3, 1] have centres 1/2 and 5/6, and accuracies 1 and 1/2.
    assert ece(y, p, n_bins=2, form="bin_centre") == approx((1 / 2 + 1 / 3) / 2)
    assert metrics.overconfidence(y, p) == approx(0.7)
    assert metrics.underconfidence(y, p) == approx(1 / 3)
    assert metrics.confidence_ratio(y, p) == approx(2.1)
    assert metrics.odds_correct(y, p) == approx(3)
    assert metrics.sharpness(y, p) == approx(np.var([0.9, 0.5, 0.7, 0.6]))
    assert metrics.error_rate(y, p) == approx(0.25)


def test_the_ends_and_edges_of_bins():
    assert ece([1, 0], [0.95, 1]) == approx(0.475)
    assert ece([1, 0], [0, 0.05], target="positive_class") == approx(0.475)
    assert ece([0, 1], [0, 1], n_bins=100, form="bin_centre") == approx(0.0025)
    assert ece([1, 0], [0.6, np.nextafter(0.6, 1) + 1e-12], n_bins=5) == approx(0.5)  # two bins


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_bins", [10, 15, 100])
def test_a_value_on_an_edge_belongs_to_the_bin_below(dtype, n_bins):
    for edge in np.arange(1, n_bins + 1) / n_bins:
        p = np.array([edge, edge - 0.5 / n_bins], dtype)
        together = abs(0.5 - p.mean())
        assert ece([1, 0], p, n_bins=n_bins, target="positive_class") == approx(together, abs=1e-6)
        if edge > 0.6:  # as the confidence 1 − p
            got = ece([0, 1], 1 - p, n_bins=n_bins, target="top_label")
            assert got == approx(together, abs=1e-6)


@pytest.mark.parametrize(
    ("binning", "strategy"), [("equal_width", "uniform"), ("equal_mass", "quantile")]
)
def test_bins_match_scikit_learn(binning, strategy):
    y, p = predictions(n_classes=2)
    frequency, forecast = calibration_curve(y, p[:, 1], n_bins=10, strategy=strategy)
    got = metrics.maximum_calibration_error(
        y, p, n_bins=10, binning=binning, target="positive_class"
    )
    assert got == approx(np.abs(frequency - forecast).max())


def test_losses_match_scikit_learn():
    y, p = predictions()
    weights = {"sample_weight": np.linspace(0, 2, len(y))}
    assert metrics.log_loss(y, p, **weights) == approx(sklearn.metrics.log_loss(y, p, **weights))
    expected = sklearn.metrics.brier_score_loss(y, p, **weights)
    assert metrics.brier_score(y, p, **weights) == approx(expected)
    assert metrics.log_loss([1], [0.0]) == approx(15 * np.log(10))


@pytest.mark.parametrize("sharpen", [0.3, 1, 3])
def test_smooth_ece_matches_relplot(sharpen):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        relplot = pytest.importorskip("relplot")
    y, p = predictions(3000, 2, sharpen)
    p = p.clip(0.002, 0.998)  # relplot gives half weight to rows within 0.001 of either end
    got = metrics.smooth_calibration_error(y, p, target="positive_class")
    assert got == approx(relplot.smECE(p[:, 1], y), abs=1e-3)
    expected = relplot.smECE(p.max(axis=1), p.argmax(axis=1) == y)
    assert metrics.smooth_calibration_error(y, p, target="top_label") == approx(expected, abs=1e-3)


def test_smooth_ece_matches_its_definition_up_to_the_ends():
    y, p = predictions(500, 2, sharpen=5)
    got = metrics.smooth_calibration_error(y, p, target="positive_class")
    grid = np.linspace(0.0005, 0.9995, 1000)[:, None]
    kernel = sum(norm(0, got).pdf(grid - image) for image in (p[:, 1], -p[:, 1], 2 - p[:, 1]))
    assert got == approx(np.abs(kernel @ (y - p[:, 1])).mean() / 500, rel=1e-3)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_debiasing_matches_quadrature(p):
    y, gap, noise = np.arange(50) < 30, 0.2, np.sqrt(0.6 * 0.4 / 49)
    expected = 2 * gap**p - norm(gap, noise).expect(lambda x: abs(x) ** p)
    assert ece(y, np.full(50, 0.8), p=p, form="debiased") == approx(expected ** (1 / p), rel=1e-5)


def test_debiasing_lowers_the_floor_of_noise():
    samples = [predictions(sharpen=1, seed=seed) for seed in range(40)]
    plain, debiased = (
        np.mean([ece(*s, p=2, form=f) for s in samples]) for f in ("plain", "debiased")
    )
    assert debiased < plain / 2


@every_measure
def test_weights_repeat_rows(measure):
    y, p = predictions()
    weights = np.arange(len(y)) % 4
    expected = measure(y.repeat(weights), p.repeat(weights, axis=0))
    assert measure(y, p, sample_weight=weights) == approx(expected)


@every_measure
def test_label_rules_and_errors_are_the_calibrators(measure):
    y, p = predictions()
    names, expected = np.array(["z", "b", "m", "a"]), measure(y, p)
    assert measure(names[y], p, classes=names) == expected
    assert measure(names[y], pd.DataFrame(p, columns=names)) == approx(expected)
    assert measure(np.eye(4)[y], p) == measure(y + 1, p) == expected
    with pytest.raises(ValueError, match=r"row 0 of y_prob.*apply a softmax"):
        measure(y, np.log(p))


@pytest.mark.parametrize(
    "options",
    [
        {"p": 0.5},
        {"p": np.nan},
        {"n_bins": 0},
        {"binning": "x"},
        {"form": "x"},
        {"target": "positive_class"},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))}"):
        ece(*predictions(), **options)


def test_undefined_quantities_are_nan_and_poison_nothing():
    right, wrong = ([1, 0], [0.9, 0.2]), ([0, 1], [0.9, 0.2])
    for measure in (metrics.overconfidence, metrics.confidence_ratio, metrics.odds_correct):
        assert np.isnan(measure(*right))
    assert np.isnan(metrics.underconfidence(*wrong))
    assert np.isnan(metrics.bootstrap_interval(*right, metric=metrics.overconfidence)).all()
    one_error = [1, 1, 1, 0], [0.9, 0.8, 0.7, 0.6]  # which a third of the resamples miss
    assert metrics.bootstrap_interval(*one_error, metric=metrics.overconfidence) == approx(
        [0.6] * 3
    )


@given(
    st.integers(0, 10**6),
    st.integers(2, 8),
    st.floats(0.1, 5),
    st.floats(1, 4),
    st.floats(0, 9),
    st.integers(1, 30),
)
def test_the_theorem(seed, n_classes, sharpen, p, more, n_bins):
    y, q = predictions(200, n_classes, sharpen, seed)
    wrong = metrics.error_rate(y, q)
    gap = abs(metrics.overconfidence(y, q) * wrong - metrics.underconfidence(y, q) * (1 - wrong))
    low, high = (ece(y, q, p=power, n_bins=n_bins, target="top_label") for power in (p, p + more))
    assert gap <= low + 1e-12 <= high + 2e-12


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_its_corollary(seed, n_classes):
    calibrated, overconfident = (predictions(50_000, n_classes, s, seed) for s in (1, 2))
    assert metrics.confidence_ratio(*calibrated) == approx(
        metrics.odds_correct(*calibrated), rel=0.05
    )
    assert metrics.confidence_ratio(*overconfident) > 1.5 * metrics.odds_correct(*overconfident)


def test_the_bootstrap_matches_the_standard_error_of_a_mean():
    y, p = predictions(2000)
    losses = -np.log(p[np.arange(2000), y])
    expected = norm(losses.mean(), losses.std() / np.sqrt(2000)).ppf([0.5, 0.1, 0.9])
    got = metrics.bootstrap_interval(y, p, metric=metrics.log_loss, level=0.8)
    assert got == approx(expected, abs=0.15 * (expected[2] - expected[0]))
    assert metrics.bootstrap_interval(y, p, n_bins=3, n_resamples=5).estimate == ece(y, p, n_bins=3)


@pytest.mark.slow
def test_the_calibration_test_keeps_its_false_alarm_rate_and_has_power():
    def p_values(sharpen, n_runs):
        runs = [(predictions(300, 3, sharpen, seed), seed + 10**6) for seed in range(n_runs)]
        tests = [
            metrics.calibration_test(*data, n_resamples=39, random_state=s) for data, s in runs
        ]
        return np.array([test.p_value for test in tests])

    calibrated = p_values(1, 600)
    print(f"false alarms at 5%: {np.mean(calibrated <= 0.05):.3f}")
    assert np.mean(calibrated <= 0.05) == approx(0.05, abs=0.027)  # three standard errors
    assert np.mean(calibrated <= 0.5) == approx(0.5, abs=0.061)
    assert np.mean(p_values(2, 40) <= 0.05) > 0.9


def test_the_calibration_test_never_draws_an_impossible_label():
    assert metrics.calibration_test([0, 2, 1], np.eye(3)[[0, 2, 1]]) == (0, 1, 0)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_measures_work_as_scorers(n_classes):
    X, y = simulate(300, n_classes)
    score = partial(cross_val_score, LogisticRegression(), X, np.array(list("abcd"))[y], cv=3)
    expected = score(scoring="neg_log_loss")
    assert score(scoring=metrics.scorer(metrics.log_loss)) == approx(expected)
    theirs = sklearn.metrics.make_scorer(
        metrics.log_loss, response_method="predict_proba", greater_is_better=False
    )
    assert score(scoring=theirs) == approx(expected)
    grid = {"class_weight": [{0: 50}, None]}
    search = GridSearchCV(LogisticRegression(), grid, scoring=metrics.scorer(metrics.brier_score))
    assert search.fit(X, y).best_params_ == {"class_weight": None}


def test_the_scorer_survives_a_fold_without_the_last_class():
    X, y = simulate()
    model, rows = LogisticRegression().fit(X, y + 1), y < 3
    expected = -metrics.log_loss(y[rows], model.predict_proba(X[rows]))
    assert metrics.scorer(metrics.log_loss)(model, X[rows], y[rows] + 1) == expected


@pytest.mark.parametrize("order", "CF")
def test_top_label_ece_copies_nothing(order):
    p = np.full((25_000, 1000), 1e-3, dtype=np.float32, order=order)
    tracemalloc.start()
    ece(np.arange(25_000) % 1000, p)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < p.nbytes / 20


@pytest.mark.parametrize(
    ("metric", "highest"),
    [
        (metrics.maximum_calibration_error, 1),
        (metrics.sharpness, 0.25),
        (metrics.uncertainty, np.log(2)),
    ],
)
def test_an_interval_stays_within_the_range_of_its_metric(metric, highest):
    p, y = np.append(np.linspace(0.4, 0.6, 99), 0.9), np.arange(100) % 2 == 0
    estimate, low, high = metrics.bootstrap_interval(y, p, metric=metric)
    assert 0 <= low <= estimate <= high <= highest + 1e-12


def test_each_threshold_of_a_net_benefit_gets_its_own_interval():
    rng = np.random.default_rng(0)
    y = rng.random(300) < (p := rng.random(300))
    options = {"metric": metrics.net_benefit, "n_resamples": 50}
    together = metrics.bootstrap_interval(y, p, thresholds=[0.2, 0.6], **options)
    alone = [metrics.bootstrap_interval(y, p, thresholds=t, **options) for t in (0.2, 0.6)]
    np.testing.assert_allclose(np.transpose(together), alone)
