"""Awkward but legal input gives valid probabilities. Any stray warning fails a test."""

import numpy as np
import pytest
from scipy.special import softmax

from gpcal import GPCalibration, TemperatureScaling

from support import (
    HARD_LOGITS,
    HARD_PROBABILITIES,
    assert_valid,
    for_many_classes,
    masked,
    mean_loss,
    simulate,
)

pytestmark = pytest.mark.filterwarnings("ignore:Higher scores do not always")  # Some are reversed.


@pytest.fixture(params=[2, 5, 40])
def data(request):
    logits, labels = simulate(120, request.param)
    labels[: request.param] = np.arange(request.param)
    return logits, labels


@pytest.mark.parametrize("case", HARD_PROBABILITIES)
def test_hard_probabilities(make, data, case):
    scores = HARD_PROBABILITIES[case](*data)
    calibrator = make().fit(scores, data[1])
    assert_valid(calibrator.predict_proba(scores), scores.shape)
    assert_valid(calibrator.predict_proba(softmax(data[0], axis=1)), scores.shape)


@pytest.mark.parametrize("case", HARD_LOGITS)
def test_hard_logits(make, data, case):
    scores = HARD_LOGITS[case](*data)
    calibrator = make(logits=True).fit(scores, data[1])
    assert_valid(calibrator.predict_proba(scores), scores.shape)
    assert_valid(calibrator.predict_proba(data[0]), scores.shape)


def test_hard_scores_first_met_in_prediction(make, data):
    for logits, cases in [(False, HARD_PROBABILITIES), (True, HARD_LOGITS)]:
        usual = data[0] if logits else softmax(data[0], axis=1)
        calibrator = make(logits=logits).fit(usual, data[1])
        for case in cases.values():
            assert_valid(calibrator.predict_proba(case(*data)), usual.shape)


@pytest.mark.parametrize("case", HARD_LOGITS)
def test_hard_logits_get_intervals_and_a_summary(data, case):
    scores = HARD_LOGITS[case](*data)
    calibrator = GPCalibration(logits=True).fit(scores, data[1])
    lower, upper = calibrator.predict_interval(scores[:10])
    p = calibrator.predict_proba(scores[:10])
    assert ((lower >= 0) & (lower <= p) & (p <= upper) & (upper <= 1)).all()
    assert np.isfinite(calibrator.elbo_)
    assert "nan" not in calibrator.summary()


@pytest.mark.parametrize("n_rows", [1, 4])
def test_a_handful_of_rows(make, data, n_rows):
    logits, labels = data
    calibrator = make(logits=True).fit(logits[-n_rows:], labels[-n_rows:])
    assert_valid(calibrator.predict_proba(logits), logits.shape)


@for_many_classes
def test_rounding_may_erase_whole_rows(make):
    logits, labels = simulate(30, 400, spread=0.1)
    scores = softmax(logits, axis=1).round(2)
    assert not scores.any()
    with pytest.warns(UserWarning, match="absent"):
        calibrator = make().fit(scores, labels)
    assert_valid(calibrator.predict_proba(scores), scores.shape)


def test_masked_classes_stay_impossible(make):
    logits, labels = simulate()
    scores = masked(logits, labels, -np.inf)
    for seen_in_fit in (scores, logits):
        p = make(logits=True).fit(seen_in_fit, labels).predict_proba(scores)
        np.testing.assert_array_equal(p == 0, np.isneginf(scores))


def test_minus_infinity_for_a_true_class_means_probability_zero(make):
    logits, labels = simulate()
    p = softmax(masked(logits, logits.argmax(axis=1), -np.inf), axis=1)
    with np.errstate(divide="ignore"):
        log_p = np.log(p)
    from_logits = make(logits=True).fit(log_p, labels).predict_proba(log_p)
    assert (from_logits > 0).all()
    np.testing.assert_allclose(from_logits, make().fit(p, labels).predict_proba(p), atol=1e-3)


def test_infinite_log_odds(make):
    logits, labels = simulate(n_classes=2)
    calibrator = make(logits=True).fit(logits[:, 1] - logits[:, 0], labels)
    np.testing.assert_array_equal(calibrator.predict_proba([-np.inf, np.inf]), np.eye(2))


def test_absent_class_keeps_its_column_and_warns_if_often_predicted(make):
    logits, labels = simulate()
    kept = labels != 2
    with pytest.warns(UserWarning, match=r"classes \[2\] are absent") as caught:
        calibrator = make(logits=True).fit(logits[kept], labels[kept])
    assert caught[0].filename == __file__
    p = calibrator.predict_proba(logits)
    assert_valid(p, logits.shape)
    assert (p > 0).all()

    logits[:, 2] -= 20  # never predicted, so its absence is no surprise
    assert (make(logits=True).fit(logits[kept], labels[kept]).predict_proba(logits) > 0).all()


@pytest.mark.parametrize("calibrator", [GPCalibration, TemperatureScaling])
@pytest.mark.parametrize(("n_classes", "spread"), [(2, 1.5), (2, 4), (4, 3), (10, 3), (10, 8)])
def test_twenty_correct_rows_do_little_harm(calibrator, n_classes, spread):
    logits, labels = simulate(5000, n_classes, spread=spread)
    correct = np.flatnonzero(logits.argmax(axis=1) == labels)
    held_out = slice(1000, None)
    uncalibrated = mean_loss(softmax(logits[held_out], axis=1), labels[held_out])
    for rows in correct[:100].reshape(5, 20):
        p = calibrator(logits=True).fit(logits[rows], labels[rows]).predict_proba(logits[held_out])
        assert mean_loss(p, labels[held_out]) <= 1.5 * uncalibrated


@pytest.mark.parametrize("calibrator", [GPCalibration, TemperatureScaling])
@pytest.mark.parametrize("scale", [1e-3, 1e5])
@pytest.mark.parametrize("n_rows", [100, 1000])
def test_a_wrong_scale_is_undone(calibrator, scale, n_rows):
    logits, labels = simulate(4000, 5)
    fitted = calibrator(logits=True).fit(scale * logits[:n_rows], labels[:n_rows])
    loss = mean_loss(fitted.predict_proba(scale * logits[1000:]), labels[1000:])
    assert loss < 1.05 * mean_loss(softmax(logits[1000:], axis=1), labels[1000:])
