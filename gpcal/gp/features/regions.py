"""Divide the grid of a pair's cells into rectangles that have at least five rows each.

The rectangles are the leaves of a regression tree on a first guess at the pair's effect, so that
little of that effect is lost within them.
"""

from itertools import product

import numpy as np

from gpcal._data.row_counts import are_enough
from gpcal._utils.types import Floats, Integers

Rectangle = tuple[slice, slice]


def find_regions(counts: Floats, effects: Floats, is_ordered: list[bool]) -> Integers:
    """Return for each cell the flat place of its region's centre, or -1 if it lacks the rows.

    Neighbours can share a region only along an axis that `is_ordered`.
    """
    spans = (
        [slice(0, size)] if ordered else [slice(i, i + 1) for i in range(size)]
        for size, ordered in zip(counts.shape, is_ordered, strict=True)
    )
    regions, sums = np.full(counts.shape, -1), counts * effects
    pending = [(a, b) for a, b in product(*spans) if are_enough(counts[a, b].sum())]
    while pending:
        rectangle = pending.pop()
        if halves := _halves(rectangle, counts[rectangle], sums[rectangle]):
            pending += halves
        else:
            row, column = (
                span.start + round(_mean_place(counts[rectangle].sum(axis=1 - axis)))
                for axis, span in enumerate(rectangle)
            )
            regions[rectangle] = row * counts.shape[1] + column
    return regions


def _halves(rectangle: Rectangle, counts: Floats, sums: Floats) -> list[Rectangle]:
    """Return the two parts whose mean effects differ most, or none if the rows allow no cut."""
    best, halves, total, mean = -1.0, [], counts.sum(), sums.sum() / counts.sum()
    for axis, span in enumerate(rectangle if are_enough(total / 2) else ()):
        below = np.cumsum(counts.sum(axis=1 - axis))[:-1]
        if not (cuts := np.flatnonzero(are_enough(np.minimum(below, total - below)))).size:
            continue
        excess = np.cumsum(sums.sum(axis=1 - axis))[cuts] - mean * below[cuts]
        gains = excess**2 / (below[cuts] * (total - below[cuts]))
        if gains.max() > best:
            # Among empty cells every cut is as good, and the middle one gives no row away.
            ties = cuts[gains >= gains.max() * (1 - 1e-9)]
            best, middle = gains.max(), span.start + 1 + int(ties[len(ties) // 2])
            parts = slice(span.start, middle), slice(middle, span.stop)
            halves = [(part, rectangle[1]) if axis == 0 else (rectangle[0], part) for part in parts]
    return halves


def _mean_place(counts: Floats) -> float:
    return float(counts @ np.arange(len(counts)) / counts.sum())
