"""Match the labels in a file to its columns of scores."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from gpcal._io.numbers import MISSING
from gpcal._io.table import FileError, is_blank, listing, quote
from gpcal._utils.types import Floats, Integers
from gpcal._validation.families import find_families
from gpcal._validation.names import class_named_by, fold, folding_for, tidy_label

# Spreadsheets write booleans in their own language.
NEGATIVES = {"no", "n", "false", "f", "negative", "neg", "nein", "falsch", "non", "faux", "falso"}
POSITIVES = {"yes", "y", "true", "t", "positive", "pos", "ja", "wahr", "oui", "vrai", "sí"}
POSITIVES |= {"verdadero", "vero"}
REMEDY = "List the class of each column, in order, with --classes."


def tidy_labels(cells: pd.Series) -> pd.Series:
    """Labels as text, indexed by row number."""
    texts = pd.Series(["" if is_blank(cell) else str(cell) for cell in cells.tolist()], cells.index)
    if (blank := texts == "").any():
        raise FileError("it has no label. Fill it in or remove the row.", blank.idxmax())
    return texts.map({text: tidy_label(text) for text in texts.unique()})


def by_frequency(labels: pd.Series) -> list[str]:
    return list(labels.value_counts().index)


def find_classes(names: list[str], values: Floats, labels: pd.Series, anonymous: bool) -> list[str]:
    """The class of each column; for one column, the negative class and then the positive."""
    spellings = {fold(label): label for label in reversed(by_frequency(labels))}
    seen, n_classes = list(spellings.values())[::-1], max(2, len(names))
    numbers = [int(label) for label in seen if re.fullmatch(r"-?\d{1,18}", label)]
    if len(names) == 1:
        return _two_classes("" if anonymous else names[0], seen, numbers)

    families = [] if anonymous else find_families(dict(enumerate(names)), by_frequency(labels))
    named = next((list(f.classes.values()) for f in families if len(f.classes) == n_classes), None)
    if named and (len(numbers) < len(seen) or set(seen) <= set(named)):
        return named
    if len(numbers) == len(seen) == n_classes:
        return [str(number) for number in sorted(numbers)]
    if numbers and not set(spellings) - MISSING - set(map(str, numbers)):
        if named is None and min(numbers) > 0 and max(numbers) == n_classes:
            return [str(number + 1) for number in range(n_classes)]
        return named or [str(number) for number in range(n_classes)]
    guess = (n_classes == 2 and _no_and_yes(seen)) or sorted(seen)
    if len(seen) == n_classes and _is_best_matching(values, to_indices(labels, guess)):
        return guess
    raise FileError(
        f"the labels {listing(seen)} do not say which of the columns {listing(names)} is theirs. "
        f"{REMEDY}"
    )


def to_indices(labels: pd.Series, classes: Sequence[str]) -> Integers:
    key = folding_for(classes)
    place = {key(name): k for k, name in enumerate(classes)}
    if len(place) < len(classes):
        raise FileError(f"two of its columns have the same class, in {listing(classes)}. {REMEDY}")
    indices = labels.map({label: place.get(key(label), -1) for label in labels.unique()})
    if (unknown := indices < 0).any():
        raise FileError(
            f"the label {quote(labels[unknown].iloc[0])} is none of the classes "
            f"{listing(classes)}. Correct it, or list the classes with --classes.",
            unknown.idxmax(),
        )
    return indices.to_numpy(int)


def typed(classes: Sequence[str]) -> Any:
    """Integers if that is what they all spell, so that a saved calibrator predicts integers."""
    whole = all(re.fullmatch(r"-?\d{1,18}", name) for name in classes)
    return np.array([int(name) for name in classes] if whole else classes)


def _is_best_matching(values: Floats, indices: Integers) -> bool:
    """Whether no other order of the classes would make the model right more often."""
    hits = np.zeros((values.shape[1],) * 2)
    np.add.at(hits, (indices, values.argmax(axis=1)), 1)
    return bool(hits[linear_sum_assignment(hits, maximize=True)].sum() == hits.trace())


def _two_classes(name: str, seen: list[str], numbers: list[int]) -> list[str]:
    pair = sorted(map(str, numbers[:2]), key=int) if len(numbers) >= min(2, len(seen)) else None
    if pair and set(pair) <= {"0", "1"}:
        pair = ["0", "1"]
    pair = pair or _no_and_yes(seen)
    if len(seen) > 1 and (named := class_named_by(name, seen[:2])) is not None:
        return [*(other for other in seen[:2] if other != named), named]
    if pair and len(pair) == 2:
        return pair
    raise FileError(
        f"it has one column of scores, but the labels {listing(seen)} do not say which class that "
        "is for. Pass --classes NEGATIVE POSITIVE, or choose more columns with --scores."
    )


def _no_and_yes(seen: list[str]) -> list[str] | None:
    pair = [label for words in (NEGATIVES, POSITIVES) for label in seen[:2] if fold(label) in words]
    return (
        pair
        if len(pair) == 2 and fold(pair[0]) in NEGATIVES and fold(pair[1]) in POSITIVES
        else None
    )
