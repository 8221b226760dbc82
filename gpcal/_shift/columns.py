"""Columns of features that have broken since the fit, as with another unit or a failed join.

This needs no labels. It looks for gross faults, and not for every change in the population.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betainc

from gpcal._data.bins import Bins
from gpcal._data.features import Column, Features
from gpcal._data.levels import factorize
from gpcal._utils.messages import warn
from gpcal._utils.types import Array, Floats

LARGE_SHARE = 0.25  # of the rows, by which a fault exceeds what the fit would explain
HEAVY_BIN = 0.25  # Such a bin is one value, such as 0, which another unit leaves as it is.
FEWEST_ROWS, CHANCE = 10, 1e-6
GAPS, LOW, HIGH, NEW = range(4)


class Fault(NamedTuple):
    column: str
    kind: int
    text: str


@dataclass(frozen=True)
class ColumnCheck:
    """For each column, the rows so far that have a gap, a far value or a new level."""

    columns: list[Column]
    totals: list[Floats]  # the weight of the fit's rows with each code
    counts: Floats  # (columns, 4)
    n_rows: int = 0

    @classmethod
    def start(cls, columns: list[Column], totals: list[Floats]) -> Self:
        return cls(columns, totals, np.zeros((len(columns), 4)))

    def with_rows(self, values: list[Array]) -> Self:
        if not (self.columns and values):
            return self
        counts = [_count(column, x) for column, x in zip(self.columns, values, strict=True)]
        return type(self)(
            self.columns, self.totals, self.counts + counts, self.n_rows + len(values[0])
        )

    def faults(self) -> list[Fault]:
        found = []
        for column, totals, counts in zip(self.columns, self.totals, self.counts, strict=True):
            for kind, usual, most, words in _limits(column, totals / (totals.sum() or 1)):
                count, n_rows = counts[kind], self.n_rows
                is_large = n_rows >= FEWEST_ROWS and count > most * n_rows
                if is_large and betainc(count, n_rows - count + 1, (usual + most) / 2) < CHANCE:
                    now = f"{column.name!r} {words} in {count / n_rows:.0%} of the rows"
                    before = f", against {usual:.0%} in the fit" * (kind in (GAPS, NEW))
                    found.append(Fault(column.name, kind, now + before))
        return found


def warn_of_faults(columns: list[Column], totals: list[Floats], features: Features | None) -> None:
    """`features` must have the fit's columns, in their order."""
    check = ColumnCheck.start(columns, totals).with_rows(features.columns if features else [])
    for fault in check.faults():
        warn(f"A column seems to have broken: {fault.text}.")


def _count(column: Column, values: Array) -> list[int]:
    if isinstance(column, Bins):
        numbers, (low, high) = column.numbers(values), _plausible_range(column)
        return [*map(np.count_nonzero, (np.isnan(numbers), numbers < low, numbers > high)), 0]
    places, texts = factorize(column.name, values)
    is_gap = np.array([not text for text in texts], bool)[places]
    return [is_gap.sum(), 0, 0, np.sum(~is_gap & (column.codes(values) == len(column.levels)))]


def _limits(column: Column, shares: Floats) -> Iterator[tuple[int, float, float, str]]:
    """Yield each kind of fault, its share in the fit, the largest plausible one, and its words."""
    if isinstance(column, Bins):
        yield GAPS, shares[-1], shares[-1] + LARGE_SHARE, "is empty"
        known = 1 - shares[-1]
        varied = known * column.shares[column.shares < HEAVY_BIN].sum() or known
        for kind, end, side in ((LOW, 0, "below"), (HIGH, -1, "above")):
            usual = known * column.shares[end]
            yield kind, usual, 2 * usual + LARGE_SHARE * varied, f"lies far {side} the fit's range"
        return
    gaps = shares[column.levels.index("")] if "" in column.levels else 0.0
    yield GAPS, gaps, gaps + LARGE_SHARE, "is empty"
    others = shares[~column.is_known].sum()
    if others or not column.n_unnamed:  # A file of release 0.3.0 does not say how many were rare.
        yield NEW, others, others + LARGE_SHARE, "has a new or rare level"


def _plausible_range(bins: Bins) -> tuple[float, float]:
    """Move each outer edge out by the width of the quarter beside it. Dates move on anyway."""
    if bins.holds_dates or not len(edges := bins.edges):
        return -np.inf, np.inf
    quartiles = np.searchsorted(np.cumsum(bins.shares)[:-1], [0.25, 0.75]).clip(max=len(edges) - 1)
    lower, upper = edges[quartiles]
    low, high = edges[0] - (lower - edges[0]), edges[-1] + (edges[-1] - upper)
    return max(low, edges[0] / 2) if edges[0] > 0 else low, high
