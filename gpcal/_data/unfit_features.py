"""Columns that must not be features: identifiers, and those that give the label away."""

import re
from collections.abc import Iterable

import numpy as np

from gpcal._data.column_types import as_numbers
from gpcal._data.features import Features
from gpcal._data.levels import factorize
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.groups import are_named
from gpcal._utils.types import Array, Integers

ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|key|index))|.*[a-z]I[Dd]")
FEWEST_ROWS, EXPECTED_REPEATS = 50, 10
FEWEST_ERRORS, SEARCHED_ROWS = 10, 100_000
MOST_COLUMNS = 1000

# A column is a leak if it alone leaves less than this share of the loss that the scores leave.
LEAKED_SHARE = 0.2
ROWS_PER_RANGE, MOST_RANGES = 10, 256

Outcomes = tuple[Scores, Integers]  # with each row's label, or -1


def refuse_unfit_features(features: Features | None, outcomes: Iterable[Outcomes]) -> None:
    """Multi-label data have `outcomes` for each label."""
    if features is None:
        return
    if len(features.names) > MOST_COLUMNS:
        raise ValueError(
            f"{features.argument} has {len(features.names):,} columns, and the limit is "
            f"{MOST_COLUMNS:,}. Choose those that may matter, or pass principal components."
        )
    rows = np.arange(0, len(features), 1 + len(features) // SEARCHED_ROWS)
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
    kept = np.arange(len(rows))
    if features.origins is not None and are_named(features.origins):
        kept = np.unique(features.origins[rows], return_index=True)[1]  # One stands for its group.
    for scores, labels in outcomes:
        known = kept[labels[rows[kept]] >= 0]
        found = [of_column[known] for of_column in codes]
        if leak := _find_leak(features, found, scores.take(rows[known]), labels[rows[known]]):
            raise ValueError(
                f"The column {leak!r} gives the label of nearly every row away. Leave it out. If "
                "it names a patient or the like, pass it as groups=. If it is known before the "
                "outcome is, use it in place of the scores, or train the classifier with it."
            )


def _find_leak(
    features: Features, codes: list[Integers], scores: Scores, labels: Integers
) -> str | None:
    """Return the name of a column that alone removes nearly all the loss that the scores leave."""
    if np.sum(scores.values.argmax(axis=1) != labels) < FEWEST_ERRORS:  # The scores say nearly all.
        return None
    left, of_rates = None, _held_out_loss(np.zeros_like(labels), labels)
    for name, found, is_categorical in zip(
        features.names, codes, features.is_categorical, strict=True
    ):
        if determines(found, labels, is_categorical):
            return name
        loss = _held_out_loss(found if is_categorical else _ranges(found), labels)
        if loss < LEAKED_SHARE * of_rates:
            top, margins, _ = scores.leads(labels)
            by_scores = (top + 1) * 5 + 5 * margins.argsort().argsort() // len(labels)
            left = left or min(_held_out_loss(by_scores, labels), _own_loss(scores, labels))
            if loss < LEAKED_SHARE * left:
                return name
    return None


def _ranges(ranks: Integers) -> Integers:
    """Join neighbouring values into ranges of about equal size. A gap keeps the code 0."""
    counts = np.bincount(ranks)
    n_ranges = np.clip((len(ranks) - counts[0]) // ROWS_PER_RANGE, 1, MOST_RANGES)
    below = np.cumsum(counts[1:]) - counts[1:] / 2
    return np.append(0, 1 + below * n_ranges // max(len(ranks) - counts[0], 1)).astype(int)[ranks]


def _held_out_loss(codes: Integers, labels: Integers) -> float:
    """Return the log-loss if each row is predicted by the others with its code."""
    shares = np.bincount(labels) / len(labels)
    cells = codes.astype(np.int64) * len(shares) + labels
    if cells.max() > 10 * len(cells):  # Many levels and many classes would fill the memory.
        cells = np.unique(cells, return_inverse=True)[1]
    n_alike, n_others = (np.bincount(keys)[keys] - 1 for keys in (cells, codes))
    return float(-np.mean(np.log((n_alike + shares[labels]) / (n_others + 1))))


def _own_loss(scores: Scores, labels: Integers) -> float:
    return float(-np.mean(scores.log_probabilities()[np.arange(len(labels)), labels]))


def value_codes(name: str, column: Array, is_categorical: bool) -> Integers:
    """Return a code for each distinct value, which for numbers is its rank. A gap gets 0."""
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
