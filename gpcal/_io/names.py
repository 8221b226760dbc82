"""What the names of columns usually mean, and how options pick columns by name."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from gpcal._io.table import FileError, listing, quote
from gpcal._validation.names import fold

LABEL_NAME = re.compile(
    r"(true|actual|gold|gt|correct|ground ?truth)[ -]?(label|class|y)s?( ?(id|name|idx|index))?"
    r"|(label|class|target)s?( ?(id|name|idx|index|true))?|y[ -]?(true|test|val)?"
    r"|truth|ground[ -]?truth|gt|gold|actual|outcome|observed|category"
)
NO_SCORE_NAME = re.compile(
    r"|unnamed.*|(.*\W)?(id|idx|index|weights?)|index level.*|level \d|#|n[or]\.?|row.*|key"
    r"|fold|split|seed|epoch|time(stamp)?|date|year|calibrated .*|predicted ?(label|class)"
)
ONE_SCORE_NAME = re.compile(
    r"((y|pred|predicted|model|raw|positive) ?)?"
    r"(p|prob[as]?|probabilit(y|ies)|scores?|logits?|log odds|margin|pred|prediction|hat)"
)


def is_label_name(name: str) -> bool:
    return bool(LABEL_NAME.fullmatch(fold(name)))


def is_no_score_name(name: str) -> bool:
    return bool(NO_SCORE_NAME.fullmatch(fold(re.sub("(?<=[a-z])(?=I[dD]$)", " ", name)).strip()))


def is_one_score_name(name: str) -> bool:
    return bool(ONE_SCORE_NAME.fullmatch(fold(name)))


def find_column(names: list[str], wanted: str, option: str) -> int:
    found = _equal(names, wanted)
    if len(found) != 1:
        raise FileError(
            f"it has {len(found) or 'no'} columns named {quote(wanted)} among {listing(names)}. "
            f"Give {option} the name of exactly one."
        )
    return found[0]


def select_columns(names: list[str], patterns: Sequence[str]) -> list[int]:
    """The columns that --scores means: names, wildcards such as p_*, and ranges first:last."""
    chosen: list[int] = []
    for pattern in patterns:
        if _equal(names, pattern):
            chosen.append(find_column(names, pattern, "--scores"))
        elif "," in pattern:
            chosen += select_columns(names, pattern.split(","))
        elif matches := [i for i, n in enumerate(names) if fnmatchcase(fold(n), fold(pattern))]:
            chosen += matches
        else:
            ends = [find_column(names, end, "--scores") for end in pattern.split(":", 1)]
            chosen += range(min(ends), max(ends) + 1)
    return list(dict.fromkeys(chosen))


def _equal(names: list[str], wanted: str) -> list[int]:
    exact = [i for i, name in enumerate(names) if name == wanted]
    return exact or [i for i, name in enumerate(names) if fold(name) == fold(wanted)]
