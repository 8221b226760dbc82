"""How the SQL export reads each feature, and the table in which it looks the feature up.

A table's first line is for a gap or a new level. Each line ends in a slope and an offset.
"""

import string
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from boltons.cacheutils import cachedproperty

from gpcal._data.bins import Bins
from gpcal._data.cells import GAP_MARKS
from gpcal._data.levels import Levels
from gpcal._export.spellings import PADDING, Spellings
from gpcal._export.sql_dialects import Dialect, quoted
from gpcal._export.sql_tables import Table, exactly, rounded
from gpcal._utils.types import Floats

ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
SPECIAL = '~,*"\\' + "".join(map(chr, range(1, 32)))  # A table writes these as ~ and two digits.


@dataclass(frozen=True)
class Feature(ABC):
    """Each method gives what one step of the query computes from the names of earlier results."""

    number: int
    slopes: Floats  # at each code
    offsets: Floats

    @property
    @abstractmethod
    def table(self) -> Table: ...

    @abstractmethod
    def read(self, dialect: Dialect) -> tuple[str, str]:
        """Return the cell, and what kind of value it holds."""

    @abstractmethod
    def value(self, dialect: Dialect, cell: str, kind: str) -> str:
        """Return what is compared with the first cell of each line."""

    @abstractmethod
    def found(self, dialect: Dialect, value: str, kind: str, line: str) -> str:
        """Return the line that applies, or null if gpcal might read the cell in another way."""

    @abstractmethod
    def code(self, dialect: Dialect, line: str) -> str:
        """Return the place in a table of two features. A gap or a new level has the first."""

    def _figures(self, code: int) -> list[str]:
        return [rounded(self.slopes[code]), rounded(self.offsets[code])]


@dataclass(frozen=True)
class NumericFeature(Feature):
    bins: Bins

    @cachedproperty
    def table(self) -> Table:
        edges = [np.nan, -np.inf, *self.bins.all_edges]
        lines = [[exactly(edge), *self._figures(code)] for code, edge in enumerate(edges, -1)]
        comments = [
            f"The feature {self.bins.name!r}. NaN stands for a gap.",
            "above, slope, offset",
        ]
        return Table(f"feature_{self.number}", comments, lines)

    def read(self, dialect: Dialect) -> tuple[str, str]:
        cell = dialect.column(self.bins.name)
        text, gaps = _trimmed(cell), ", ".join(map(quoted, sorted(GAP_MARKS)))
        cases = f"WHEN {dialect.is_number(cell)} THEN 2 WHEN {text} IN ({gaps}) THEN 3"
        if self._may_be_boolean:
            cases += f" WHEN {text} = 'false' THEN 0 WHEN {text} = 'true' THEN 1"
        return cell, f"CASE {cases} END"

    def value(self, dialect: Dialect, cell: str, kind: str) -> str:
        number = dialect.number(cell, self._may_be_boolean)
        return f"CASE WHEN {kind} = 2 THEN {number} WHEN {kind} < 2 THEN {kind} END"

    def found(self, dialect: Dialect, value: str, kind: str, line: str) -> str:
        return f"CASE WHEN {value} IS NOT NULL THEN {line} WHEN {kind} IS NOT NULL THEN 0 END"

    def code(self, dialect: Dialect, line: str) -> str:
        return f"CAST({line} / {self.table.stride} AS INTEGER)"

    @property
    def _may_be_boolean(self) -> bool:
        """Whether the fit may have seen just 0 and 1."""
        edges = self.bins.edges
        return len(edges) <= 1 and bool(((edges >= 0) & (edges < 1)).all())


