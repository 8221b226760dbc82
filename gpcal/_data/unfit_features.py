"""Columns that must not be features: identifiers, and those that give the label away."""

import re
from collections.abc import Iterable

import numpy as np

from gpcal._data.column_types import as_numbers
from gpcal._data.features import Features
from gpcal._data.levels import factorize
from gpcal._utils.types import Array, Flags, Integers

ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|key|index))|.*[a-z]I[Dd]")
FEWEST_ROWS, EXPECTED_REPEATS = 50, 10
FEWEST_ERRORS, SEARCHED_ROWS = 10, 100_000
MOST_COLUMNS = 1000

Outcomes = tuple[Integers, Flags]  # each row's label or -1, and whether its top score is wrong


def refuse_unfit_features(features: Features | None, outcomes: Iterable[Outcomes]) -> None:
    """Multi-label data have `outcomes` for each label."""
    if features is None:
        return
    if len(features.names) > MOST_COLUMNS:
        raise ValueError(
            f"{features.argument} has {len(features.names):,} columns, and the limit is "
            f"{MOST_COLUMNS:,}. Choose those that may matter, or pass principal components."
        )
    rows = slice(None, None, 1 + len(features) // SEARCHED_ROWS)
    columns = zip(features.names, features.take(rows).columns, features.is_categorical, strict=True)
    codes = []
    for name, column, is_categorical in columns:
        codes.append(value_codes(name, column, is_categorical))
        if features.argument == "features" and is_identifier(
            name, column, is_categorical, codes[-1]
        ):
            raise ValueError(
                f"The column {name!r} has another value in every row, as an identifier has. Leave "
                "it out or, if it is a quantity, convert it to floats or dates."
            )
    for labels, is_wrong in outcomes:
        known = labels[rows] >= 0
        if np.sum(is_wrong[rows] & known) < FEWEST_ERRORS:  # The scores say nearly all themselves.
            continue
        for name, found, is_categorical in zip(
            features.names, codes, features.is_categorical, strict=True
        ):
            if determines(found[known], labels[rows][known], is_categorical):
                raise ValueError(
                    f"The column {name!r} gives the label of every row away. Leave it out or, if "
                    "it is known before the outcome is, use it in place of the scores."
                )


def value_codes(name: str, column: Array, is_categorical: bool) -> Integers:
    """Return equal values share a code, which for numbers is their rank. A gap gets 0."""
    if is_categorical:
        places, texts = factorize(name, column)
        return np.where(np.array(texts, object) == "", 0, 1 + np.arange(len(texts)))[places]
    values = as_numbers(name, column)
    return np.where(np.isnan(values), 0, 1 + np.unique(values, return_inverse=True)[1])


def is_identifier(name: str, column: Array, is_categorical: bool, codes: Integers) -> bool:
    """Whole numbers count as one if their name says so, or if chance would have repeated some."""
    n_known = np.count_nonzero(codes)
    if n_known < FEWEST_ROWS or codes.max() < n_known:
        return False
    if is_categorical:
        return True
    values = as_numbers(name, column)[codes > 0]
    if ID_NAME.fullmatch(name):
        return bool((values == np.rint(values)).all())
    return column.dtype.kind in "iu" and n_known**2 / (2 * np.ptp(values)) > EXPECTED_REPEATS


def determines(codes: Integers, labels: Integers, is_categorical: bool) -> bool:
    """Return whether a rule that is too simple to hold by chance gets every label right."""
    of_code = np.full(codes.max() + 1, -1)
    of_code[codes] = labels
    n_outside_commonest = len(labels) - np.bincount(labels).max()
    if n_outside_commonest < FEWEST_ERRORS or (of_code[codes] != labels).any():
        return False
    if is_categorical:
        return bool(np.sum(of_code >= 0) <= n_outside_commonest / 2)
    ordered = of_code[1:][of_code[1:] >= 0]
    return np.count_nonzero(np.diff(ordered)) < len(np.unique(labels))  # an interval for each class
