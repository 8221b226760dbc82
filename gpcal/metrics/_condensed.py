"""Many rows as a short table of counts, on which the commands resample quickly.

A cell holds rows that the standard metrics can hardly tell apart. It counts as its effective number
of independent rows (Kish), so weights and copies keep their effect on the noise.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import gammaincc, logit

from gpcal._numerics.blocks import map_blocks
from gpcal._numerics.observations import Observations
from gpcal._utils.messages import if_slow
from gpcal._utils.types import Arguments, Floats, Integers
from gpcal.metrics._per_label import evaluate
from gpcal.metrics._predictions import Predictions
from gpcal.metrics._resampling import CalibrationTest, Interval, bootstrap_intervals
from gpcal.metrics._risks import is_certain
from gpcal.metrics._scoring_rules import SMALLEST_PROBABILITY, log_loss

MANY_ROWS = 5000
STEP, REACH = 0.02, 40  # of the log-odds


def is_large(predictions: Predictions) -> bool:
    has_one_label = predictions.label_names is None and predictions.shares is None
    return has_one_label and len(predictions.labels) > MANY_ROWS


def condensed(predictions: Predictions) -> Predictions:
    """Condense rows for the metrics of two classes or else for those of the top
    label and losses.
    """
    if not is_large(predictions):
        return predictions
    if "condensed" not in predictions.memo:
        is_binary = predictions.probabilities.shape[1] == 2
        predictions.memo["condensed"] = (_of_two if is_binary else _of_many)(predictions)
    return predictions.memo["condensed"]


def top_label_events(predictions: Predictions) -> Predictions:
    """Return two classes, of which the second is that the top label is right."""
    confidence, is_right = predictions.top_label()
    both, memo = (
        np.column_stack([1 - confidence, confidence]),
        {"observations": predictions.observations()},
    )
    return Predictions(both, is_right.astype(int), predictions.weights, both, True, memo=memo)


def quick_intervals(
    predictions: Predictions,
    metrics: Sequence[Callable[..., float]],
    level: float,
    n_resamples: int,
    seed: int,
) -> list[Interval]:
    """The estimates are exact. On many rows, the margins come from the table."""
    rough = bootstrap_intervals(condensed(predictions), metrics, level, n_resamples, seed, {})
    if not is_large(predictions):
        return rough
    estimates = (
        metric(predictions.labels, predictions)
        for metric in if_slow(metrics, "Metrics", len(metrics))
    )
    return [
        Interval(
            estimate,
            max(estimate + (low - centre), -np.inf if min(low, estimate) < 0 else 0.0),
            min(estimate + (high - centre), np.inf if max(high, estimate) > 1 else 1.0),
        )
        for estimate, (centre, low, high) in zip(estimates, rough, strict=True)
    ]


def log_loss_test(predictions: Predictions) -> CalibrationTest:
    """Test many rows in closed form, by a gamma distribution with the loss's first
    three cumulants.
    """

    def cumulants(rows: slice) -> Floats:
        p = predictions.probabilities[rows].astype(float).clip(0, 1)
        p /= p.sum(axis=1, keepdims=True)
        losses = -np.log(np.maximum(p, SMALLEST_PROBABILITY))
        losses -= (mean := np.einsum("nk,nk->n", p, losses))[:, None]
        return np.stack([mean, *(np.einsum("nk,nk->n", p, losses**power) for power in (2, 3))])

    weights, total = predictions.weights, predictions.weights.sum()
    units = predictions.observations().sizes(weights) / total
    of_rows = np.hstack(list(map_blocks(cumulants, *predictions.probabilities.shape)))
    mean, variance, third = (
        weights / total @ (moment * units**k) for k, moment in enumerate(of_rows)
    )
    observed, deviation = evaluate(log_loss, predictions), np.sqrt(variance + 1e-300)
    shape = 4 / max(third / deviation / deviation**2, 1e-3) ** 2
    p_value = gammaincc(
        shape, max(shape + (observed - mean - 1e-12) / deviation * np.sqrt(shape), 0)
    )
    return CalibrationTest(observed, float(p_value), float(mean))


def _of_two(predictions: Predictions) -> Predictions:
    """Both outcomes of a bin have its mean probability, so a calibrated model stays calibrated."""
    ((risks, _),), weights = predictions.events("positive_class"), predictions.weights
    bins = _steps(logit(risks), STEP) + ~is_certain(risks)  # Zeros get a bin of their own.
    means = np.bincount(bins, weights * risks) / np.maximum(np.bincount(bins, weights), 1e-300)
    used, totals, memo = _tally(predictions, 2 * bins + predictions.labels)
    both = np.column_stack([1 - means[used // 2], means[used // 2]])
    given = both.astype(predictions.given.dtype)
    return Predictions(both, used % 2, totals, given, predictions.is_confidence, memo=memo)


def _of_many(predictions: Predictions) -> Predictions:
    """Condense rows of many classes. One of a cell's rows stands for the cell."""
    (confidence, is_right), true = predictions.top_label(), predictions.of_true_class()
    keys = _steps(logit(confidence), 5 * STEP) * 2 + is_right.astype(int)
    keys = keys * 1000 + _steps(np.log(np.maximum(true, SMALLEST_PROBABILITY)), 10 * STEP)
    keys = keys * 100 + (25 * (predictions.squared_norms() - confidence**2)).clip(0, 99).astype(int)
    _, first, cells = np.unique(keys, return_index=True, return_inverse=True)
    used, totals, memo = _tally(predictions, cells)
    rows = predictions.probabilities[first[used]]
    return Predictions(rows, predictions.labels[first[used]], totals, rows, memo=memo)


def _steps(values: Floats, step: float) -> Integers:
    return np.ceil((values.clip(-REACH, REACH) + REACH) / step).astype(int)


def _tally(predictions: Predictions, cells: Integers) -> tuple[Integers, Floats, Arguments]:
    """Return the cells that have weight, that weight, and a memo with their counts."""
    weights = predictions.weights
    totals = np.bincount(cells, weights).astype(float)
    squares, used = (
        np.bincount(cells, weights * predictions.observations().sizes(weights)),
        np.flatnonzero(totals),
    )
    counts = np.maximum(np.rint(totals[used] ** 2 / squares[used]), 1).astype(np.int64)
    unit = float(squares.sum() / totals.sum())
    return (
        used,
        totals[used],
        {"observations": Observations(np.arange(len(used)), unit, known_counts=counts)},
    )
