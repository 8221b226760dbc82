"""Metrics of confidence, which is each row's largest probability.

One that is undefined on the rows given is NaN, without a warning.
"""

import numpy as np
from numpy.typing import ArrayLike

from gpcal._utils.types import IgnoreIndex
from gpcal.metrics._per_label import averages_labels
from gpcal.metrics._predictions import Predictions, check_predictions


@averages_labels
def overconfidence(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """The mean confidence of the wrong predictions.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.

    Returns
    -------
    float
        The mean; NaN if no prediction is wrong.
    """
    return over_and_under(
        check_predictions(y_true, y_prob, sample_weight, classes, class_axis, ignore_index)
    )[0]


@averages_labels
def underconfidence(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """The mean of 1 − confidence over the right predictions.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.

    Returns
    -------
    float
        The mean; NaN if no prediction is right.
    """
    return over_and_under(
        check_predictions(y_true, y_prob, sample_weight, classes, class_axis, ignore_index)
    )[1]


@averages_labels
def confidence_ratio(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """Overconfidence divided by underconfidence; for a calibrated model it equals `odds_correct`.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.

    Returns
    -------
    float
        The ratio; NaN if either is, or if underconfidence is 0.
    """
    return _divide(
        *over_and_under(
            check_predictions(y_true, y_prob, sample_weight, classes, class_axis, ignore_index)
        )
    )


@averages_labels
def odds_correct(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """Right predictions per wrong one.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.

    Returns
    -------
    float
        The odds; NaN if no prediction is wrong.
    """
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    _, right = predictions.top_label()
    return _divide(predictions.mean(right), predictions.mean(1 - right))


@averages_labels
def sharpness(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """The variance of the confidence: how far the model tells easy rows from hard ones.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.

    Returns
    -------
    float
        The variance. Higher is sharper.
    """
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    confidence, _ = predictions.top_label()
    return predictions.mean((confidence - predictions.mean(confidence)) ** 2)


def over_and_under(predictions: Predictions) -> tuple[float, float]:
    confidence, right = predictions.top_label()
    return (
        _divide(predictions.mean(confidence * (1 - right)), predictions.mean(1 - right)),
        _divide(predictions.mean((1 - confidence) * right), predictions.mean(right)),
    )


def _divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else np.nan
