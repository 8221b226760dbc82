"""Validated scores, and the forms in which calibration maps read them.

`Scores` computes these forms from arrays. `trace_scores` computes them without a branch on any
value, so it also runs on the recording tensors of an export, where classes are the first axis.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.softmax import at_least, softmax
from gpcal._utils.types import Floats, Integers, RowIndex, Traced

# The shifted logit of a masked class. A softmax sends it to 0, and its square fits in float32.
MASKED_LOGIT = -1e15
MASKED_SINGLE = float(np.float32(MASKED_LOGIT))


class ScoreBounds(NamedTuple):
    """What a fit takes extreme scores for. `score_bounds` chooses these from its rows."""

    floor: float = MASKED_LOGIT  # the shifted logit for a probability of 0 or a logit of -inf
    soft_floor: bool = False  # whether positive scores near or below the floor are raised above it
    unit: float = 1.0  # by which logits are divided


@dataclass(frozen=True)
class Scores:
    """Checked scores with one column per class. `values` may be the caller's array: read only."""

    values: Floats
    logits: bool
    n_columns: int  # as given: 1 for the positive class of two
    has_zeros: bool
    bounds: ScoreBounds = ScoreBounds()  # noqa: RUF009  It is immutable.
    groups: Integers | None = None  # of rows that belong together, as the pixels of an image do

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_classes(self) -> int:
        return self.values.shape[1]

    @property
    def has_masks(self) -> bool:
        """Whether some logits of -inf rule their classes out."""
        return self.logits and self.has_zeros and self.bounds.floor == MASKED_LOGIT

    def take(self, rows: RowIndex) -> Self:
        if isinstance(rows, slice) and rows.indices(len(self.values)) == (0, len(self.values), 1):
            return self
        if isinstance(rows, slice) or rows.dtype.kind != "i" or not self.values.flags.c_contiguous:
            values = self.values[rows]
        else:  # This is faster.
            values = self.values.take(rows, axis=0)
        groups = None if self.groups is None else self.groups[rows]
        form = self.logits, self.n_columns, self.has_zeros
        return type(self)(values, *form, self.bounds, groups)

    def with_bounds(self, bounds: ScoreBounds) -> Self:
        if bounds == self.bounds:
            return self
        form = self.logits, self.n_columns, self.has_zeros
        return type(self)(self.values, *form, bounds, self.groups)

    def shifted_logits(self) -> Floats:
        """Return each logit or log-probability less its row's largest: a new, finite (K, n) array.

        Classes run along the first axis. With few of them that axis is made the slow one in
        memory, where NumPy reduces fastest; with many, float32 scores stay float32.
        """
        shifted, floor = self._unfloored_logits(), self.bounds.floor
        if self.bounds.soft_floor:  # Below twice the floor, a score is averaged with that value.
            low = shifted < floor + np.log(2)
            shifted[low] = floor + np.log1p(np.exp(shifted[low] - floor) / 2)
        elif self.has_zeros and not self.has_masks:
            zero = np.isneginf(shifted)
            below_the_rest = np.where(zero, 0, shifted).min(axis=0) - np.log(2)
            np.copyto(shifted, np.minimum(floor, below_the_rest), where=zero)
        return at_least(shifted, MASKED_SINGLE)

    def second_log_odds(self) -> Floats:
        """Return the difference of two classes' shifted logits, as an (n,) array."""
        if self.has_zeros or not self.logits or self.bounds.soft_floor:
            return np.diff(self.shifted_logits(), axis=0)[0]
        with np.errstate(over="ignore"):
            margins = self._in_units(np.subtract(*self.values.T[::-1], dtype=float))
        is_usual = (
            margins.min(initial=0) > MASKED_SINGLE and margins.max(initial=0) < -MASKED_SINGLE
        )
        return margins if is_usual else margins.clip(MASKED_SINGLE, -MASKED_SINGLE)

    def probabilities(self) -> Floats:
        """Return the classifier's own probabilities, zeros included: a new float64 (K, n) array."""
        if self.logits:
            return softmax(
                self.with_bounds(ScoreBounds()).shifted_logits().astype(float, copy=False)
            )[0]
        return self.values.T.astype(float).clip(0, 1)

    def log_probabilities(self) -> Floats:
        """Return a new float64 (n, K) array, with zeros at their floor and -inf for a
        masked class.
        """
        shifted = self.shifted_logits().astype(float, copy=False)
        logs = np.ascontiguousarray((shifted - softmax(shifted)[1]).T)
        if self.has_masks:
            logs[np.isneginf(self.values)] = -np.inf
        return logs

    def tops(self) -> Floats:
        """Return each row's largest logit, within ±1e15: what `shifted_logits` subtracts."""
        tops = self.values.max(axis=1)
        with np.errstate(over="ignore"):
            return self._in_units(tops).clip(np.float32(MASKED_LOGIT), np.float32(-MASKED_LOGIT))

    def leads(self, labels: Integers) -> tuple[Integers, Floats, NDArray[np.bool_]]:
        """Return each row's top class (-1 in a tie), its margin, and whether the label is a top
        class.
        """
        if self.n_classes == 2:
            log_odds = self.second_log_odds()
            predicted = np.where(log_odds == 0, -1, log_odds > 0)
            return predicted, np.abs(log_odds), predicted != 1 - labels
        parts = []
        for block in row_blocks(*self.values.shape):
            shifted = self.take(block).shifted_logits()
            rows, top = np.arange(shifted.shape[1]), shifted.argmax(axis=0)
            is_right = shifted[labels[block], rows] == 0
            shifted[top, rows] = -np.inf
            margins = -shifted.max(axis=0).astype(float)
            parts.append((np.where(margins > 0, top, -1), margins, is_right))
        predicted, margins, is_right = map(np.concatenate, zip(*parts, strict=True))
        return predicted, margins, is_right

    def _unfloored_logits(self) -> Floats:
        values = self.values.T
        if self.n_classes <= 32:
            values = np.ascontiguousarray(values, dtype=np.float64)
        with np.errstate(divide="ignore", over="ignore"):
            if not self.logits:
                values = np.log(np.maximum(values, np.finfo(values.dtype).smallest_subnormal))
                if self.has_zeros:
                    values[self.values.T <= 0] = -np.inf
            return self._in_units(values - np.maximum.reduce(values))

    def _in_units(self, logits: Floats) -> Floats:
        unit = self.bounds.unit
        return logits if unit == 1 else np.divide(logits, unit, dtype=np.float64)


