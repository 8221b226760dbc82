"""Validation of multi-label data: a score, and a 0, a 1 or no label, for each row and label."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from gpcal._data.arguments import first_row, to_numpy
from gpcal._data.classes import check_classes
from gpcal._data.dataset import Dataset, check_weights
from gpcal._data.dense import FlatRows, flatten, is_ignored
from gpcal._data.labels import column_names
from gpcal._data.positions import flatten_scores, with_shape
from gpcal._data.scores import LOGITS_REMEDY, SUM_TOLERANCE, as_float_matrix, check_cells
from gpcal._data.targets import MISSING, Cells
from gpcal._data.votes import order_by_names, stems
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Array, IgnoreIndex, Integers


def plain_labels(y: Any) -> Any:
    """Return sparse labels as a dense array, and masked ones with NaN."""
    if np.ma.is_masked(y):
        return y.astype(float).filled(np.nan)
    return cast(csr_array, y).toarray() if issparse(y) else y


def plain_scores(X: ArrayLike) -> Any:
    """Return scikit-learn's list of an (n, 2) array for each label, as the (n, L) probabilities of
    1.
    """
    if (
        not isinstance(X, list)
        or not X
        or not all(getattr(of_label, "ndim", 0) == 2 for of_label in X)
    ):
        return X
    if not all(
        of_label.shape[1] <= 2 and (abs(of_label.sum(1) - 1) <= SUM_TOLERANCE).all()
        for of_label in X
    ):
        return X
    # A label that the classifier never saw has one column, for 0.
    return np.column_stack([to_numpy(of_label, "X")[:, 1:].sum(axis=1) for of_label in X])


def check_shapes(X: ArrayLike, y: ArrayLike) -> tuple[Any, Any]:
    X, y = with_shape(plain_scores(X), "X"), with_shape(plain_labels(y), "y")
    if tuple(X.shape) != tuple(y.shape) or len(y.shape) < 2:
        raise ValueError(
            f"Scores and labels must both have shape (rows, labels), but have {tuple(X.shape)} and "
            f"{tuple(y.shape)}. Pass a score and a 0 or 1 for each label. If each row has exactly "
            "one class, use GPCalibration."
        )
    return X, y


def flatten_labels(
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    class_axis: int,
    ignore_index: IgnoreIndex,
) -> FlatRows:
    if not isinstance(X, FlatRows):
        X, y = check_shapes(X, y)
    return flatten(X, y, sample_weight, class_axis, ignore_index)


def check_label_matrix(
    rows: FlatRows,
    logits: bool,
    ignore_index: IgnoreIndex,
    classes: ArrayLike | None,
    remedy: str = LOGITS_REMEDY,
) -> tuple[Dataset[Cells], Array]:
    """Return the dataset and the labels' names. A cell without a label need not have a score."""
    with rows.positions.explained():
        values, ours, theirs = as_float_matrix(rows.X, "X"), *map(column_names, (rows.X, rows.y))
        outcomes = _outcomes(to_numpy(rows.y, "y").reshape(values.shape), ignore_index)
        if (order := order_by_names(ours, theirs or [])) is not None:
            outcomes, theirs = outcomes[:, order], [(theirs or [])[k] for k in order]
        if (outcomes == MISSING).any():
            values = np.where(
                (outcomes == MISSING) & np.isnan(values), values.dtype.type(0.5), values
            )
        check_cells(values, logits, "X", remedy)
        weights = check_weights(rows.sample_weight, len(values))
    if (outcomes[weights > 0] == MISSING).all():
        raise ValueError("Every label is missing. Pass rows with labels of 0 or 1.")
    if classes is None:
        listed = theirs or (ours and stems(ours))
        are_distinct = listed and len(set(listed)) == len(listed)
        classes = cast(ArrayLike, listed) if are_distinct else range(values.shape[1])
    scores = Scores(values, logits, values.shape[1], has_zeros=True)
    dataset = Dataset(scores, Cells.of(outcomes), weights, rows.features, census=rows.census)
    return dataset.with_groups(rows.groups), check_classes(classes, values.shape[1])


def is_multilabel(
    y_true: ArrayLike, y_prob: Any, class_axis: int, ignore_index: IgnoreIndex
) -> bool:
    """Return whether the labels and the probabilities both rule out one class per row."""
    y_true = with_shape(plain_labels(y_true), "y_true")
    if len(y_true.shape) < 2 or tuple(y_true.shape) != tuple(with_shape(y_prob, "y_prob").shape):
        return False
    labels, p = (to_numpy(flatten_scores(given, class_axis)[0], "y") for given in (y_true, y_prob))
    if labels.shape[1] < 2 or labels.dtype.kind in "SU":
        return False
    totals = as_float_matrix(p, "y_prob").sum(axis=1)
    if np.mean(np.abs(totals - 1) <= SUM_TOLERANCE) > 0.9:
        return False
    outcomes = _outcomes(labels, ignore_index)
    return bool((outcomes == MISSING).any() or (outcomes.sum(axis=1) != 1).any())


def _outcomes(labels: Array, ignore_index: IgnoreIndex) -> Integers:
    is_missing = is_ignored(labels, ignore_index)
    if labels.dtype == object:
        is_missing |= np.isin(labels.astype(str), ["None", "nan", "<NA>"])
        labels = np.where(is_missing, 0, labels)
    elif labels.dtype.kind == "f":
        is_missing |= np.isnan(labels)
    is_positive = np.asarray(labels == 1)
    if (bad := ~(is_missing | is_positive | (labels == 0))).any():
        raise ValueError(
            f"Labels must be 0 or 1, but row {first_row(bad)} holds {labels[bad].tolist()[0]!r}. "
            "Mark a missing label with NaN, or name its marker as ignore_index."
        )
    return np.where(is_missing, np.int8(MISSING), is_positive.astype(np.int8))
