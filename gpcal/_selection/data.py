"""The validated rows of a comparison, and the units among them that a split keeps together."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpcal._data.arguments import check_length, first_row, to_numpy
from gpcal._data.dataset import Dataset, check_weights
from gpcal._data.dense import flatten, ignored_columns
from gpcal._data.events import find_event
from gpcal._data.labels import names_of_scores
from gpcal._data.multilabel import MISSING, check_label_matrix, flatten_labels
from gpcal._data.positions import Positions
from gpcal._data.scores import as_float_matrix, check_scores
from gpcal._data.soft_labels import match_targets
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.observations import find_observations
from gpcal._utils.messages import warn
from gpcal._utils.types import Floats, Integers, RowIndex


class Data(NamedTuple):
    values: Floats  # the scores as given
    labels: NDArray[Any]  # (n,) column indices, or (n, L) of 0, 1 and NaN
    weights: Floats
    examples: Integers | None
    positions: Positions
    scores: Scores  # of all the rows
    ignored: tuple[int, ...] = ()  # the columns of classes whose rows were left out
    shares: Floats | None = None  # (n, K) soft labels; `labels` then has the largest of each
    classes: NDArray[Any] | None = None
    event: int | None = None  # its column, if there are two classes and anything tells it

    def take(self, rows: RowIndex) -> "Data":
        examples = None if self.examples is None else self.examples[rows]
        shares = None if self.shares is None else self.shares[rows]
        taken = self.values[rows], self.labels[rows], self.weights[rows], examples
        return Data(
            *taken, self.positions, self.scores, self.ignored, shares, self.classes, self.event
        )

    def to_tell_copies(self) -> Dataset:
        """To find copies, a multi-label row is represented by its first label."""
        labels = self.labels if self.labels.ndim == 1 else (self.labels == 1).argmax(axis=1)
        return Dataset(replace(self.scores, examples=self.examples), labels, self.weights)


def check_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    logits: bool,
    multilabel: bool,
    *,
    classes: Any,
    **layout: Any,
) -> Data:
    if multilabel:
        rows = flatten_labels(X, y, sample_weight, **layout)
        values, outcomes, weights, *_ = check_label_matrix(
            rows, logits, layout["ignore_index"], classes
        )
        # A last column stands for no label, so that there are always two.
        scores = Scores(np.pad(values.clip(-1e9, 1e9), [(0, 0), (0, 1)]), True, 0, False)
        labels = np.where(outcomes == MISSING, np.float32(np.nan), outcomes)
        return Data(values, labels, weights, rows.examples, rows.positions, scores)
    rows = flatten(X, y, sample_weight, name="scores", **layout)
    with rows.positions.explained():
        values = as_float_matrix(rows.X, "scores")
        scores = check_scores(values, logits=logits, name="scores")
        weights = check_weights(rows.sample_weight, len(values))
        indices, names, shares = match_targets(rows.y, scores, rows.X, classes, weights, "labels")
    ignored, event = ignored_columns(names, layout["ignore_index"]), None
    if len(names) == 2:
        score_names = names_of_scores(rows.X, values.shape[1])
        event = find_event(names, are_listed=classes is not None, score_names=score_names)
    return Data(
        values,
        indices,
        weights,
        rows.examples,
        rows.positions,
        scores,
        ignored,
        shares,
        names,
        event,
    )


MOST_COUNTED_SCORES = 2**25


class Sample(NamedTuple):
    rows: Any  # which of the given rows are used, as an index
    weights: Floats
    units: Integers  # for each row, the first row of its unit


def sample_to_shuffle(dataset: Dataset, groups: ArrayLike | None) -> Sample:
    """Return the rows that have weight. A table of counts becomes the rows that it stands for."""
    scores, labels, weights = dataset.arrays
    observations = find_observations(scores, labels, weights)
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
        units = _joined(group_codes(groups, len(units)), units)
    used = slice(None) if weights.all() else weights > 0
    _, first, place = np.unique(units[used], return_index=True, return_inverse=True)
    return Sample(used, weights[used], first[place])


def check_sides(
    dataset: Dataset, groups: ArrayLike | None, sides: tuple[Integers, Integers]
) -> None:
    """Refuse a fixed split that divides a group, and warn if it separates many copies."""
    fit, test = sides
    if groups is not None:
        codes = group_codes(groups, len(dataset))
        if (shared := np.isin(codes[test], codes[fit])).any():
            raise ValueError(
                f"split has the group of row {test[first_row(shared)]} on both sides. Split by "
                "group, or leave groups out."
            )
    ids = find_observations(*dataset.arrays).ids
    if (copied := np.isin(ids[test], ids[fit])).mean() > 0.05:
        warn(
            f"{copied.sum():,} test rows are copies of calibration rows, which flatters flexible "
            "methods. Keep copies on one side, as random splits do."
        )


def _joined(groups: Integers, copies: Integers) -> Integers:
    """Groups that share a copy become one, unless chance ties would chain most rows together."""
    n_rows = len(groups)
    graph = coo_array((np.ones(n_rows), (groups, groups[copies])), (n_rows, n_rows))
    joined = connected_components(graph, directed=False)[1][groups]
    return joined if np.bincount(joined).max() <= n_rows / 2 else groups


def group_codes(groups: ArrayLike | None, n_rows: int) -> Integers:
    values = to_numpy(groups, "groups")
    if values.ndim != 1:
        raise ValueError(f"groups has shape {values.shape}. Pass one value per row.")
    check_length(values, n_rows, "groups")
    codes = pd.factorize(values)[0]
    if (missing := codes < 0).any():
        raise ValueError(
            f"Row {first_row(missing)} of groups is missing. Give it a group, or one of its own."
        )
    return codes
