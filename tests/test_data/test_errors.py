"""Bad input is refused with its cause, its first row and a remedy."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from gpcal import GPCalibration

from support import simulate

LOGITS, LABELS = simulate(60, 3)
P = softmax(LOGITS, axis=1)
WORDS = np.array(["cat", "dog", "owl"])[LABELS]


def spoiled(array, value, dtype=None):
    """A copy with `value` in rows 7 and 9."""
    copy = np.array(array, dtype=dtype)
    copy[[7, 9]] = value
    return copy


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        (spoiled(P, np.nan), LABELS, "NaN, first in row 7. Drop"),
        (spoiled(P, None, object), LABELS, "NaN, first in row 7. Drop"),
        (pd.DataFrame(spoiled(P, np.nan), dtype="Float64"), LABELS, "NaN.*row 7. Drop"),
        (np.ma.masked_equal(spoiled(P, 9), 9), LABELS, "masked value in row 7. Fill"),
        (spoiled(P, [3, -1, -1]), LABELS, "between 0 and 1, but row 7.*logits=True"),
        (spoiled(P, 0.9), LABELS, "sum to 1, but row 7 sums to 2.7.*features=.*divide each row"),
        (spoiled(P, 0), LABELS, "sum to 1, but row 7 sums to 0"),
        (spoiled(P, "high", object), LABELS, "row 7, column 0 of X holds 'high'. Pass only"),
        ([[0.5, 0.5], [1.0]], [0, 1], "row 1 has length 1.*Give every row"),
        (P[None], LABELS, r"shape \(1, 60, 3\) need labels of shape \(1, 60\)"),
        (P[:0], LABELS[:0], "no rows. Pass at least one"),
        (P, LABELS[:50], "60 rows but y has 50, so row 50.*Pass the same rows"),
        (P, spoiled(LABELS, 5), "unknown label 5 in row 7.*classes="),
        (P, spoiled(WORDS, "elk"), "unknown label 'elk' in row 7.*classes="),
        (P, spoiled(LABELS, np.nan, float), "Row 7 of y is nan.*Drop"),
        (P, spoiled(WORDS, None, object), "Row 7 of y is None.*Drop"),
        (P, spoiled(WORDS, np.nan, object).tolist(), "Row 7 of y is nan.*Drop"),
        (P, spoiled(WORDS, 1, object), "mixes text and numbers.*row 7.*Convert"),
        (P, spoiled(LABELS, 0.5, float), "continuous; row 7.*classes="),
        (P, spoiled(np.eye(3)[LABELS], 1), "Row 7 of y is not one-hot.*one label per row"),
        (P, spoiled(np.eye(3)[LABELS], 0.5), "shares in row 7 of y sum to 1.5"),
        (P, spoiled(3 * np.eye(3)[LABELS], 0), "Row 7 of y has no vote"),
        (P, np.where(LABELS == 0, "cat", "dog"), "Cannot tell which of the 3 columns.*classes="),
        (pd.DataFrame(P, columns=["owl", "dog", "Cat"]), WORDS, "unknown label 'cat'.*Correct"),
    ],
)
def test_bad_rows(make, scores, labels, message):
    with pytest.raises(ValueError, match=message):
        make().fit(scores, labels)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (spoiled(np.ones(60), -1), "not negative, but row 7 of sample_weight is -1. Use"),
        (spoiled(np.ones(60), np.nan), "finite.*row 7"),
        (np.ones(59), "sample_weight has 59, so row 59"),
        (np.zeros(60), "Every sample_weight is zero. Give"),
    ],
)
def test_bad_weights(make, weights, message):
    with pytest.raises(ValueError, match=message):
        make().fit(P, LABELS, sample_weight=weights)


def test_bad_logits(make):
    with pytest.raises(ValueError, match=r"Row 7 of X holds a logit of \+inf.*clip"):
        make(logits=True).fit(spoiled(LOGITS, np.inf), LABELS)
    with pytest.raises(ValueError, match=r"row 7 of X is -inf. Leave"):
        make(logits=True).fit(spoiled(LOGITS, -np.inf), LABELS)


def test_bad_classes(make):
    with pytest.raises(ValueError, match=r"Row 7 of y has the unknown label 'elk'.*Correct"):
        make(classes=["cat", "dog", "owl"]).fit(P, spoiled(WORDS, "elk"))
    with pytest.raises(ValueError, match="classes must hold 3 different labels"):
        make(classes=["cat", "dog", "dog"]).fit(P, WORDS)


def test_bad_scores_in_prediction(make):
    with pytest.raises(NotFittedError):
        make().predict(P)
    calibrator = make().fit(pd.DataFrame(P), LABELS)
    for scores, message in [
        (P[:, :2], "2 features, but .* expecting 3.*Pass the same columns"),
        (P[:, :2].tolist(), "2 features, but .* expecting 3"),
        (P[0], "Reshape your data"),
        (spoiled(P, np.nan), "NaN, first in row 7"),
        (LOGITS, "logits=True"),
        (P[:0], "no rows"),
        (pd.DataFrame(P)[[2, 1, 0]], "same order"),
    ]:
        with pytest.raises(ValueError, match=message):
            calibrator.predict_proba(scores)


def test_probabilities_given_as_logits_are_refused(make):
    with pytest.raises(ValueError, match=r"declared to hold logits.*logits=False"):
        make(logits=True).fit(P, LABELS)
    with pytest.raises(ValueError, match="declared to hold logits"):
        make(logits=True).fit(P[:, 1], LABELS == 1)
    calibrator = make(logits=True).fit(LOGITS, LABELS)
    for rows in (P, P[:1], P.round(2)):
        with pytest.raises(ValueError, match="declared to hold logits"):
            calibrator.predict(rows)
    assert calibrator.predict_proba(P - 1).shape == P.shape
    assert calibrator.predict_proba([[1, 0, 0], [0.3, 0.3, 0.401]]).shape == (2, 3)


def test_a_failed_fit_leaves_the_earlier_one_intact(make):
    calibrator = make().fit(P, WORDS)
    before = calibrator.predict_proba(P), calibrator.predict(P)
    wider = pd.DataFrame(np.full((60, 4), 0.25), columns=list("abcd"))
    with pytest.raises(ValueError, match="negative"):
        calibrator.fit(wider, LABELS, sample_weight=-np.ones(60))
    np.testing.assert_equal((calibrator.predict_proba(P), calibrator.predict(P)), before)


def test_a_fit_that_stops_early_warns():
    calibrator = GPCalibration().fit(P, LABELS)
    before = calibrator.predict_proba(P)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(ConvergenceWarning, match="raise max_iter"):
            calibrator.set_params(max_iter=1).fit(P[:30], LABELS[:30])
    np.testing.assert_array_equal(calibrator.predict_proba(P), before)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_classes", 4),
        ("logits", "no"),
        ("classwise", None),
        ("monotone", "yes"),
        ("monte_carlo", 100),
        ("n_draws", 0),
        ("n_inducing_points", 1),
        ("max_iter", 2.5),
        ("engine", "torch"),
        ("random_state", -1),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} "):
        GPCalibration(**{name: value}).fit(P, LABELS)


def test_newcomers_slips_are_explained():
    with pytest.raises(ValueError, match="Use CalibratedClassifier"):
        GPCalibration(GPCalibration()).fit([0.2, 0.7], [0, 1])
    for method in ("fit", "partial_fit"):  # with features, as a classifier would take them
        with pytest.raises(ValueError, match="Use CalibratedClassifier"):
            getattr(GPCalibration(GPCalibration()), method)([[5, 13], [0, 9]], [0, 1])
    with pytest.raises(ValueError, match=r"the fit had X\[:, 1\]"):
        GPCalibration().fit([0.2, 0.7], [0, 1]).predict([[0.5, 0.5]])
