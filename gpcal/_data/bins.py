"""A numeric column: a fit reads only its ranks, so its scale, skew and outliers do not matter."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpcal._data.column_types import Quantity, as_numbers, quantity_of
from gpcal._data.levels import MISSING
from gpcal._utils.types import Floats, Integers, Record

MOST_BINS = 64
ROWS_PER_BIN = 5  # at least, on average, so that the edges do not list the rows' values


@dataclass(frozen=True)
class Bins(Record):
    """Bins of about equal weight. The outer ones are open, and the last code stands for a gap."""

    name: str
    edges: Floats  # A bin includes its upper edge.
    shares: Floats  # of the rows in each bin
    holds_dates: bool = False  # If so, the edges count the days since 1970 began, in UTC.
    holds_durations: bool | None = None  # in days; None if the fit did not note it

    @classmethod
    def of(cls, name: str, column: NDArray[Any], weights: Floats, most: int = MOST_BINS) -> Self:
        """Each edge lies between two values, so rounding a value does not change its bin."""
        values, quantity = as_numbers(name, column), quantity_of(column)
        kind = quantity == "dates", quantity == "durations"
        is_known = ~np.isnan(values)
        distinct, places = np.unique(values[is_known], return_inverse=True)
        if len(distinct) < 2:
            return cls(name, np.empty(0), np.ones(1), *kind)
        below = np.cumsum(np.bincount(places, weights[is_known]))
        n_bins = int(np.clip((below[-1] + 1e-6) // ROWS_PER_BIN, 2, most))
        # A value that fills a bin alone gets an edge on both sides.
        steps = np.floor(below / below[-1] * n_bins + 1e-9)
        ends_bin = np.diff(steps, prepend=0) > 0
        is_heavy = np.diff(below, prepend=0) * n_bins >= below[-1]
        cuts = np.flatnonzero(ends_bin[:-1] | is_heavy[1:])
        finite = np.nan_to_num(distinct)
        shares = np.diff([0, *below[cuts], below[-1]]) / below[-1]
        return cls(name, finite[cuts] / 2 + finite[cuts + 1] / 2, shares, *kind)

    @property
    def size(self) -> int:
        return len(self.shares) + 1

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

    def codes(self, column: NDArray[Any]) -> Integers:
        given = quantity_of(column)
        quantity = given if given in self.accepted_quantities else self.quantity
        values = as_numbers(self.name, column, quantity)
        codes = np.searchsorted(self.edges, values).astype(np.int32)
        codes[np.isnan(values)] = self.size - 1
        return codes

    def extended(self, column: NDArray[Any]) -> Self:
        """Later rows leave the bins as they are."""
        return self

    def descriptions(self) -> list[str]:
        """A few words for each code."""
        texts = self._edge_texts()
        inner = [f"{low} to {high}" for low, high in pairwise(texts)]
        ranges = [f"up to {texts[0]}", *inner, f"over {texts[-1]}"] if texts else ["any"]
        return [*ranges, MISSING]

    def _edge_texts(self) -> list[str]:
        """As short as they can be and still differ."""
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

    def refuse_other_column(self, column: NDArray[Any], codes: Integers) -> None:
        """Any numbers are plausible."""
