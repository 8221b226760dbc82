"""The door for scores: every calibrator and metric checks them here, once."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from gpcal._arrays import Floats, Integers, first_row, row_blocks, to_numpy
from gpcal._softmax import softmax
from gpcal._warnings import warn

# The gap of a masked class. Any softmax sends it to 0, and its square still fits in float32.
LOWEST_GAP = -1e15
LOWEST_SINGLE = float(np.float32(LOWEST_GAP))
SUM_TOLERANCE = 0.02
ROUNDING_SLACK = 1e-3  # real files hold probabilities such as 1.00001
FLOATS = np.dtype(np.float64), np.dtype(np.float32)
LOGITS_REMEDY = "If these are logits, pass logits=True."


@dataclass(frozen=True)
class Scores:
    """Checked scores with one column per class. `values` may be the caller's array: read only.

    `floor` is the gap (see `gaps`) that stands in for a probability of 0 or a logit of -inf.
    """

    values: Floats
    logits: bool
    n_columns: int  # as given: 1 for the positive class of two
    has_zeros: bool
    floor: float = LOWEST_GAP

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_classes(self) -> int:
        return self.values.shape[1]

    @property
    def has_masks(self) -> bool:
        """Whether some logits of -inf rule their classes out."""
        return self.logits and self.has_zeros and self.floor == LOWEST_GAP

    def take(self, rows: slice | NDArray[Any]) -> Self:
        return type(self)(
            self.values[rows], self.logits, self.n_columns, self.has_zeros, self.floor
        )

    def with_floor(self, floor: float) -> Self:
        return type(self)(self.values, self.logits, self.n_columns, self.has_zeros, floor)

    def gaps(self) -> Floats:
        """How far each log-score lies below its row's largest: a new, finite (K, n) array.

        Classes run along the first axis. With few of them that axis is made the slow one in
        memory, where NumPy reduces fastest; with many, float32 scores stay float32.
        """
        gaps = self._unfloored_gaps()
        if self.has_zeros and not self.has_masks:
            zero = np.isneginf(gaps)
            below_the_rest = np.where(zero, 0, gaps).min(axis=0) - np.log(2)
            np.copyto(gaps, np.minimum(self.floor, below_the_rest), where=zero)
        return np.maximum(gaps, LOWEST_SINGLE, out=gaps)

    def probabilities(self) -> Floats:
        """The classifier's own probabilities, zeros included: a new float64 (K, n) array."""
        if self.logits:
            return softmax(self.with_floor(LOWEST_GAP).gaps().astype(float, copy=False))[0]
        return self.values.T.astype(float).clip(0, 1)

    def tops(self) -> Floats:
        """Each row's largest logit, which with `gaps` gives back the raw ones, within ±1e15."""
        return self.values.max(axis=1).clip(np.float32(LOWEST_GAP), np.float32(-LOWEST_GAP))

    def with_fitted_floor(self, labels: Integers) -> Self:
        """Decide from calibration rows what a zero means.

        A logit of -inf is a mask, unless it was ever given to the true class. Otherwise a zero
        stands for half the smallest positive score, and a row's zeros for under 10% together.
        """
        if self.logits and np.isfinite(self.values[np.arange(len(self)), labels]).all():
            return self.with_floor(LOWEST_GAP)
        smallest = 0.0
        for rows in row_blocks(*self.values.shape):
            gaps = self.take(rows)._unfloored_gaps()
            smallest = float(gaps.min(where=gaps > LOWEST_GAP / 2, initial=smallest))
        return self.with_floor(float(min(smallest - np.log(2), np.log(0.1 / self.n_classes))))

    def _unfloored_gaps(self) -> Floats:
        values = self.values.T
        if self.n_classes <= 32:
            values = np.ascontiguousarray(values, dtype=np.float64)
        with np.errstate(divide="ignore", over="ignore"):
            if not self.logits:
                values = np.log(np.maximum(values, np.finfo(values.dtype).smallest_subnormal))
                if self.has_zeros:
                    values[self.values.T <= 0] = -np.inf
            return values - np.maximum.reduce(values)


