"""Which rows calibrate and which test."""

from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpcal._data.arguments import to_numpy
from gpcal._utils.types import Array, Integers

ROWS_PER_UPDATE, MOST_UPDATES = 100, 10  # within each period of a forward split


@dataclass(frozen=True)
class RandomSplits:
    """Each split is a seeded shuffle: its first rows calibrate and its last rows test.

    So all sizes of a split share their test rows, and smaller calibration sets lie in larger ones.
    Rows of one unit stay together, and each side then ends at the boundary nearest to its size.
    """

    units: Integers  # for each row, the first row of its unit
    sizes: tuple[int, ...]
    n_test: int
    n_splits: int
    seed: int
    _latest: dict[tuple[int, int], tuple[Integers, Integers]] = field(
        default_factory=dict
    )  # All methods share a split's rows.

    def rows(self, split: int, size: int) -> tuple[Integers, Integers]:
        if (rows := self._latest.get((split, size))) is None:
            self._latest.clear()
            rows = self._latest[split, size] = self._draw(split, size)
        return rows

    def _draw(self, split: int, size: int) -> tuple[Integers, Integers]:
        n_rows = len(self.units)
        shuffled = np.random.default_rng([self.seed, split]).permutation(n_rows)
        if (self.units == np.arange(n_rows)).all():
            return shuffled[:size], shuffled[-self.n_test :]
        places = np.empty(n_rows, np.int64)
        places[shuffled] = np.arange(n_rows)
        order = np.sort(places[self.units] * n_rows + np.arange(n_rows)) % n_rows
        boundaries = 1 + np.flatnonzero(np.diff(self.units[order]))
        end, start = (
            boundaries[abs(boundaries - n).argmin()] for n in (size, n_rows - self.n_test)
        )
        return order[:end], order[start:]


@dataclass(frozen=True)
class FixedSplit:
    calibration: Integers
    test: Integers
    n_splits: int = 1

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.calibration),)

    @property
    def n_test(self) -> int:
        return len(self.test)

    def rows(self, split: int, size: int) -> tuple[Integers, Integers]:
        return self.calibration, self.test

    def of_rows(self, owners: Integers) -> "FixedSplit":
        """Return the split of rows that each belong to one of those that were split."""
        if np.array_equal(owners, np.arange(len(owners))):
            sides = [side[side < len(owners)] for side in self.rows(0, 0)]
        else:
            sides = [np.flatnonzero(np.isin(owners, side)) for side in self.rows(0, 0)]
        if not all(map(len, sides)):
            raise ValueError("One side of split has only ignored labels. Give both labelled rows.")
        return FixedSplit(sides[0], sides[1])


