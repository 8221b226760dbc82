"""Files with a predicted label and the confidence in it, in place of a score for each class."""

import numpy as np
import pandas as pd

from gpcal._io.names import option, says_confidence, says_label, says_predicted
from gpcal._io.numbers import MISSING
from gpcal._io.schema.labels import alike, comparable, no_label, tidied
from gpcal._io.table import FileError, column_numbers, quote
from gpcal._utils.types import Floats, Integers

OUTCOMES = ["prediction is wrong", "prediction is right"]  # the classes that a confidence is for
UNPARSED = MISSING | {"invalid", "[invalid]"}


def find_truth(cells: pd.DataFrame, numbers: pd.DataFrame, names: list[str]) -> list[int]:
    """Where no name says so, find the one column that is like that of the predicted labels."""
    predicted = [c for c in column_numbers(cells) if says_predicted(names[c]) and cells[c].any()]
    for column in predicted:
        if len(found := alike(cells.drop(columns=predicted), cells[column])) == 1:
            return found
    scores, likely = numbers.rename(columns=names.__getitem__).fillna(-np.inf), []
    for column in (
        c
        for c in column_numbers(cells)
        if c not in predicted and cells[c].isin(scores.columns).all()
    ):
        # It names columns of scores, and is not just the model's own answer.
        if (scores[cells[column].unique()].idxmax(axis=1) != cells[column]).any():
            likely.append(names[column])
    raise no_label(names, likely)


def find_predicted(
    values: Floats, name: str, labels: pd.Series, cells: pd.DataFrame, names: list[str]
) -> dict[str, int]:
    """Return the role of the column of predicted labels, if `values` are the
    confidence in those.
    """
    found = alike(cells, labels)
    named = [column for column in found if says_predicted(names[column])]
    named = named or [column for column in found if _names_a_label(names[column])]
    found = named or [column for column in found if _beats_chance(cells[column], labels)]
    matches = [c for c in found if _is_confidence(values, name, labels, cells[c], names[c])]
    if len(matches) > 1:
        options = " or ".join(option("--predicted", names[column]) for column in matches[:3])
        raise FileError(f"several columns could be the predicted label. Add {options}.")
    return {"predicted": matches[0]} if matches else {}


def outcomes(labels: pd.Series, cells: pd.Series) -> tuple[Integers, list[str], int]:
    """Return 1 where the prediction is right and else 0, all the classes, and how
    many are missing.
    """
    both = pd.concat([labels, tidied(cells)], ignore_index=True)
    keys = comparable(both)
    is_missing = keys.isin(UNPARSED - set(keys[: len(labels)]))
    classes = sorted(both[~(keys.duplicated() | is_missing)], key=lambda name: name.zfill(20))
    return np.equal(*np.split(keys.to_numpy(), 2)).astype(int), classes, int(is_missing.sum())


def _names_a_label(name: str) -> bool:
    return says_predicted(name) or says_label(name)


def _beats_chance(predicted: pd.Series, labels: pd.Series) -> bool:
    guess, truth = comparable(predicted), comparable(labels)
    chance = (guess.value_counts(normalize=True) * truth.value_counts(normalize=True)).sum()
    return bool(np.mean(guess == truth) - chance > 3 * np.sqrt(chance * (1 - chance) / len(truth)))


def _is_confidence(
    values: Floats, name: str, labels: pd.Series, predicted: pd.Series, predicted_name: str
) -> bool:
    """Return whether one column of scores is for the predicted label, and not for the second of
    two.
    """
    truth, guess = comparable(labels), comparable(predicted)
    if not 0 <= values.min() <= values.max() <= 100 + 1e-3:
        return False
    if truth.value_counts().iloc[2:].sum() > 0.02 * len(truth):  # more than a slip or two
        return True
    values = values / (100 if values.max() > 1.5 else 1)
    is_first = (guess == guess.iloc[0]).to_numpy()
    if values.min() >= 0.5:
        follows_a_threshold = np.count_nonzero(np.diff(is_first[np.argsort(values)])) == 1
        return says_confidence(name) or not follows_a_threshold
    follows_a_half = abs(np.mean((values > 0.5) == is_first) - 0.5) > 0.4
    if follows_a_half or not _names_a_label(predicted_name):
        return False
    centred = values - values.mean()
    suits_a_class = abs(centred @ (truth == truth.iloc[0])) >= centred @ (truth == guess)
    if suits_a_class != says_confidence(name):
        return not suits_a_class
    raise FileError(
        f"{quote(name)} could be for the predicted label or for one class. Pass "
        f"{option('--predicted', predicted_name)}, or --classes NEGATIVE POSITIVE."
    )
