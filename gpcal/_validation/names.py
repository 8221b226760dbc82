"""Which names of columns and classes are the same, and which class a name refers to."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

Fold = Callable[[Any], str]

# Spreadsheets write booleans in their own language.
NEGATIVES = {"no", "n", "false", "f", "negative", "neg", "nein", "falsch", "non", "faux", "falso"}
POSITIVES = {"yes", "y", "true", "t", "positive", "pos", "ja", "wahr", "oui", "vrai", "sí"}
POSITIVES |= {"verdadero", "vero"}
WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})([.,]0*)?|(\d(?:\.\d+)?[eE]\+\d\d)")


def tidy(name: Any) -> str:
    """Without stray spaces, odd forms of letters or a spreadsheet's protective apostrophe."""
    if (text := str(name)).isidentifier() and text.isascii():  # Most names need nothing.
        return text
    text = " ".join(re.sub("[\0\u200b]", "", unicodedata.normalize("NFC", text)).split())
    return re.sub(r"^'(?=[=+@-])", "", text)


def tidy_label(label: Any) -> str:
    """As `tidy`, and 1.0 is 1."""
    text = tidy(label)
    if (match := WHOLE_NUMBER.fullmatch(text)) and (match[1] or float(text).is_integer()):
        return str(int(match[1] or float(text)))
    return text


def fold(name: Any) -> str:
    """What names that count as equal share. It has one character for each of `tidy`'s."""
    if (text := tidy(name)).isascii():
        return text.lower().replace("_", " ")
    plain = (unicodedata.normalize("NFKC", character).lower()[0] for character in text)
    return "".join(plain).replace("_", " ")


def folding_for(names: Sequence[Any]) -> Fold:
    """`fold`, unless that would merge some of `names`, as with the classes "a" and "A"."""
    return fold if len(set(map(fold, names))) == len(set(map(tidy, names))) else tidy


def class_named_by(name: str, labels: Sequence[str]) -> str | None:
    """The longest label that a column's name ends in, as "p_not_spam" does in "not_spam"."""
    ends = (rf"(^|[\W_]|^p){re.escape(fold(label))}\W*$" for label in labels)
    named = [label for label, end in zip(labels, ends, strict=True) if re.search(end, fold(name))]
    return max(named, key=len, default=None)
