"""How much of a metric is noise: a bootstrap interval, and a test of calibration."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import check_count, check_level, draw_seed
from gpcal._utils.progress import if_slow
from gpcal._utils.types import Floats, Integers
from gpcal.metrics._calibration_error import expected_calibration_error
from gpcal.metrics._draws import redrawn_counts, redrawn_labels, resampled_weights
from gpcal.metrics._per_label import evaluate
from gpcal.metrics._predictions import Predictions, check_predictions

MetricFunction = Callable[..., float]
BIAS_FACTOR = 4.5  # At least 2 + √2 is needed, and the bias itself is uncertain.


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class CalibrationTest(NamedTuple):
    statistic: float
    p_value: float
    expected: float  # the statistic's mean for a calibrated model: the floor that noise sets


def bootstrap_interval(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    metric: MetricFunction = expected_calibration_error,
    level: float = 0.9,
    n_resamples: int = 1000,
    random_state: Any = 0,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: Any = None,
    **options: Any,
) -> Interval:
    """`metric`, called with `options`, and a bias-corrected interval from resampling rows.

    Copies of a row are resampled together, and a table of counts as the rows that it stands for.
    So are the pixels of an image, the tokens of a text and the labels of a row.
    Resamples on which the metric is NaN are left out. The interval always contains the estimate.
    To ask whether a calibration error is 0, use `calibration_test`.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    metric : callable
        A metric that takes `sample_weight`.
    level : float
        The probability that the interval holds, such as 0.9.
    n_resamples : int
        The number of resamples.
    random_state : int, NumPy generator or None
        Seeds all that is random.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    **options
        Further arguments of `metric`.

    Returns
    -------
    Interval
        The `estimate`, and the ends `low` and `high`.
    """
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    return bootstrap_intervals(predictions, [metric], level, n_resamples, random_state, options)[0]


def bootstrap_intervals(
    predictions: Predictions,
    metrics: Sequence[MetricFunction],
    level: float,
    n_resamples: int,
    random_state: Any,
    options: dict[str, Any],
) -> list[Interval]:
    """The interval of each metric, from the same resamples."""
    tail = (1 - check_level(level)) / 2
    check_count("n_resamples", n_resamples)
    bound = [partial(_bind(metric, predictions, options), predictions.labels) for metric in metrics]
    resampled = resampled_weights(predictions, np.random.default_rng(draw_seed(random_state)))
    table = [
        [measure(weights) for measure in bound]
        for weights in if_slow(islice(resampled, n_resamples), "Resampling", n_resamples)
    ]
    return [
        _interval(measure(), values[~np.isnan(values)], tail)
        for measure, values in zip(bound, np.transpose(table), strict=True)
    ]


def _interval(estimate: float, resampled: Floats, tail: float) -> Interval:
    """The percentile interval, corrected for any bias that the resamples clearly show.

    Noise inflates a calibration error, and resampling adds noise again. For a calibrated model the
    second step adds only √2 − 1 times as much as the first, so the end on the side of the truth
    must move by several times the bias that the resamples show.
    """
    if not resampled.size:
        return Interval(estimate, np.nan, np.nan)
    ends = np.quantile(resampled, [tail, 1 - tail])
    if np.isfinite(bias := resampled.mean() - estimate):
        clear = max(abs(bias) - 2 * resampled.std() / np.sqrt(len(resampled)), 0)
        ends -= clear * np.array([BIAS_FACTOR, 1] if bias > 0 else [-1, -BIAS_FACTOR])
        ends = ends.clip(0 if resampled.min() >= 0 else -np.inf)
    return Interval(estimate, float(min(ends[0], estimate)), float(max(ends[1], estimate)))


def calibration_test(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    metric: MetricFunction = expected_calibration_error,
    n_resamples: int = 999,
    random_state: Any = 0,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: Any = None,
    **options: Any,
) -> CalibrationTest:
    """Test whether the model is calibrated; a small `p_value` says that it is not.

    Labels are redrawn from the predictions themselves, one per independent observation as in
    `bootstrap_interval`. The p-value is how often `metric` is then at least as large as observed.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    metric : callable
        The test statistic: a metric that takes `sample_weight`.
    n_resamples : int
        The number of resamples.
    random_state : int, NumPy generator or None
        Seeds all that is random.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    **options
        Further arguments of `metric`.

    Returns
    -------
    CalibrationTest
        The `statistic`, its `p_value`, and the value `expected` of a calibrated model.
    """
    check_count("n_resamples", n_resamples)
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    statistic = _bind(metric, predictions, options)(predictions.labels)
    rng = np.random.default_rng(draw_seed(random_state))
    if np.isfinite(predictions.observations().unit):
        predictions, redrawn = redrawn_counts(predictions, n_resamples, rng)
    else:
        redrawn = redrawn_labels(predictions, n_resamples, rng)
    counted = if_slow(redrawn, "Testing", n_resamples)
    values = np.array(list(starmap(_bind(metric, predictions, options), counted)))
    defined = values[~np.isnan(values)]
    if np.isnan(statistic) or not defined.size:
        return CalibrationTest(statistic, np.nan, np.nan)
    p_value = (1 + np.sum(defined >= statistic - 1e-12)) / (1 + len(defined))
    return CalibrationTest(statistic, float(p_value), float(defined.mean()))


def _bind(
    metric: MetricFunction, predictions: Predictions, options: dict[str, Any]
) -> MetricFunction:
    """`metric` as a function of column indices and, optionally, other weights."""
    if not callable(metric):
        raise ValueError(f"metric must be a function such as metrics.log_loss, not {metric!r}.")

    def on_rows(labels: Integers, sample_weight: Floats = predictions.weights) -> float:
        return evaluate(
            metric, replace(predictions, labels=labels), sample_weight=sample_weight, **options
        )

    return on_rows
