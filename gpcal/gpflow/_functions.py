"""The log mean function."""

import gpflow
import tensorflow as tf
from check_shapes import inherit_check_shapes
from gpflow.base import TensorType


class Log(gpflow.functions.MeanFunction):
    """m(p) = log p, under which the softmax returns probabilities unchanged.

    Parameters
    ----------
    zero : float
        What stands in for a probability of exactly 0.
    """

    def __init__(self, zero: float = 1e-30) -> None:
        super().__init__()
        self.zero = zero

    @inherit_check_shapes
    def __call__(self, X: TensorType) -> tf.Tensor:
        X = tf.convert_to_tensor(X, dtype_hint=gpflow.default_float())
        return tf.math.log(tf.where(X > 0, X, tf.constant(self.zero, X.dtype)))
