"""The validated rows of a comparison, whether they came flat, dense or with several labels."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpcal._data.dataset import Dataset
from gpcal._data.dense import flatten, ignored_columns
from gpcal._data.labels import match_labels
from gpcal._data.multilabel import MISSING, check_label_matrix, flatten_labels
from gpcal._data.positions import Positions
from gpcal._data.scores import as_float_matrix, check_scores
from gpcal._data.weights import check_weights
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Floats, Integers


class Data(NamedTuple):
    values: Floats  # the scores as given
    labels: NDArray[Any]  # (n,) column indices, or (n, L) of 0, 1 and NaN
    weights: Floats
    examples: Integers | None
    positions: Positions
    scores: Scores  # of all the rows
    ignored: tuple[int, ...] = ()  # the columns of classes whose rows were left out

    def take(self, rows: Any) -> "Data":
        examples = None if self.examples is None else self.examples[rows]
        return Data(self.values[rows], self.labels[rows], self.weights[rows], examples, *self[4:])

    def to_tell_copies(self) -> Dataset:
        """Of several labels, the first stands for the row's."""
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
        indices, classes = match_labels(rows.y, scores, rows.X, classes, weights, "labels")
    ignored = ignored_columns(classes, layout["ignore_index"])
    return Data(values, indices, weights, rows.examples, rows.positions, scores, ignored)
