"""The baselines against their reference implementations, hand arithmetic and the thesis."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import betacal
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from gpcal import (
    BayesianBinning,
    BetaCalibration,
    HistogramBinning,
    IsotonicCalibration,
    NoCalibration,
    PlattScaling,
    TemperatureScaling,
    metrics,
)

from support import assert_valid, data_folder, for_many_classes, simulate


class Passthrough(ClassifierMixin, BaseEstimator):
    """Lets scikit-learn calibrate given scores."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 1] if X.shape[1] == 2 else X

    def predict(self, X):
        return X.argmax(axis=1)


@pytest.mark.filterwarnings("ignore:Since FrozenEstimator does not appear to accept sample_weight")
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    ("calibrator", "method", "view"),
    [(PlattScaling, "sigmoid", logit), (IsotonicCalibration, "isotonic", np.array)],
)
def test_platt_and_isotonic_match_scikit_learn(n_classes, calibrator, method, view):
    truth, labels = simulate(800, n_classes)
    p, labels, weights = softmax(1.6 * truth, axis=1), labels[:500], np.linspace(0.4, 1.6, 500)
    frozen = FrozenEstimator(Passthrough().fit(p, labels))
    theirs = CalibratedClassifierCV(frozen, method=method).fit(view(p[:500]), labels, weights)
    ours = calibrator().fit(p[:500], labels, weights)
    assert_allclose(ours.predict_proba(p), theirs.predict_proba(view(p)), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_beta_matches_betacal_and_leaves_warnings_on(n_classes):
    truth, labels = simulate(600, n_classes)
    p, filters = softmax(2 * truth + 0.2 * truth**2, axis=1), list(warnings.filters)
    ours = BetaCalibration().fit(p, labels).predict_proba(p)
    assert warnings.filters == filters
    with warnings.catch_warnings():
        columns = [
            betacal.BetaCalibration().fit(q, labels == k).predict(q) for k, q in enumerate(p.T)
        ]
    expected = columns[1] if n_classes == 2 else columns[1] / np.sum(columns, axis=0)
    assert_allclose(ours[:, 1], expected, atol=1e-6)


def test_beta_never_falls():
    truth, labels = simulate(600, 2)
    calibrator = BetaCalibration().fit(expit(truth[:, 0] - truth[:, 1]), labels)
    assert_allclose(calibrator.predict_proba(np.linspace(0, 1, 9))[:, 1], labels.mean())


def test_histogram_by_hand():
    scores, labels = [0, 0.1, 0.25, 0.3, 0.9, 1], [0, 0, 1, 1, 1, 0]
    by_width = HistogramBinning(n_bins=4).fit(scores, labels)
    got = by_width.predict_proba([0, 0.25, 0.26, 0.6, 1])[:, 1]
    assert_allclose(got, [1 / 3, 1 / 3, 1, 0.6, 1 / 2])  # the third bin is empty
    by_mass = HistogramBinning(n_bins=2, binning="equal_mass").fit(scores, labels)
    assert_allclose(by_mass.predict_proba([0, 0.25, 0.3, 1])[:, 1], [1 / 3, 1 / 3, 2 / 3, 2 / 3])


def test_bayesian_binning_by_hand():
    # One bin has the prior Beta(1, 1): the labels 0, 0, 1, 1 have probability 1/2·2/3·1/4·2/5.
    # Two bins meet at 0.5, with priors Beta(1/4, 3/4) and Beta(3/4, 1/4): each pair has 3/4·7/8.
    one, two = Fraction(1, 30), Fraction(21, 32) ** 2
    low = (one * Fraction(1, 2) + two * Fraction(1, 12)) / (one + two)
    calibrator = BayesianBinning(min_bins=1, max_bins=2).fit([0.1, 0.4, 0.6, 0.8], [0, 0, 1, 1])
    got = calibrator.predict_proba([0, 0.49, 0.51, 1])[:, 1]
    assert_allclose(got, np.array([low, low, 1 - low, 1 - low], dtype=float))


def test_bayesian_binning_finds_a_step():
    rng = np.random.default_rng(0)
    scores = rng.random(5000).round(2)
    labels = rng.random(5000) < np.where(scores < 0.5, 0.2, 0.9)
    got = BayesianBinning().fit(scores, labels).predict_proba([0.1, 0.3, 0.7, 0.9])[:, 1]
    assert_allclose(got, [0.2, 0.2, 0.9, 0.9], atol=0.03)


def test_no_calibration_changes_nothing():
    logits, labels = simulate()
    p = softmax(logits, axis=1)
    assert_allclose(NoCalibration(logits=True).fit(logits, labels).predict_proba(logits), p)
    assert_allclose(NoCalibration().fit(p, labels).predict_proba(p), p)


@pytest.mark.parametrize(
    "calibrator",
    [
        HistogramBinning(n_bins=0),
        HistogramBinning(binning="quantile"),
        BayesianBinning(min_bins=0),
        BayesianBinning(min_bins=5, max_bins=4),
    ],
)
def test_bad_parameters_are_named(calibrator):
    with pytest.raises(ValueError, match=r"^(n_bins|binning|m.._bins) must be"):
        calibrator.fit([0.2, 0.8], [0, 1])


@pytest.mark.slow
@for_many_classes
def test_a_thousand_classes_on_a_thousand_rows(make):
    logits, labels = simulate(1200, 1000, spread=5)
    assert len(set(labels[:1000])) < 667
    p = make(logits=True).fit(logits[:1000], labels[:1000]).predict_proba(logits[1000:])
    assert_valid(p, (200, 1000))
    assert (p > 0).all()


@pytest.mark.parametrize(
    ("calibrator", "resnet110", "densenet40"),
    [  # ECE, MCE and error in percent, from Kängsepp's thesis
        (NoCalibration, (4.75, 29.58, 6.44), (5.50, 33.40, 7.58)),
        (HistogramBinning, (1.25, 44.45, 6.59), (2.13, 45.10, 7.93)),
        (IsotonicCalibration, (1.47, 24.58, 6.36), (1.68, 8.49, 7.65)),
        (TemperatureScaling, (1.13, 23.64, 6.44), (0.95, 9.93, 7.58)),
    ],
)
def test_the_thesis_is_reproduced(calibrator, resnet110, densenet40):
    measures = (
        metrics.expected_calibration_error,
        metrics.maximum_calibration_error,
        metrics.error_rate,
    )
    for network, published in {"resnet110": resnet110, "densenet40": densenet40}.items():
        with np.load(data_folder() / "scores" / f"kangsepp_cifar10_{network}.npz") as data:
            logits, labels, fit = data["scores"], data["labels"], data["is_calibration"]
        p = calibrator(logits=True).fit(logits[fit], labels[fit]).predict_proba(logits[~fit])
        ours = [100 * measure(labels[~fit], p) for measure in measures]
        print(calibrator.__name__, network, np.round(ours, 3))
        assert_allclose(ours, published, atol=0.02)


def test_beta_fits_in_threads_leave_the_warning_filters_alone():
    logits, labels = simulate(200, 3)
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: BetaCalibration(logits=True).fit(logits, labels), range(8)))
    assert ("ignore", None, Warning, None, 0) not in [
        f for f in warnings.filters if f not in before
    ]


@pytest.mark.parametrize("kind", [PlattScaling, BetaCalibration, TemperatureScaling])
def test_binning_many_rows_leaves_a_smooth_map_as_it_is(kind, monkeypatch):
    truth, labels = simulate(50_000, 2)
    p = softmax(2 * truth + [0, 1], axis=1).round(5)[:, 1]
    binned = kind().fit(p, labels).predict_proba(p)
    for module in ("_one_vs_rest", "_logit_scaling"):
        monkeypatch.setattr(f"gpcal.baselines.{module}.MOST_EXACT", len(p))
    exact = kind().fit(p, labels).predict_proba(p)
    assert 0 < np.abs(binned - exact).max() < 2e-4


def test_a_saved_bayesian_binning_is_small(tmp_path):
    rows, sizes = simulate(20_000, 3), []
    for kind in (BayesianBinning, IsotonicCalibration):
        kind(logits=True).fit(*rows).save(tmp_path / "model.json")
        sizes.append((tmp_path / "model.json").stat().st_size)
    assert sizes[0] < 10 * sizes[1]
