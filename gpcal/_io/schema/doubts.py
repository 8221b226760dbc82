"""Ask or remark where a file may not mean what it seems to."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from gpcal._data.names import class_named_by
from gpcal._io.names import is_follow_up_name, is_weight_name, option, says_predicted, says_score
from gpcal._io.schema.labels import alike, comparable
from gpcal._io.table import FileError, column_numbers, listing, quote
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.repeats import row_keys
from gpcal._utils.types import Floats, Integers


def refuse_features(
    scores: Scores, indices: Integers, names: list[str], classes: list[str]
) -> None:
    """Any numbers can be logits, so their names or their agreement with the labels must say so."""
    words = [label for label in classes if not label.isdigit()]
    is_named = all(says_score(name) or class_named_by(name, words) for name in names[:9])
    predicted = scores.values.argmax(axis=1)
    agrees = np.mean(predicted == indices) > 1.2 / max(2, len(set(indices)))
    agrees &= scores.n_columns > 1 or predicted.min() == 0
    if scores.logits and not (is_named or agrees):
        raise FileError(
            f"nothing suggests that {listing(names)} holds scores. Save the model's probabilities "
            f"or, if these are its logits, add {option('--scores', *names)} --logits."
        )


def ask_about_the_label(
    scores: Scores,
    indices: Integers,
    labels: pd.Series,
    cells: pd.DataFrame,
    names: list[str],
    name: str,
) -> None:
    if (scores.values[np.arange(len(scores)), indices] == scores.values.max(axis=1)).all():
        for column in alike(cells, labels):
            other = comparable(cells[column])
            could_be = other.nunique() <= scores.n_classes and (other != comparable(labels)).any()
            if could_be and not says_predicted(names[column]):
                raise FileError(
                    f"{quote(name)} is the top score's class in every row, so it may be the "
                    f"prediction. Name the true class, as in {option('--label', names[column])}."
                )


def ask_about_counts(
    values: Floats, indices: Integers, cells: pd.DataFrame, names: list[str]
) -> None:
    """In a table of counts, scores recur, but never with the same label and the same levels."""
    for column in (column for column in column_numbers(cells) if is_weight_name(names[column])):
        levels = [c for c in cells if c != column and not cells[c].is_unique]
        rows = cells[levels].assign(score=row_keys(values), label=indices)
        if rows["score"].nunique() <= 0.75 * len(rows) and not rows.duplicated().any():
            raise FileError(
                f"each line seems to stand for as many rows as {quote(names[column])} says. Add "
                f"{option('--weight', names[column])}, or rename that column if it does not."
            )


def ask_about_models(labels: pd.Series, cells: pd.DataFrame, names: list[str]) -> None:
    """In a long table, each id has one label, and occurs once for each of a few models."""
    sizes = cells.nunique()
    for model, key in product(sizes.index[sizes.between(2, 50)], sizes.index[sizes >= 20]):
        is_full = 0.9 <= len(cells) / (sizes[model] * sizes[key]) <= 1 and model != key
        is_crossed = is_full and not cells[[model, key]].duplicated().any()
        if is_crossed and labels.groupby(cells[key]).nunique().max() == 1:
            raise FileError(
                f"each {quote(names[key])} occurs once per {quote(names[model])}, so it may hold "
                f"several models. Add {option('--by', names[model])}, or keep one model's rows."
            )


def of_unused(unused: list[str], weighted: bool) -> Iterator[str]:
    if unused:
        yield f"did not use {listing(unused)}"
    for name in [] if weighted else list(filter(is_weight_name, unused))[:1]:
        yield f"{quote(name)} looks like weights; add {option('--weight', name)} to use them"
    for name in list(filter(is_follow_up_name, unused))[:1]:
        flags = f"{option('--follow-up', name)} --horizon TIME"
        yield f"{quote(name)} looks like a follow-up; if some rows are censored, add {flags}"


def remarks(
    values: Floats, indices: Integers, weights: Floats, unused: list[str], weighted: bool
) -> Iterator[str]:
    yield from of_unused(unused, weighted)
    if not weights.any():
        return
    columns = np.column_stack([-values, values]) if values.shape[1] == 1 else values
    rows = np.flatnonzero(weights)[:: 1 + columns.size // max(2**16, 2000 * columns.shape[1])]
    ranks, indices = pd.DataFrame(columns[rows]).rank().to_numpy(), indices[rows]
    ranks = ranks - np.average(ranks, axis=0, weights=weights[rows])
    lift = weights[rows] @ ranks[np.arange(len(rows)), indices]
    if len(rows) >= 50 and lift <= 0 and len(set(indices)) > 1 and np.ptp(ranks) > 0:
        yield "WARNING: the scores do no better than chance. Check the classes and their order"
