"""The features of the latent function's terms: their recorded graph, run by TensorFlow."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from gpcal._numerics.graph import Step, unsupported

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


class RowFeatures(NamedTuple):
    """The features of N rows.

    A class's latent value is β·trend + offset, plus its features times weights.
    """

    trend: tf.Tensor  # [K, N]
    offset: tf.Tensor  # [K, N]
    residual: tf.Tensor  # [K, N] prior variance that the inducing points do not explain
    shared: tf.Tensor  # [S, K, N] for the weights that all classes share
    own: tf.Tensor  # [K, W, N] for each class's own weights


@dataclass(frozen=True)
class FeatureGraph:
    """The fields after `steps` name results. Each of `shared` and `own` comes with its size."""

    steps: list[Step]
    trend: str
    offset: str
    residual: str
    shared: list[tuple[str, int]]
    own: list[tuple[str, int]]  # a size of 0 means one feature of each class's own score

    def __call__(self, scores: Any) -> RowFeatures:
        scores = tf.cast(tf.convert_to_tensor(scores, dtype_hint=tf.float64), tf.float64)
        values = {"columns": tf.transpose(tf.reshape(scores, [tf.shape(scores)[0], -1]))}
        for name, operation, inputs, options in self.steps:
            if operation not in OPERATIONS:
                raise unsupported(f"numpy.{operation}")
            values[name] = OPERATIONS[operation](*(values[source] for source in inputs), **options)
        trend = values[self.trend]
        n_classes, n_rows = tf.shape(trend)[0], tf.shape(trend)[1]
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
        return RowFeatures(
            trend,
            values[self.offset][0],
            values[self.residual][0],
            tf.concat(shared, 0),
            tf.concat(per_class, 1),
        )
