"""What a user can say about a file, what its names usually mean, and how options pick columns."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from gpcal._data.names import fold
from gpcal._io.table import FileError, listing, quote


@dataclass(frozen=True)
class FileOptions:
    """Each field is the command-line option of that name; None means "work it out"."""

    scores: Sequence[str] | None = None
    kind: str | None = None
    label: str | None = None
    labels: str | None = None
    key: str | None = None
    classes: Sequence[str] | None = None
    event: str | None = None
    predicted: str | None = None
    weight: str | None = None
    group: str | None = None
    by: Sequence[str] | None = None
    features: Sequence[str] | None = None
    split: str | None = None
    time: str | None = None
    follow_up: str | None = None
    horizon: float | None = None
    encoding: str | None = None
    sheet: str | None = None
    # These are no options, but what a scheduled run or an audit needs of its file.
    id_column: str | None = None  # to be read if it is there
    may_be_pending: bool = False  # whether a row may lack its label
    may_lack_labels: bool = False  # whether the whole column of labels may be missing
    is_audit: bool = False  # whether few rows have a label, and scores may be "pass" and "fail"
    finds_time: bool = False  # whether a column that is plainly the time stands for --time


def _named(pattern: str) -> Callable[[str], bool]:
    """Return a test of a whole name, in which sampleID, Sample_ID and sample.id are all "sample
    id".
    """
    matches = re.compile(pattern).fullmatch
    words = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=\w)[.-](?=\w)")
    return lambda name: any(matches(fold(n).strip()) for n in {name, words.sub(" ", name)})


TRUE = "true|actual|gold|gt|correct|ground ?truth"
is_label_name = _named(
    rf"({TRUE}) ?(label|class|y)s?( ?(id|name|idx|index))?"
    r"|(label|class|target)s?( ?(id|name|idx|index|true))?|y ?(true|test|val)?"
    r"|truth|ground ?truth|gt|gold|actual|outcome|observed|category"
)
says_true = _named(rf"(.* )?({TRUE}|truth|observed|expected|reference)( .*)?")
says_label = _named(r"(.* )?(labels?|targets?|outcome|class|y|answer)( .*)?|is .*")
says_predicted = _named(
    r"(.* )?(y ?)?(pred(s|icted|ictions?)?(label|class)?|hat|guess)( .*)?"
    r"|(extracted|parsed|generated|model|llm) (answer|choice|label|class)"
)
says_score = _named(
    r"(.*\W)?(y ?)?(p|z|pr|prob\w*|scores?|logits?|logprobs?|log odds|margins?|pred\w*|conf|"
    r"confidence|risk|decision|outputs?|llr)\d*(\W.*)?"
)
says_confidence = _named(r"(.* )?(conf|confidence|certainty|(max|top|top ?1) \w+)( .*)?")
is_one_score_name = _named(
    r"((y|pred|predicted|model|raw|positive) ?)?"
    r"(p|prob[as]?|probabilit(y|ies)|scores?|logits?|log odds|margin|pred|prediction|hat)"
)
is_id_name = _named(r"(.* )?(id|uid|uuid|key|idx|index|file ?name|path)|file|image")
is_weight_name = _named(r"(.* )?(weights?|wt|wgt)( .*)?|w|n|freq|frequency|counts?")
is_time_name = _named(r"(?!.*birth)((.* )?(date|time ?stamp|date ?time)( .*)?|time|ts|.* at)")
is_follow_up_name = _named(r"(.* )?(follow ?up|survival|fu ?time|time to event|tte)( .*)?")
is_plain_time_name = _named(r"date|time|time ?stamp|date ?time|ts")
is_no_score_name = _named(
    r"|unnamed.*|(.*\W)?(id|idx|index|weights?)|index level.*|level \d|#|n[or]\.?|row.*|key"
    r"|fold|split|seed|epoch|time(stamp)?|date|year|calibrated .*|predicted ?(label|class)"
    r"|(features?|emb\w*|input ids|attention mask) \d+"
)


def option(flag: str, *names: str) -> str:
    """Return an option as the user would type it."""
    return " ".join(
        [flag, *map(shlex.quote, names if len(names) < 5 else [f"{names[0]}:{names[-1]}"])]
    )


def find_column(names: list[str], wanted: str, flag: str) -> int:
    found = _equal(names, wanted)
    if len(found) != 1:
        raise FileError(
            f"it has {len(found) or 'no'} columns named {quote(wanted)} among {listing(names)}. "
            f"Give {flag} the name of exactly one."
        )
    return found[0]


def select_columns(
    names: list[str], groups: Mapping[str, list[int]], patterns: Sequence[str], flag: str
) -> list[int]:
    """Return the columns that an option means: names, wildcards such as p_*, and
    ranges first:last.
    """
    chosen: list[int] = []
    for pattern in patterns:
        if found := _equal(list(groups), pattern):
            chosen += list(groups.values())[found[0]]
        elif _equal(names, pattern):
            chosen.append(find_column(names, pattern, flag))
        elif "," in pattern:
            chosen += select_columns(names, groups, pattern.split(","), flag)
        elif matches := [i for i, n in enumerate(names) if fnmatchcase(fold(n), fold(pattern))]:
            chosen += matches
        else:
            ends = [find_column(names, end, flag) for end in pattern.split(":", 1)]
            chosen += range(min(ends), max(ends) + 1)
    return list(dict.fromkeys(chosen))


def _equal(names: list[str], wanted: str) -> list[int]:
    exact = [i for i, name in enumerate(names) if name == wanted]
    return exact or [i for i, name in enumerate(names) if fold(name) == fold(wanted)]
