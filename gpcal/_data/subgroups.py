"""Validation of subgroups: one or more categorical columns, whose levels are matched by value."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from gpcal._data.arguments import check_length, preview
from gpcal._data.labels import column_names
from gpcal._data.positions import Positions
from gpcal._utils.messages import warn
from gpcal._utils.types import Integers

NUMBER = re.compile(r"[+-]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})(e[+-]?0?\d)?", re.ASCII)
DATE = re.compile(r"\d{4}-\d\d-\d\d")
MIDNIGHT = re.compile(rf"^({DATE.pattern})[ t]00:00:00(\.0+)?$")
MANY_ROWS = 20
NEW_LEVEL = "\0new"


class Subgroups(NamedTuple):
    names: list[str] | None
    columns: list[NDArray[Any]]  # of text, which is empty for a missing level

    def take(self, rows: Any) -> "Subgroups":
        return Subgroups(self.names, [column[rows] for column in self.columns])

    def levels(self) -> list[list[str]]:
        levels = [sorted(set(column) - {""}) for column in self.columns]
        for known in levels:
            _warn_of_spellings(known)
        return levels

    def joined_levels(self, known: list[list[str]]) -> list[list[str]]:
        """The `known` levels of each column, followed by those that are new here."""
        columns = zip(known, self.columns, self.codes(known), strict=True)
        new = [column[codes == len(levels)] for levels, column, codes in columns]
        return list(map(list.__add__, known, Subgroups(self.names, new).levels()))

    def codes(self, levels: list[list[str]]) -> list[Integers]:
        """Each row's place among the `levels`, or their number for any other."""
        pairs = zip(levels, self.columns, strict=True)
        return [
            np.array(list(map(cache(level_finder(known)), column)), int) for known, column in pairs
        ]

    def known_or_new(self, levels: list[list[str]]) -> "Subgroups":
        """With one new level for all that are not among the `levels`, which no fit refuses."""
        columns = zip(self.columns, self.codes(levels), levels, strict=True)
        merged = [np.where(codes < len(known), texts, NEW_LEVEL) for texts, codes, known in columns]
        return Subgroups(self.names, merged)

    def matched(self, names: list[str] | None, n_columns: int) -> "Subgroups":
        """The columns of a fit: by name if both have names, and else by position."""
        if names is not None and self.names is not None:
            if missing := [name for name in names if name not in self.names]:
                raise ValueError(f"subgroups lacks {missing[0]!r}. Pass the columns {names}.")
            return Subgroups(names, [self.columns[self.names.index(name)] for name in names])
        if len(self.columns) != n_columns:
            raise ValueError(
                f"subgroups has {len(self.columns)} columns, but the fit had {n_columns}. Pass "
                "the same ones."
            )
        return self


def check_subgroups(given: Any, n_rows: int) -> Subgroups:
    """From a data frame, a series, a dict of columns, or an array of one or two dimensions."""
    import pandas as pd

    if isinstance(given, Subgroups):
        return given
    if names := list(given) if isinstance(given, dict) else column_names(given):
        columns = [np.asarray(list(given[name]), object) for name in names]
    else:
        names = [given.name] if getattr(given, "name", None) else None
        is_dated = isinstance(given, np.ndarray) and given.dtype.kind == "M"
        values = np.asarray(given.astype("M8[us]") if is_dated else given, object)
        columns = list(values.T) if values.ndim == 2 else [values]
    if not columns or any(column.ndim != 1 for column in columns):
        raise ValueError("subgroups must hold one or more columns, with a level for each row.")
    texts = []
    for column in columns:
        check_length(column, n_rows, "subgroups")
        codes, distinct = pd.factorize(column)  # A missing value gets -1.
        texts.append(np.array([*map(level_text, distinct), ""], object)[codes])
    return Subgroups(names and list(map(str, names)), texts)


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


def refuse_unknown_column(
    name: str, column: NDArray[Any], codes: Integers, levels: list[str]
) -> None:
    """Rows from one new level are plausible. Many rows of several, or of none, are a mistake."""
    if len(codes) < MANY_ROWS or not levels or (codes < len(levels)).any():
        return
    if len(found := sorted(set(column) - {""})) != 1:
        raise ValueError(
            f"None of the {len(codes):,} rows has a level of {name!r} that the fit saw: they have "
            f"{preview(np.array(found[:9]))}, and it had {preview(np.array(levels[:9]))}. "
            "Check the column. For the common map, give them one new level, such as 'other'."
        )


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


def levels_of_rows(given: Any, positions: Positions) -> Subgroups:
    """The level of each row, from that of each example."""
    return check_subgroups(given, positions.shape[0]).take(positions.owners())


def subgroup_arguments(given: Any) -> dict[str, Any]:
    """The keyword argument if there are subgroups, since most estimators take none."""
    return {} if given is None else {"subgroups": given}
