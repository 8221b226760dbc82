"""Numbers as people write them: 0.5, 0,5, 50 %, −1.2, 1 234,5."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gpcal._utils.types import Floats

MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null"}
PLAIN = str.maketrans({"\u2212": "-", "\u2013": "-", "\u200b": None})
SPACED_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[ '\u2019]\d{3})+(?!\d)")
NESTED = re.compile(r"\s*(\w*\()?[\[{(].*\d", re.DOTALL)  # also as in "array([0.1, 0.9])"
GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def parse_number(cell: Any, decimal: str = ".") -> float:
    """The value, or NaN if there is none or, as with 1,234 among decimal points, two."""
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
        text = text.replace(thousands, "") if decimal in text else ""
    text = text.replace(",", ".")
    try:
        if percent and "e" not in text.lower():
            return float(text + "e-2")  # exactly the number that the fraction would give
        return np.nan if "_" in text else float(text) / (100 if percent else 1)
    except ValueError:
        return np.nan


def is_number(cell: Any) -> bool:
    return not (np.isnan(parse_number(cell)) and np.isnan(parse_number(cell, ",")))


def holds_numbers(cell: Any) -> bool:
    """Whether it is a number, or a list or dictionary of some."""
    return is_number(cell) or bool(NESTED.match(str(cell)))


def plain_numbers(columns: list[Any]) -> Floats | None:
    """Arrow columns as one (n, m) array, if Arrow can read them. Single precision stays single."""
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
    """Every cell of a column as a number, or as NaN."""
    text = "".join(cell for cell in cells if isinstance(cell, str))
    decimal = "," if text.count(",") > text.count(".") else "."
    return np.array([parse_number(cell, decimal) for cell in cells])
