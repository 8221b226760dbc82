"""Losses of the predictions as a whole. Lower is better."""

import numpy as np
from numpy.typing import ArrayLike

from gpcal.metrics._predictions import check_predictions

SMALLEST_PROBABILITY = 1e-15


def log_loss(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> float:
    """The mean of −log(probability of the true class), that probability floored at 1e-15."""
    predictions = check_predictions(y_true, y_prob, sample_weight, classes)
    return predictions.mean(-np.log(np.maximum(predictions.of_true_class(), SMALLEST_PROBABILITY)))


def brier_score(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> float:
    """The mean of Σ_k (p_k − [y = k])², from 0 to 2; for two classes, twice the one-column form."""
    predictions = check_predictions(y_true, y_prob, sample_weight, classes)
    squares = predictions.squared_norms()
    return predictions.mean(np.maximum(squares - 2 * predictions.of_true_class() + 1, 0))


def error_rate(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> float:
    """The share of rows whose most probable class is wrong. The first of tied classes counts."""
    predictions = check_predictions(y_true, y_prob, sample_weight, classes)
    return predictions.mean(1 - predictions.top_label()[1])
