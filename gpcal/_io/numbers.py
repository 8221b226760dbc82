"""Numbers as people write them: 0.5, 0,5, 50 %, −1.2, 1 234,5."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpcal._data.cells import GAP_MARKS
from gpcal._utils.types import Floats

MISSING = GAP_MARKS - {"nat"}
PLAIN = str.maketrans({"\u2212": "-", "\u2013": "-", "\u200b": None})
SPACED_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[ '\u2019]\d{3})+(?!\d)")
NESTED = re.compile(r"\s*(\w*\()?[\[{(].*\d", re.DOTALL)  # also as in "array([0.1, 0.9])"
SAMPLED_CELLS = 2000
GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def parse_number(cell: Any, decimal: str = ".", has_thousands: bool = False) -> float:
    """Return the value, or NaN if there is none.

    Among decimal points, 1,234 is NaN too, unless the column `has_thousands`.
    """
    if not isinstance(cell, str):
        try:
            return float(cell)
        except (OverflowError, TypeError, ValueError):
            return np.nan
    text = cell.strip()
    if not text.isascii() or " " in text or "'" in text:
        text = unicodedata.normalize("NFKC", text).translate(PLAIN).removeprefix("'")
        text = SPACED_THOUSANDS.sub(lambda match: re.sub(r"\D", "", match[0]), text)
    percent = text.endswith("%")
    text = text.removesuffix("%").rstrip()
    if "." in text and "," in text:
        decimal = max(".,", key=text.rfind)
    thousands = "," if decimal == "." else "."
    if thousands in text and GROUPED[decimal].fullmatch(text):
        text = text.replace(thousands, "") if has_thousands or decimal in text else ""
    text = text.replace(",", ".")
    try:
        if percent and "e" not in text.lower():
            return float(text + "e-2")  # exactly the number that the fraction would give
        return np.nan if "_" in text else float(text) / (100 if percent else 1)
    except ValueError:
        return np.nan


def is_number(cell: object, has_thousands: bool = False) -> bool:
    return not all(np.isnan(parse_number(cell, mark, has_thousands)) for mark in ".,")


def holds_numbers(cell: object) -> bool:
    """Return whether a cell is a number, or a list or dictionary of some."""
    return is_number(cell) or bool(NESTED.match(str(cell)))


def plain_numbers(columns: list[pa.Array]) -> Floats | None:
    """Return Arrow columns as one (n, m) array, if Arrow can read them.

    Single precision stays single.
    """
    kinds = {column.type for column in columns}
    kind = pa.float32() if kinds == {pa.float32()} else pa.float64()
    with suppress(pa.ArrowException):
        if len(kinds) > 1:
            columns = [column.cast(kind) for column in columns]
        cells = pa.concat_arrays(columns)
        if cells.type == pa.string():
            cells = compute.if_else(compute.equal(cells, ""), None, cells)
        return cells.cast(kind).to_numpy(zero_copy_only=False).reshape(len(columns), -1).T
    return None


def parse_cells(cells: list[Any]) -> Floats:
    """Return every cell of a column as a number, or as NaN."""
    text = "".join(cell for cell in cells if isinstance(cell, str))
    decimal = "," if text.count(",") > text.count(".") else "."
    return np.array([parse_number(cell, decimal) for cell in cells])


def decimal_mark(cells: Iterable[object]) -> str | None:
    """Return the mark that most numbers show, such as 0,5 and 1.234.567, or None if none does."""
    votes: Counter[str] = Counter()
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell) and is_number(cell, True):
            text = re.sub(r"[^\d.,]", "", cell)
            last, other = sorted(".,", key=text.rfind, reverse=True)
            if text.count(last) > 1:
                votes[other] += 1
            elif other in text or not GROUPED[other].fullmatch(text):
                votes[last] += 1
    return max(sorted(votes), key=votes.__getitem__, default=None)


def parse_quantities(cells: list[str], usual_mark: str | None) -> Floats:
    """Return a column in which thousands are as likely as fractions, such as one of incomes.

    If its own cells do not show the decimal mark, it is the file's `usual_mark`. If that is unknown
    too, a cell such as 86,750 is NaN.
    """
    mark = decimal_mark(cells[:: 1 + len(cells) // SAMPLED_CELLS]) or usual_mark
    return np.array([parse_number(cell, mark or ".", mark is not None) for cell in cells])
