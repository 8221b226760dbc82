"""Scores, labels and weights of any rank as rows, from which a `Dataset` is made."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import _safe_indexing

from gpcal._data.arguments import check_length, to_numpy
from gpcal._data.censored import Censored, outcomes_of, passed_on, with_strata, with_subgroups
from gpcal._data.classes import check_classes
from gpcal._data.dataset import Census, Dataset, check_weights
from gpcal._data.features import Features, features_of_rows
from gpcal._data.groups import check_groups
from gpcal._data.positions import Positions, with_shape
from gpcal._data.soft_labels import match_targets
from gpcal._data.targets import Target
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Arguments, Array, Floats, IgnoreIndex, Integers, TableLike

USUAL_LAYOUT: Arguments = {"class_axis": -1, "ignore_index": None}


class FlatRows(NamedTuple):
    """Rows that are not yet validated. `fit` takes them in place of X."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Integers | None  # of rows that belong together, such as the image or text of each
    positions: Positions
    features: Features | None = None  # of each row
    census: Census | None = None  # of the rows, if these lines are a summary of them

    @classmethod
    def of(
        cls, X: Any, y: Any, sample_weight: ArrayLike | None, groups: Integers | None
    ) -> "FlatRows":
        return cls(X, y, sample_weight, groups, Positions((len(X),)))

    def with_features(self, features: TableLike | None, subgroups: TableLike | None) -> "FlatRows":
        """Add the features, which have a row for each example."""
        table = features_of_rows(self.positions, features, subgroups)
        return self if table is None else self._replace(features=table)

    def with_groups(self, groups: ArrayLike | None) -> "FlatRows":
        """Add the groups, which have a row for each example. They take the examples' place."""
        if groups is None:
            return self
        aligned = self.positions.aligned(groups, "groups")
        return self._replace(groups=check_groups(aligned, len(self.positions.numbers())))

    def dataset(
        self, scores: Scores, classes: ArrayLike | None, name: str = "y"
    ) -> tuple[Dataset, Array]:
        """Validate the rest, given the checked `scores`. Return the dataset and its classes."""
        with self.positions.explained():
            weights = check_weights(self.sample_weight, len(scores))
            if isinstance(self.y, Censored):
                _check_censored(self.y, scores, name)
                y = with_strata(with_subgroups(self.y, self.features), weights)
                weights = passed_on(y, weights)
                target = Target(outcomes_of(self.y))
                found = check_classes(range(2) if classes is None else classes, 2)
            else:
                target, found = match_targets(self.y, scores, self.X, classes, weights, name)
        dataset = Dataset(scores, target, weights, self.features, census=self.census)
        return dataset.with_groups(self.groups), found


def with_census(X: Any, y: Any, sample_weight: Floats | None, census: Census | None) -> Any:
    """Return what a calibrator or a metric takes for X, if the lines may be a summary of rows."""
    return X if census is None else FlatRows.of(X, y, sample_weight, None)._replace(census=census)


def _check_censored(y: Censored, scores: Scores, name: str) -> None:
    check_length(y.time, len(scores), name)
    if scores.n_classes != 2:
        raise ValueError(
            f"Censored outcomes have two classes, but the scores have {scores.n_classes}. Pass "
            "each row's probability of the event by the horizon."
        )


def flatten(
    X: Any,
    y: Any,
    sample_weight: ArrayLike | None,
    class_axis: int,
    ignore_index: IgnoreIndex,
    name: str = "X",
) -> FlatRows:
    if isinstance(X, FlatRows):
        return X
    X = with_shape(X, name)
    if len(X.shape) <= 2 and class_axis == -1 and ignore_index is None:
        if len(X.shape) == 2 and hasattr(y, "__len__") and len(X) != len(y) == X.shape[1]:
            raise _misfit(tuple(X.shape), (len(y),), class_axis)
        return FlatRows(X, y, sample_weight, None, Positions(tuple(X.shape[:1])))
    positions, labels = labelled_positions(X, y, class_axis, ignore_index)
    if not len(labels):
        raise ValueError(f"No label differs from ignore_index={ignore_index}. Pass labelled rows.")
    if positions.is_dense or positions.axis == 0:
        X = positions.rows(X)
    else:  # Frames keep their names, and series their categories.
        X, labels = (
            _take(X, positions.kept),
            _take(y, positions.kept) if hasattr(y, "shape") else labels,
        )
    weights = positions.aligned(sample_weight, "sample_weight")
    return FlatRows(X, labels, weights, positions.examples(), positions)


