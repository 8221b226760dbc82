"""Polylines and step functions: simplifying them, and reading them in a traced export."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpcal._utils.types import Floats, Integers


def simplify(x: Floats, y: Floats, tolerance: Floats | float) -> Integers:
    """The points to keep so that interpolation misses none by more than its `tolerance`.

    This is the algorithm of Douglas and Peucker, with vertical distances. `x` rises strictly.
    """
    allowed, kept, spans = np.broadcast_to(tolerance, y.shape), [len(x) - 1], [(0, len(x) - 1)]
    while spans:
        start, end = spans.pop()
        inner = slice(start + 1, end)
        line = y[start] + (x[inner] - x[start]) / (x[end] - x[start]) * (y[end] - y[start])
        excess = np.abs(y[inner] - line) / allowed[inner]
        if len(excess) and excess.max() > 1:
            worst = start + 1 + int(excess.argmax())
            spans += [(start, worst), (worst, end)]
        else:
            kept.append(start)
    return np.sort(kept)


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
