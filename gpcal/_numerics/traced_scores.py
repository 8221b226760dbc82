"""What `Scores` does with zeros, masks and single columns, without a branch on any value.

So it also runs on tensors that record their operations. Classes run along the first axis.
"""

from typing import Any

import numpy as np

from gpcal._numerics.scores import MASKED_LOGIT, Reading, TracedScores

HUGE = float(np.finfo(float).max)


def trace_scores(
    scores: Any, are_logits: bool, n_columns: int, reading: Reading
) -> tuple[TracedScores, Any]:
    """The forms that a map reads, and which classes are masked if any can be."""
    logits, is_zero, own = _to_logits(scores, are_logits, n_columns == 1)
    (floor, soft_floor, unit), tops = reading, logits.max(axis=0)
    shifted, tops = ((logits - tops) / unit).clip(MASKED_LOGIT, 0), tops / unit
    has_masks = are_logits and floor == MASKED_LOGIT
    if soft_floor:
        knee = floor + np.log(2)
        raised = floor + np.log(1 + np.exp(np.minimum(shifted, knee) - knee))
        shifted = np.where(shifted < knee, raised, shifted)
    elif not has_masks:
        below_the_rest = np.where(is_zero, 0, shifted).min(axis=0) - np.log(2)
        shifted = np.where(is_zero, np.minimum(below_the_rest, floor), shifted)
        shifted = shifted.clip(MASKED_LOGIT, 0)
    traced = TracedScores(
        shifted, *_to_log_odds(shifted), tops.clip(MASKED_LOGIT, -MASKED_LOGIT), own
    )
    return traced, is_zero if has_masks else None


def _to_logits(scores: Any, are_logits: bool, is_one_column: bool) -> tuple[Any, Any, Any]:
    """For each class a logit, whether its probability is 0, and that probability."""
    signs = np.array([[-1.0], [1.0]])
    if are_logits:
        if is_one_column:
            scores = scores * signs / 2
            scores = np.where(scores > HUGE, 0, scores)  # Its partner is -inf, which says it all.
        mass = np.where(scores < -HUGE, 0, np.exp(scores - scores.max(axis=0)))
        return scores, scores < -HUGE, mass / mass.sum(axis=0)
    if is_one_column:
        scores = scores.clip(0, 1) * signs + (signs < 0)
    # A row that rounding has erased is uniform.
    scores = np.where(scores.max(axis=0) > 0, scores, 1 / len(scores))
    is_zero = ~(scores > 0)
    return (
        np.where(is_zero, -HUGE, np.log(np.where(is_zero, 1, scores))),
        is_zero,
        scores.clip(0, 1),
    )


def _to_log_odds(shifted: Any) -> tuple[Any, Any]:
    is_rival = shifted < 0
    n_tied = np.where(is_rival, 0, 1).sum(axis=0) - 1  # A tie for the top is a rival too.
    rest = np.where(is_rival, shifted, 2 * MASKED_LOGIT)
    peak = np.where(n_tied > 0, 0, rest.max(axis=0))
    log_rivals = peak + np.log(np.exp(rest - peak).sum(axis=0) + n_tied)
    total = np.exp(log_rivals) + 1
    return np.where(is_rival, shifted - np.log(total - np.exp(rest)), -log_rivals), np.log(total)
