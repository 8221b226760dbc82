"""A classifier's out-of-fold scores. No fold lacks a class, and copies of a row share a fold."""

from copy import deepcopy
from typing import Any, cast

import joblib
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from gpcal._data.arguments import preview, to_numpy
from gpcal._data.features import check_features
from gpcal._data.groups import find_units
from gpcal._data.labels import encode_labels
from gpcal._numerics.repeats import MANY_TIES, row_keys
from gpcal._utils.messages import warn
from gpcal._utils.types import Arguments, Array, Floats, Integers

INNER_ESTIMATORS = ("best_estimator_", "final_estimator_", "estimator_")


def score_method(estimator: BaseEstimator) -> str:
    for method in ("predict_proba", "decision_function"):
        if hasattr(estimator, method):
            return method
    raise ValueError(
        f"{type(estimator).__name__} has neither predict_proba nor decision_function, so there "
        "are no scores to calibrate. Use a classifier that has one."
    )


def class_scores(estimator: BaseEstimator, method: str, X: Any, classes: Array | None) -> Floats:
    """Return one column for each of `classes`; a class that the estimator never saw is impossible.

    Without `classes`, one column for each label of multi-label data.
    """
    if classes is None:
        return _label_scores(estimator, getattr(estimator, method)(X))
    scores, known = np.asarray(getattr(estimator, method)(X)), np.asarray(estimator.classes_)
    are_probabilities = method == "predict_proba"
    if scores.size == len(scores) and len(known) > 1:  # They are for the second class.
        second = scores.reshape(-1, 1)
        scores = np.hstack([1 - second, second] if are_probabilities else [-second / 2, second / 2])
    # Three classes make three pairs, so the shape alone would not tell.
    one_vs_one = not are_probabilities and len(known) > 2 and _is_one_vs_one(estimator)
    if scores.shape[1] != len(known) or one_vs_one:
        raise ValueError(
            f"{method} must return one column for each of the {len(known)} classes. For a "
            "support vector machine, set decision_function_shape='ovr'."
        )
    if np.array_equal(known, classes):
        return scores
    aligned = np.full((len(scores), len(classes)), 0.0 if are_probabilities else -np.inf)
    aligned[:, encode_labels(known, classes)] = scores
    return aligned


def _label_scores(estimator: BaseEstimator, scores: Any) -> Floats:
    """Forests give an array per label, which has no column for an outcome that they never saw."""
    if not isinstance(scores, list):
        return scores.toarray() if hasattr(scores, "toarray") else np.asarray(scores)
    pairs = zip(scores, estimator.classes_, strict=True)
    return np.column_stack([p @ (np.asarray(seen) == 1) for p, seen in pairs])


def _is_one_vs_one(estimator: BaseEstimator) -> bool:
    """Return whether the fitted estimator, or the one that makes its decisions, compares pairs."""
    if isinstance(estimator, Pipeline | FrozenEstimator):
        return _is_one_vs_one(
            estimator[-1] if isinstance(estimator, Pipeline) else estimator.estimator
        )
    inner = [getattr(estimator, name) for name in INNER_ESTIMATORS if hasattr(estimator, name)]
    is_itself = getattr(estimator, "decision_function_shape", None) == "ovo"
    return is_itself or any(map(_is_one_vs_one, inner))


Fold = tuple[Integers, Integers]  # the rows that train, and those that are scored


def usable_folds(folds: list[Fold], labels: Integers, classes: Array) -> list[Fold]:
    """Return the folds without the scored rows whose class they do not train on.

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


def unfitted_copy(estimator: BaseEstimator) -> BaseEstimator:
    try:
        return clone(estimator)
    except RuntimeError:  # CatBoost copies a list among its parameters, which clone objects to.
        return deepcopy(estimator)


def fold_scores(
    estimator: BaseEstimator,
    method: str,
    X: Any,
    y: Array,
    classes: Array | None,
    params: Arguments,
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


WIDEST_TABLE = 100  # columns; the pixels of images agree without being of one unit
MOST_COPIES = 20  # of the average row; beyond that, the features simply take few values
MIXED_SHARE = 0.1  # of the sets of equal rows, beyond which their labels show them to be ties


def with_copies_together(folds: list[Fold], X: Any, labels: Array) -> list[Fold]:
    """Return the folds, with all copies of a row wherever one of them, drawn at random, is.

    A classifier that has trained on one copy scores the others far too well.
    """
    if (features := _number_rows(X)) is None:
        return folds
    rows = features * len(labels) + np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    if not _are_copies(features, rows):
        return folds
    return with_units_together(folds, rows)


def units_of(X: Any) -> Integers | None:
    """Return the units that the numeric columns of a narrow table reveal, if they reveal any."""
    if len(getattr(X, "shape", ())) != 2 or X.shape[1] > WIDEST_TABLE or issparse(X):
        return None
    table = X if hasattr(X, "iloc") else pd.DataFrame(to_numpy(X, "X")).infer_objects()
    numeric = table.select_dtypes("number", exclude="complex")
    columns = {str(i): column for i, (_, column) in enumerate(numeric.items())}
    features = check_features(len(table), columns or None)
    return None if features is None else find_units(features)


def with_units_together(folds: list[Fold], rows: Integers) -> list[Fold]:
    """Move the rows that share a number to wherever one of them, drawn at random, is."""
    shuffled = np.random.default_rng(0).permutation(len(rows))
    _, first, place = np.unique(rows[shuffled], return_index=True, return_inverse=True)
    leaders = shuffled[first][place][np.argsort(shuffled)]
    moved = [(np.isin(leaders, train), np.isin(leaders, test)) for train, test in folds]
    return [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in moved if a.any() and b.any()]


def _are_copies(features: Integers, rows: Integers) -> bool:
    """Rows also tie by nature, and a new row then has its equals among the training rows too.

    Such rows are few, or often differ in their labels, which copies never do.
    """
    sizes = np.bincount(features)
    if sizes.max() == 1 or len(sizes) <= max(MANY_TIES, len(rows) / MOST_COPIES):
        return False
    n_labels = np.bincount(features[np.unique(rows, return_index=True)[1]])
    return bool(np.mean(n_labels[sizes > 1] > 1) <= MIXED_SHARE)


def _number_rows(X: Any) -> Integers | None:
    """Return a number for each row, which equal rows share, or None if X is no table, list or
    array.
    """
    if issparse(X):
        matrix = csr_array(cast(csr_array, X))
        keys = matrix @ np.random.default_rng(0).random(matrix.shape[1])
    elif isinstance(X, list | tuple) and not np.isscalar(X[0]) and not isinstance(X[0], list):
        keys = np.array([joblib.hash(row) for row in X])
    elif not (hasattr(X, "__array__") or isinstance(X, list | tuple)):
        return None
    elif (
        values := np.asarray(X, object if isinstance(X, list | tuple) else None)
    ).dtype.kind in "biuf":
        keys = row_keys(values.reshape(len(values), -1))
    else:
        keys = np.array([repr(row) for row in values.tolist()], object)
    return pd.factorize(keys, use_na_sentinel=False)[0]
