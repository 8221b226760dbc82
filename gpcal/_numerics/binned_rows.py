"""Two classes are a problem in one dimension, so many rows reduce to a few thousand bins.

A bin holds the rows of one label whose log-odds are nearly equal. It becomes two rows, one
standard deviation either side of the mean, each with half of the weight.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from gpcal._numerics.blocks import map_blocks
from gpcal._numerics.checked_scores import ScoreBounds, Scores
from gpcal._utils.types import Floats, Integers

BINS_PER_UNIT = 10
REACH = 136  # units; log-odds of 1e15 at a spread of 1e-12 lie within it
N_BINS = 2 * REACH * BINS_PER_UNIT
SAMPLED_ROWS = 4096
MOST_UNBINNED = 8000  # rows
MOST_EXACT = 2**15  # the same for the baselines, which are cheaper for each row

TwoClassRows = tuple[Floats, Integers, Floats]  # log-odds, labels and weights


class Grid(NamedTuple):
    """Bins are finest around the median and around even odds, and widen with the distance."""

    centre: float
    spread: float

    @classmethod
    def of(cls, log_odds: Floats) -> Self:
        low, centre, high = np.quantile(log_odds, [0.25, 0.5, 0.75])
        return cls(float(centre), float(max(high - low or 1.0, 1e-12)))

    def locate(self, log_odds: Floats) -> Integers:
        units = np.arcsinh(((log_odds - self.centre) * (4 / self.spread)).astype(np.float32))
        units += np.arcsinh((log_odds * (8 / min(self.spread, 1))).astype(np.float32))
        return ((units + REACH) * BINS_PER_UNIT).astype(np.intp)


def bin_blocks(read: Callable[[slice], TwoClassRows], n_rows: int, width: int = 2) -> TwoClassRows:
    """Return the bins of the rows that `read` returns for each slice."""
    grid = Grid.of(read(slice(None, None, 1 + n_rows * width // SAMPLED_ROWS))[0])
    size = 2 * N_BINS

    def totals(rows: slice) -> Floats:
        log_odds, labels, weights = read(rows)
        cells = 2 * grid.locate(log_odds) + labels
        first = weights * (distances := log_odds - grid.centre)
        return np.stack(
            [np.bincount(cells, values, size) for values in (weights, first, first * distances)]
        )

    weights, *sums = sum(map_blocks(totals, n_rows, width), np.zeros((3, size)))
    used = np.flatnonzero(weights)
    mean, square = (values[used] / weights[used] for values in sums)
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    log_odds = grid.centre + np.append(mean - deviation, mean + deviation)
    return log_odds, np.tile(used % 2, 2), np.tile(weights[used] / 2, 2)


def binned_rows(
    scores: Scores, labels: Integers, weights: Floats
) -> tuple[Scores, Integers, Floats]:
    """Return rows of two classes as their bins."""
    log_odds, labels, weights = bin_blocks(
        lambda rows: (scores.take(rows).second_log_odds(), labels[rows], weights[rows]), len(scores)
    )
    binned = replace(
        as_two_classes(log_odds * scores.bounds.unit), bounds=ScoreBounds(unit=scores.bounds.unit)
    )
    return binned, labels, weights


def as_two_classes(log_odds: Floats) -> Scores:
    return Scores(np.column_stack([-log_odds, log_odds]) / 2, True, 1, False)
