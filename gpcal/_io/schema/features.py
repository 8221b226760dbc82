"""Columns of features, weights and times: numbers, dates, durations or categories."""

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpcal._data.bins import Bins
from gpcal._data.column_types import EXAMPLES, Quantity, are_gaps
from gpcal._data.features import Column
from gpcal._io.names import (
    FileOptions,
    find_column,
    is_plain_time_name,
    is_time_name,
    option,
    select_columns,
)
from gpcal._io.numbers import is_number, parse_cells, parse_quantities
from gpcal._io.schema.labels import read_cells
from gpcal._io.schema.view import View
from gpcal._io.table import FileError, column_numbers, quote
from gpcal._utils.types import Array, Floats

YEAR_FIRST = r"\d{4}([./-])\d\d?\1\d\d?([ T].*)?"
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
MONTH_NAME = rf"(?i:(\d\d?[ -]({MONTHS})[a-z]*|({MONTHS})[a-z]* \d\d?,?)[ -]\d{{4}}( .*)?)"
CLEAR_DATE = re.compile(f"{YEAR_FIRST}|{MONTH_NAME}")
OTHER_DATE = re.compile(r"\d\d?([./-])\d\d?\1\d{2,4}( .*)?")
CLOCK = r"\d+:[0-5]\d:[0-5]\d(?:\.\d+)?"
DURATION = re.compile(
    rf"-?\d{{1,5}} days?(?:,? \+?{CLOCK})?|{CLOCK}"
)  # as Python and pandas write it
MOST = 0.9  # of a column's cells, which decide its kind


