"""Numbers as people write them: 0.5, 0,5, 50 %, −1.2, 1 234,5."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from gpcal._io.table import FileError, is_blank, quote
from gpcal._utils.types import Floats

MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null"}
PLAIN = str.maketrans({"\u2212": "-", "\u2013": "-", "\u200b": None})
SPACED_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[ '\u2019]\d{3})+(?!\d)")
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


def parse_columns(cells: pd.DataFrame) -> Floats:
    """Every cell as a number, or as NaN. Single precision stays single."""
    single = all(str(kind).startswith(("float32", "float[")) for kind in set(cells.dtypes))
    with suppress(OverflowError, TypeError, ValueError):
        return cells.to_numpy(np.float32 if single else np.float64)
    values = np.empty(cells.shape)
    for i, column in enumerate(cells.to_numpy(object).T):
        try:
            values[:, i] = column
        except (OverflowError, TypeError, ValueError):
            text = "".join(map(str, column))
            decimal = "," if text.count(",") > text.count(".") else "."
            values[:, i] = [parse_number(cell, decimal) for cell in column]
    return values


def not_a_number(cell: Any, column: str, row: int) -> FileError:
    if is_blank(cell):
        return FileError(f"{quote(column)} has no score. Fill it in or remove the row.", row)
    cause = "could have a decimal or a thousands mark" if is_number(cell) else "is not a number"
    return FileError(
        f"{quote(cell)} in column {quote(column)} {cause}. Correct it or remove the row.", row
    )
