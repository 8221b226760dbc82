"""Out-of-fold scores, from folds that leave no class without any."""

from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags

from gpcal._data.arguments import preview
from gpcal._selection.classifier_scores import class_scores
from gpcal._utils.messages import warn
from gpcal._utils.types import Floats, Integers

Fold = tuple[Integers, Integers]  # the rows that train, and those that are scored


def usable_folds(folds: list[Fold], labels: Integers, classes: NDArray[Any]) -> list[Fold]:
    """The folds without the scored rows whose class they do not train on.

    Such a row says only that a class was missing, which the final estimator's are not. A class that
    would lose all its rows is spread evenly over the folds instead.
    """
    kept = _without_unknown(folds, labels)
    scored = labels[np.concatenate([test for _, test in kept])]
    lost = np.setdiff1d(labels[np.concatenate([test for _, test in folds])], [-1, *scored])
    confined = lost[np.bincount(labels + 1)[lost + 1] > 1]
    if len(confined):
        warn(
            f"No fold both trains and tests on the classes {preview(classes[confined])}, so their "
            "rows were spread over the folds, whatever their groups or order. Choose a cv that "
            "shuffles or stratifies, or add rows of these classes from other groups."
        )
        kept = _without_unknown(_spread(folds, labels, confined), labels)
    if not any(len(test) for _, test in kept):
        raise ValueError("No class has rows both to train on and to calibrate on. Pass more rows.")
    return [(train, test) for train, test in kept if len(test)]


def unfitted_copy(estimator: Any) -> Any:
    try:
        return clone(estimator)
    except RuntimeError:  # CatBoost copies a list among its parameters, which clone objects to.
        return deepcopy(estimator)


def fold_scores(
    estimator: Any,
    method: str,
    X: Any,
    y: NDArray[Any],
    classes: NDArray[Any] | None,
    params: dict[str, Any],
    fold: Fold,
) -> Floats:
    train = fold[0]

    def rows_of(value: Any) -> Any:
        sized = np.shape(value)[:1] if hasattr(value, "shape") else None
        per_row = sized == (len(y),) or (isinstance(value, list) and len(value) == len(y))
        return _safe_indexing(value, train) if per_row else value

    parts = [_safe_indexing(X, rows) for rows in fold]
    if get_tags(estimator).input_tags.pairwise:  # The columns are training rows too.
        parts = [_safe_indexing(part, train, axis=1) for part in parts]
    fold_params = {name: rows_of(value) for name, value in params.items()}
    fitted = unfitted_copy(estimator).fit(parts[0], y[train], **fold_params)
    return class_scores(fitted, method, parts[1], classes)


def _without_unknown(folds: list[Fold], labels: Integers) -> list[Fold]:
    """A label of -1 marks an unlabelled row, which may train but is never scored."""
    return [(a, b[np.isin(labels[b], labels[a]) & (labels[b] >= 0)]) for a, b in folds]


def _spread(folds: list[Fold], labels: Integers, confined: Integers) -> list[Fold]:
    moved, place = np.isin(labels, confined), np.full(len(labels), -1)
    for rows in (np.flatnonzero(labels == k) for k in confined):
        place[rows] = np.arange(len(rows)) * max(len(folds), 2) // len(rows)
    return [
        (
            np.union1d(train[~moved[train]], np.flatnonzero(moved & (place != i))),
            np.union1d(test[~moved[test]], np.flatnonzero(place == i)),
        )
        for i, (train, test) in enumerate(folds)
    ]
