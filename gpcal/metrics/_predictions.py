"""Checked labels and probabilities, and the views of them that the measures read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpcal._arrays import Floats, Integers, row_blocks
from gpcal._labels import check_labels, check_weights, column_names
from gpcal._parameters import check_choice
from gpcal._scores import as_float_matrix, check_scores

TARGETS = ("top_label", "classwise", "positive_class")


@dataclass(frozen=True)
class Predictions:
    probabilities: Floats  # (n, K); may be the caller's array
    labels: Integers
    weights: Floats
    given: Floats  # the probabilities in the shape and precision that they came in

    @property
    def precision(self) -> float:
        """The rounding error of the probabilities."""
        return float(np.finfo(self.given.dtype).eps) / 2

    def mean(self, values: Floats) -> float:
        return float(self.weights @ values / self.weights.sum())

    def of_true_class(self) -> Floats:
        return self._pick(self.labels)

    def top_label(self) -> tuple[Floats, Floats]:
        """Each row's largest probability, and 1 where that class is the true one, else 0."""
        blocks = row_blocks(*self.probabilities.shape)
        top = np.concatenate([self.probabilities[rows].argmax(axis=1) for rows in blocks])
        return self._pick(top), (top == self.labels).astype(float)

    def events(self, target: str) -> Iterator[tuple[Floats, Floats]]:
        """The forecast and the 0/1 outcome of each event that `target` names."""
        n_rows, n_classes = self.probabilities.shape
        if check_choice("target", target, TARGETS) == "top_label":
            yield self.top_label()
            return
        if target == "positive_class" and n_classes != 2:
            raise ValueError(
                f"target='positive_class' needs two classes, but y_prob has {n_classes}. "
                "Use target='classwise' or 'top_label'."
            )
        for k in range(n_classes) if target == "classwise" else [1]:
            yield self._pick(np.full(n_rows, k)), (self.labels == k).astype(float)

    def _pick(self, columns: Integers) -> Floats:
        return self.probabilities[np.arange(len(columns)), columns].astype(float).clip(0, 1)


def check_predictions(y_true: Any, y_prob: Any, sample_weight: Any, classes: Any) -> Predictions:
    values = as_float_matrix(y_prob, "y_prob")
    remedy = "If these are logits, apply a softmax first."
    probabilities = check_scores(values, logits=False, name="y_prob", remedy=remedy).values
    labels, _ = check_labels(
        y_true, probabilities.shape, classes=classes, columns=column_names(y_prob), name="y_true"
    )
    weights = check_weights(sample_weight, len(labels))
    return Predictions(probabilities, labels, weights, values)
