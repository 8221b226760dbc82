"""Validated scores, and the forms of them that the calibrators read."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.softmax import softmax
from gpcal._utils.types import Floats, Integers

# The shifted logit of a masked class. A softmax sends it to 0, and its square fits in float32.
MASKED_LOGIT = -1e15
MASKED_SINGLE = float(np.float32(MASKED_LOGIT))


@dataclass(frozen=True)
class Scores:
    """Checked scores with one column per class. `values` may be the caller's array: read only.

    `floor` is the shifted logit that stands in for a probability of 0 or a logit of -inf.
    """

    values: Floats
    logits: bool
    n_columns: int  # as given: 1 for the positive class of two
    has_zeros: bool
    floor: float = MASKED_LOGIT

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_classes(self) -> int:
        return self.values.shape[1]

    @property
    def has_masks(self) -> bool:
        """Whether some logits of -inf rule their classes out."""
        return self.logits and self.has_zeros and self.floor == MASKED_LOGIT

    def take(self, rows: slice | NDArray[Any]) -> Self:
        return type(self)(
            self.values[rows], self.logits, self.n_columns, self.has_zeros, self.floor
        )

    def with_floor(self, floor: float) -> Self:
        return type(self)(self.values, self.logits, self.n_columns, self.has_zeros, floor)

    def shifted_logits(self) -> Floats:
        """Each logit or log-probability less its row's largest: a new, finite (K, n) array.

        Classes run along the first axis. With few of them that axis is made the slow one in
        memory, where NumPy reduces fastest; with many, float32 scores stay float32.
        """
        shifted = self._unfloored_logits()
        if self.has_zeros and not self.has_masks:
            zero = np.isneginf(shifted)
            below_the_rest = np.where(zero, 0, shifted).min(axis=0) - np.log(2)
            np.copyto(shifted, np.minimum(self.floor, below_the_rest), where=zero)
        return np.maximum(shifted, MASKED_SINGLE, out=shifted)

    def probabilities(self) -> Floats:
        """The classifier's own probabilities, zeros included: a new float64 (K, n) array."""
        if self.logits:
            return softmax(
                self.with_floor(MASKED_LOGIT).shifted_logits().astype(float, copy=False)
            )[0]
        return self.values.T.astype(float).clip(0, 1)

    def log_probabilities(self) -> Floats:
        """A new float64 (n, K) array, with zeros at their floor and -inf for a masked class."""
        shifted = self.shifted_logits().astype(float, copy=False)
        logs = np.ascontiguousarray((shifted - softmax(shifted)[1]).T)
        if self.has_masks:
            logs[np.isneginf(self.values)] = -np.inf
        return logs

    def tops(self) -> Floats:
        """Each row's largest logit, within ±1e15: what `shifted_logits` subtracts."""
        return self.values.max(axis=1).clip(np.float32(MASKED_LOGIT), np.float32(-MASKED_LOGIT))

    def with_fitted_floor(self, labels: Integers) -> Self:
        """Decide from calibration rows what a zero means.

        A logit of -inf is a mask, unless it was ever given to the true class. Otherwise a zero
        stands for half the smallest positive score, and a row's zeros for under 10% together.
        """
        if self.logits and np.isfinite(self.values[np.arange(len(self)), labels]).all():
            return self.with_floor(MASKED_LOGIT)
        smallest = 0.0
        for rows in row_blocks(*self.values.shape):
            shifted = self.take(rows)._unfloored_logits()
            smallest = float(shifted.min(where=shifted > MASKED_LOGIT / 2, initial=smallest))
        return self.with_floor(float(min(smallest - np.log(2), np.log(0.1 / self.n_classes))))

    def _unfloored_logits(self) -> Floats:
        values = self.values.T
        if self.n_classes <= 32:
            values = np.ascontiguousarray(values, dtype=np.float64)
        with np.errstate(divide="ignore", over="ignore"):
            if not self.logits:
                values = np.log(np.maximum(values, np.finfo(values.dtype).smallest_subnormal))
                if self.has_zeros:
                    values[self.values.T <= 0] = -np.inf
            return values - np.maximum.reduce(values)


class TracedScores(NamedTuple):
    """The scores of an exported model: tensors that record the NumPy operations applied to them."""

    shifted: Any  # (K, n), as from `Scores.shifted_logits`
    log_odds: Any  # (K, n) and `log_total` (n,), as from `to_log_odds`
    log_total: Any
    tops: Any  # (n,), as from `Scores.tops`
