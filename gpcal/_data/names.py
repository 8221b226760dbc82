"""Which names of columns and classes are the same, and which class a column names."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

Folding = Callable[[object], str]

# Spreadsheets write booleans in their own language.
NEGATIVES = {"no", "n", "false", "f", "negative", "neg", "nein", "falsch", "non", "faux", "falso"}
POSITIVES = {"yes", "y", "true", "t", "positive", "pos", "ja", "wahr", "oui", "vrai", "sí"}
POSITIVES |= {"verdadero", "vero"}
FAILS, PASSES = ("fail", "failed", "incorrect", "wrong"), ("pass", "passed", "correct", "right")
VERDICTS = dict.fromkeys([*NEGATIVES, *FAILS], 0.0) | dict.fromkeys([*POSITIVES, *PASSES], 1.0)
WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})([.,]0*)?|(\d(?:\.\d+)?[eE]\+\d\d)")


def tidy(name: object) -> str:
    """Remove stray spaces, odd forms of letters and a spreadsheet's protective apostrophe."""
    if (text := str(name)).isidentifier() and text.isascii():  # Most names need nothing.
        return text
    text = " ".join(re.sub("[\0\u200b]", "", unicodedata.normalize("NFC", text)).split())
    return re.sub(r"^'(?=[=+@-])", "", text)


def tidy_label(label: object) -> str:
    """Tidy a label, and write 1.0 as 1."""
    text = tidy(label)
    if (match := WHOLE_NUMBER.fullmatch(text)) and (match[1] or float(text).is_integer()):
        return str(int(match[1] or float(text)))
    return text


def fold(name: object) -> str:
    """Return the form that equal names share. It has one character for each of `tidy`'s."""
    if (text := tidy(name)).isascii():
        return text.lower().replace("_", " ")
    plain = (unicodedata.normalize("NFKC", character).lower()[0] for character in text)
    return "".join(plain).replace("_", " ")


def folding_for(names: Sequence[Hashable]) -> Folding:
    """Return `fold`, unless that would merge some of `names`, as with the classes "a" and "A"."""
    return fold if len(set(map(fold, names))) == len(set(map(tidy, names))) else tidy


def class_named_by(name: str, labels: Sequence[str]) -> str | None:
    """Return the longest label that a column's name ends in, as "p_not_spam" does in "not_spam"."""
    ends = (rf"(^|[\W_]|^p){re.escape(fold(label))}\W*$" for label in labels)
    named = [label for label, end in zip(labels, ends, strict=True) if re.search(end, fold(name))]
    return max(named, key=len, default=None)


class Family(NamedTuple):
    classes: dict[int, str]  # of each column
    labelled: list[int]  # the columns whose class occurs among the labels
    marked: bool  # by a prefix or suffix


def find_families(names: Mapping[int, str], labels: Sequence[str]) -> list[Family]:
    """Return the families that name the most `labels`, and at least two.

    The commonest label is first.
    """
    fold = folding_for(list(names.values()))
    folded = {column: fold(name) for column, name in names.items()}
    keys = list(filter(None, dict.fromkeys(map(fold, labels))))
    present = set(folded.values())
    counts = {}
    for key in keys[:3]:
        for name in present:
            splits = {name.partition(key), name.rpartition(key)} if key in name else ()
            for prefix, _, suffix in splits:
                splits_a_number = key.isdigit() and (prefix[-1:].isdigit() or suffix[:1].isdigit())
                if not splits_a_number and (prefix, suffix) not in counts:
                    counts[prefix, suffix] = sum(prefix + k + suffix in present for k in keys)
    most = max([*counts.values(), min(2, len(keys))])

    families, wanted = [], set(keys)
    for prefix, suffix in sorted(affixes for affixes, count in counts.items() if count == most):
        classes = {
            column: tidy_label(tidy(names[column])[len(prefix) : len(name) - len(suffix)])
            for column, name in folded.items()
            if name.startswith(prefix) and name[len(prefix) :].endswith(suffix)
        }
        if most > 1 and all(key.isdigit() for key in keys):
            classes = {column: name for column, name in classes.items() if name.isdigit()}
        classes = {column: name for column, name in classes.items() if name}
        labelled = [column for column, name in classes.items() if fold(name) in wanted]
        marked = bool(prefix or suffix) or all(key.isdigit() for key in keys)
        families.append(Family(classes, labelled, marked))
    # A family that lies within another, as p_cat_old does within p_*, does not count.
    return [
        family
        for family in families
        if len(family.classes) > 1
        and not any(f.marked and family.classes.keys() < f.classes.keys() for f in families)
    ]


def as_verdicts(labels: Sequence[object]) -> list[str] | None:
    """Return the words for a fail and a pass, if these distinct labels are such."""
    found = {VERDICTS.get(fold(word)): word for word in labels if isinstance(word, str)}
    if not labels or None in found or len(found) < len(labels):
        return None
    return [found.get(0.0, "fail"), found.get(1.0, "pass")]
