"""The features of the terms of the scores: their recorded graph, run by TensorFlow."""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from gpflow.base import InputData

from gpcal._numerics.graph import Step, unsupported
from gpcal.gpflow._additive_model import RowFeatures

SAME_NAME = (
    *("add", "divide", "exp", "greater", "less", "log", "maximum", "minimum", "multiply"),
    *("negative", "sqrt", "subtract", "tanh"),
)
OPERATIONS: dict[str, Any] = {name: getattr(tf.math, name) for name in SAME_NAME} | {
    "absolute": tf.abs,
    "constant": tf.constant,
    "integers": lambda x: tf.cast(x, tf.int64),
    "invert": tf.logical_not,
    "matmul": tf.matmul,
    "max": tf.reduce_max,
    "mean": tf.reduce_mean,
    "min": tf.reduce_min,
    "power": tf.pow,
    "sum": tf.reduce_sum,
    "take": tf.gather,
    "trunc": lambda x: tf.sign(x) * tf.floor(tf.abs(x)),
    "where": tf.where,
}


@dataclass
class ScoreFeatures(RowFeatures):
    shared: tf.Tensor  # [S, K, N] for the weights that all classes share
    own: tf.Tensor  # [K, W, N] for each class's own weights
    n_shared: int
    n_classes: int

    def times(self, weights: tf.Tensor) -> tf.Tensor:
        values = tf.einsum("skn,sp->pkn", self.shared, weights[: self.n_shared])
        if weights.shape[0] == self.n_shared:
            return values
        per_class = tf.reshape(weights[self.n_shared :], [self.n_classes, -1, weights.shape[1]])
        return values + tf.einsum("kwn,kwp->pkn", self.own, per_class)

    def independent_spread(self, deviations: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        per_class = tf.reshape(deviations, [self.n_classes, -1])
        return self.shared[:0], tf.einsum("kwn,kw->kn", self.own**2, per_class**2)


@dataclass(frozen=True)
class FeatureGraph:
    """The fields after `steps` name results. Each of `shared` and `own` comes with its size."""

    steps: list[Step]
    trend: str
    offset: str
    residual: str
    shared: list[tuple[str, int]]
    own: list[tuple[str, int]]  # a size of 0 means one feature of each class's own score

    def __call__(self, scores: InputData, n_classes: int) -> ScoreFeatures:
        scores = tf.cast(tf.convert_to_tensor(scores, dtype_hint=tf.float64), tf.float64)
        values = {"columns": tf.transpose(tf.reshape(scores, [tf.shape(scores)[0], -1]))}
        for name, operation, inputs, options in self.steps:
            if operation not in OPERATIONS:
                raise unsupported(f"numpy.{operation}")
            values[name] = OPERATIONS[operation](*(values[source] for source in inputs), **options)
        trend = values[self.trend]
        n_rows = tf.shape(trend)[1]
        shared = [
            tf.broadcast_to(values[name], [size, n_classes, n_rows]) for name, size in self.shared
        ]
        per_class = [
            tf.broadcast_to(
                values[name] if size else values[name][:, None], [n_classes, size or 1, n_rows]
            )
            for name, size in self.own
        ]
        per_class.append(tf.zeros([n_classes, 0, n_rows], tf.float64))
        return ScoreFeatures(
            trend,
            values[self.offset][0],
            values[self.residual][0],
            tf.concat(shared, 0),
            tf.concat(per_class, 1),
            sum(size for _, size in self.shared),
            n_classes,
        )
