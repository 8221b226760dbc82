"""Columns of features: numbers, dates or categories, by what their cells hold."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpcal._io.names import FileOptions, find_column, is_time_name, option, select_columns
from gpcal._io.numbers import MISSING, parse_cells
from gpcal._io.schema.view import View
from gpcal._io.table import FileError, quote
from gpcal._utils.types import Flags

YEAR_FIRST = r"\d{4}([./-])\d\d?\1\d\d?([ T].*)?"
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
MONTH_NAME = rf"(?i:(\d\d?[ -]({MONTHS})[a-z]*|({MONTHS})[a-z]* \d\d?,?)[ -]\d{{4}}( .*)?)"
CLEAR_DATE = re.compile(f"{YEAR_FIRST}|{MONTH_NAME}")
OTHER_DATE = re.compile(r"\d\d?([./-])\d\d?\1\d{2,4}( .*)?")
MOST = 0.9  # of a column's cells, which decide its kind


def further_columns(view: View, options: FileOptions) -> tuple[list[int], list[int]]:
    """The columns of features, and those of subgroups. One that both options name is the latter."""
    by = [find_column(view.names, name, "--by") for name in options.by or ()]
    features = select_columns(view.names, view.groups, options.features or (), "--features")
    return [column for column in features if column not in by], by


def typed_columns(
    cells: pd.DataFrame, columns: Sequence[int], names: list[str]
) -> dict[str, Any] | None:
    return {names[c]: _typed(cells[c].str.strip(), names[c]) for c in columns} or None


def read_times(cells: pd.Series) -> NDArray[Any]:
    times = _typed(cells.str.strip(), "--time")
    for row, cell in cells[pd.isna(times) | (times.dtype == object)].items():
        raise FileError(f"--time found {quote(cell)}. Give a number, or a date as 2026-01-31.", row)
    return times


def dated_columns(cells: pd.DataFrame, names: list[str]) -> list[str]:
    """Those of which two things hold: they have a time's name, hold dates, or are in order."""
    found = []
    for column, texts in cells.iloc[:: 1 + len(cells) // 200].items():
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


def as_quantities(cells: pd.Series, name: str, are_dates: bool) -> NDArray[Any]:
    """Numbers or dates. The cells are stripped texts, indexed by their rows."""
    is_gap = are_gaps(cells)
    if are_dates:
        form = "mixed" if cells[~is_gap].str.fullmatch(MONTH_NAME).all() else "ISO8601"
        dates = pd.to_datetime(cells.mask(is_gap), errors="coerce", utc=True, format=form)
        values = dates.dt.tz_localize(None).to_numpy()
    else:
        places, distinct = pd.factorize(cells)
        values = parse_cells(list(distinct))[places]
    for row, cell in cells[pd.isna(values) & ~is_gap].items():
        kind = "dates such as 2026-01-31" if are_dates else "numbers"
        remedy = f"Correct or empty that cell, or fit on categories with {option('--by', name)}."
        raise FileError(f"{quote(name)} holds {kind}, but also {quote(cell)}. {remedy}", row)
    return values


def _typed(cells: pd.Series, name: str) -> NDArray[Any]:
    known = cells[~are_gaps(cells)]
    sample = known.iloc[:: 1 + len(known) // 2000]
    if sample.str.fullmatch(OTHER_DATE).mean() > MOST:
        raise FileError(
            f"{quote(name)} holds dates such as {quote(sample.iloc[0])}, whose day and month may "
            "come in either order. Write them as 2026-01-31."
        )
    if sample.str.fullmatch(CLEAR_DATE).mean() > MOST:
        return as_quantities(cells, name, are_dates=True)
    if len(sample) and np.mean(~np.isnan(parse_cells(list(sample)))) > MOST:
        values = as_quantities(cells, name, are_dates=False)
        are_whole = (np.abs(values) < 2**53).all() and not cells.str.contains("[.,]").any()
        return values.astype(int) if are_whole and (values == np.rint(values)).all() else values
    return cells.to_numpy()


def are_gaps(cells: pd.Series) -> Flags:
    return cells.str.lower().isin([*MISSING, "nat"]).to_numpy()
