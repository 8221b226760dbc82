"""Decide from the calibration rows how to read zeros, and logits of extreme size."""

import numpy as np

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.scores import BELOW_ALL_FLOATS, MASKED_LOGIT, Reading, Scores
from gpcal._utils.types import Integers

USUAL_MARGINS = 1e-8, 1e7  # between the two top logits; a temperature can undo any of these
SAMPLED_ROWS = 200


def with_fitted_reading(scores: Scores, labels: Integers) -> Scores:
    return with_fitted_floor(scores.read_as(Reading(unit=_unit(scores))), labels)


def with_fitted_floor(scores: Scores, labels: Integers) -> Scores:
    """A logit of -inf is a mask, unless it was ever given to the true class.

    Otherwise a zero stands for half the smallest positive score, and a row's zeros for under 10%
    together. If the rows have none, nothing says what a zero is worth: it ranks below any float.
    """
    plain = scores.read_as(Reading(unit=scores.reading.unit))
    if scores.logits and not (
        scores.has_zeros and np.isinf(scores.values[np.arange(len(scores)), labels]).any()
    ):
        return plain
    if not scores.logits and not scores.has_zeros:
        return scores.read_as(Reading(BELOW_ALL_FLOATS))
    smallest = 0.0
    for rows in row_blocks(*scores.values.shape):
        shifted = plain.take(rows).shifted_logits()
        smallest = float(shifted.min(where=shifted > MASKED_LOGIT / 2, initial=smallest))
    floor = float(min(smallest - np.log(2), np.log(0.1 / scores.n_classes)))
    return scores.read_as(Reading(floor, True, scores.reading.unit))


def _unit(scores: Scores) -> float:
    """1, or for logits of extreme size the power of 2 that brings a small margin near 1.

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