class TextColumn(NamedTuple):
    """A column whose cells are still stripped texts, indexed by their rows."""

    name: str
    cells: pd.Series
    decimal_mark: str | None  # that the file uses

    @classmethod
    def of(cls, view: View, cells: pd.DataFrame, column: int) -> Self:
        return cls(view.names[column], cells[column].str.strip(), view.decimal_mark(column))

    def typed(self) -> Array:
        """Return dates, durations or numbers if most cells hold such, and else the texts."""
        known = self.cells[~are_gaps(self.cells)]
        sample = known.iloc[:: 1 + len(known) // 2000]
        if sample.str.fullmatch(OTHER_DATE).mean() > MOST:
            raise FileError(
                f"{quote(self.name)} holds dates such as {quote(sample.iloc[0])}, whose day and "
                "month may come in either order. Write them as 2026-01-31."
            )
        if sample.str.fullmatch(CLEAR_DATE).mean() > MOST:
            return self.quantities("dates")
        if sample.str.fullmatch(DURATION).mean() > MOST:
            return self.quantities("durations")
        if len(sample) and np.mean([is_number(cell, has_thousands=True) for cell in sample]) > MOST:
            values = self.quantities("numbers")
            are_whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
            has_decimals = self.cells.str.contains(r"[.,](?:0{1,2}|0{4,})$").any()
            return values.astype(int) if are_whole and not has_decimals else values
        return self.cells.to_numpy()

    def quantities(self, quantity: Quantity) -> Array:
        cells, is_gap = self.cells, are_gaps(self.cells)
        if quantity == "dates":
            form = "mixed" if cells[~is_gap].str.fullmatch(MONTH_NAME).all() else "ISO8601"
            texts = cells.mask(is_gap | cells.str.fullmatch(r"[\d.]{1,7}"))  # Numbers are no dates.
            dates = pd.to_datetime(texts, errors="coerce", utc=True, format=form)
            values: Array = dates.dt.tz_localize(None).to_numpy()
        elif quantity == "durations":
            values = pd.to_timedelta(cells.where(cells.str.fullmatch(DURATION))).to_numpy()
        else:
            places, distinct = pd.factorize(cells)
            values = parse_quantities(list(distinct), self.decimal_mark)[places]
        for row, cell in cells[pd.isna(values) & ~is_gap].items():
            raise self._fault(row, cell, quantity)
        return values

    def read_as(self, column: Column) -> Array:
        """Return the values of a column that a fit knows."""
        if column.is_empty:
            return self.typed()
        if not isinstance(column, Bins):
            return self.cells.to_numpy()
        are_durations = "durations" in column.accepted_quantities and (
            self.cells.iloc[:2000].str.fullmatch(DURATION).any()
        )
        return self.quantities("durations" if are_durations else column.quantity)

    def _fault(self, row: Hashable, cell: str, quantity: Quantity) -> FileError:
        name = quote(self.name)
        if quantity == "numbers" and is_number(cell):
            cause = f"{quote(cell)} in column {name} could have a decimal or a thousands mark."
            return FileError(f"{cause} Save it with decimal points, and no other marks.", row)
        cause = f"{name} holds {quantity}{EXAMPLES.get(quantity, '')}, but also {quote(cell)}."
        remedy = (
            f"Correct or empty that cell, or fit on categories with {option('--by', self.name)}."
        )
        return FileError(f"{cause} {remedy}", row)


def further_columns(view: View, options: FileOptions) -> tuple[list[int], list[int]]:
    """Return the columns of features, and those of subgroups.

    One that both options name is the latter.
    """
    by = [find_column(view.names, name, "--by") for name in options.by or ()]
    features = select_columns(view.names, view.groups, options.features or (), "--features")
    for column in filter(view.holds_lists, [*features, *by]):
        raise FileError(
            f"{quote(view.names[column])} holds lists or records, and a feature needs one value "
            "in each row. Give each of their entries a column of its own, or leave it out."
        )
    return [column for column in features if column not in by], by


class Further(NamedTuple):
    """The columns of features and of subgroups, from one file or from two."""

    features: list[TextColumn]
    by: list[TextColumn]

    @classmethod
    def of(cls, view: View, cells: pd.DataFrame, features: list[int], by: list[int]) -> Self:
        return cls(*([TextColumn.of(view, cells, c) for c in part] for part in (features, by)))

    def beside(self, other: "Further") -> "Further":
        return Further(self.features + other.features, self.by + other.by)


def divided(view: View, options: FileOptions) -> tuple[FileOptions, FileOptions]:
    """Return the options for the file of scores, and those for the file of labels.

    The latter has the features and subgroups that the former lacks.
    """

    def is_here(pattern: str) -> bool:
        with suppress(FileError):
            return bool(select_columns(view.names, view.groups, [pattern], ""))
        return not options.labels

    patterns = [
        part
        for text in options.features or ()
        for part in ([text] if is_here(text) else text.split(","))
    ]
    ours, theirs = (
        replace(
            options,
            features=[pattern for pattern in patterns if is_here(pattern) == side],
            by=[name for name in options.by or () if is_here(name) == side],
        )
        for side in (True, False)
    )
    return ours, theirs


def read_times(column: TextColumn) -> Array:
    times = column._replace(name="--time").typed()
    for row, cell in column.cells[pd.isna(times) | (times.dtype.kind in "Om")].items():
        raise FileError(f"--time found {quote(cell)}. Give a number, or a date as 2026-01-31.", row)
    return times


def read_weights(column: TextColumn, flag: str = "--weight") -> Floats:
    weights = parse_quantities(list(column.cells), column.decimal_mark)
    for row, cell in column.cells[~(np.isfinite(weights) & (weights >= 0))].items():
        raise FileError(f"{flag} found {quote(cell)}. Give a number of at least 0.", row)
    return weights


def with_plain_time(view: View, options: FileOptions) -> FileOptions:
    """Return the options with --time, if they ask to find it and one column is plainly the time."""
    if options.time or not options.finds_time:
        return options
    named = [column for column, name in enumerate(view.table.names) if is_plain_time_name(name)]
    cells = read_cells(view, view.sample, named)
    found = [
        column for column in named if cells[column].str.strip().str.fullmatch(CLEAR_DATE).all()
    ]
    if len(found) != 1:
        return options
    view.table.notes.append(f"each row's time is in {quote(view.names[found[0]])}")
    return replace(options, time=view.names[found[0]])


def dated_columns(cells: pd.DataFrame, names: list[str]) -> list[str]:
    """Return the columns of which two things hold: a time's name, dates, or a rising or falling
    order.
    """
    found = []
    for column in column_numbers(cells):
        texts = cells[column].iloc[:: 1 + len(cells) // 200]
        are_dates = (
            texts.str.fullmatch(CLEAR_DATE) | texts.str.fullmatch(OTHER_DATE)
        ).mean() > MOST
        values = texts if are_dates else pd.Series(parse_cells(list(texts)))
        in_order = values.is_monotonic_increasing or values.is_monotonic_decreasing
        if (
            texts.nunique() > 1
            and sum([bool(is_time_name(names[column])), are_dates, in_order]) > 1
        ):
            found.append(names[column])
    return found
