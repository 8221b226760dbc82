"""A loss = miscalibration − discrimination + uncertainty (Dimitriadis, Gneiting and Jordan, 2021).

The best probabilities with the same ranking come from isotonic regression, so no bins are needed.
"""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.isotonic import isotonic_regression

from gpcal._data.arguments import check_choice
from gpcal._utils.types import Floats, IgnoreIndex, Label
from gpcal.metrics._per_label import averages_labels
from gpcal.metrics._risks import Risks, tally_risks
from gpcal.metrics._scoring_rules import SMALLEST_PROBABILITY

LOSSES = ("log_loss", "brier")


@averages_labels
def miscalibration(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    loss: str = "log_loss",
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
) -> float:
    """How much of the loss the best increasing recalibration of these rows would remove.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n,) for the positive class, or (n, 2)
        The predicted probabilities.
    loss : {"log_loss", "brier"}
        The loss that is split.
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
        At least 0. Lower is better, and noise alone makes it positive.
    """
    risks = tally_risks(y_true, y_prob, sample_weight, classes, class_axis, ignore_index, pos_label)
    best = _mean_loss(_recalibrated(risks), risks, loss)
    return max(_mean_loss(risks.probabilities, risks, loss) - best, 0)


@averages_labels
def discrimination(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    loss: str = "log_loss",
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
) -> float:
    """How far the recalibrated probabilities' loss lies below that of the observed rate.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n,) for the positive class, or (n, 2)
        The predicted probabilities.
    loss : {"log_loss", "brier"}
        The loss that is split.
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
        From 0 to the `uncertainty`. Higher is better.
    """
    risks = tally_risks(y_true, y_prob, sample_weight, classes, class_axis, ignore_index, pos_label)
    best = _mean_loss(_recalibrated(risks), risks, loss)
    return max(_mean_loss(risks.observed, risks, loss) - best, 0)


@averages_labels
def uncertainty(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    loss: str = "log_loss",
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
) -> float:
    """The loss of always predicting the observed rate. It depends on the labels alone.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n,) for the positive class, or (n, 2)
        The predicted probabilities.
    loss : {"log_loss", "brier"}
        The loss that is split.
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
        The loss.
    """
    risks = tally_risks(y_true, y_prob, sample_weight, classes, class_axis, ignore_index, pos_label)
    return _mean_loss(risks.observed, risks, loss)


def _recalibrated(risks: Risks) -> Floats:
    return isotonic_regression(risks.rates, sample_weight=risks.shares)


def _mean_loss(p: Floats | float, risks: Risks, loss: str) -> float:
    """Return the mean loss, as `log_loss` or `brier_score` gives it."""
    if check_choice("loss", loss, LOSSES) == "brier":
        if_positive, if_negative = 2 * (1 - p) ** 2, 2 * p**2
    else:
        if_positive, if_negative = -np.log(np.maximum(np.array([p, 1 - p]), SMALLEST_PROBABILITY))
    return float(risks.shares @ (risks.rates * if_positive + (1 - risks.rates) * if_negative))
