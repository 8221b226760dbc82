"""A categorical column: its levels are texts, which later rows match by value."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from gpcal._data.arguments import preview
from gpcal._utils.messages import warn
from gpcal._utils.types import Integers, Record

NUMBER = re.compile(r"[+-]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})(e[+-]?0?\d)?", re.ASCII)
DATE = re.compile(r"\d{4}-\d\d-\d\d")
MIDNIGHT = re.compile(rf"^({DATE.pattern})[ t]00:00:00(\.0+)?$")
MANY_ROWS = 20
MISSING = "(missing)"
NEW_LEVEL = "\0new"


@dataclass(frozen=True)
class Levels(Record):
    """The levels that a fit saw. A gap is the level "", and the last code stands for any other."""

    name: str
    levels: list[str]

    @property
    def size(self) -> int:
        return len(self.levels) + 1

    def codes(self, column: NDArray[Any]) -> Integers:
        places, texts = factorize(column)
        return np.array(list(map(level_finder(self.levels), texts)), np.int32)[places]

    def extended(self, column: NDArray[Any]) -> Self:
        """With the levels that are new in the column, after the known ones."""
        find = level_finder(self.levels)
        new = sorted({text for text in factorize(column)[1] if find(text) == len(self.levels)})
        _warn_of_spellings(new)
        return type(self)(self.name, self.levels + new)

    def descriptions(self) -> list[str]:
        """A few words for each code."""
        return [*(level or MISSING for level in self.levels), "(other)"]

    def refuse_other_column(self, column: NDArray[Any], codes: Integers) -> None:
        """Rows from one new level are plausible. Many rows of several, or of none, are not."""
        if len(codes) < MANY_ROWS or not self.levels or (codes < len(self.levels)).any():
            return
        if len(found := sorted(set(factorize(column)[1]) - {""})) != 1:
            raise ValueError(
                f"None of the {len(codes):,} rows has a level of {self.name!r} that the fit saw: "
                f"they have {preview(np.array(found[:9]))}, and it had "
                f"{preview(np.array(self.levels[:9]))}. Check the column. For the common map, give "
                "them one new level, such as 'other'."
            )


def factorize(column: NDArray[Any]) -> tuple[Integers, list[str]]:
    """Each row's place among the column's distinct values, and those as text. A gap is ""."""
    import pandas as pd

    places, distinct = pd.factorize(column)
    is_dated = column.dtype.kind == "M"
    texts = list(map(level_text, distinct.astype("M8[us]").tolist() if is_dated else distinct))
    return places, texts + [""] * int(places.min(initial=0) < 0)  # The place of a gap is -1.


def level_finder(levels: list[str]) -> Callable[[str], int]:
    """From a text to its place among the `levels`, or to their number for any other.

    The same text comes first, and then the one level that has the same value.
    """
    places = {level: place for place, level in enumerate(levels)}
    by_value: dict[str, int] = {}
    for level, place in places.items():
        key = value_of(level)
        by_value[key] = len(levels) if key in by_value else place
    return lambda text: (
        places[text] if text in places else by_value.get(value_of(text), len(levels))
    )


def value_of(text: str) -> str:
    """What 3, 3.0 and "03" share, or True, "TRUE" and 1, or "North" and "north "."""
    plain = normalize("NFKC", text).casefold().strip()
    plain = {"true": "1", "false": "0"}.get(plain, MIDNIGHT.sub(r"\1", plain))
    if not NUMBER.fullmatch(plain):
        return plain.rstrip(".") or text
    if (number := Decimal(plain)) == number.to_integral_value():
        return str(int(number))
    return str(np.float32(plain))  # Single precision is all that both float types hold.


def _warn_of_spellings(levels: list[str]) -> None:
    """A fit keeps near matches apart, since they may be meant so, as the codes 1.1 and 1.10 are."""
    known = {value_of(level): level for level in levels}
    for text in levels:
        if (twin := known[value_of(text)]) != text and not NUMBER.fullmatch(text):
            warn(f"{text!a} and {twin!a} count as two levels. If they are one, spell them alike.")
            return


def level_text(level: Any) -> str:
    """1 and 1.0 are one level, since a missing value turns a column of integers into floats."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", str(level))


def places_of(levels: list[str]) -> dict[str, int]:
    """The usual texts for each level, with its place, for exports that lack `level_finder`."""
    find, texts = level_finder(levels), list(levels)
    for level, value in zip(levels, map(value_of, levels), strict=True):
        if NUMBER.fullmatch(value):
            texts += [value, f"{value}.0" if "." not in value else str(float(np.float32(value)))]
        if NUMBER.fullmatch(level) and "." in level:
            texts.append(level.rstrip("0").rstrip("."))
        if value in ("0", "1"):
            texts += ["true", "True", "TRUE"] if value == "1" else ["false", "False", "FALSE"]
        if DATE.fullmatch(value):
            texts += [value, f"{value} 00:00:00"]
    places = {text: find(level_text(text)) for text in texts}
    return {text: place for text, place in places.items() if place < len(levels)}
