"""Losses of the predictions as a whole. Lower is better."""

import numpy as np
from numpy.typing import ArrayLike

from gpcal._utils.types import IgnoreIndex
from gpcal.metrics._per_label import averages_labels
from gpcal.metrics._predictions import check_predictions

SMALLEST_PROBABILITY = 1e-15


@averages_labels
def log_loss(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """The mean of −log(probability of the true class), that probability floored at 1e-15.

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
        The loss in nats. Lower is better.
    """
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    if predictions.shares is not None:
        logs = np.log(predictions.probabilities.astype(float).clip(SMALLEST_PROBABILITY, 1))
        return predictions.mean(-np.einsum("nk,nk->n", predictions.shares, logs))
    return predictions.mean(-np.log(np.maximum(predictions.of_true_class(), SMALLEST_PROBABILITY)))


@averages_labels
def brier_score(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """The mean of Σ_k (p_k − [y = k])², from 0 to 2; for two classes, twice the one-column form.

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
        The score. Lower is better.
    """
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    squares = predictions.squared_norms()
    return predictions.mean(np.maximum(squares - 2 * predictions.of_true_class() + 1, 0))


@averages_labels
def error_rate(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """The share of rows whose most probable class is wrong. The first of tied classes counts.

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
        The share, from 0 to 1.
    """
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    return predictions.mean(1 - predictions.top_label()[1])
