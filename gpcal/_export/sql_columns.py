"""How the SQL export reads a column: as a number, or as the bin or the level that indexes a table.

A column may have any type, so most tests read it as text. Where SQLite needs another test than
DuckDB and PostgreSQL do, `for_sqlite` gives each its own.
"""

import string
from collections import Counter, defaultdict
from functools import lru_cache

import numpy as np

from gpcal._data.bins import Bins
from gpcal._data.cells import GAP_MARKS
from gpcal._data.features import Column
from gpcal._data.levels import Levels
from gpcal._export.spellings import PADDING, Spellings
from gpcal._utils.types import Floats

BRANCHES = 8  # of each CASE, since SQLite parses only shallow ones
MOST_IN_TURN, MOST_SPLITS, MOST_COMPARED = 40, 4, 200  # levels, nested cases and characters
NUMBER = "^ *[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity) *$"
ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def require_columns(names: list[str]) -> str:
    """Return a case that never holds, in which SQLite refuses a column that is missing.

    SQLite takes an unknown name in double quotes for text, but refuses one in backticks.
    """
    for name in (name for name in names if "/*" in name or "*/" in name):
        raise ValueError(f"SQL cannot hold the name {name!r}. Rename it, and fit again.")
    kinds = " || ".join(f"TYPEOF({quoted(name, '`')})" for name in names)
    return for_sqlite(f"WHEN {kinds} = '' THEN NULL", "")


def for_sqlite(code: str, otherwise: str) -> str:
    """The other databases nest comments, and so skip the `code`. `otherwise` must be one line."""
    return f"/* SQLite: /* */ {code} -- */ {otherwise}\n"


def is_number(name: str) -> str:
    """SQLite finds a text equal to a number only if the whole text is that number."""
    text = f"LOWER({_as_text(name)})"
    is_whole_text = f"= CAST({text} AS REAL) OR ABS({as_double(name)}) > 1e308"
    return f"({text} {for_sqlite(is_whole_text, f'~ {quoted(NUMBER)}')})"


def as_double(name: str) -> str:
    return f"CAST({_identifier(name)} AS DOUBLE PRECISION)"


def is_unreadable(column: Column) -> str:
    """Return the test of whether gpcal would refuse a cell, or might read it in another way."""
    text = _trimmed(column.name)
    if isinstance(column, Bins):
        words = [*sorted(GAP_MARKS), *(("false", "true") if _holds_flags(column) else ())]
        return f"NOT ({is_number(column.name)} OR {text} IN ({_list(words)}))"
    if not column.levels:
        return "0 = 1"
    spellings, keys = _spellings(tuple(column.levels))
    globs = list(map(quoted, spellings.doubtful))
    globs.append("'*[' || CHAR(1, 45, 8, 10, 45, 31) || ']*'")  # control characters
    in_sqlite = "GLOB " + f" OR {text} GLOB ".join(globs)
    is_doubtful = for_sqlite(in_sqlite, f"~ {quoted(f'(?s)^({spellings.doubtful_regex()})$')}")
    known = [(_key(column.name, spellings), keys), (_as_text(column.name), spellings.exact)]
    tests = [f"WHEN {key} IN ({_list(list(texts))}) THEN 0" for key, texts in known if texts]
    return f"CASE WHEN NOT ({text} {is_doubtful}) THEN 0 {' '.join(tests)} ELSE 1 END = 1"


def table(columns: list[Column], values: Floats) -> str:
    """Return the value at a row's codes. The last column's code runs fastest."""
    if not columns or (values == values[0]).all():
        return number(values[0])
    column, *rest = columns
    if rest and isinstance(column, Bins) and isinstance(rest[0], Levels):  # Text is read once.
        return table([*rest, column], values.reshape(column.size, -1).T.ravel())
    pieces = [table(rest, part) for part in np.split(values, column.size)]
    return _by_bin(column, pieces) if isinstance(column, Bins) else _by_level(column, pieces)


