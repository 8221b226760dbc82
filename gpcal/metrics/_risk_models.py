"""How risk models are judged: by their rate, their slope and their ranking. For two classes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, logit

from gpcal._utils.types import Floats, IgnoreIndex, Label
from gpcal.metrics._per_label import averages_labels
from gpcal.metrics._risks import (
    Risks,
    check_two_classes,
    is_certain,
    logistic_regression,
    tally_risks,
)
from gpcal.metrics._scoring_rules import SMALLEST_PROBABILITY


class CertainScores(NamedTuple):
    n_rows: float
    n_wrong: float


@averages_labels
def observed_over_expected(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
) -> float:
    """The observed rate of the positive class over its mean predicted probability.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n,) for the positive class, or (n, 2)
        The predicted probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (2,), optional
        The negative and the positive label.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    pos_label : label, optional
        The class that is the event. It is required unless the labels or `classes` tell it.

    Returns
    -------
    float
        1 if calibrated, and more if the probabilities are too low. NaN if all of them are 0.
    """
    predictions = check_two_classes(
        y_true,
        y_prob,
        sample_weight,
        classes,
        class_axis,
        ignore_index,
        pos_label,
        needs_event=True,
    )
    predicted, observed = predictions.expected_rate(), predictions.mean(predictions.outcomes(1))
    return observed / predicted if predicted else np.nan


@averages_labels
def calibration_intercept(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
) -> float:
    """What must be added to the log-odds so that the predicted rate is the observed one.

    Scores of exactly 0 or 1 have no log-odds and are left out. `certain_scores` counts them.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n,) for the positive class, or (n, 2)
        The predicted probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (2,), optional
        The negative and the positive label.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    pos_label : label, optional
        The class that is the event. It is required unless the labels or `classes` tell it.

    Returns
    -------
    float
        0 if calibrated, and more if the probabilities are too low. NaN if a class never occurs.
    """
    risks = tally_risks(
        y_true,
        y_prob,
        sample_weight,
        classes,
        class_axis,
        ignore_index,
        pos_label,
        needs_event=True,
    )
    if not (risks := risks.without_certain_scores()).has_both_classes():
        return np.nan
    log_odds, observed = _log_odds(risks), risks.observed
    return brentq(lambda shift: risks.shares @ expit(log_odds + shift) - observed, -800, 800)


@averages_labels
def calibration_slope(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
) -> float:
    """The slope of a logistic regression of the labels on the log-odds (Cox, 1958).

    Scores of exactly 0 or 1 have no log-odds and are left out. `certain_scores` counts them.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n,) for the positive class, or (n, 2)
        The predicted probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (2,), optional
        The negative and the positive label.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    pos_label : label, optional
        The class that is the event. A single column of probabilities is taken for it.

    Returns
    -------
    float
        1 if calibrated, and less if the probabilities are too extreme. NaN if they are all equal,
        or separate the classes.
    """
    risks = tally_risks(y_true, y_prob, sample_weight, classes, class_axis, ignore_index, pos_label)
    log_odds = _log_odds(risks := risks.without_certain_scores())
    positive, negative = log_odds[risks.rates > 0], log_odds[risks.rates < 1]
    if not (risks.has_both_classes() and positive[0] < negative[-1] and negative[0] < positive[-1]):
        return np.nan
    design = np.stack([np.ones_like(log_odds), log_odds - risks.shares @ log_odds])
    return float(logistic_regression(design, risks)[1])


def certain_scores(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
) -> CertainScores:
    """Count the scores of exactly 0 or 1, which the calibration slope and intercept leave out.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n,) for the positive class, or (n, 2)
        The predicted probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row. The counts are then sums of weights.
    classes : array-like of shape (2,), optional
        The negative and the positive label.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    pos_label : label, optional
        The class that is the event. A single column of probabilities is taken for it.

    Returns
    -------
    CertainScores
        `n_rows` have such a score, and `n_wrong` of them had the other outcome.

    Examples
    --------
    >>> certain_scores([0, 1, 1, 1], [0, 0, 0.4, 1])
    CertainScores(n_rows=3.0, n_wrong=1.0)
    """
    predictions = check_two_classes(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index, pos_label
    )
    ((risks, outcomes),) = predictions.events("positive_class")
    weights = predictions.weights * is_certain(risks)
    return CertainScores(float(weights.sum()), float(weights @ np.abs(risks.round() - outcomes)))


@averages_labels
def roc_auc(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
) -> float:
    """The chance that a positive row has a higher probability than a negative one; ties count half.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n,) for the positive class, or (n, 2)
        The predicted probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (2,), optional
        The negative and the positive label.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    pos_label : label, optional
        The class that is the event. A single column of probabilities is taken for it.

    Returns
    -------
    float
        The area under the ROC curve. NaN if a class never occurs.
    """
    risks = tally_risks(y_true, y_prob, sample_weight, classes, class_axis, ignore_index, pos_label)
    if not risks.has_both_classes():
        return np.nan
    positive, negative = risks.shares * risks.rates, risks.shares * (1 - risks.rates)
    return float(positive @ (np.cumsum(negative) - negative / 2) / positive.sum() / negative.sum())


def _log_odds(risks: Risks) -> Floats:
    return logit(risks.probabilities).clip(
        logit(SMALLEST_PROBABILITY), -logit(SMALLEST_PROBABILITY)
    )
