"""Validation of scores, for every calibrator and metric."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from gpcal._data.arguments import first_row, to_numpy
from gpcal._numerics.blocks import THREADED_ENTRIES, map_blocks, row_blocks
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Array, Floats

SUM_TOLERANCE = 0.02
ROUNDING_SLACK = 1e-3  # real files hold probabilities such as 1.00001
MANY_LONE_SCORES = 50  # Fewer log-odds may all lie between 0 and 1 by chance.
FLOATS = np.dtype(np.float64), np.dtype(np.float32)
SEVERAL_LABELS = "If a row can have several labels, use MultilabelCalibration."
LOGITS_REMEDY = "If these are logits, pass logits=True."
SEVERAL_SIGNALS = (
    "If the columns are several signals for one answer, calibrate one of them, and pass the others "
    "to GPCalibration.fit as features=."
)


def check_scores(
    data: ArrayLike,
    *,
    logits: bool,
    name: str = "X",
    remedy: str = LOGITS_REMEDY,
    trusted: bool = False,
) -> Scores:
    """Turn (n, K) scores, or (n,) or (n, 1) of the positive class, into `Scores`.

    `remedy` is the advice given when supposed probabilities look like logits. `trusted` logits are
    accepted even if they look like probabilities, as a part of a larger input may.
    """
    values = as_float_matrix(data, name)
    lowest, highest = _check_range(values, logits, name, remedy)
    n_columns = values.shape[1]
    if logits:
        if lowest >= 0 and highest <= 1 and not trusted:
            _refuse_probabilities(values, name)
        infinite = math.isinf(lowest) or math.isinf(highest)
        if n_columns == 1:
            values = _both_logits(values[:, 0])
        elif infinite:
            _check_infinite_logits(values, name)
        return Scores(values, True, n_columns, infinite)

    if n_columns == 1:
        positive = np.clip(values[:, 0].astype(np.float64), 0, 1)
        both = np.column_stack([1 - positive, positive])
        return Scores(both, False, 1, bool(lowest <= 0 or highest >= 1))
    _check_row_sums(values, name)
    if lowest <= 0 and not (occupied := values.max(axis=1) > 0).all():
        # Among hundreds of classes, rounding can erase a whole row.
        values = np.where(occupied[:, None], values, values.dtype.type(1 / n_columns))
    return Scores(values, False, n_columns, bool(lowest <= 0))


def check_cells(values: Floats, logits: bool, name: str, remedy: str = LOGITS_REMEDY) -> None:
    """Check scores that each stand alone, as the probability or the log-odds of a label."""
    lowest, highest = _check_range(values, logits, name, remedy)
    if logits and lowest >= 0 and highest <= 1:
        _refuse_probabilities(values.reshape(-1, 1), name)


def as_float_matrix(data: ArrayLike, name: str) -> Floats:
    """Return `data` as a non-empty two-dimensional float32 or float64 array."""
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


def _check_range(values: Floats, logits: bool, name: str, remedy: str) -> tuple[float, float]:
    """Return the lowest and the highest score."""
    if values.size < THREADED_ENTRIES:
        lowest, highest = float(values.min()), float(values.max())
    else:
        ends = np.array(
            list(map_blocks(lambda rows: (values[rows].min(), values[rows].max()), *values.shape))
        )
        lowest, highest = float(ends.min()), float(ends.max())
    if math.isnan(lowest):
        raise ValueError(
            f"{name} contains NaN, first in row {first_row(np.isnan(values))}. "
            "Drop such rows or fix the classifier that produced them."
        )
    if not logits and (lowest < -ROUNDING_SLACK or highest > 1 + ROUNDING_SLACK):
        outside = (values < -ROUNDING_SLACK) | (values > 1 + ROUNDING_SLACK)
        has_probabilities = not outside.any(axis=0).all()  # in some other column
        raise ValueError(
            f"Probabilities must lie between 0 and 1, but row {first_row(outside)} of {name} "
            f"holds {values[outside][0]:.6g}. {remedy}" + f" {SEVERAL_SIGNALS}" * has_probabilities
        )
    return lowest, highest


def _parse_numbers(values: Array, name: str) -> Floats:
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


def _check_row_sums(values: Floats, name: str) -> None:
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
                f"{SEVERAL_SIGNALS} If they are one-vs-rest scores, divide each row by its sum. "
                f"{SEVERAL_LABELS}"
            )


def _refuse_probabilities(values: Floats, name: str) -> None:
    """`values` were declared to be logits, but all lie in [0, 1]. A few may do so by chance."""
    if values.shape[1] == 1:
        if len(values) >= MANY_LONE_SCORES and np.ptp(values):
            raise ValueError(
                f"{name} was declared to hold logits, but all {len(values):,} lie between 0 and 1. "
                "If they are probabilities, use logits=False. If they are log-odds, convert them "
                "with scipy.special.expit and do the same, both to fit and to predict."
            )
        return
    is_few = len(values) < 3
    slack = 1e-6 if is_few else 0.005 * min(values.shape[1], 20)
    if (np.abs(values.sum(axis=1) - 1) <= slack).all() and not (is_few and values.max() == 1):
        raise ValueError(
            f"{name} was declared to hold logits, but its rows are probabilities that sum to 1. "
            "Pass their logarithms, or use logits=False. If they really are logits, subtract 1 "
            "from all of them, which leaves their softmax as it is."
        )