def search(value: str, ends: Floats, pieces: list[str]) -> str:
    """Return piece i for a value up to and including `ends[i]`."""
    if len(set(pieces)) == 1:
        return pieces[0]
    size = -(-len(pieces) // BRANCHES)
    starts = range(0, len(pieces), size)
    *parts, last = (search(value, ends[i : i + size], pieces[i : i + size]) for i in starts)
    tests = (f"WHEN {value} <= {number(ends[i + size - 1])} THEN" for i in starts[:-1])
    return "CASE " + "\n".join(map("{} {}".format, tests, parts)) + f"\nELSE {last} END"


def number(value: float) -> str:
    """An exponent makes it a double in DuckDB."""
    text = np.format_float_scientific(value, trim="-")
    return f"({text})" if text.startswith("-") else text


def quoted(text: str, mark: str = "'") -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the name {text!r}. Rename it, and fit again.")
    return mark + text.replace(mark, 2 * mark) + mark


def _by_bin(bins: Bins, pieces: list[str]) -> str:
    name, value, booleans = bins.name, as_double(bins.name), ""
    if _holds_flags(bins):  # PostgreSQL cannot cast a BOOLEAN to a number.
        value, text = f"CAST({_as_text(name)} AS DOUBLE PRECISION)", _trimmed(name)
        false, true, infinite = (pieces[i] for i in bins.codes(np.array([0, 1, np.inf])))
        booleans = f"WHEN {text} = 'false' THEN {false} WHEN {text} = 'true' THEN {true} "
        booleans += f"WHEN {text} = 'inf' THEN {infinite} "
    is_last = np.array(pieces[:-2]) != np.array(pieces[1:-1])  # of a run of equal pieces
    runs = [pieces[i] for i in np.flatnonzero(is_last)] + [pieces[-2]]
    found = search(value, bins.all_edges[is_last], runs)
    return f"CASE {booleans}WHEN {is_number(name)} THEN {found} ELSE {pieces[-1]} END"


def _holds_flags(bins: Bins) -> bool:
    """Return whether the fit may have seen just 0 and 1."""
    return len(bins.edges) <= 1 and bool(((bins.edges >= 0) & (bins.edges < 1)).all())


def _by_level(column: Levels, pieces: list[str]) -> str:
    spellings, keys = _spellings(tuple(column.levels))
    lookups = (_key(column.name, spellings), keys), (_as_text(column.name), spellings.exact)
    found = pieces[-1]
    for key, places in lookups:
        values = {text: pieces[place] for text, place in places.items() if pieces[place] != found}
        found = _look_up(key, values, found, MOST_SPLITS) if values else found
    return found


@lru_cache(maxsize=64)
def _spellings(levels: tuple[str, ...]) -> tuple[Spellings, dict[str, int]]:
    """Return the spellings, and the place of the level for each value that `_key` can give them.

    SQLite lowers only the letters of ASCII, and so does PostgreSQL in some locales.
    """
    spellings = Spellings.of(list(levels), folds_every_case=False)
    has_numerals = spellings.has_numerals
    return spellings, {
        _without_zeros(lowered) if has_numerals else lowered: place
        for text, place in spellings.usual.items()
        for lowered in (text.lower(), text.translate(ASCII_LOWER))
    }


def _key(name: str, spellings: Spellings) -> str:
    """Return the column as `_spellings` lists it. For numerals, it computes `_without_zeros`."""
    text = _trimmed(name)
    if not spellings.has_numerals:
        return text
    return (
        f"CASE TRIM(LTRIM(NULLIF(NULLIF({text}, ''), '.'), '-'), '{string.digits}')"
        f" WHEN '' THEN 'N' || LTRIM({text}, '0')"
        f" WHEN '.' THEN 'N' || LTRIM(RTRIM(RTRIM({text}, '0'), '.'), '0') ELSE {text} END"
    )


def _without_zeros(text: str) -> str:
    """Return one form for 2, 02 and 2.00, the last of which is how a DECIMAL is cast."""
    point = text.lstrip("-").strip(string.digits)
    if text in ("", ".") or point not in ("", "."):
        return text
    return "N" + (text.rstrip("0").rstrip(".") if point else text).lstrip("0")


def _look_up(text: str, values: dict[str, str], other: str, n_splits: int) -> str:
    """A database tries a CASE's branches in turn, so many levels are first split by a character.

    Unlike a search by order, that does not depend on the database's collation.
    """
    if len(values) > MOST_IN_TURN and n_splits:
        width = min(max(map(len, values)), MOST_COMPARED)
        counts = [Counter(level[i : i + 1] for level in values) for i in range(width)]
        place = min(range(width), key=lambda i: sum(n * n for n in counts[i].values()))
        parts: dict[str, dict[str, str]] = defaultdict(dict)
        for level, value in values.items():
            parts[level[place : place + 1]][level] = value
        values = {key: _look_up(text, part, other, n_splits - 1) for key, part in parts.items()}
        text = f"SUBSTR({text}, {place + 1}, 1)"
    cases = (f"WHEN {quoted(key)} THEN {value}" for key, value in values.items())
    return f"CASE {text} {' '.join(cases)} ELSE {other} END"


def _trimmed(name: str) -> str:
    return f"LOWER(TRIM(COALESCE({_as_text(name)}, ''), '{PADDING}'))"


def _as_text(name: str) -> str:
    return f"CAST({_identifier(name)} AS TEXT)"


def _identifier(name: str) -> str:
    return quoted(name, '"')


def _list(texts: list[str]) -> str:
    return ", ".join(map(quoted, texts))
