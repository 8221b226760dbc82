"""Two classes are a problem in one dimension, so many rows reduce to a few thousand bins.

A bin holds the rows of one label whose log-odds are nearly equal. It has their total weight and
their mean log-odds.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from gpcal._numerics.blocks import map_blocks
from gpcal._numerics.scores import Scores
from gpcal._utils.types import Floats, Integers

BINS_PER_UNIT = 32
REACH = 128  # units; no log-odds lie further out
SAMPLED_ROWS = 4096

Block = tuple[Floats, Integers, Floats]  # log-odds, labels and weights


class Grid(NamedTuple):
    """Bins are finest around the median and around even odds, and widen with the distance."""

    centre: float
    spread: float

    @classmethod
    def of(cls, log_odds: Floats) -> Self:
        low, centre, high = np.quantile(log_odds, [0.25, 0.5, 0.75])
        return cls(float(centre), float(max(high - low or 1.0, 1e-12)))

    def locate(self, log_odds: Floats) -> Integers:
        units = np.arcsinh((log_odds - self.centre) * (4 / self.spread))
        units += np.arcsinh(log_odds * (8 / min(self.spread, 1)))
        return ((units.clip(-REACH, REACH - 1) + REACH) * BINS_PER_UNIT).astype(np.intp)


def bin_blocks(read: Callable[[slice], Block], n_rows: int, width: int = 2) -> Block:
    """The bins of the rows that `read` returns for each slice."""
    grid = Grid.of(read(slice(None, None, 1 + n_rows * width // SAMPLED_ROWS))[0])
    size = 4 * REACH * BINS_PER_UNIT

    def totals(rows: slice) -> Floats:
        log_odds, labels, weights = read(rows)
        cells = 2 * grid.locate(log_odds) + labels
        return np.stack([np.bincount(cells, own, size) for own in (weights, weights * log_odds)])

    weights, sums = sum(map_blocks(totals, n_rows, width), np.zeros((2, size)))
    used = np.flatnonzero(weights)
    return sums[used] / weights[used], used % 2, weights[used]


def as_two_classes(log_odds: Floats) -> Scores:
    return Scores(np.column_stack([-log_odds, log_odds]) / 2, True, 1, False)
