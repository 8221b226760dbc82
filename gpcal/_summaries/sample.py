"""A weighted sample of bounded size, which keeps every row of a rare kind.

The rows are divided into strata in several ways, such as by their label and by their surprise. Each
way has an equal part of the capacity, and spreads it evenly over its strata as far as they have
rows. A row's chance to stay is the sum of what its strata get for each of their rows. The row draws
one uniform number, and stays while that is below its chance. Further rows only lower the chances,
so the samples of any two parts merge into that of both.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import starmap, zip_longest
from typing import Any, NamedTuple, Self

import numpy as np

from gpcal._data.dataset import Census
from gpcal._utils.types import Array, Floats, Integers

MOST_ROWS, MOST_SCORES = 2**20, 2**25  # in a sample
SLACK = 1.25  # the factor by which the rows may outgrow the capacity before they are thinned
OWN_STREAM = 0x67706361

Columns = list[Any]  # arrays of NumPy, pandas or Arrow, with an entry for each row


class Strata(NamedTuple):
    """What a sample reads of each row."""

    ways: Integers  # (ways, n) the row's stratum in each way
    cells: Integers | None = None  # of rows that are alike, whose total weight is kept exactly
    weights: Floats | None = None

    def take(self, rows: Integers) -> Self:
        cells, weights = take_rows(self.cells, rows), take_rows(self.weights, rows)
        return type(self)(self.ways[:, rows], cells, weights)


class Totals(NamedTuple):
    """What a sample counts of all rows."""

    n_rows: int = 0
    n_weighted: int = 0  # the rows with a positive weight
    of_strata: Sequence[Array] = ()  # for each way, the rows in each stratum
    of_cells: Array = np.zeros(0)  # the weight in each cell

    @classmethod
    def of(cls, strata: Strata) -> Self:
        (ways, cells, weights), n_rows = strata, strata.ways.shape[1]
        n_weighted = n_rows if weights is None else int(np.count_nonzero(weights))
        of_cells = np.zeros(0) if cells is None else np.bincount(cells, weights)
        return cls(n_rows, n_weighted, [np.bincount(way) for way in ways], of_cells)

    def merged(self, other: Self) -> Self:
        pairs = zip_longest(self.of_strata, other.of_strata, fillvalue=np.zeros(0))
        sizes = self.n_rows + other.n_rows, self.n_weighted + other.n_weighted
        return type(self)(*sizes, list(starmap(_sum, pairs)), _sum(self.of_cells, other.of_cells))

    def rates(self, capacity: int) -> list[Floats]:
        """Return what each stratum of each way adds to the chance of its rows."""
        if self.n_rows <= capacity:
            return [np.ones(len(sizes)) for sizes in self.of_strata]
        share = capacity / len(self.of_strata)
        return [np.minimum(1, _quota(sizes, share) / sizes.clip(1)) for sizes in self.of_strata]


class Chunk(NamedTuple):
    strata: Strata
    draws: Floats
    columns: Columns

    def take(self, rows: Integers) -> Self:
        columns = [take_rows(column, rows) for column in self.columns]
        return type(self)(self.strata.take(rows), self.draws[rows], columns)


class Sample:
    """It keeps every row until they are more than its `capacity`, and then about that many."""

    def __init__(self, capacity: int, seed: int | list[int] = 0) -> None:
        # With a plain seed, the draws could be those from which a simulation made the labels.
        self.rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[OWN_STREAM]))
        self.capacity, self.totals = capacity, Totals()
        self.kept: list[Chunk] = []  # It may still hold rows whose chance has fallen too low.
        self.n_kept = 0

    @property
    def is_complete(self) -> bool:
        return self.totals.n_rows <= self.capacity

    @property
    def census(self) -> Census | None:
        return None if self.is_complete else Census(self.totals.n_weighted)

    def add(self, strata: Strata, read: Callable[[Integers], Columns]) -> None:
        """Add rows, of which only those that stay are `read`."""
        if not (n_rows := strata.ways.shape[1]):
            return
        self.totals, draws = self.totals.merged(Totals.of(strata)), self.rng.random(n_rows)
        if len(rows := np.flatnonzero(draws < self.chances(strata.ways))):
            self.keep([Chunk(strata.take(rows), draws[rows], read(rows))])

    def merged(self, other: "Sample") -> "Sample":
        """Return the sample of both parts, whose rows then come in this order."""
        both = Sample(self.capacity)
        both.totals = self.totals.merged(other.totals)
        both.keep(self.kept + other.kept)
        return both

    def keep(self, chunks: list[Chunk]) -> None:
        self.kept += chunks
        self.n_kept += sum(len(chunk.draws) for chunk in chunks)
        if self.n_kept > SLACK * self.capacity:
            self._thin()

    def chances(self, ways: Integers) -> Floats:
        """Return the chance of rows in these strata. It is 1 in a stratum that no row was in."""
        rates = (np.append(rates, 1) for rates in self.totals.rates(self.capacity))
        shares = (rate.take(way, mode="clip") for rate, way in zip(rates, ways, strict=True))
        return np.minimum(1, sum(shares))

    def chunks(self) -> list[Columns]:
        """Return the rows that stay, in the order in which they came."""
        self._thin()
        return [chunk.columns for chunk in self.kept]

    def drained(self) -> Iterator[Columns]:
        """Yield the chunks and forget each, so that joining them takes no further memory."""
        self._thin()
        self.kept.reverse()
        while self.kept:
            yield self.kept.pop().columns

    def counts(self) -> Floats:
        """Return how many rows each kept one stands for.

        That is one over its chance. Of it, the part for the dropped rows is scaled so that each
        cell has its exact weight. A cell in which no row can take that on passes it to the next.
        """
        self._thin()
        ways, cells, weights = self._strata()
        others, totals = 1.0 / self.chances(ways) - 1.0, self.totals.of_cells
        if cells is None:
            return others + 1.0
        weights = np.ones(len(cells)) if weights is None else weights
        dropped = (totals - np.bincount(cells, weights, len(totals))).clip(0)
        estimated = np.bincount(cells, weights * others, len(totals))
        if not len(used := np.flatnonzero(estimated)):
            return others + 1.0
        heirs = used.take(np.searchsorted(used, np.arange(len(totals))), mode="clip")
        factors = np.bincount(heirs, dropped, len(totals)) / np.where(estimated > 0, estimated, 1)
        return 1 + others * factors[cells]

    def _strata(self) -> Strata:
        parts = zip(*(chunk.strata for chunk in self.kept), strict=True)
        joined: list[Any] = [None if x[0] is None else np.concatenate(x, axis=-1) for x in parts]
        return Strata(*joined)

    def _thin(self) -> None:
        if not self.kept:
            return
        ends = np.cumsum([len(chunk.draws) for chunk in self.kept])
        for i, chances in enumerate(np.split(self.chances(self._strata().ways), ends[:-1])):
            if not (stays := self.kept[i].draws < chances).all():
                self.kept[i] = self.kept[i].take(np.flatnonzero(stays))
        self.kept = [chunk for chunk in self.kept if len(chunk.draws)]
        self.n_kept = sum(len(chunk.draws) for chunk in self.kept)


def usual_capacity(n_scores: int, n_features: int = 0) -> int:
    """Return the rows of a sample. A feature, which may be text, takes the room of a few scores."""
    return min(MOST_ROWS, MOST_SCORES // (n_scores + 4 * n_features))


def take_rows(column: Any, rows: Integers) -> Any:
    if column is None:
        return None
    if isinstance(column, dict):
        return {name: take_rows(values, rows) for name, values in column.items()}
    is_indexed = isinstance(column, np.ndarray) or not hasattr(column, "take")
    return column[rows] if is_indexed else column.take(rows)


def _quota(counts: Array, capacity: float) -> float:
    """Return the most rows that a stratum may keep, so that all together keep `capacity`."""
    ascending = np.sort(counts)
    smaller = np.cumsum(ascending) - ascending
    return float(np.max((capacity - smaller) / np.arange(len(counts), 0, -1)))


def _sum(first: Array, second: Array) -> Floats:
    total = np.zeros(max(len(first), len(second)))
    total[: len(first)] = first
    total[: len(second)] += second
    return total
