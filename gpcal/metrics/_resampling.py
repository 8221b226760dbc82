"""How much of a metric is noise: a bootstrap interval, and a test of calibration."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import check_count, check_level, draw_seed
from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.repeats import row_keys
from gpcal._utils.messages import if_slow
from gpcal._utils.types import Arguments, Array, Floats, IgnoreIndex, Integers, RandomState
from gpcal.metrics._calibration_error import expected_calibration_error
from gpcal.metrics._per_label import evaluate
from gpcal.metrics._predictions import Predictions, check_predictions

DRAWN_BYTES = 2**22  # that the labels drawn in one pass may always take


def resampled_weights(predictions: Predictions, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield the rows' weights when the observations are drawn anew with
    replacement, without end.
    """
    if predictions.follow_up is not None:  # Censored rows are drawn like any others.
        predictions = replace(predictions, weights=predictions.row_weights, memo={})
    observations, weights = predictions.observations(), predictions.weights
    counts = observations.counts(weights)
    rows, total = np.flatnonzero(counts), counts.sum()
    while True:
        if total == len(rows):
            repeats: Array = np.bincount(rng.choice(rows, total), minlength=len(counts))
        else:
            repeats = rng.multinomial(total, counts / total) / np.maximum(counts, 1)
        yield weights * repeats[observations.ids]


