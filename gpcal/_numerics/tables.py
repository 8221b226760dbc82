"""Look-ups in one table per class, written with the operations that an export can trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpcal._utils.types import Floats


def trace_steps(edges: Sequence[Floats], inputs: Any, *tables: Sequence[Floats]) -> list[Any]:
    """For (K, n) inputs, each table's entry number `np.searchsorted(edges[k], inputs[k])`."""
    width = 2 ** max(map(len, edges)).bit_length()

    def flat(rows: Sequence[Floats]) -> Any:
        padded = [np.pad(row, (0, width - len(row)), constant_values=np.inf) for row in rows]
        return inputs.constant(np.concatenate(padded))

    bounds, place = flat(edges), inputs * 0 + width * np.arange(len(edges))[:, None]
    for stride in width // 2 ** np.arange(1, width.bit_length()):  # a binary search, unrolled
        is_beyond = bounds.take((place + (stride - 1)).astype(np.intp), axis=0) < inputs
        place = np.where(is_beyond, place + stride, place)
    return [flat(table).take(place.astype(np.intp), axis=0) for table in tables]


def trace_interpolation(knots: Sequence[Floats], values: Sequence[Floats], inputs: Any) -> Any:
    """`np.interp(inputs[k], knots[k], values[k])` for each k."""
    starts, bases = ([np.append(row[0], row) for row in rows] for rows in (knots, values))
    widths = [np.pad(np.diff(row), 1, constant_values=1.0) for row in knots]
    rises = [np.pad(np.diff(row), 1) for row in values]
    start, base, width, rise = trace_steps(knots, inputs, starts, bases, widths, rises)
    return base + (inputs - start) / width * rise