def labelled_positions(
    X: Any, y: Any, class_axis: int, ignore_index: IgnoreIndex
) -> tuple[Positions, Array]:
    """Return the positions of X that have a label, and those labels: (n,), or one-hot (n, K)."""
    shape, labels = tuple(X.shape), to_numpy(y, "y")
    positions = Positions.of(shape, class_axis)
    if labels.shape == positions.shape:
        if class_axis == -1:
            _check_default_axis(X, labels, positions)
        labels = labels.reshape(-1, 1)
    elif (
        labels.ndim == len(positions.shape) + 1
        and Positions.of(labels.shape, class_axis) == positions
    ):
        labels = positions.rows(labels)
    else:
        raise _misfit(shape, labels.shape, class_axis)
    ignored = is_ignored(labels, ignore_index).all(axis=1)
    if ignored.any():
        positions = positions._replace(kept=np.flatnonzero(~ignored))
        labels = labels[~ignored]
    return positions, labels[:, 0] if labels.shape[1] == 1 else labels


def is_ignored(labels: Array, ignore_index: Any) -> NDArray[np.bool_]:
    """Return whether each label is `ignore_index`, which may be None, one label or several."""
    if isinstance(ignore_index, list | tuple | set | range) or np.ndim(ignore_index):
        each = (is_ignored(labels, marker) for marker in ignore_index)
        return reduce(np.logical_or, each, np.zeros(labels.shape, bool))
    if ignore_index is None:
        return np.zeros(labels.shape, bool)
    if labels.dtype.kind in "biuf" and not isinstance(ignore_index, str):
        return np.isnan(labels) if ignore_index != ignore_index else labels == ignore_index
    return labels.astype(str) == str(ignore_index)


def ignored_columns(classes: Array, ignore_index: IgnoreIndex) -> tuple[int, ...]:
    return tuple(np.flatnonzero(is_ignored(classes, ignore_index)).tolist())


def _take(data: ArrayLike, rows: Integers | None) -> Any:
    if rows is None:
        return data
    is_frame = hasattr(data, "to_numpy")
    return _safe_indexing(data, rows) if is_frame else to_numpy(data, "X")[rows]


def _fitting_axes(shape: tuple[int, ...], of_labels: tuple[int, ...]) -> list[int]:
    """Return the class axes under which the labels fit, with or without an axis of length 1."""
    axes = range(len(shape)) if len(shape) > 1 else ()
    return [
        a for a in axes if of_labels in (shape[:a] + one + shape[a + 1 :] for one in [(), (1,)])
    ]


def _misfit(shape: tuple[int, ...], of_labels: tuple[int, ...], class_axis: int) -> ValueError:
    if axes := _fitting_axes(shape, of_labels):
        likely = min(axes, key=lambda axis: axis not in (1, len(shape) - 1))
        remedy = f"The classes seem to run along axis {likely}: pass class_axis={likely}."
    else:
        remedy = "Pass the same rows of both, and resize logits to the size of their masks."
    return ValueError(
        f"With class_axis={class_axis}, scores of shape {shape} need labels of shape "
        f"{Positions.of(shape, class_axis).shape}, but these have shape {of_labels}. {remedy}"
    )


def _check_default_axis(X: Any, labels: Array, positions: Positions) -> None:
    """Where the shapes allow another class axis, the top classes must not suit it far better."""
    axes = _fitting_axes(tuple(X.shape), labels.shape)
    if len(axes) < 2 or not positions.is_dense or labels.dtype.kind not in "iu":
        return
    hits = {a: np.sum(to_numpy(X.argmax(a), "X") == labels) for a in axes}
    best = max(hits, key=hits.__getitem__)
    if hits[best] > 1.5 * hits[positions.axis] + 20:
        raise ValueError(
            f"The labels suit axis {best} of the scores far better than the last one. If the "
            f"classes run along it, pass class_axis={best}, and otherwise "
            f"class_axis={positions.axis}."
        )