class TracedScores(NamedTuple):
    """The scores of an exported model: tensors that record the NumPy operations applied to them."""

    shifted: Traced  # (K, n), as from `Scores.shifted_logits`
    log_odds: Traced  # (K, n) and `log_total` (n,), as from `to_log_odds`
    log_total: Traced
    tops: Traced  # (n,), as from `Scores.tops`
    probabilities: Traced  # (K, n), as from `Scores.probabilities`


HUGE = float(np.finfo(float).max)


def trace_scores(
    scores: Traced, are_logits: bool, n_columns: int, bounds: ScoreBounds
) -> tuple[TracedScores, Traced | None]:
    """Return the forms that a map reads, and which classes are masked if any can be."""
    logits, is_zero, probabilities = _to_logits(scores, are_logits, n_columns == 1)
    (floor, soft_floor, unit), tops = bounds, logits.max(axis=0)
    shifted, tops = np.maximum((logits - tops) / unit, MASKED_LOGIT), tops / unit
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
        shifted, *_to_log_odds(shifted), tops.clip(MASKED_LOGIT, -MASKED_LOGIT), probabilities
    )
    return traced, is_zero if has_masks else None


def _to_logits(scores: Traced, are_logits: bool, is_one_column: bool) -> tuple[Traced, Traced, Any]:
    """Return for each class a logit, whether its probability is 0, and that probability."""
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


def _to_log_odds(shifted: Traced) -> tuple[Traced, Traced]:
    is_rival = shifted < 0
    n_tied = np.where(is_rival, 0, 1).sum(axis=0) - 1  # A tie for the top is a rival too.
    rest = np.where(is_rival, shifted, 2 * MASKED_LOGIT)
    peak = np.where(n_tied > 0, 0, rest.max(axis=0))
    mass = np.exp(rest - peak)
    log_rivals = peak + np.log(mass.sum(axis=0) + n_tied)
    total = np.exp(log_rivals) + 1
    log_odds = shifted - np.log(total - mass * np.exp(peak))
    return np.where(is_rival, log_odds, -log_rivals), np.log(total)
