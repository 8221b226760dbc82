"""What acting on the probabilities is worth (Vickers and Elkin, 2006)."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import to_numpy
from gpcal._utils.types import Floats, IgnoreIndex, Label
from gpcal.metrics._predictions import Predictions
from gpcal.metrics._risks import check_two_classes, risks_of


def net_benefit(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    thresholds: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
) -> Floats:
    """Events caught per row, less false alarms per row at their price, for two classes.

    Acting at a probability of at least t says that a false alarm costs t / (1 − t) times what a
    caught event gains. Acting on no row has a net benefit of 0.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, 2), or (n,) for the positive class
        The predicted probabilities.
    thresholds : float or array-like
        The values of t, from 0 to below 1.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (2,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    pos_label : label, optional
        The class that is the event. It is required unless the labels or `classes` tell it.

    Returns
    -------
    ndarray
        The net benefit at each threshold.

    Examples
    --------
    >>> net_benefit([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], [0.2, 0.5]).tolist()
    [0.4375, 0.0]
    """
    data = y_true, y_prob, sample_weight, classes, class_axis, ignore_index, pos_label
    predictions = check_two_classes(*data, needs_event=True)
    return benefit_of(predictions, thresholds)


def least_to_meet(thresholds: ArrayLike, precision: float) -> Floats:
    """Return the least probability that meets each threshold, as 0.7 does in any precision."""
    given = to_numpy(thresholds, "thresholds")
    own = float(np.finfo(given.dtype).eps) / 2 if given.dtype.kind == "f" else 0
    return given.astype(float) * (1 - max(precision, own, 1e-12))


def benefit_of(predictions: Predictions, thresholds: ArrayLike) -> Floats:
    t = to_numpy(thresholds, "thresholds").astype(float)
    if not ((t >= 0) & (t < 1)).all():
        raise ValueError("thresholds must be probabilities from 0 to below 1, such as 0.1 for 10%.")
    least = least_to_meet(thresholds, predictions.precision)
    if predictions.follow_up is None:
        risks = risks_of(predictions)
        first = np.searchsorted(risks.probabilities, least)
        caught, false_alarms = (
            np.append(np.cumsum((risks.shares * rates)[::-1])[::-1], 0)[first]
            for rates in (risks.rates, 1 - risks.rates)
        )
    else:
        caught, false_alarms = np.vectorize(partial(_under_censoring, predictions))(least)
    return caught - false_alarms * t / (1 - t)


def _under_censoring(predictions: Predictions, least: float) -> tuple[float, float]:
    """The rows that are acted on have their own Kaplan-Meier rate (Vickers et al., 2008)."""
    ((risks, outcomes),), weights = predictions.events("positive_class"), predictions.row_weights
    acted_on = weights * (risks >= least) / weights.sum()
    caught = float(predictions.with_row_weights(acted_on).weights @ outcomes)
    return caught, float(acted_on.sum()) - caught
