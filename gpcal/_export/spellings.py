"""How SQL and ONNX recognise levels, although neither can compute the value of a text.

Each strips a text's padding, lowers its case and compares it with the usual spellings of every
level. A text that matches none is a new level, unless it could be a rarer spelling. It then gets
no probability at all.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import groupby, product
from typing import NamedTuple, Self

import numpy as np

from gpcal._data.cells import DURATION, NUMERAL, TIMESTAMP, folded, level_finder, value_of

PADDING = " \t\xa0"
DATE = re.compile(r"\d{4}-\d\d-\d\d")
FOLDED_CHARACTERS = range(0x80, 0x30000)  # Unicode has no case and no decomposition beyond these.

# Patterns of the texts whose value may be that of a level. * is any text, and ? any character.
OF_ANY_LEVEL = ["*[.]"]
OF_NUMBERS = ["[-+.0-9]*[eE]*[0-9]", "[+][.0-9]*", "-0", "-0[0-9]*", "-0[.]0*", "-[.]*"]
OF_FRACTIONS = ["*[.][0-9]*"]
OF_TIMES = [f"????-??-??{rest}" for rest in ("[tT]*", " *[-+.zZ]*", " ??:??")]
OF_GAPS = ["[nN][aA][nN]"]  # which is how a database writes the float NaN


class Spellings(NamedTuple):
    """The spellings of one column's levels, each with the place of its level."""

    exact: dict[str, int]  # levels that share a value, and so match only letter for letter
    usual: dict[str, int]
    doubtful: list[str]  # patterns as above

    @classmethod
    def of(cls, levels: list[str], folds_every_case: bool) -> Self:
        """`folds_every_case` says whether the runtime is sure to lower letters beyond ASCII."""
        find, values = level_finder(levels), list(map(value_of, levels))
        exact: dict[str, int] = {}
        usual: dict[str, int] = {}
        for place, (level, value) in enumerate(zip(levels, values, strict=True)):
            if find(f"{level} ") == place:
                usual |= {text: place for text in _texts(level, value) if find(text) == place}
            else:
                exact[level] = place
        values += ["true", "false"] * bool({"0", "1"} & set(values))
        return cls(exact, usual, list(_doubtful(values, folds_every_case)))

    @property
    def has_numerals(self) -> bool:
        return any(map(NUMERAL.fullmatch, self.usual))

    def doubtful_regex(self) -> str:
        """Return the patterns as one regular expression, which RE2 and PostgreSQL read alike."""
        wildcards = {ord("*"): ".*", ord("?"): "."}
        patterns = [pattern.translate(wildcards) for pattern in self.doubtful]
        return "|".join([*patterns, r".*[\x01-\x08\x0a-\x1f].*"])


def _texts(level: str, value: str) -> list[str]:
    texts = [level.strip(), value]
    if NUMERAL.fullmatch(value) and not value.lstrip("-").isdigit():
        single = np.float32(value)
        texts += [np.format_float_positional(single), str(float(single)), f"{single:.15g}"]
    texts += {"0": ["false"], "1": ["true"]}.get(value, [])
    if DATE.fullmatch(value) or TIMESTAMP.fullmatch(value):
        day, _, time = value.partition(" ")
        forms = product(" T", ("", "+00", "+00:00", "Z"))
        texts += [f"{day}{mark}{time or '00:00:00'}{zone}" for mark, zone in forms]
    if not level.isascii():
        cases = str.strip, str.lower, str.upper, str.title, str.capitalize
        texts = [case(text) for text in texts for case in cases]
        texts += [unicodedata.normalize("NFD", text) for text in texts]
        texts += [unicodedata.normalize("NFC", text) for text in texts]
    return list(dict.fromkeys(texts))


def _doubtful(values: list[str], folds_every_case: bool) -> Iterator[str]:
    numbers = [value for value in values if NUMERAL.fullmatch(value)]
    has_times = any(DATE.fullmatch(value) or TIMESTAMP.fullmatch(value) for value in values)
    yield from OF_ANY_LEVEL + OF_NUMBERS * bool(numbers) + OF_TIMES * has_times
    yield from OF_FRACTIONS * any(not number.lstrip("-").isdigit() for number in numbers)
    yield from OF_GAPS * ("" in values)
    if any(map(DURATION.fullmatch, values)):  # Every runtime writes these in its own way.
        yield "?*"
    alphabet = "".join(values) + " ." + "0123456789+-e:tz" * bool(numbers or has_times)
    yield f"*[{_as_ranges(_odd_characters(set(alphabet), folds_every_case))}]*"


def _odd_characters(alphabet: set[str], folds_every_case: bool) -> set[str]:
    """Return those beyond ASCII by which a text in this alphabet can be written in another way."""
    parts = [unicodedata.normalize("NFD", character) for character in alphabet]
    accents = {accent for part in parts for accent in part[1:]} | {"\u0307"}  # the dot of İ
    letters = set("".join(parts))
    odd = {character for character, plain in _changed_by_folding().items() if plain <= letters}
    if folds_every_case:
        odd = {c for c in odd if not (c.lower() == folded(c) and c.lower().upper() == c)}
    return odd | accents


@cache
def _changed_by_folding() -> dict[str, set[str]]:
    """Return the letters and accents that each such character becomes."""
    forms = ((c, " " if c.isspace() else folded(c)) for c in map(chr, FOLDED_CHARACTERS))
    return {c: set(unicodedata.normalize("NFD", plain)) for c, plain in forms if plain != c}


def _as_ranges(characters: set[str]) -> str:
    runs = groupby(enumerate(sorted(characters)), lambda pair: ord(pair[1]) - pair[0])
    ranges = ([character for _, character in run] for _, run in runs)
    return "".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else "".join(run) for run in ranges)
