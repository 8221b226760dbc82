"""Decide from the calibration rows how to read zeros, markers, and logits of extreme size."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.checked_scores import MASKED_LOGIT, ScoreBounds, Scores
from gpcal._numerics.rows import exact_rows
from gpcal._numerics.temperature import fit_log_beta, is_separable, temperature_prior
from gpcal._utils.types import Integers

USUAL_MARGINS = 1e-8, 1e7  # between the two top logits; a temperature can undo any of these
SAMPLED_ROWS, SAMPLED_SCORES = 200, 2**13
UNPRINTED = float(np.log(5e-5))  # Below this, four decimals print a probability as 0.
LOW_FLOOR = float(np.log(5e-7))  # for a zero, if no calibration score is nearly as small
HIGHEST_MARKER, MARKER_GAP = -45.0, 5.0


def with_fitted_bounds(scores: Scores, labels: Integers) -> Scores:
    masked = without_markers(scores, labels)
    return scores.with_bounds(
        _find_floor(masked.with_bounds(ScoreBounds(unit=_unit(masked))), labels)
    )


def with_floor_for_first_zeros(scores: Scores, labels: Integers) -> Scores:
    """A stream keeps its bounds, unless these rows are the first to show what a zero is worth."""
    if scores.bounds.soft_floor and scores.bounds.floor != LOW_FLOOR:
        return scores
    if not (masked := without_markers(scores, labels)).has_zeros:
        return scores
    return scores.with_bounds(_find_floor(masked, labels))


def without_markers(scores: Scores, labels: Integers) -> Scores:
    """Put -inf for a logit such as -9999, which some models give for "very unlikely".

    A marker matters once a true class has it. It lies many times as far below its row's top as any
    ordinary logit does.
    """
    if not scores.logits:
        return scores
    of_labels = scores.values[np.arange(len(scores)), labels]
    if of_labels.min(where=np.isfinite(of_labels), initial=0) > HIGHEST_MARKER:
        return scores
    with np.errstate(over="ignore"):
        depths = scores.values.max(axis=1, keepdims=True) - scores.values
    of_labels = depths[np.arange(len(scores)), labels]
    deepest = of_labels.max(where=np.isfinite(of_labels), initial=0)
    is_marker = depths > 0.9 * deepest
    if deepest < -HIGHEST_MARKER or depths.max(where=~is_marker, initial=0) > deepest / MARKER_GAP:
        return scores
    return replace(scores, values=np.where(is_marker, -np.inf, scores.values), has_zeros=True)


def _find_floor(scores: Scores, labels: Integers) -> ScoreBounds:
    """A logit of -inf is a mask, unless it was ever given to the true class.

    Otherwise a zero stands for half the smallest positive score, and a row's zeros for under 10%
    together.
    """
    plain = scores.with_bounds(ScoreBounds(unit=scores.bounds.unit))
    if scores.logits and not (
        scores.has_zeros and np.isinf(scores.values[np.arange(len(scores)), labels]).any()
    ):
        return plain.bounds
    if not scores.logits and not scores.has_zeros:
        return _floor_for_unseen_zeros(plain, labels)
    smallest = 0.0
    for rows in row_blocks(*scores.values.shape):
        shifted = plain.take(rows).shifted_logits()
        smallest = float(shifted.min(where=shifted > MASKED_LOGIT / 2, initial=smallest))
    floor = float(min(smallest - np.log(2), np.log(0.1 / scores.n_classes)))
    return ScoreBounds(floor, True, scores.bounds.unit)


def _floor_for_unseen_zeros(scores: Scores, labels: Integers) -> ScoreBounds:
    """A later zero is a probability that was too small to print, and stands for their average.

    That is taken after temperature scaling, because it is what the calibrated probability of such a
    score will be on average. If no score is much smaller, a zero can rank below all others.
    """
    if scores.values.min() >= 2 * np.exp(LOW_FLOOR):
        return ScoreBounds(LOW_FLOOR, True)
    rows = slice(
        None, None, 1 + len(scores) // max(SAMPLED_ROWS, SAMPLED_SCORES // scores.n_classes)
    )
    sample = scores.take(rows)
    blocks = exact_rows(sample, labels[rows], np.ones(len(sample)))
    small = np.concatenate(
        [block.shifted[block.shifted < UNPRINTED] for block in blocks], dtype=float
    )
    if not len(small):
        return ScoreBounds(LOW_FLOOR)
    beta = np.exp(fit_log_beta(blocks, temperature_prior(is_separable(blocks)), tolerance=0.05))
    return ScoreBounds(float(logsumexp(beta * small, b=1 / len(small)) / beta))


def _unit(scores: Scores) -> float:
    """Return 1, or for logits of extreme size the power of 2 that brings a small margin near 1.

    The lower quartile decides, so a huge value that stands for a mask does not.
    """
    if not scores.logits:
        return 1.0
    sample = scores.values[:: 1 + len(scores) // SAMPLED_ROWS]
    second, top = (
        np.partition(sample, -2, axis=1)[:, -2:].T.astype(float) / 2
    )  # Halves never overflow.
    halves = (top - second)[(top > second) & (second > -np.inf)]
    if not len(halves):
        return 1.0
    low, high = np.quantile(halves, [0.25, 0.75])
    is_usual = USUAL_MARGINS[0] / 2 < high and low < USUAL_MARGINS[1] / 2
    return 1.0 if is_usual else float(2 ** np.floor(np.log2(low)))