def check_scores(
    data: Any, *, logits: bool, name: str = "X", remedy: str = LOGITS_REMEDY
) -> Scores:
    """Turn (n, K) scores, or (n,) or (n, 1) of the positive class, into `Scores`.

    `remedy` is the advice given when supposed probabilities look like logits.
    """
    values = as_float_matrix(data, name)
    lowest, highest = float(values.min()), float(values.max())
    if math.isnan(lowest):
        raise ValueError(
            f"{name} contains NaN, first in row {first_row(np.isnan(values))}. "
            "Drop such rows or mend the classifier that produced them."
        )
    n_columns = values.shape[1]
    if logits:
        if lowest >= 0 and highest <= 1:
            _warn_if_probabilities(values, name)
        infinite = math.isinf(lowest) or math.isinf(highest)
        if n_columns == 1:
            values = _both_logits(values[:, 0])
        elif infinite:
            _check_infinite_logits(values, name)
        return Scores(values, True, n_columns, infinite)

    if lowest < -ROUNDING_SLACK or highest > 1 + ROUNDING_SLACK:
        outside = (values < -ROUNDING_SLACK) | (values > 1 + ROUNDING_SLACK)
        raise ValueError(
            f"Probabilities must lie between 0 and 1, but row {first_row(outside)} of {name} "
            f"holds {values[outside][0]:.6g}. {remedy}"
        )
    if n_columns == 1:
        positive = np.clip(values[:, 0].astype(np.float64), 0, 1)
        both = np.column_stack([1 - positive, positive])
        return Scores(both, False, 1, bool(lowest <= 0 or highest >= 1))
    _check_row_sums(values, name, remedy)
    if lowest <= 0 and not (occupied := values.max(axis=1) > 0).all():
        # Among hundreds of classes, rounding can erase a whole row.
        values = np.where(occupied[:, None], values, values.dtype.type(1 / n_columns))
    return Scores(values, False, n_columns, bool(lowest <= 0))


def as_float_matrix(data: Any, name: str) -> Floats:
    """`data` as a non-empty two-dimensional float32 or float64 array."""
    if type(data) is np.ndarray and data.ndim == 2 and data.size and data.dtype in FLOATS:
        return data
    if issparse(data):
        raise TypeError(f"{name} is sparse, but scores must be dense. Pass {name}.toarray().")
    values = to_numpy(data, name)
    if values.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have shape (rows, classes), or (rows,) for the positive class of two, "
            f"but has shape {values.shape}. Reshape your data."
        )
    if len(values) == 0:
        raise ValueError(f"{name} has no rows. Pass at least one row of scores.")
    values = values.reshape(len(values), -1) if values.ndim == 1 else values
    if values.shape[1] == 0:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={values.shape}) while a minimum of 1 is required. "
            "Pass one column of scores per class."
        )
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported. Pass real scores in {name}.")
    if values.dtype.kind in "OSUT":
        return _parse_numbers(values, name)
    single = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    return values.astype(np.float32 if single else np.float64, copy=False)


def _parse_numbers(values: NDArray[Any], name: str) -> Floats:
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        for (row, column), value in np.ndenumerate(values):
            if str(value) == "<NA>":  # pandas' missing value, which float() refuses
                raise ValueError(
                    f"{name} has a missing value (NaN) in row {row}. Drop such rows."
                ) from None
            try:
                float(value)
            except ValueError:
                raise ValueError(
                    f"Scores must be numbers, but row {row}, column {column} of {name} holds "
                    f"{str(value)!r}. Pass only the columns of scores."
                ) from None
        raise


def _both_logits(log_odds: Floats) -> Floats:
    half = log_odds.astype(np.float64) / 2
    both = np.column_stack([-half, half])
    both[np.isposinf(both)] = 0  # its partner is -inf, which says it all
    return both


def _check_infinite_logits(values: Floats, name: str) -> None:
    top = values.max(axis=1)
    if np.isposinf(top).any():
        raise ValueError(
            f"Row {first_row(np.isposinf(top))} of {name} holds a logit of +inf, usually an "
            "overflow. Compute the logits in higher precision, or clip them."
        )
    if np.isneginf(top).any():
        raise ValueError(
            f"Every logit in row {first_row(np.isneginf(top))} of {name} is -inf. "
            "Leave at least one class unmasked, or drop the row."
        )


def _check_row_sums(values: Floats, name: str, remedy: str) -> None:
    """Rows must sum to 1, up to what rounding to two, three or four decimals can explain."""
    totals = np.einsum("nk->n", values)
    suspects = np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE)
    for block in row_blocks(len(suspects), values.shape[1]):
        rows = suspects[block]
        explained = np.zeros(len(rows), dtype=bool)
        for unit in (1e-2, 1e-3, 1e-4):
            steps = values[rows] / unit
            rounded = np.isclose(steps, np.rint(steps), rtol=1e-3, atol=0).all(axis=1)
            explained |= rounded & (np.abs(totals[rows] - 1) <= values.shape[1] * unit / 2 + 1e-3)
        if not explained.all():
            row = rows[first_row(~explained)]
            raise ValueError(
                f"Rows of {name} must sum to 1, but row {row} sums to {totals[row]:.4g}. "
                f"{remedy} If they are one-vs-rest scores, divide each row by its sum."
            )


def _warn_if_probabilities(values: Floats, name: str) -> None:
    """`values` all lie in [0, 1]; a handful of true log-odds may do so by chance."""
    if values.shape[1] == 1:
        suspicious = len(values) >= 20 and bool(values.any())
    else:
        suspicious = np.allclose(values.sum(axis=1), 1, atol=0.005 * min(values.shape[1], 20))
    if suspicious:
        warn(
            f"{name} was declared to hold logits, but looks like probabilities. "
            "If it holds probabilities, pass logits=False."
        )
