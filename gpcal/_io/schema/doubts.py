"""Ask or remark where a file may not mean what it seems to."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gpcal._io.names import is_weight_name, option, says_predicted, says_score
from gpcal._io.schema.top_label import alike, comparable
from gpcal._io.table import FileError, listing, quote
from gpcal._numerics.scores import Scores
from gpcal._utils.types import Floats, Integers
from gpcal._validation.names import class_named_by


def refuse_features(
    scores: Scores, indices: Integers, names: list[str], classes: list[str]
) -> None:
    """Any numbers can be logits, so their names or their agreement with the labels must say so."""
    words = [label for label in classes if not label.isdigit()]
    is_named = all(says_score(name) or class_named_by(name, words) for name in names[:9])
    predicted = scores.values.argmax(axis=1)
    agrees = np.mean(predicted == indices) > 1.2 / max(2, len(set(indices)))
    if (
        scores.logits
        and not is_named
        and not (agrees and (scores.n_columns > 1 or predicted.min() == 0))
    ):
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
            own = comparable(cells[column])
            could_be = own.nunique() <= scores.n_classes and (own != comparable(labels)).any()
            if could_be and not says_predicted(names[column]):
                raise FileError(
                    f"{quote(name)} is the top score's class in every row, so it may be the "
                    f"prediction. Add {option('--label', names[column])} if that column is the "
                    f"truth, or else {option('--label', name)}."
                )


def of_unused(unused: list[str], weighted: bool) -> Iterator[str]:
    if unused:
        yield f"did not use {listing(unused)}"
    for name in [] if weighted else list(filter(is_weight_name, unused))[:1]:
        yield f"{quote(name)} looks like weights; add {option('--weight', name)} to use them"


def remarks(
    values: Floats, indices: Integers, weights: Floats, unused: list[str], weighted: bool
) -> Iterator[str]:
    yield from of_unused(unused, weighted)
    columns = np.column_stack([-values, values]) if values.shape[1] == 1 else values
    rows = np.flatnonzero(weights)[:: 1 + columns.size // max(2**16, 2000 * columns.shape[1])]
    ranks, indices = pd.DataFrame(columns[rows]).rank().to_numpy(), indices[rows]
    ranks = ranks - np.average(ranks, axis=0, weights=weights[rows])
    lift = weights[rows] @ ranks[np.arange(len(rows)), indices]
    if len(rows) >= 50 and lift <= 0 and len(set(indices)) > 1 and np.ptp(ranks) > 0:
        yield "WARNING: the scores do no better than chance. Check the classes and their order"
