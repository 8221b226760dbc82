"""Functions of one score: bins (a, b] on the unit interval, step functions and polylines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpcal._numerics.graph import constant_like
from gpcal._utils.types import Floats, Integers, Traced


class FilledBins(NamedTuple):
    """Totals per bin; the means are NaN where a bin is empty."""

    edges: Floats
    weight: Floats
    forecast: Floats  # mean probability
    frequency: Floats  # mean outcome
    of_rows: Integers  # the bin of each row

    def effective_rows(self, weights: Floats, sizes: Floats) -> Floats:
        """Return Kish's effective number of rows in each bin, from the weights of their
        observations.
        """
        squares = np.bincount(self.of_rows, weights * sizes, len(self.weight))
        return self.weight**2 / np.where(squares > 0, squares, 1)


def bin_edges(
    forecasts: Floats, weights: Floats, n_bins: int, binning: str, start: float = 0.0
) -> Floats:
    """Return edges from `start` to 1. Equal-mass bins keep ties together, so there may be fewer."""
    steps = np.arange(n_bins + 1) / n_bins
    if binning == "equal_width":
        return np.append(start + (1 - start) * steps[:-1], 1)
    order = np.argsort(forecasts)
    mass = np.cumsum(weights[order])
    cuts = np.unique(forecasts[order[np.searchsorted(mass, steps[1:-1] * mass[-1] * (1 - 1e-12))]])
    return np.concatenate([[start], cuts[cuts < forecasts[weights > 0].max()], [1]])


def find_bin(edges: Floats, forecasts: Floats, precision: float = 0.0) -> Integers:
    """Return the bin of each forecast. One within `precision` above an edge counts as on it."""
    return np.searchsorted(edges[1:-1] + precision, forecasts)


def fill_bins(
    edges: Floats, forecasts: Floats, outcomes: Floats, weights: Floats, precision: float = 0.0
) -> FilledBins:
    index, n_bins = find_bin(edges, forecasts, precision), len(edges) - 1
    weight, forecast, frequency = (
        np.bincount(index, weights * values, n_bins) for values in (1, forecasts, outcomes)
    )
    total = np.where(weight > 0, weight, np.nan)
    return FilledBins(edges, weight.astype(float), forecast / total, frequency / total, index)


def simplify(x: Floats, y: Floats, tolerance: Floats | float) -> Integers:
    """Return the points to keep so that interpolation misses none by more than its `tolerance`.

    This is the algorithm of Douglas and Peucker, with vertical distances. `x` rises strictly.
    """
    allowed, kept = np.broadcast_to(tolerance, y.shape), np.array([0, len(x) - 1])
    open_points = np.arange(1, len(x) - 1)
    while len(open_points):  # Each round splits every span that still misses a point.
        spans = np.searchsorted(kept, open_points)
        start, end = kept[spans - 1], kept[spans]
        line = y[start] + (x[open_points] - x[start]) / (x[end] - x[start]) * (y[end] - y[start])
        excess = np.abs(y[open_points] - line) / allowed[open_points]
        firsts = np.flatnonzero(np.diff(spans, prepend=0))
        largest = np.maximum.reduceat(excess, firsts).repeat(np.diff(firsts, append=len(spans)))
        worst = np.flatnonzero((excess == largest) & (is_open := largest > 1))
        worst = worst[np.diff(spans[worst], prepend=0) > 0]
        is_open[worst] = False
        kept, open_points = np.sort(np.append(kept, open_points[worst])), open_points[is_open]
    return kept


def trace_steps(edges: Sequence[Floats], inputs: Traced, *tables: Sequence[Floats]) -> list[Traced]:
    """Look up entry `np.searchsorted(edges[k], inputs[k])` of each table, for (K, n) inputs."""
    width = 2 ** max(map(len, edges)).bit_length()

    def flat(rows: Sequence[Floats]) -> Traced:
        padded = [np.pad(row, (0, width - len(row)), constant_values=np.inf) for row in rows]
        return constant_like(inputs)(np.concatenate(padded))

    bounds, place = flat(edges), inputs * 0 + width * np.arange(len(edges))[:, None]
    for stride in width // 2 ** np.arange(1, width.bit_length()):  # a binary search, unrolled
        is_beyond = bounds.take((place + (stride - 1)).astype(np.intp), axis=0) < inputs
        place = np.where(is_beyond, place + stride, place)
    return [flat(table).take(place.astype(np.intp), axis=0) for table in tables]


def trace_interpolation(
    knots: Sequence[Floats], values: Sequence[Floats], inputs: Traced
) -> Traced:
    """Trace `np.interp(inputs[k], knots[k], values[k])` for each k."""
    starts, bases = ([np.append(row[0], row) for row in rows] for rows in (knots, values))
    widths = [np.pad(np.diff(row), 1, constant_values=1.0) for row in knots]
    rises = [np.pad(np.diff(row), 1) for row in values]
    start, base, width, rise = trace_steps(knots, inputs, starts, bases, widths, rises)
    return base + (inputs - start) / width * rise
