"""Validation of labels: the one rule that matches each to a column of scores."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning

from gpcal._utils.types import Integers
from gpcal._utils.warnings import warn
from gpcal._validation.arrays import check_length, first_row, to_numpy

CLASSES_REMEDY = "Pass classes=[...] with the label of each column of scores, in order."


def column_names(data: Any) -> list[Any] | None:
    """The column names of a pandas or polars frame, else None."""
    return list(data.columns) if hasattr(data, "columns") else None


def check_labels(
    y: Any,
    shape: tuple[int, ...],
    *,
    classes: Any = None,
    columns: list[Any] | None = None,
    name: str = "y",
) -> tuple[Integers, NDArray[Any]]:
    """Each label's column in scores of this `shape`, and the class of each column.

    Labels are matched by `classes` if given; else by the frame's `columns` if every label is
    among them; else as column indices if all are integers in 0..K-1; else in sorted order if
    there are exactly K. One-hot rows name their column directly.
    """
    n_rows, n_classes = shape
    if classes is not None:
        classes = _check_classes(classes, n_classes)
    labels = to_numpy(y, name)
    if labels.ndim not in (1, 2):
        raise ValueError(f"{name} should be a 1d array of labels, but has shape {labels.shape}.")
    check_length(labels, n_rows, name)
    if labels.ndim == 2 and labels.shape[1] != 1:
        indices = _decode_one_hot(labels, n_classes, name)
        names = column_names(y)
        if names is None or not _same_names(names, columns if classes is None else list(classes)):
            return indices, np.arange(n_classes) if classes is None else classes
        labels = np.array(names)[indices]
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
        classes = _infer_classes(seen, inverse, n_classes, columns, name)
    column_of = {label: column for column, label in enumerate(classes.tolist())}
    indices = np.array([column_of.get(label, -1) for label in seen.tolist()])[inverse]
    if (indices < 0).any():
        row = first_row(indices < 0)
        raise ValueError(
            f"Row {row} of {name} has the unknown label {seen.tolist()[inverse[row]]!r}; the "
            f"classes are {preview(classes)}. Correct the label, or list it in classes=."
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


def preview(labels: NDArray[Any]) -> str:
    """The first few labels, for a message."""
    shown = ", ".join(repr(label) for label in labels[:8].tolist())
    return f"[{shown}, ...]" if len(labels) > 8 else f"[{shown}]"


def _check_classes(classes: Any, n_classes: int) -> NDArray[Any]:
    given = to_numpy(classes, "classes").copy()
    if given.shape != (n_classes,) or len(set(given.tolist())) != n_classes:
        raise ValueError(
            f"classes must hold {n_classes} different labels, one for each class of the scores, "
            f"but is {preview(given.ravel())}. {CLASSES_REMEDY}"
        )
    return given


def _same_names(names: list[Any], others: list[Any] | None) -> bool:
    return others is not None and set(names) == set(others)


def _decode_one_hot(labels: NDArray[Any], n_classes: int, name: str) -> Integers:
    if labels.shape[1] != n_classes:
        raise ValueError(
            f"{name} has {labels.shape[1]} columns but the scores have {n_classes} classes. "
            "Pass one label per row, or one-hot rows with a column per class."
        )
    ones = labels == 1
    if (bad := (ones.sum(axis=1) != 1) | (~ones & (labels != 0)).any(axis=1)).any():
        raise ValueError(
            f"Row {first_row(bad)} of {name} is not one-hot. Soft and multiple labels are not "
            "supported: pass one label per row."
        )
    return ones.argmax(axis=1)


def _distinct(labels: NDArray[Any], name: str) -> tuple[NDArray[Any], Integers]:
    """The sorted distinct labels and each row's place among them."""
    if labels.dtype == object:
        labels = _narrow(labels, name)
    if labels.dtype.kind == "f" and (missing := ~np.isfinite(labels)).any():
        raise _missing_label(first_row(missing), labels, name)
    seen = np.unique(labels)
    return seen, np.searchsorted(seen, labels)


def _narrow(labels: NDArray[Any], name: str) -> NDArray[Any]:
    """An object array as an array of strings or of numbers."""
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


def _missing_label(row: int, labels: NDArray[Any], name: str) -> ValueError:
    return ValueError(
        f"Row {row} of {name} is {labels[row]}, which is missing (NaN) or not a label. "
        "Drop such rows, and use strings, integers or booleans as labels."
    )


def _infer_classes(
    seen: NDArray[Any], inverse: Integers, n_classes: int, columns: list[Any] | None, name: str
) -> NDArray[Any]:
    named = _classes_from_columns(seen, columns) if len(columns or ()) == n_classes else None
    if named is not None and np.isin(seen, named).all():
        return _check_classes(named, n_classes)
    if seen.dtype.kind == "f" and (fractional := seen != np.rint(seen)).any():
        row = first_row(fractional[inverse])
        raise ValueError(
            f"Unknown label type: {name} is continuous; row {row} is {seen[inverse[row]]:g}. "
            f"If such values really name classes, say so. {CLASSES_REMEDY}"
        )
    numeric = seen.dtype.kind in "biuf"
    if numeric and seen[0] >= 0 and seen[-1] < n_classes:
        indices = np.arange(n_classes)
        return indices.astype(bool) if seen.dtype == bool and n_classes == 2 else indices
    if len(seen) == n_classes:
        if named is not None and _contradicts(seen, named):
            row = first_row(~np.isin(seen, named)[inverse])
            raise ValueError(
                f"Row {row} of {name} has the unknown label {seen.tolist()[inverse[row]]!r}; the "
                f"columns are {preview(named)}. Correct the label or the name. {CLASSES_REMEDY}"
            )
        return seen

    if named is not None and np.isin(seen, named).any():
        stray = ~np.isin(seen, named)
    elif numeric:
        stray = (seen < 0) | (seen >= n_classes)
    else:  # the rarest label is the likeliest slip
        counts = np.bincount(inverse)
        stray = counts == counts.min()
    row = first_row(stray[inverse])
    raise ValueError(
        f"Cannot tell which of the {n_classes} columns of scores belongs to the unknown label "
        f"{seen.tolist()[inverse[row]]!r} in row {row}: {name} holds {len(seen)} different "
        f"labels, {preview(seen)}. Correct the label if it is wrong. {CLASSES_REMEDY}"
    )


def _classes_from_columns(seen: NDArray[Any], columns: Any) -> NDArray[Any] | None:
    """The column names as labels of the same type as `seen`; "7" can name the label 7."""
    names = np.array([str(column) for column in columns])
    if seen.dtype.kind == "U":
        return names
    if seen.dtype == bool and set(names) == {"False", "True"}:
        return names == "True"
    try:
        numbers = names.astype(np.float64)
    except ValueError:
        return None
    if seen.dtype == bool and set(numbers) == {0, 1}:
        return numbers == 1
    whole = np.isfinite(numbers).all() and (numbers == np.rint(numbers)).all()
    return numbers.astype(np.int64) if whole else numbers


def _contradicts(seen: NDArray[Any], named: NDArray[Any]) -> bool:
    """Whether sorted order would put a text label in a column other than the one it names."""
    return seen.dtype.kind == "U" and bool((np.isin(seen, named) & (seen != named)).any())