@dataclass(frozen=True)
class CategoricalFeature(Feature):
    levels: Levels

    @cachedproperty
    def table(self) -> Table:
        """SQLite lowers only the letters of ASCII, and so does PostgreSQL in some locales."""
        spellings = self._spellings
        places = {f"={self._escaped(text)}=": place for text, place in spellings.exact.items()}
        for text, place in spellings.usual.items():
            for key in (text.lower(), text.translate(ASCII_LOWER)):
                key = _without_zeros(key) if spellings.has_numerals else key
                places[f"[{self._escaped(key)}]"] = place
        ordered = sorted(places.items(), key=lambda pair: pair[0].encode())
        lines = [
            [key, str(code + 1), *self._figures(code)] for key, code in [("other", -1), *ordered]
        ]
        forms = ["[text] matches in any letter case"] + ["=text= only as it is"] * bool(
            spellings.exact
        )
        comments = [
            f"The feature {self.levels.name!r}. {', '.join(forms)}.",
            "level, place, slope, offset",
        ]
        return Table(f"feature_{self.number}", comments, lines, has_text=True)

    def read(self, dialect: Dialect) -> tuple[str, str]:
        cell = dialect.column(self.levels.name)
        return f"CAST({cell} AS TEXT)", _trimmed(cell)

    def value(self, dialect: Dialect, cell: str, kind: str) -> str:
        key = _removing_zeros(kind) if self._spellings.has_numerals else kind
        usual = f"'[' || {self._escaping(key)} || ']'"
        if not self._spellings.exact:
            return usual
        listed = ", ".join(quoted(self._escaped(level)) for level in self._spellings.exact)
        exact = self._escaping(cell)
        return f"CASE WHEN {exact} IN ({listed}) THEN '=' || {exact} || '=' ELSE {usual} END"

    def found(self, dialect: Dialect, value: str, kind: str, line: str) -> str:
        is_new = (
            f"NOT {dialect.is_doubtful(kind, self._spellings)}" if self.levels.levels else "1 = 1"
        )
        is_known = f"{value} = {self.table.key(dialect, line)}"
        return f"CASE WHEN {is_known} THEN {line} WHEN {is_new} THEN 0 END"

    def code(self, dialect: Dialect, line: str) -> str:
        return f"CAST({self.table.number(dialect, line, 1)} AS INTEGER)"

    @cachedproperty
    def _spellings(self) -> Spellings:
        return Spellings.of(self.levels.levels, folds_every_case=False)

    @cachedproperty
    def _special(self) -> list[str]:
        """The special characters that occur. A text with any other matches no level anyway."""
        used = set("".join([*self._spellings.exact, *self._spellings.usual]))
        return [mark for mark in SPECIAL if mark in used or mark == "~"] * bool(used & set(SPECIAL))

    def _escaped(self, text: str) -> str:
        return text.translate({ord(mark): f"~{ord(mark):02x}" for mark in self._special})

    def _escaping(self, text: str) -> str:
        for mark in self._special:
            text = f"REPLACE({text}, {quoted(mark)}, '~{ord(mark):02x}')"
        return text


def _without_zeros(text: str) -> str:
    """Return one form for 2, 02 and 2.00, the last of which is how a DECIMAL is cast."""
    point = text.lstrip("-").strip(string.digits)
    if text in ("", ".") or point not in ("", "."):
        return text
    return (text.rstrip("0").rstrip(".") if point else text).lstrip("0") or "0"


def _removing_zeros(text: str) -> str:
    """Return `_without_zeros` in SQL. Its first case only spares most rows the slow trimming."""
    is_plain = f"{text} = '0' OR SUBSTR({text}, 1, 1) <> '0' AND REPLACE({text}, '.', '') = {text}"
    point = f"TRIM(LTRIM(NULLIF({text}, '.'), '-'), '{string.digits}')"
    whole, fraction = (
        f"COALESCE(NULLIF(LTRIM({rest}, '0'), ''), '0')"
        for rest in (text, f"RTRIM(RTRIM({text}, '0'), '.')")
    )
    cases = f"CASE {point} WHEN '' THEN {whole} WHEN '.' THEN {fraction} ELSE {text} END"
    return f"CASE WHEN {is_plain} THEN {text} ELSE {cases} END"


def _trimmed(cell: str) -> str:
    return f"LOWER(TRIM(COALESCE(CAST({cell} AS TEXT), ''), '{PADDING}'))"
