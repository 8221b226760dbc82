"""The validated rows of a comparison, and the units among them that a split keeps together."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpcal._data.arguments import first_row
from gpcal._data.dataset import Dataset
from gpcal._data.dense import FlatRows
from gpcal._data.multilabel import check_label_matrix
from gpcal._data.scores import as_float_matrix, check_scores
from gpcal._numerics.groups import are_named, numbered
from gpcal._numerics.observations import Observations
from gpcal._utils.messages import warn
from gpcal._utils.types import Array, Floats, IgnoreIndex, Integers, RowIndex


def check_rows(
    rows: FlatRows,
    logits: bool,
    multilabel: bool,
    classes: ArrayLike | None,
    ignore_index: IgnoreIndex,
) -> tuple[Dataset, Floats, Array]:
    """Return the dataset, the scores in the columns that they came in, and the classes."""
    if multilabel:
        matrix, names = check_label_matrix(rows, logits, ignore_index, classes)
        return matrix, matrix.scores.values, names
    with rows.positions.explained():
        values = as_float_matrix(rows.X, "scores")
        scores = check_scores(values, logits=logits, name="scores")
    dataset, names = rows.dataset(scores, classes, "labels")
    dataset.check_features()
    return dataset, values, names


MOST_COUNTED_SCORES = 2**25


class Sample(NamedTuple):
    rows: RowIndex  # which of the given rows are used
    weights: Floats
    units: Integers  # for each row, the first row of its unit


def sample_to_shuffle(dataset: Dataset) -> Sample:
    """Return the rows that have weight. A table of counts becomes the rows that it stands for."""
    (groups, observations), scores, weights = (
        _groups_and_copies(dataset),
        dataset.scores,
        dataset.weights,
    )
    if groups is None and np.isfinite(observations.unit):
        counts = observations.counts(weights)
        if counts.sum() * scores.n_classes > MOST_COUNTED_SCORES:
            raise ValueError(
                f"The weights count {counts.sum():,} rows, and at most "
                f"{MOST_COUNTED_SCORES // scores.n_classes:,} can be shuffled. Thin them with "
                "numpy.random.binomial(sample_weight, share), or pass split= or groups=."
            )
        rows = np.arange(len(counts)).repeat(counts)
        return Sample(rows, weights[rows] / counts[rows], np.arange(len(rows)))
    units = observations.ids
    if groups is not None:
        units = _joined(numbered(groups), units)
    used = slice(None) if weights.all() else weights > 0
    _, first, place = np.unique(units[used], return_index=True, return_inverse=True)
    return Sample(used, weights[used], first[place])


def check_sides(dataset: Dataset, sides: tuple[Integers, Integers], are_groups_given: bool) -> None:
    """Refuse a fixed split that divides a group, and warn if it separates many copies."""
    (fit, test), (groups, copies) = sides, _groups_and_copies(dataset)
    ids = copies.ids if groups is None else _joined(numbered(groups), copies.ids)
    is_shared = np.zeros(1, bool) if groups is None else np.isin(groups[test], groups[fit])
    if are_groups_given and is_shared.any():
        raise ValueError(
            f"split has the group of row {test[first_row(is_shared)]} on both sides. Split by "
            "group, or leave groups out."
        )
    if (copied := np.isin(ids[test], ids[fit])).mean() > 0.05:
        warn(
            f"{copied.sum():,} test rows are copies of calibration rows, or of the same units, "
            "which flatters flexible methods. Keep them on one side, as random splits do."
        )


def _groups_and_copies(dataset: Dataset) -> tuple[Integers | None, Observations]:
    """Return any named groups, and the observations that the rows would be without them."""
    if not are_named(groups := dataset.scores.groups):
        return None, dataset.observations()
    return groups, replace(dataset, scores=replace(dataset.scores, groups=None)).observations()


def _joined(groups: Integers, copies: Integers) -> Integers:
    """Groups that share a copy become one, unless chance ties would chain most rows together."""
    n_rows = len(groups)
    graph = coo_array((np.ones(n_rows), (groups, groups[copies])), (n_rows, n_rows))
    joined = connected_components(graph, directed=False)[1][groups]
    return joined if np.bincount(joined).max() <= n_rows / 2 else groups
