"""Whether a column of features holds categories, numbers, dates or durations, and its values."""

import math
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from gpcal._data.arguments import to_numpy
from gpcal._data.cells import GAP_MARKS
from gpcal._utils.types import Array, Flags, Floats

if TYPE_CHECKING:
    import pandas as pd

Quantity = Literal["numbers", "dates", "durations"]

# The quantity of each type that pandas infers.
QUANTITIES: dict[str, Quantity] = {
    **dict.fromkeys(("decimal", "floating", "integer", "mixed-integer-float"), "numbers"),
    **dict.fromkeys(("date", "datetime", "datetime64", "period"), "dates"),
    **dict.fromkeys(("timedelta", "timedelta64"), "durations"),
}
EXAMPLES = {"dates": ", such as 2026-01-31", "durations": ", such as 3 days 04:30:00"}
DAY = np.timedelta64(1, "D")
CODE = re.compile(r"\s*0\d")  # Only numerals that name things, such as postcodes, start so.
SAMPLED_CELLS, SHORT_COLUMN = 50, 100
MOSTLY, FEW_VALUES = 0.98, 10


def typed(column: object, argument: str, is_fitted: bool = False) -> tuple[Array, bool]:
    """Return the values of a column from any library, and whether they are categories.

    Once a fit has decided what the column holds, its text is not searched for numbers again.
    """
    import pandas as pd

    if (plain := _plain_values(column)) is not None and (is_fitted or plain.dtype != object):
        return plain, argument == "subgroups" or plain.dtype == object
    cells = _as_series(column, argument)
    if argument == "subgroups" or isinstance(cells.dtype, pd.CategoricalDtype):
        return _exact_values(cells), True
    quantity = QUANTITIES.get(kind := pd.api.types.infer_dtype(cells))
    if kind in ("mixed", "mixed-integer"):  # Marks of gaps may stand among dates.
        known = cells.mask(are_gaps(cells))
        if QUANTITIES.get(pd.api.types.infer_dtype(known.dropna())) in ("dates", "durations"):
            return typed(pd.Series(known.where(known.notna(), None).tolist()), argument)
    if quantity == "dates":
        dates = pd.PeriodIndex(cells).to_timestamp() if kind == "period" else cells
        return pd.DatetimeIndex(pd.to_datetime(dates, utc=True)).tz_localize(None).to_numpy(), False
    if quantity == "durations":
        return pd.to_timedelta(cells).to_numpy(), False
    values = _exact_values(cells)
    return values, quantity is None and (is_fitted or not _are_untidy_numbers(cells, values))


def quantity_of(column: Array) -> Quantity:
    """Return what a column holds that `typed` has not found to be categorical."""
    if column.dtype.kind == "M":
        return "dates"
    return "durations" if column.dtype.kind == "m" else "numbers"


def as_numbers(name: str, column: Array, fitted: Quantity | None = None) -> Floats:
    """Return floats, with NaN for a gap. Durations count days, and dates the days since 1970 began.

    The column must hold any quantity that was `fitted`, perhaps as text, as in a file.
    """
    import pandas as pd

    quantity = fitted or quantity_of(column)
    held = f"The column {name!r} held {quantity} in the fit"
    if column.dtype.kind in "biufmM":
        if quantity_of(column) == quantity:
            return _in_days(column)
        if pd.notna(column).any():
            raise ValueError(f"{held}, but now holds {quantity_of(column)}. Convert it.")
        return np.full(len(column), np.nan)
    places, distinct = pd.factorize(column)
    cells = pd.Series(distinct, dtype=object)
    is_gap, values = are_gaps(cells), _parsed(cells, quantity)
    if (is_bad := np.isnan(values) & ~is_gap).any():
        cell, remedy = cells[is_bad].iloc[0], "Correct or empty that cell"
        raise ValueError(
            f"{held}{EXAMPLES.get(quantity, '')}, but now holds {cell!r}. {remedy}."
            if fitted
            else f"The column {name!r} holds numbers, but also {cell!r}. {remedy}, or give the "
            "column a categorical type."
        )
    return np.append(np.where(is_gap, np.nan, values), np.nan)[places]


