"""Bins (a, b] on the unit interval, shared by the metrics, the plots and binning calibrators."""

from typing import NamedTuple

import numpy as np

from gpcal._utils.types import Floats, Integers


class Bins(NamedTuple):
    """Totals per bin; the means are NaN where a bin is empty."""

    edges: Floats
    weight: Floats
    forecast: Floats  # mean probability
    frequency: Floats  # mean outcome
    of_rows: Integers  # the bin of each row

    def effective_rows(self, weights: Floats, sizes: Floats) -> Floats:
        """Kish's effective number of rows in each bin, from the weights of their observations."""
        squares = np.bincount(self.of_rows, weights * sizes, len(self.weight))
        return self.weight**2 / np.where(squares > 0, squares, 1)


def bin_edges(
    forecasts: Floats, weights: Floats, n_bins: int, binning: str, start: float = 0.0
) -> Floats:
    """Edges from `start` to 1. Equal-mass bins keep ties together, so there may be fewer."""
    steps = np.arange(n_bins + 1) / n_bins
    if binning == "equal_width":
        return np.append(start + (1 - start) * steps[:-1], 1)
    order = np.argsort(forecasts)
    mass = np.cumsum(weights[order])
    cuts = np.unique(forecasts[order[np.searchsorted(mass, steps[1:-1] * mass[-1] * (1 - 1e-12))]])
    return np.concatenate([[start], cuts[cuts < forecasts[weights > 0].max()], [1]])


def find_bin(edges: Floats, forecasts: Floats, precision: float = 0.0) -> Integers:
    """The bin of each forecast. One within `precision` above an edge counts as on it."""
    return np.searchsorted(edges[1:-1] + precision, forecasts)


def fill_bins(
    edges: Floats, forecasts: Floats, outcomes: Floats, weights: Floats, precision: float = 0.0
) -> Bins:
    index, n_bins = find_bin(edges, forecasts, precision), len(edges) - 1
    weight, forecast, frequency = (
        np.bincount(index, weights * values, n_bins) for values in (1, forecasts, outcomes)
    )
    total = np.where(weight > 0, weight, np.nan)
    return Bins(edges, weight.astype(float), forecast / total, frequency / total, index)
