"""Order and scale: zeros and ones rank where they belong, and no size of logits is too extreme."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax, softmax
from sklearn.metrics import roc_auc_score

import gpcal

from support import CALIBRATORS, mean_loss, simulate

GRID = np.array(
    [0, 5e-324, 1e-300, 1e-40, 1e-9, 1e-4, 0.01, 0.3, 0.7, 0.99, 1 - 1e-9, 1 - 1e-16, 1]
)
seeds = st.integers(0, 2**32)


def log_odds_and_labels(seed, n_rows):
    z, y = simulate(n_rows, 2, spread=1.5, seed=seed)
    return z[:, 1] - z[:, 0], y


@pytest.mark.parametrize(
    "method", ["gp", "gp-monotone", "temperature", "platt", "beta", "isotonic"]
)
@given(seeds, st.booleans(), st.booleans())
def test_zeros_and_ones_keep_their_place(method, seed, seen_in_fit, two_columns):
    u, y = log_odds_and_labels(seed, 2000)
    p = expit(1.5 * u).round(2) if seen_in_fit else expit(u / 2)
    form = (lambda q: np.column_stack([1 - q, q])) if two_columns else np.asarray
    calibrated = gpcal.make_calibrator(method).fit(form(p), y).predict_proba(form(GRID))[:, 1]
    # Only the monotone GP promises the order between ordinary scores.
    ends = [calibrated[:6], calibrated[-3:]] if method == "gp" else [calibrated]
    assert all((np.diff(end) >= -1e-15).all() for end in ends)
    assert calibrated[0] < 0.5 < calibrated[-1]


@given(seeds, st.booleans())
def test_a_zero_never_outranks_a_tiny_probability_among_many_classes(seed, seen_in_fit):
    z, y = simulate(200, 4, spread=2 if seen_in_fit else 1.5, seed=seed)  # none far below 1e-5
    p = softmax(z, axis=1).round(2 if seen_in_fit else 16)
    rows = np.array([[tiny, 0.2, 0.3, 0.5] for tiny in GRID[:6]])
    assert (np.diff(gpcal.TemperatureScaling().fit(p, y).predict_proba(rows)[:, 0]) >= 0).all()


def test_a_stream_learns_what_a_zero_is_worth_when_the_first_ones_arrive():
    u, y = log_odds_and_labels(0, 6000)
    p = expit(u).round(1)
    early, stream = np.flatnonzero((p[:3000] > 0) & (p[:3000] < 1)), gpcal.GPCalibration()
    stream.partial_fit(p[early], y[early]).partial_fit(p[3000:], y[3000:])
    rows = np.r_[early, 3000:6000]
    batch = gpcal.GPCalibration().fit(p[rows], y[rows])
    assert_allclose(stream.predict_proba(p), batch.predict_proba(p), atol=0.005)


@given(seeds, st.sampled_from([-200, -20, 3, 5, 9, 16, 21, 200]), st.sampled_from([2, 5]))
def test_any_scale_of_logits_keeps_the_ranking_and_the_loss(make, seed, exponent, n_classes):
    z, y = simulate(2500, n_classes, spread=1.5, seed=seed)
    if isinstance(make(), gpcal.NoCalibration):
        p = make(logits=True).fit(z * 10.0**exponent, y).predict_proba(z * 10.0**exponent)
        assert_allclose(p, softmax(z * 10.0**exponent, axis=1), atol=1e-12)
        return
    plain, scaled = (
        make(logits=True).fit(scale * z[:1500], y[:1500]).predict_proba(scale * z[1500:])
        for scale in (1, 10.0**exponent)
    )
    truth = np.eye(n_classes)[y[1500:]]
    assert roc_auc_score(truth, scaled) > roc_auc_score(truth, plain) - 0.02
    assert ((scaled - truth) ** 2).mean() < 1.06 * ((plain - truth) ** 2).mean()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("method", [name for name in CALIBRATORS if name != "none"])
def test_a_logit_of_800_is_not_one_of_1600(method, sign):
    make = CALIBRATORS[method]
    logits, share = np.repeat([800.0, 1600.0], 1000), np.tile(np.arange(1000) / 1000, 2)
    labels = (share < np.repeat([0.7, 0.845], 1000)) == (sign > 0)
    p = make(logits=True).fit(sign * logits, labels).predict_proba([800 * sign, 1600 * sign])
    assert_allclose(p[:, int(sign > 0)], [0.7, 0.845], atol=0.02)


@pytest.mark.parametrize("method", ["gp", "temperature"])
def test_the_temperature_and_a_saved_file_keep_the_scale(method, tmp_path):
    z, y = simulate(2000)
    calibrator = gpcal.make_calibrator(method, logits=True).fit(1e20 * z, y)
    assert calibrator.temperature_ == pytest.approx(1e20, rel=0.1)
    calibrator.save(tmp_path / "model.json")
    p = gpcal.load(tmp_path / "model.json").predict_proba(1e20 * z)
    assert mean_loss(p, y) == pytest.approx(mean_loss(softmax(z, axis=1), y), rel=0.01)


@pytest.mark.parametrize("decimals", [2, 4, 6])
@pytest.mark.parametrize("method", ["gp", "temperature"])
@pytest.mark.parametrize(("n_classes", "sharpening"), [(2, 1), (2, 4), (10, 1), (10, 4)])
def test_a_zero_that_the_fit_never_saw_is_too_small_to_print(
    method, decimals, n_classes, sharpening
):
    z, y = simulate(4000, n_classes, spread=3)
    exact = softmax(sharpening * z, axis=1)
    served = exact.round(decimals)
    fits = (gpcal.make_calibrator(method).fit(p[:1000], y[:1000]) for p in (exact, served))
    of_exact, of_rounded = (mean_loss(fit.predict_proba(served[1000:]), y[1000:]) for fit in fits)
    assert of_exact < 1.25 * of_rounded


@pytest.mark.parametrize("marker", [-9999, -1000, -1e9, float(np.finfo("f4").min)])
def test_a_marker_of_unlikely_classes_is_minus_infinity(make, marker):
    z, y = simulate(600, 4, spread=2.5)
    stated = log_softmax(3 * z, axis=1)
    marked, masked = (np.where(stated < -12, value, stated) for value in (marker, -np.inf))
    got, expected = (make(logits=True).fit(s, y).predict_proba(s) for s in (marked, masked))
    assert_allclose(got, expected, atol=1e-6)


def test_markers_in_a_stream_and_among_several_labels():
    u, y = log_odds_and_labels(0, 3000)
    marked, masked = (np.where(u < -2, value, u) for value in (-9999, -np.inf))
    streams = (gpcal.GPCalibration(logits=True).fit(u[:1000], y[:1000]) for _ in range(2))
    pairs = zip(streams, (marked, masked), strict=True)
    assert_allclose(*(c.partial_fit(s, y).predict_proba(s) for c, s in pairs), atol=1e-6)
    fit, labels = gpcal.MultilabelCalibration(logits=True).fit, y.reshape(-1, 3)
    cells = marked.reshape(-1, 3), masked.reshape(-1, 3)
    assert_allclose(*(fit(s, labels).predict_proba(s) for s in cells), atol=1e-6)


def test_an_unseen_zero_among_several_labels_is_too_small_to_print():
    u, y = log_odds_and_labels(0, 6000)
    exact, labels = expit(4 * u).reshape(-1, 3), y.reshape(-1, 3)
    fits = (gpcal.MultilabelCalibration().fit(p, labels) for p in (exact, exact.round(4)))
    losses = [gpcal.metrics.log_loss(labels, fit.predict_proba(exact.round(4))) for fit in fits]
    assert losses[0] < 1.05 * losses[1]
