"""Match the labels in a file to its columns of scores, by the rule of the Python API."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from gpcal._data.classes import LabelHints
from gpcal._data.events import names_its_class
from gpcal._data.names import find_families, folding_for, tidy, tidy_label
from gpcal._io.numbers import MISSING
from gpcal._io.table import FileError, listing, quote
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Array, Floats, Integers

WHOLE = re.compile(r"-?\d{1,18}")
REMEDY = "List the class of each column, in order, with --classes."


def find_classes(names: list[str], scores: Scores, labels: pd.Series, weights: Floats) -> list[str]:
    """Return the class of each column; for one column, the negative class and then the positive.

    Labels that cannot be classes are set aside here, so that `to_indices` can name their rows.
    """
    common, key = list(labels.value_counts().index), folding_for(names)
    spellings = {key(label): label for label in reversed(common)}
    kept = [label for label in common if label in spellings.values()]
    numbers = [label for label in kept if WHOLE.fullmatch(label)]
    are_numbers = numbers and all(label.lower() in MISSING for label in set(kept) - set(numbers))
    for family in find_families(dict(enumerate(names)), common):
        if len(family.classes) == scores.n_classes and not are_numbers:
            return list(family.classes.values())  # A file's classes are spelled as its columns.
    kept = (numbers if are_numbers else kept)[: scores.n_classes]
    seen = np.sort(typed(kept))
    places = labels.map({label: place for place, label in enumerate(map(str, seen))})
    is_known = places.notna().to_numpy()
    known = scores.take(is_known), places.dropna().to_numpy(int)
    hints = LabelHints(seen, known[1], known[0], weights[is_known], names, None, "")
    if (stated := hints.stated()) is not None:
        if (rival := hints.better_than(stated)) is not None:
            cause = (
                f"the scores suit the classes {listing(rival)} far better than {listing(stated)}."
            )
            raise FileError(f"{cause} {REMEDY}")
        return list(map(tidy_label, stated))
    if len(seen) == scores.n_classes and (are_numbers or _is_best_matching(*known)):
        return list(map(str, seen))
    if are_numbers:
        return list(map(str, range(scores.n_classes)))
    if scores.n_columns == 1:
        raise FileError(
            f"it has one column of scores, but the labels {listing(common)} do not say which class "
            "that is for. Pass --classes NEGATIVE POSITIVE, or choose more columns with --scores."
        )
    raise FileError(f"the labels {listing(common)} do not say which column is theirs. {REMEDY}")


def event_named(classes: Array, text: str) -> int:
    """Return the place of the class that --event names."""
    key = folding_for(names := list(map(tidy_label, classes.tolist())))
    if key(tidy_label(text)) not in (keys := list(map(key, names))):
        raise FileError(f"--event names {quote(text)}. Choose one of {listing(names)}.")
    return keys.index(key(tidy_label(text)))


def with_event_second(labels: list[str], event: str, score_names: list[str]) -> list[str]:
    """Return the classes of a single column of scores, or none if its name tells them."""
    if len(labels) != 2 or names_its_class(score_names, labels):
        return []
    return labels if event_named(np.array(labels), event) else labels[::-1]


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


def typed(classes: Sequence[str], spellings: Iterable[object] = ()) -> Array:
    """Return the labels as integers if all are, unless the file writes some with leading zeros."""
    codes = {tidy_label(code): code for code in map(tidy, spellings) if re.fullmatch(r"0\d+", code)}
    whole = all(map(WHOLE.fullmatch, classes)) and not codes.keys() & set(classes)
    return np.array([int(name) if whole else codes.get(name, name) for name in classes])


def _is_best_matching(scores: Scores, indices: Integers) -> bool:
    hits = np.zeros((scores.n_classes,) * 2)
    np.add.at(hits, (indices, scores.values.argmax(axis=1)), 1)
    is_best = hits[linear_sum_assignment(hits, maximize=True)].sum() == hits.trace()
    return bool(is_best) and scores.n_columns > 1
