"""Validation of subgroups: one or more categorical columns, whose levels are compared as text."""

import re
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from gpcal._utils.types import Integers
from gpcal._utils.warnings import warn
from gpcal._validation.arrays import check_length
from gpcal._validation.labels import column_names
from gpcal._validation.positions import Positions


class Subgroups(NamedTuple):
    names: list[str] | None
    columns: list[NDArray[Any]]  # of text, which is empty for a missing level

    def take(self, rows: Any) -> "Subgroups":
        return Subgroups(self.names, [column[rows] for column in self.columns])

    def levels(self) -> list[list[str]]:
        levels = [sorted(set(column) - {""}) for column in self.columns]
        for own in levels:
            _warn_of_spellings(own, own)
        return levels

    def codes(self, levels: list[list[str]]) -> list[Integers]:
        """Each row's place among the `levels`, or their number for any other."""
        for own, column in zip(levels, self.columns, strict=True):
            _warn_of_spellings(sorted(set(column) - {"", *own}), own)
        places = ({level: place for place, level in enumerate(own)} for own in levels)
        pairs = zip(places, self.columns, strict=True)
        return [
            np.array([own.get(text, len(own)) for text in column], int) for own, column in pairs
        ]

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
        values = np.asarray(given, object)
        columns = list(values.T) if values.ndim == 2 else [values]
    if not columns or any(column.ndim != 1 for column in columns):
        raise ValueError("subgroups must hold one or more columns, with a level for each row.")
    texts = []
    for column in columns:
        check_length(column, n_rows, "subgroups")
        codes, distinct = pd.factorize(column)  # A missing value gets -1.
        texts.append(np.array([*map(level_text, distinct), ""], object)[codes])
    return Subgroups(names and list(map(str, names)), texts)


def _warn_of_spellings(texts: list[str], levels: list[str]) -> None:
    """Exports compare levels exactly, so near matches are pointed out rather than merged."""

    def plain(text: str) -> str:
        return normalize("NFKC", text).casefold().strip().rstrip(".")

    known = {plain(level): level for level in levels} if texts else {}
    for text in texts:
        if (twin := known.get(plain(text), text)) != text:
            warn(f"{text!a} and {twin!a} count as two levels. If they are one, spell them alike.")
            return


def level_text(level: Any) -> str:
    """1 and 1.0 are one level, since a missing value turns a column of integers into floats."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", str(level))


def places_of(levels: list[str]) -> dict[str, int]:
    """Each text that stands for a level, with its place, for exports that lack `level_text`."""
    floats = {f"{own}.0": i for i, own in enumerate(levels) if re.fullmatch(r"-?\d+", own)}
    return floats | {level: i for i, level in enumerate(levels)}


def levels_of_rows(given: Any, positions: Positions) -> Subgroups:
    """The level of each row, from that of each example."""
    return check_subgroups(given, positions.shape[0]).take(positions.owners())
