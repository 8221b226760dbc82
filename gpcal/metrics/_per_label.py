"""Metrics of multi-label data, in which each label is a problem of two classes."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.dense import USUAL_LAYOUT
from gpcal._data.multilabel import is_multilabel
from gpcal._summaries.lazy_rows import Reading, summarised
from gpcal._summaries.partitions import Given, any_lazy
from gpcal._utils.types import Arguments, Floats, IgnoreIndex
from gpcal.metrics._predictions import (
    Predictions,
    check_multilabel,
    check_predictions,
    fastest_form,
)

Function = TypeVar("Function", bound=Callable[..., float])
DATA_OPTIONS = {"sample_weight": None, "classes": None, **USUAL_LAYOUT}


def per_label(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    metric: Callable[..., float],
    sample_weight: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    **options: Any,
) -> Floats:
    """Compute a metric for each label of multi-label data. The metric itself gives their mean.

    Parameters
    ----------
    y_true : array-like of shape (n, L)
        0 or 1 for each label, or NaN where it is missing.
    y_prob : array-like of shape (n, L)
        The probability of each label.
    metric : callable
        A function of one label's outcomes and probabilities.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    **options
        Further arguments of `metric`.

    Returns
    -------
    ndarray of shape (L,)
        The values, with NaN for a label that is always missing.

    Examples
    --------
    >>> from gpcal.metrics import error_rate
    >>> per_label([[1, 1], [0, 1]], [[0.9, 0.2], [0.3, 0.6]], metric=error_rate).tolist()
    [0.0, 0.5]
    """
    if any_lazy(*(given := Given(y_prob, y_true, sample_weight))):
        rows = summarised(given, Reading(False, None, class_axis, ignore_index, True))
        y_prob, y_true, sample_weight, class_axis = rows.X, rows.y, rows.sample_weight, -1
    predictions = check_multilabel(y_true, y_prob, sample_weight, None, class_axis, ignore_index)
    return of_each_label(metric, predictions, options)


def of_each_label(
    metric: Callable[..., float], predictions: Predictions, options: Arguments
) -> Floats:
    values = []
    for label in predictions.of_each_label():
        y_prob, used = fastest_form(label, metric), label.weights > 0
        if not used.any():
            values.append(np.nan)
        elif y_prob is label:
            values.append(metric(label.labels, label, **options))
        else:  # Another library's metric may know no weights, and so no missing labels.
            weighting = (
                {"sample_weight": label.weights[used]} if np.ptp(label.weights[used]) else {}
            )
            values.append(metric(label.labels[used], y_prob[used, 0], **weighting, **options))
    return np.array(values, float)


def mean_over_labels(
    metric: Callable[..., float], predictions: Predictions, options: Arguments
) -> float:
    """Return the mean over the labels for which the metric is defined."""
    values = of_each_label(metric, predictions, options)
    return float(np.nan if np.isnan(values).all() else np.nanmean(values))


def evaluate(metric: Callable[..., float], predictions: Predictions, **options: Any) -> float:
    """Evaluate a metric on checked predictions.

    A `sample_weight` in the options replaces theirs.
    """
    if predictions.label_names is None:
        y_prob = fastest_form(predictions, metric)
        is_hard = predictions.shares is None or y_prob is predictions
        value = metric(predictions.labels if is_hard else predictions.shares, y_prob, **options)
        return value if np.ndim(value) else float(value)
    weighted = check_predictions(
        predictions.labels, predictions, options.pop("sample_weight", None), None
    )
    return mean_over_labels(metric, weighted, options)


def averages_labels(metric: Function) -> Function:
    """Make a metric return its mean over the labels of multi-label data."""

    @wraps(metric)
    def on_any_data(y_true: ArrayLike, y_prob: ArrayLike, **options: Any) -> float:
        if any_lazy(y_true, y_prob, options.get("sample_weight")):
            data = [options.pop(name, default) for name, default in DATA_OPTIONS.items()]
            data.append(options.get("pos_label"))
            summary = check_predictions(y_true, y_prob, *data)
            return evaluate(on_any_data, summary, **options)
        if isinstance(y_prob, Predictions):
            is_plain = y_prob.label_names is None
        else:
            layout = options.get("class_axis", -1), options.get("ignore_index")
            is_plain = not is_multilabel(y_true, y_prob, *layout)
        if is_plain:
            return metric(y_true, y_prob, **options)
        data = [options.pop(name, default) for name, default in DATA_OPTIONS.items()]
        return mean_over_labels(metric, check_predictions(y_true, y_prob, *data), options)

    return cast(Function, on_any_data)