def are_gaps(cells: "pd.Series") -> Flags:
    """Return whether each cell is missing, or is a text such as "?" that marks a gap."""
    texts = cast("pd.Series[str]", cells.astype(str)).str.strip().str.lower()
    return cells.isna().to_numpy() | texts.isin(GAP_MARKS).to_numpy()


def _plain_values(column: Any) -> Array | None:
    """Return a column of nothing but numbers, or a short one of texts, without pandas.

    For a single request, making a series would take longer than all the rest.
    """
    if isinstance(column, list):
        kinds = set(map(type, column)) if len(column) <= SHORT_COLUMN else set()
        if kinds == {str}:
            return np.array(column, object)
        is_exact = kinds == {float} or (kinds == {int} and max(map(abs, column)) < 2**53)
        return np.array(column) if is_exact else None
    kind = getattr(column, "dtype", None)
    is_numeric = isinstance(kind, np.dtype) and kind.kind in "fiu" and column.ndim == 1
    is_plain = type(column) is np.ndarray or hasattr(column, "iloc")
    return np.asarray(getattr(column, "values", column)) if is_numeric and is_plain else None


def _as_series(column: Any, argument: str) -> "pd.Series":
    """Integers keep every digit, also where gaps would make pandas convert them to floats."""
    import pandas as pd

    if hasattr(column, "to_pandas"):  # Polars and Arrow
        cells = column.to_pandas()
        if not _may_be_rounded(cells):
            return cells
        column = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    if isinstance(column, list | tuple):
        cells = pd.Series(column)
        return pd.Series(column, dtype=object) if _may_be_rounded(cells) else cells
    is_pandas = isinstance(column, pd.Series | pd.Index | pd.api.extensions.ExtensionArray)
    return pd.Series(column if is_pandas else to_numpy(column, argument))


def _exact_values(cells: "pd.Series") -> Array:
    values = cells.to_numpy()
    if cells.dtype.kind == "f" or not _may_be_rounded(values):
        return values
    return np.array(list(cells.array), object)


def _may_be_rounded(values: "pd.Series | Array") -> bool:
    return values.dtype == np.float64 and bool((np.abs(values) >= 2**53).any())


def _are_untidy_numbers(cells: "pd.Series", values: Array) -> bool:
    """Return whether only marks of gaps, or a few slips, keep a column from being numeric.

    Text that consists of nothing but numerals was made text on purpose.
    """
    sample = map(str, values[:: 1 + len(values) // SAMPLED_CELLS].tolist())
    texts = [text for text in sample if text.strip().lower() not in GAP_MARKS]
    if any(map(CODE.match, texts)) or 2 * sum(map(_is_numeral, texts)) < len(texts):
        return False
    if all(isinstance(cell, str) and _is_numeral(cell) for cell in cells.unique().tolist()):
        return False
    counts = cells.astype(object).dropna().astype(str).value_counts()
    distinct = counts.index.to_series()
    is_mark, is_number = are_gaps(distinct), ~np.isnan(_parsed(distinct, "numbers"))
    if not is_number.any() or any(map(CODE.match, distinct)):
        return False
    if (is_number | is_mark).all():
        return bool(is_mark.any() or not all(isinstance(cell, str) for cell in cells.dropna()))
    return (
        is_number.sum() > FEW_VALUES and counts[is_number].sum() > MOSTLY * counts[~is_mark].sum()
    )


def _is_numeral(text: str) -> bool:
    with suppress(ValueError):
        return math.isfinite(float(text))
    return False


def _parsed(cells: "pd.Series", quantity: Quantity) -> Floats:
    """NaN marks what is no such quantity. A plain number is neither a date nor a duration."""
    import pandas as pd

    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    if quantity == "numbers":
        return numbers
    others = cells.where(np.isnan(numbers), None)
    if quantity == "durations":
        return _in_days(pd.to_timedelta(others, errors="coerce").to_numpy())
    dates = pd.to_datetime(others, errors="coerce", utc=True, format="ISO8601")
    return _in_days(dates.dt.tz_localize(None).to_numpy())


def _in_days(values: Array) -> Floats:
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "D")
    return values / DAY if values.dtype.kind == "m" else values.astype(float, copy=False)