@dataclass(frozen=True)
class ForwardSplits:
    """The past calibrates, and each split tests on one of the consecutive periods that follow.

    A smaller size takes the latest rows of the past. Rows with equal times stay together.
    """

    order: Integers  # the rows, from the earliest to the latest
    boundaries: Integers  # the places in `order` at which the time changes, with both its ends
    sizes: tuple[int, ...]
    ends: Integers  # the places at which the past and then each period end

    @property
    def n_splits(self) -> int:
        return len(self.ends) - 1

    @property
    def n_test(self) -> int:
        return int(self.ends[-1] - self.ends[0]) // self.n_splits

    def rows(self, split: int, size: int) -> tuple[Integers, Integers]:
        past = self.order[self.ends[0] - size : self.ends[0]]
        return past, self.order[self.ends[split] : self.ends[split + 1]]

    def batches(self, split: int) -> list[Integers]:
        """Return the consecutive parts of a period, after each of which a fit may be updated."""
        start, end = self.ends[split : split + 2]
        n_parts = int(np.clip((end - start) // ROWS_PER_UPDATE, 1, MOST_UPDATES))
        cuts = _nearest(self.boundaries, np.linspace(start, end, n_parts + 1))
        return [self.order[a:b] for a, b in pairwise(cuts)]


Splits = RandomSplits | FixedSplit | ForwardSplits


def forward_splits(
    times: Array, groups: Integers | None, sizes: Any, test_size: float | None, n_splits: int
) -> ForwardSplits:
    """The rows of one group all count as being from the time of its last."""
    units = np.arange(len(times)) if groups is None else np.unique(groups, return_inverse=True)[1]
    ranks, latest = np.unique(times, return_inverse=True)[1], np.zeros(len(units), int)
    np.maximum.at(latest, units, ranks)
    order = np.argsort(ranks := latest[units], kind="stable")
    boundaries = np.flatnonzero(np.diff(ranks[order], prepend=-1, append=len(ranks)))
    if len(boundaries) < 3:
        raise ValueError("All rows have the same time, so none is later. Leave time out.")
    wanted = random_splits(np.arange(len(times)), sizes, test_size, n_splits, 0)
    (present,) = _nearest(boundaries[1:-1], np.array([len(times) - wanted.n_test]))
    starts = _nearest(boundaries[boundaries < present], present - np.array(wanted.sizes))
    ends = _nearest(boundaries, np.linspace(present, len(times), n_splits + 1))
    return ForwardSplits(order, boundaries, tuple((present - starts)[::-1].tolist()), ends)


def _nearest(boundaries: Integers, places: Array) -> Integers:
    """Return the distinct boundaries that are nearest to the places."""
    return np.unique([boundaries[np.abs(boundaries - place).argmin()] for place in places])


def random_splits(
    units: Integers, sizes: Any, test_size: float | None, n_splits: int, seed: int
) -> Splits:
    n_rows = len(units)
    n_test = None if test_size is None else _count("test_size", test_size, n_rows)
    if sizes is None:
        counts = [n_rows // 2 if n_test is None else n_rows - n_test]
    else:
        listed = sizes if np.ndim(sizes) else [sizes]
        counts = sorted({_count("calibration_size", size, n_rows) for size in listed})
    if not counts:
        raise ValueError("calibration_size is empty. List at least one size.")
    n_test = n_rows - counts[-1] if n_test is None else n_test
    if min(counts[0], n_test) < 1 or counts[-1] + n_test > n_rows:
        raise ValueError(
            f"{n_rows:,} rows cannot give {max(counts[-1], 1):,} to calibrate and "
            f"{max(n_test, 1):,} others to test. Choose smaller sizes, or pass more rows."
        )
    if not units.any():
        raise ValueError(
            "All rows are in one group or example, or are copies of one row, so none is left to "
            "test on. Pass more rows, or finer groups."
        )
    return RandomSplits(units, tuple(counts), n_test, n_splits, seed)


def fixed_split(n_rows: int, split: Any) -> FixedSplit:
    """Make a split from a mask of the calibration rows, or from a pair of index arrays."""
    if isinstance(split, tuple | list) and len(split) == 2 and np.ndim(split[0]) == 1:
        parts = [to_numpy(part, "split") for part in split]
    elif (mask := to_numpy(split, "split")).dtype == bool:
        parts = [mask, ~mask]
    else:
        parts = [np.empty(0)] * 2
    parts = [np.flatnonzero(p) if p.dtype == bool and p.shape == (n_rows,) else p for p in parts]
    if not all(p.dtype.kind in "iu" and p.size and 0 <= p.min() <= p.max() < n_rows for p in parts):
        raise ValueError(
            f"split must be {n_rows} booleans that mark the calibration rows, or a pair "
            "(calibration rows, test rows) of indices. Neither side may be empty."
        )
    if (shared := np.intersect1d(parts[0], parts[1])).size:
        raise ValueError(f"split has row {shared[0]} on both sides. Test on other rows.")
    return FixedSplit(parts[0], parts[1])


def _count(name: str, size: object, n_rows: int) -> int:
    if isinstance(size, Integral) and not isinstance(size, bool) and int(size) > 0:
        return int(size)
    if isinstance(size, Real) and 0 < float(size) < 1:
        return max(1, int(float(size) * n_rows + 1e-9))
    raise ValueError(f"{name} must be a number of rows or a share between 0 and 1, not {size!r}.")
