"""Validation of labels: the one rule that matches each to a column of scores."""

from collections.abc import Hashable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import DataConversionWarning

from gpcal._data.arguments import check_length, first_row, preview, to_numpy
from gpcal._data.classes import LabelHints, check_classes
from gpcal._data.scores import SEVERAL_LABELS
from gpcal._data.votes import order_of_votes
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.messages import warn
from gpcal._utils.types import Array, Floats, Integers


def column_names(data: ArrayLike) -> list[Hashable] | None:
    """Return the column names of a table of pandas, Polars or Arrow, else None."""
    if hasattr(data, "column_names"):
        return list(data.column_names)
    return list(data.columns) if hasattr(data, "columns") else None


def names_of_scores(X: ArrayLike, n_columns: int) -> list[Hashable]:
    """Return the name of each column of a frame or series, or else None for each."""
    return column_names(X) or [getattr(X, "name", None)] * n_columns


def match_labels(
    y: Any, scores: Scores, X: Any, classes: ArrayLike | None, weights: Floats, name: str = "y"
) -> tuple[Integers, Array]:
    """Return each label's column in `scores`, and the class of each column.

    `X` is their given form.

    docs/inputs.md has the rules. One-hot rows name their column directly.
    """
    columns = column_names(X) or ([X.name] if hasattr(X, "name") else [])
    hints = partial(
        LabelHints,
        scores=scores,
        weights=weights,
        columns=columns,
        dtype=getattr(y, "dtype", None),
        name=name,
    )
    return check_labels(y, scores.values.shape, classes, name, hints)


def check_labels(
    y: Any, shape: tuple[int, ...], classes: ArrayLike | None, name: str = "y", hints: Any = None
) -> tuple[Integers, Array]:
    """Match labels to scores of this `shape`.

    Without `classes`, a maker of `LabelHints` is needed.
    """
    n_rows, n_classes = shape
    if classes is not None:
        classes = check_classes(classes, n_classes)
    labels = to_numpy(y, name)
    if labels.ndim not in (1, 2):
        raise ValueError(f"{name} should be a 1d array of labels, but has shape {labels.shape}.")
    check_length(labels, n_rows, name)
    if labels.ndim == 2 and labels.shape[1] != 1:
        indices = _decode_one_hot(labels, n_classes, name)
        score_names = hints.keywords["columns"] if hints else []
        listed, names = None if classes is None else classes.tolist(), column_names(y)
        others = score_names if listed is None else listed
        if (order := order_of_votes(names, listed, score_names) if names else None) is None:
            return indices, np.arange(n_classes) if classes is None else classes
        if classes is not None or set(others) != set(column_names(y) or ()):
            return order[indices], np.arange(n_classes) if classes is None else classes
        labels = np.array(others)[order[indices]]
    elif labels.ndim == 2:
        warn(
            "A column-vector y was passed when a 1d array was expected. It was flattened; "
            "pass y.ravel() to silence this.",
            DataConversionWarning,
        )
        labels = labels[:, 0]
    elif labels.dtype.kind == "U" and isinstance(y, list | tuple):
        labels = np.array(y, dtype=object)  # or a NaN among strings would become "nan"

    seen, inverse = _distinct(labels, name)
    if classes is None:
        classes = hints(seen, inverse).classes()
    column_of = {label: column for column, label in enumerate(classes.tolist())}
    columns = np.array([column_of.get(label, -1) for label in seen.tolist()])
    indices = inverse if (columns == np.arange(len(columns))).all() else columns[inverse]
    if columns.min() < 0:
        row = first_row(indices < 0)
        raise ValueError(
            f"Row {row} of {name} has the unknown label {seen.tolist()[inverse[row]]!r}; the "
            f"classes are {preview(classes)}. Correct the label, list it in classes=, or "
            "make it the ignore_index."
        )
    return indices, classes


def encode_labels(y: ArrayLike, classes: ArrayLike) -> Integers:
    """Find the column of each label, such as the one to read from `predict_proba`.

    Parameters
    ----------
    y : array-like of shape (n,), or one-hot of shape (n, K)
        The labels. One that is not among `classes` is an error.
    classes : array-like of shape (K,)
        The label of each column, in any order, such as an estimator's `classes_`.

    Returns
    -------
    integer array of shape (n,)

    Examples
    --------
    >>> encode_labels(["high", "low"], ["low", "mid", "high"]).tolist()
    [2, 0]
    """
    shape = len(np.atleast_1d(to_numpy(y, "y"))), to_numpy(classes, "classes").size
    return check_labels(y, shape, classes=classes)[0]


def _decode_one_hot(labels: Array, n_classes: int, name: str) -> Integers:
    if labels.shape[1] != n_classes:
        raise ValueError(
            f"{name} has {labels.shape[1]} columns but the scores have {n_classes} classes. "
            "Pass one label per row, or one-hot rows with a column per class."
        )
    ones = labels == 1
    if (bad := (ones.sum(axis=1) != 1) | (~ones & (labels != 0)).any(axis=1)).any():
        raise ValueError(
            f"Row {first_row(bad)} of {name} is not one-hot. Pass one label per row or, if these "
            f"are votes, divide each row by its sum. {SEVERAL_LABELS}"
        )
    return ones.argmax(axis=1)


def _distinct(labels: Array, name: str) -> tuple[Array, Integers]:
    """Return the sorted distinct labels and each row's place among them."""
    if labels.dtype == object:
        labels = _narrow(labels, name)
    if labels.dtype.kind == "f" and (missing := ~np.isfinite(labels)).any():
        raise _missing_label(first_row(missing), labels, name)
    if (
        labels.dtype.kind in "biu"
        and labels.size
        and labels.min() >= 0
        and labels.max() < len(labels)
    ):
        labels_as_indices = labels.astype(np.intp, copy=False)
        present = np.flatnonzero(np.bincount(labels_as_indices[:: 1 + len(labels) // 10_000]))
        if len(present) == 1 + labels_as_indices.max():  # Nothing needs sorting or copying.
            return present.astype(labels.dtype), labels_as_indices
    seen = np.unique(labels)
    return seen, np.searchsorted(seen, labels)


def _narrow(labels: Array, name: str) -> Array:
    """Return an object array as an array of strings or of numbers."""
    is_text = np.array([isinstance(label, str | bytes) for label in labels])
    is_number = np.array([isinstance(v, Real | np.bool_) and v == v for v in labels])
    if (missing := ~(is_text | is_number)).any():
        raise _missing_label(first_row(missing), labels, name)
    if is_text.any() and is_number.any():
        row = first_row(is_text != is_text[0])
        raise ValueError(
            f"{name} mixes text and numbers: row 0 is {labels[0]!r} and row {row} is "
            f"{labels[row]!r}. Convert all labels to one type."
        )
    return np.array(labels.tolist())


def _missing_label(row: int, labels: Array, name: str) -> ValueError:
    return ValueError(
        f"Row {row} of {name} is {labels[row]}, which is missing (NaN) or not a label. "
        "Labels are strings, integers or booleans. If some rows were not followed long enough, "
        "pass Censored(time, event, horizon). Drop rows only if the reason is not their outcome."
    )
