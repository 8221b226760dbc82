"""Metrics of confidence, which is each row's largest probability.

One that is undefined on the rows given is NaN, without a warning.
"""

import numpy as np
from numpy.typing import ArrayLike

from gpcal.metrics._predictions import Predictions, check_predictions


def overconfidence(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> float:
    """The mean confidence of the wrong predictions; NaN if there are none."""
    return over_and_under(check_predictions(y_true, y_prob, sample_weight, classes))[0]


def underconfidence(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> float:
    """The mean of 1 − confidence over the right predictions; NaN if there are none."""
    return over_and_under(check_predictions(y_true, y_prob, sample_weight, classes))[1]


def confidence_ratio(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> float:
    """Overconfidence divided by underconfidence; for a calibrated model it equals `odds_correct`.

    NaN if either is, or if underconfidence is 0.
    """
    return _divide(*over_and_under(check_predictions(y_true, y_prob, sample_weight, classes)))


def odds_correct(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> float:
    """Right predictions per wrong one; NaN if none is wrong."""
    predictions = check_predictions(y_true, y_prob, sample_weight, classes)
    _, right = predictions.top_label()
    return _divide(predictions.mean(right), predictions.mean(1 - right))


def sharpness(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> float:
    """The variance of the confidence: how far the model tells easy rows from hard ones."""
    predictions = check_predictions(y_true, y_prob, sample_weight, classes)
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