def redrawn_labels(
    predictions: Predictions, n_resamples: int, rng: np.random.Generator
) -> Iterator[tuple[Integers, Floats]]:
    """Yield labels drawn from the probabilities, one for each observation, with the
    rows' weights.
    """
    p, observations, weights = (
        predictions.probabilities,
        predictions.observations(),
        predictions.weights,
    )
    (n_rows, n_classes), kind = p.shape, np.min_scalar_type(p.shape[1])
    # Each pass over the blocks serves as many resamples as fit in an eighth of the input's size.
    at_once = max(1, max(p.nbytes // 8, DRAWN_BYTES) // (n_rows * kind.itemsize))
    for done in range(0, n_resamples, at_once):
        labels = np.empty((min(at_once, n_resamples - done), n_rows), kind)
        for rows in row_blocks(n_rows, max(n_classes, len(labels) // 8)):
            # Row i's cumulative probabilities run from i to i + 1, so one search draws every label.
            ladder = np.cumsum(p[rows].clip(0, 1), axis=1, dtype=float)
            starts = np.arange(len(ladder))
            ladder = (ladder / ladder[:, -1:] + starts[:, None]).ravel()
            found = np.searchsorted(ladder, starts + rng.random(labels[:, rows].shape), "right")
            labels[:, rows] = (found - starts * n_classes).clip(0, n_classes - 1)
        for drawn in labels:
            if observations.design_effect is None:
                yield drawn[observations.ids].astype(int), weights
            else:  # Correlated rows are as noisy as fewer independent ones.
                is_kept = rng.random(n_rows) * observations.sizes(weights) < weights
                yield drawn.astype(int), weights * is_kept if is_kept.any() else weights
        del labels, drawn


def redrawn_counts(
    predictions: Predictions, n_resamples: int, rng: np.random.Generator
) -> tuple[Predictions, Iterator[tuple[Integers, Floats]]]:
    """Return each score of a table of counts with every label, and counts drawn for those rows."""
    _, rows, place = np.unique(row_keys(predictions.probabilities), True, True)
    weights, n_copies = predictions.weights, predictions.observations().counts(predictions.weights)
    totals, squares = (
        np.bincount(place, part) for part in (weights, weights**2 / np.maximum(n_copies, 1))
    )
    counts = np.rint(totals**2 / np.where(squares > 0, squares, 1)).astype(int)
    units = totals / np.maximum(counts, 1)
    p, outcomes = (
        predictions.probabilities[rows].astype(float).clip(0, 1),
        predictions.every_outcome(rows),
    )
    p /= p.sum(axis=1, keepdims=True)
    drawn = (rng.multinomial(counts, p) * units[:, None] for _ in range(n_resamples))
    return outcomes, ((outcomes.labels, weights.ravel()) for weights in drawn)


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
    random_state: RandomState = 0,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    groups: ArrayLike | None = None,
    **options: Any,
) -> Interval:
    """`metric`, called with `options`, and a bias-corrected interval from resampling rows.

    Copies of a row are resampled together, and a table of counts as the rows that it stands for.
    So are the rows of a group, the pixels of an image, the tokens of a text and a row's labels.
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
    groups : array-like of shape (n,), optional
        Rows with the same value belong together, as the visits of a patient do.
    **options
        Further arguments of `metric`.

    Returns
    -------
    Interval
        The `estimate`, and the ends `low` and `high`. They are arrays if the metric returns one.
    """
    form = classes, class_axis, ignore_index, options.get("pos_label")
    predictions = check_predictions(y_true, y_prob, sample_weight, *form, groups)
    return bootstrap_intervals(predictions, [metric], level, n_resamples, random_state, options)[0]


def bootstrap_intervals(
    predictions: Predictions,
    metrics: Sequence[MetricFunction],
    level: float,
    n_resamples: int,
    random_state: RandomState,
    options: Arguments,
) -> list[Interval]:
    """Return the interval of each metric, from the same resamples."""
    tail = (1 - check_level(level)) / 2
    check_count("n_resamples", n_resamples)

    def measured(rows: Predictions) -> list[Any]:
        return [_bind(metric, rows, options)(rows.labels) for metric in metrics]

    estimates, rng = measured(predictions), np.random.default_rng(draw_seed(random_state))
    drawn = map(predictions.with_row_weights, resampled_weights(predictions, rng))
    table = list(map(measured, if_slow(islice(drawn, n_resamples), "Resampling", n_resamples)))
    return [
        _intervals(estimate, np.array([row[i] for row in table]), tail)
        for i, estimate in enumerate(estimates)
    ]


def _intervals(estimate: Any, resampled: Floats, tail: float) -> Interval:
    """A metric with several values, such as one for each threshold, gets arrays of ends."""
    if not np.ndim(estimate):
        return _interval(estimate, resampled[~np.isnan(resampled)], tail)
    each = [
        _intervals(*pair, tail) for pair in zip(estimate, resampled.swapaxes(0, 1), strict=True)
    ]
    return Interval(*np.swapaxes(each, 0, 1))


def _interval(estimate: float, resampled: Floats, tail: float) -> Interval:
    """Return the percentile interval, corrected for any bias that the resamples clearly show.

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
        # The metric's range is unknown, but it holds every value that occurred.
        ends = ends.clip(0 if resampled.min() >= 0 else -np.inf, resampled.max())
    return Interval(estimate, float(min(ends[0], estimate)), float(max(ends[1], estimate)))


def calibration_test(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    metric: MetricFunction = expected_calibration_error,
    n_resamples: int = 999,
    random_state: RandomState = 0,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    groups: ArrayLike | None = None,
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
    groups : array-like of shape (n,), optional
        Rows with the same value belong together, as the visits of a patient do.
    **options
        Further arguments of `metric`.

    Returns
    -------
    CalibrationTest
        The `statistic`, its `p_value`, and the value `expected` of a calibrated model.
    """
    check_count("n_resamples", n_resamples)
    form = classes, class_axis, ignore_index, options.get("pos_label")
    predictions = check_predictions(y_true, y_prob, sample_weight, *form, groups)
    predictions.refuse_soft_labels("calibration_test", "Use bootstrap_interval.")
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


def _bind(metric: MetricFunction, predictions: Predictions, options: Arguments) -> MetricFunction:
    """Return `metric` as a function of column indices and, optionally, other weights."""
    if not callable(metric):
        raise ValueError(f"metric must be a function such as metrics.log_loss, not {metric!r}.")

    def on_rows(labels: Integers, sample_weight: Floats = predictions.weights) -> float:
        return evaluate(
            metric, replace(predictions, labels=labels), sample_weight=sample_weight, **options
        )

    return on_rows
