"""A numeric column: a fit reads only its ranks, so its scale, skew and outliers do not matter."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from boltons.cacheutils import cachedproperty
from numpy.typing import NDArray

from gpcal._data.column_types import Quantity, as_numbers, quantity_of
from gpcal._data.levels import MISSING
from gpcal._data.row_counts import LEAST_ROWS, RowCounter, are_enough
from gpcal._utils.types import Array, Flags, Floats, Integers, Record

MOST_BINS = 64
# Beyond the outer bins a correction is halved, and then ends. The distances from their inner edges
# are these multiples of how far their median row lies.
FADING = np.array([6, 12])


@dataclass(frozen=True)
class Bins(Record):
    """Bins of about equal weight.

    The codes run from the lowest values to the highest, and the last stands for a gap. With
    `limits`, two codes on either side stand for values far beyond those that the fit saw.
    """

    name: str
    edges: Floats  # A bin includes its upper edge.
    shares: Floats  # of the rows in each bin
    holds_dates: bool = False  # If so, the edges count the days since 1970 began, in UTC.
    holds_durations: bool | None = None  # in days; None if the fit did not note it
    limits: tuple[float, ...] = ()  # the two further edges below, and the two above
    is_empty: bool = False  # whether the fit saw only gaps, and so knows no quantity

    @classmethod
    def of(cls, name: str, column: Array, rows: RowCounter, most: int = MOST_BINS) -> Self:
        """Each bin has at least five rows, unless it is the only one."""
        values, quantity = as_numbers(name, column), quantity_of(column)
        kind = quantity == "dates", quantity == "durations"
        distinct, places = np.unique(values, return_inverse=True)  # Any NaN comes last.
        known = ~np.isnan(distinct)
        if np.count_nonzero(known) < 2:
            return cls(name, np.empty(0), np.ones(1), *kind, is_empty=not known.any())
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
        return len(self.all_edges) + 2

    @cachedproperty
    def all_edges(self) -> Floats:
        """The edges between the codes."""
        return np.concatenate([self.limits[:2], self.edges, self.limits[2:]])

    @property
    def bin_of_code(self) -> Integers:
        """The bin whose correction each code but the last takes."""
        return np.pad(np.arange(len(self.shares)), len(self.limits) // 2, mode="edge")

    @property
    def reach(self) -> Floats:
        """How much of that correction each code takes."""
        fading = [0.0, 0.5] if self.limits else []
        return np.array([*fading, *np.ones(len(self.shares)), *fading[::-1], 0.0])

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
        if self.is_empty and column.dtype.kind not in "biuf":
            return np.full(len(column), np.nan)
        given = quantity_of(column)
        quantity = given if given in self.accepted_quantities else self.quantity
        return as_numbers(self.name, column, quantity)

    def codes(self, column: Array) -> Integers:
        values = self.numbers(column)
        codes = np.searchsorted(self.all_edges, values).astype(np.int32)
        codes[np.isnan(values)] = self.size - 1
        return codes

    def within_limits(self, codes: Integers) -> Integers:
        """Move far values to the outer bins, whose corrections must rest on all their rows."""
        moved = np.append(self.bin_of_code + len(self.limits) // 2, self.size - 1)
        return moved.astype(codes.dtype)[codes]

    def extended(self, column: Array) -> Self:
        """Move the limits out as far as five or more of these rows support. The bins stay."""
        if not len(self.edges):
            return self
        values, (low, high) = self.numbers(column), self.edges[[0, -1]]
        old = self.limits or (np.inf, np.inf, -np.inf, -np.inf)
        with np.errstate(over="ignore"):
            below = _limits_beyond(low - values[values <= low], low - old[1])
            above = _limits_beyond(values[values > high] - high, old[2] - high)
            lower = old[:2] if below is None else tuple((low - below[::-1]).tolist())
            upper = old[2:] if above is None else tuple((high + above).tolist())
        limits = lower + upper
        return replace(self, limits=limits) if np.isfinite(limits).all() else self

    def descriptions(self) -> list[str]:
        """Return a few words for each code."""
        texts = self._edge_texts()
        words = [self.describe(i, i, texts) for i in range(len(self.shares))]
        if self.limits:
            words = ["(farther below)", "(far below)", *words, "(far above)", "(farther above)"]
        return [*words, MISSING]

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


def _limits_beyond(distances: Floats, full_reach: float) -> Floats | None:
    """Return how far the limits lie from an edge, unless too few rows call for wider ones.

    The median is rounded up to one digit, so that it gives no row away.
    """
    if np.count_nonzero(distances > full_reach) < (LEAST_ROWS if full_reach > 0 else 1):
        return None
    if not 0 < (median := float(np.median(distances))) < np.inf:
        return None
    unit = 10.0 ** math.floor(math.log10(median))
    reach = FADING * math.ceil(median / unit) * unit
    return reach if reach[0] > full_reach else None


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
