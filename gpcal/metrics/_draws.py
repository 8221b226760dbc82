"""Other samples that the rows might have been, drawn one independent observation at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.repeats import row_keys
from gpcal._utils.types import Floats, Integers
from gpcal.metrics._predictions import Predictions

DRAWN_BYTES = 2**22  # that the labels drawn in one pass may always take


def resampled_weights(predictions: Predictions, rng: np.random.Generator) -> Iterator[Floats]:
    """The rows' weights when the observations are drawn anew with replacement, without end."""
    observations, weights = predictions.observations(), predictions.weights
    counts = observations.counts(weights)
    rows, total = np.flatnonzero(counts), counts.sum()
    while True:
        if total == len(rows):
            repeats: Any = np.bincount(rng.choice(rows, total), minlength=len(counts))
        else:
            repeats = rng.multinomial(total, counts / total) / np.maximum(counts, 1)
        yield weights * repeats[observations.ids]


def redrawn_labels(
    predictions: Predictions, n_resamples: int, rng: np.random.Generator
) -> Iterator[tuple[Integers, Floats]]:
    """Labels drawn from the probabilities, one for each observation, with the rows' weights."""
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
    """For a table of counts: each score with every label, and counts drawn for those rows."""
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
