"""The features of the terms that look up a row's levels and bins, in TensorFlow.

These terms correct the common map. So a row holds its K log-probabilities, and then its codes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf
from gpflow.base import InputData

from gpcal._utils.types import Floats
from gpcal.gpflow._additive_model import RowFeatures


class TermTables(NamedTuple):
    on_slope: bool
    place: slice  # among the weights
    width: int  # the number of classes that it moves one by one, or 1
    bases: dict[int, Floats]  # by the column of the inputs whose codes index their rows


@dataclass(frozen=True)
class FeatureTables:
    """Everything but the weights. docs/method.md has the formula."""

    terms: list[TermTables]
    centre: Floats  # (K,)
    lowest_log: float
    least_slope: float

    @property
    def size(self) -> int:
        return max(term.place.stop for term in self.terms)

    def __call__(self, inputs: InputData, n_classes: int) -> "TableFeatures":
        rows = tf.convert_to_tensor(inputs)
        logs = tf.transpose(rows[:, :n_classes])
        distances = tf.maximum(logs, self.lowest_log) - self.centre[:, None]
        return TableFeatures(logs, tf.zeros_like(logs), tf.zeros_like(logs), self, rows, distances)


@dataclass
class TableFeatures(RowFeatures):
    tables: FeatureTables
    rows: tf.Tensor
    distances: tf.Tensor  # [K, N] of the log-probabilities from their centre

    def times(self, weights: tf.Tensor) -> tf.Tensor:
        offsets, slope = self._sums(tf.pad(weights, [[0, self._n_others(weights)], [0, 0]]))
        return offsets + slope * self.distances

    def independent_spread(self, deviations: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        variances = tf.pad(deviations, [[self._n_others(deviations), 0]]) ** 2
        of_offsets, of_slope = self._sums(variances[:, None], power=2)
        return tf.sqrt(of_slope + 1e-300) * self.distances, of_offsets[0]

    def predicted(self, beta: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        (offsets, slope), centre = self._sums(weights[:, None]), self.tables.centre[:, None]
        rising = tf.maximum(beta + slope[0], self.tables.least_slope)
        return rising * (self.trend - centre) + offsets[0] + centre

    def _n_others(self, weights: tf.Tensor) -> int:
        return self.tables.size - weights.shape[0]

    def _sums(self, weights: tf.Tensor, power: int = 1) -> list[tf.Tensor]:
        """Return [P, K, N] offsets and [P, 1, N] slopes, for P columns of weights."""
        rows, n_classes, n_columns = self.rows, len(self.tables.centre), weights.shape[1]
        sums = [tf.zeros([n_columns, k, tf.shape(rows)[0]], rows.dtype) for k in (n_classes, 1)]
        for on_slope, place, width, bases in self.tables.terms:
            basis = sum(tf.gather(b, tf.cast(rows[:, i], tf.int32)) for i, b in bases.items())
            by_class = tf.reshape(weights[place], [-1, width, n_columns])
            values = tf.einsum("ns,skp->pkn", basis**power, by_class)
            n_unmoved = 0 if on_slope else n_classes - width
            sums[on_slope] += tf.pad(values, [[0, 0], [n_unmoved, 0], [0, 0]])
        return sums
