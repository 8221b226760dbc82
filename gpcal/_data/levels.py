"""A categorical column: its levels are texts, which later rows match by value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
from boltons.cacheutils import cachedproperty

from gpcal._data.arguments import preview
from gpcal._data.cells import NUMERAL, level_finder, level_text, value_of
from gpcal._data.row_counts import are_enough
from gpcal._utils.types import Array, Flags, Floats, Integers, Record

MANY_ROWS = 20
MISSING = "(missing)"
NEW_LEVEL = "\0new"


@dataclass(frozen=True)
class Levels(Record):
    """The levels that a fit saw. A gap is the level "", and the last code stands for any other."""

    name: str
    levels: list[str]
    rare: tuple[int, ...] = ()  # the places of levels with too few rows, which act as new ones
    n_unnamed: int = 0  # such levels whose names have been dropped

    @property
    def size(self) -> int:
        return len(self.levels) + 1

    @property
    def is_known(self) -> Flags:
        """Whether each code stands for a level that may get a correction."""
        flags = np.ones(self.size, bool)
        flags[[*self.rare, -1]] = False
        return flags

    @property
    def reach(self) -> Floats:
        """How much of a correction each code takes."""
        return self.is_known.astype(float)

    @property
    def is_empty(self) -> bool:
        """Whether the fit saw only gaps."""
        return self.levels == [""] and not self.n_unnamed

    def with_counts(self, counts: Floats) -> Self:
        """Mark the rare levels, given the number of rows with each code."""
        return replace(self, rare=tuple(np.flatnonzero(~are_enough(counts[:-1])).tolist()))

    def without_rare_levels(self) -> Self:
        kept = list(compress(self.levels, self.is_known))
        return type(self)(self.name, kept, (), self.n_unnamed + len(self.rare))

    def codes(self, column: Array) -> Integers:
        if len(column) == 1 and isinstance(column[0], str):  # as in a single request
            return np.array([self._find(level_text(column[0]))], np.int32)
        places, texts = factorize(self.name, column)
        return np.array(list(map(self._find, texts)), np.int32)[places]

    @cachedproperty
    def _find(self) -> Callable[[str], int]:
        return level_finder(self.levels)

    def extended(self, column: Array) -> Self:
        """Add the column's new levels after the known ones, each in its commonest spelling."""
        (places, texts), find = factorize(self.name, column), level_finder(self.levels)
        new: dict[str, str] = {}
        for _, text in sorted(zip(-np.bincount(places, minlength=len(texts)), texts, strict=True)):
            if find(text) == len(self.levels):
                value = value_of(text)
                # Codes such as 1.1 and 1.10 may be meant to differ, so they stay two levels.
                is_fraction = "." in value and NUMERAL.fullmatch(value)
                new.setdefault(text if is_fraction else value, text)
        return replace(self, levels=self.levels + sorted(new.values()))

    def descriptions(self) -> list[str]:
        """Return a few words for each code."""
        return [*(level or MISSING for level in self.levels), "(other)"]

    def refuse_other_column(self, column: Array, codes: Integers) -> None:
        """Rows from one new level are plausible. Many rows of several, or of none, are not."""
        is_known = not self.levels or self.is_empty or (codes < len(self.levels)).any()
        if len(codes) < MANY_ROWS or is_known:
            return
        found = sorted(set(factorize(self.name, column)[1]) - {""})
        if abs(len(found) - 1) > self.n_unnamed:  # They may be the levels that the fit dropped.
            raise ValueError(
                f"None of the {len(codes):,} rows has a level of {self.name!r} that the fit saw: "
                f"they have {preview(np.array(found[:9]))}, and it had "
                f"{preview(np.array(self.levels[:9]))}. Check the column. For the common map, give "
                "them one new level, such as 'other'."
            )


def factorize(name: str, column: Array) -> tuple[Integers, list[str]]:
    """Return each row's place among the distinct values, and those as text. A gap is ""."""
    import pandas as pd

    try:
        places, distinct = pd.factorize(column)
    except TypeError:
        raise ValueError(
            f"The column {name!r} holds lists or records, and a feature needs one value in each "
            "row. Give each of their entries a column of its own, or leave the column out."
        ) from None
    texts = list(map(level_text, distinct))
    if (is_gap := places < 0).any():
        places[is_gap] = len(texts)
        texts.append("")
    return places, texts
