"""A numeric column: a fit reads only its ranks, so its scale, skew and outliers do not matter."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gpcal._data.column_types import Quantity, as_numbers, quantity_of
from gpcal._data.levels import MISSING
from gpcal._data.row_counts import LEAST_ROWS, RowCounter, are_enough
from gpcal._utils.types import Array, Flags, Floats, Integers, Record

MOST_BINS = 64


@dataclass(frozen=True)
class Bins(Record):
    """Bins of about equal weight. The outer ones are open, and the last code stands for a gap."""

    name: str
    edges: Floats  # A bin includes its upper edge.
    shares: Floats  # of the rows in each bin
    holds_dates: bool = False  # If so, the edges count the days since 1970 began, in UTC.
    holds_durations: bool | None = None  # in days; None if the fit did not note it

    @classmethod
    def of(cls, name: str, column: Array, rows: RowCounter, most: int = MOST_BINS) -> Self:
        """Each bin has at least five rows, unless it is the only one."""
        values, quantity = as_numbers(name, column), quantity_of(column)
        kind = quantity == "dates", quantity == "durations"
        distinct, places = np.unique(values, return_inverse=True)  # Any NaN comes last.
        known = ~np.isnan(distinct)
        if np.count_nonzero(known) < 2:
            return cls(name, np.empty(0), np.ones(1), *kind)
        below = np.cumsum(np.bincount(places, rows.weights)[known])
        n_bins = int(np.clip((below[-1] + 1e-6) // LEAST_ROWS, 2, most))
        # A value that fills a bin alone gets an edge on both sides.
        steps = np.floor(below / below[-1] * n_bins + 1e-9)
        ends_bin = np.diff(steps, prepend=0) > 0
        is_heavy = np.diff(below, prepend=0) * n_bins >= below[-1]
        cuts = np.flatnonzero(ends_bin[:-1] | is_heavy[1:])
        cuts = _with_enough_rows(cuts, np.cumsum(rows(places, len(distinct))[known]))
        finite = np.nan_to_num(distinct)
        edges = np.array([_edge_between(*finite[cut : cut + 2].tolist()) for cut in cuts], float)
        return cls(name, edges, np.diff([0, *below[cuts], below[-1]]) / below[-1], *kind)

    @property
    def size(self) -> int:
        return len(self.shares) + 1

    @property
    def is_known(self) -> Flags:
        """Whether each code stands for a value."""
        return np.arange(self.size) < self.size - 1

    @property
    def quantity(self) -> Quantity:
        return "dates" if self.holds_dates else "durations" if self.holds_durations else "numbers"

    @property
    def accepted_quantities(self) -> list[Quantity]:
        is_unsure = self.holds_durations is None and not self.holds_dates
        return ["numbers", "durations"] if is_unsure else [self.quantity]

    @property
    def ranks(self) -> Floats:
        """The middle of each bin, from 0 to 1."""
        return np.cumsum(self.shares) - self.shares / 2

    def numbers(self, column: Array) -> Floats:
        """Return the values in the unit of the edges, with NaN for a gap."""
        given = quantity_of(column)
        quantity = given if given in self.accepted_quantities else self.quantity
        return as_numbers(self.name, column, quantity)

    def codes(self, column: Array) -> Integers:
        values = self.numbers(column)
        codes = np.searchsorted(self.edges, values).astype(np.int32)
        codes[np.isnan(values)] = self.size - 1
        return codes

    def extended(self, column: Array) -> Self:
        """Later rows leave the bins as they are."""
        return self

    def descriptions(self) -> list[str]:
        """Return a few words for each code."""
        texts = self._edge_texts()
        return [*(self.describe(i, i, texts) for i in range(len(self.shares))), MISSING]

    def describe(self, first: int, last: int, edge_texts: list[str] | None = None) -> str:
        """Return a few words for a run of bins."""
        texts = self._edge_texts() if edge_texts is None else edge_texts
        if last == len(texts):
            return f"over {texts[first - 1]}" if first else "any"
        return f"{texts[first - 1]} to {texts[last]}" if first else f"up to {texts[last]}"

    def _edge_texts(self) -> list[str]:
        """Format the edges as briefly as they can be and still differ."""
        if self.holds_dates:
            dates = np.datetime64(0, "s") + (self.edges * 86400).astype("m8[s]")
            forms = (np.datetime_as_string(dates, unit).tolist() for unit in ("D", "m", "s"))
        else:
            unit = " days" * bool(self.holds_durations)
            forms = ([f"{edge:.{n}g}{unit}" for edge in self.edges] for n in range(4, 18))
        for texts in forms:
            if len(set(texts)) == len(texts):
                break
        return texts

    def refuse_other_column(self, column: Array, codes: Integers) -> None:
        """Any numbers are plausible."""


def _with_enough_rows(cuts: Integers, below: Floats) -> NDArray[np.intp]:
    """Keep the cuts that leave five rows on either side. `below` counts those up to each value."""
    kept, start = [], 0.0
    for cut in cuts:
        if are_enough(min(below[cut] - start, below[-1] - below[cut])):
            kept.append(cut)
            start = below[cut]
    return np.array(kept, int)


def _edge_between(low: float, high: float) -> float:
    """The exact middle would give one value away to whoever knows the other, so it is rounded.

    It is then moved off the round number, which later rows may hold in either precision.
    """
    if (half := high / 2 - low / 2) <= 0:
        return low
    n_digits = -math.floor(math.log10(half))
    edge = round(low / 2 + high / 2, n_digits) + 10.0**-n_digits / 64
    return edge if low <= edge < high else low
