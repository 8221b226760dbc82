"""How a single cell of a feature is read: as a gap, or as a level that matches by its value.

The Python export holds a copy of this file, so it may import only NumPy and the standard library.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np

# Among numbers, dates or durations, these texts stand for a gap, in any letter case.
GAP_MARKS = {"", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null"}
NUMERAL = re.compile(r"[+-]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})(e[+-]?0?\d)?", re.ASCII)
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[ t]\d\d:\d\d(:\d\d(\.\d+)?)?(z|[+-]\d\d(:?\d\d)?)?")
DURATION = re.compile(r"(-?\d{1,30}) (|milli|micro|nano)seconds")
NANOSECONDS = {"": 10**9, "milli": 10**6, "micro": 10**3, "nano": 1}


def level_text(cell: object) -> str:
    """Return the text that stands for a cell among levels. A blank cell gives ""."""
    if isinstance(cell, np.datetime64):
        cell = cell.astype("M8[us]").item()
    elif isinstance(cell, np.timedelta64 | timedelta):
        seconds, rest = divmod(int(np.timedelta64(cell, "us").astype(np.int64)), 10**6)
        return f"{seconds * 10**6 + rest} microseconds" if rest else f"{seconds} seconds"
    # 1.0 is 1, since a missing value turns a column of integers into floats.
    text = re.sub(r"^(-?\d+)\.0$", r"\1", str(cell))
    return text if text.strip() else ""


def folded(text: str) -> str:
    """Return the text in lower case, with one form for each letter and one dot on an i."""
    return unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")


def value_of(text: str) -> str:
    """Return what 3, 3.0 and "03" share, or True, "TRUE" and 1, or "North" and "north "."""
    plain = folded(text).strip().rstrip(".") or text.strip()
    plain = {"true": "1", "false": "0"}.get(plain, plain)
    if NUMERAL.fullmatch(plain):
        if (number := Decimal(plain)) == number.to_integral_value():
            return str(int(number))
        return str(np.float32(plain))  # Single precision is all that both float types hold.
    if TIMESTAMP.fullmatch(plain):
        with suppress(OverflowError, ValueError):
            return str(in_utc(datetime.fromisoformat(plain.upper()))).removesuffix(" 00:00:00")
    if duration := DURATION.fullmatch(plain):
        return f"{int(duration[1]) * NANOSECONDS[duration[2]]} nanoseconds"
    return plain


def in_utc(moment: datetime) -> datetime:
    """Return the time in UTC, without a zone. A time that has no zone is in UTC already."""
    return moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())


def level_finder(levels: list[str]) -> Callable[[str], int]:
    """Return a function from a text to its place among `levels`, or to their number for any other.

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
