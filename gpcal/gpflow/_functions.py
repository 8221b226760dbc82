"""Mean functions and kernels: the published logarithm, and those of the NumPy engine's curve."""

from dataclasses import dataclass

import gpflow
import numpy as np
import tensorflow as tf
from check_shapes import inherit_check_shapes
from gpflow.base import TensorType

from gpcal._numerics.checked_scores import MASKED_LOGIT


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


def implies_logits(mean_function: gpflow.functions.MeanFunction) -> bool:
    """Return what a model reads, if its mean function is one of the two published ones."""
    if not isinstance(mean_function, Log | gpflow.functions.Identity):
        raise ValueError("Say whether the model reads logits or probabilities, with logits=.")
    return not isinstance(mean_function, Log)


SMALLEST_LOG = -300.0  # for probabilities, so that the log mean and its square stay finite


@dataclass(frozen=True)
class FlooredScores:
    """Logits or probabilities, with zeros treated as `Scores.shifted_logits` treats them."""

    logits: bool
    floor: float
    soft_floor: bool = False
    unit: float = 1.0

    def __call__(self, scores: tf.Tensor) -> tf.Tensor:
        shifted, tops = self._shifted(scores)
        if self.logits:
            return shifted + tops
        return tf.exp(tf.maximum(tf.nn.log_softmax(shifted), SMALLEST_LOG))

    def _shifted(self, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return each logit less its row's largest, and that largest."""
        if scores.shape[1] == 1:  # It is for the second of two classes.
            halves = tf.clip_by_value(scores / 2, MASKED_LOGIT, -MASKED_LOGIT)
            scores = tf.concat([-halves, halves] if self.logits else [1 - scores, scores], axis=1)
        logs = scores if self.logits else tf.math.log(tf.maximum(scores, 0))
        tops = tf.reduce_max(logs, axis=1, keepdims=True)
        shifted = (logs - tops) / self.unit
        if self.soft_floor:
            raised = self.floor + tf.math.softplus(shifted - self.floor - np.log(2))
            shifted = tf.maximum(shifted, raised)
        zero = tf.math.is_inf(shifted)
        smallest = tf.reduce_min(
            tf.where(zero, tf.zeros_like(shifted), shifted), axis=1, keepdims=True
        )
        shifted = tf.where(zero, tf.minimum(smallest - np.log(2), self.floor), shifted)
        return tf.maximum(shifted, MASKED_LOGIT), tops / self.unit


class LogOdds(FlooredScores):
    """The transform from scores to each class's log-odds."""

    def __call__(self, scores: tf.Tensor) -> tf.Tensor:
        shifted, _ = self._shifted(scores)
        top = tf.one_hot(tf.argmax(shifted, axis=1), tf.shape(shifted)[1], True, False)
        rivals = tf.reduce_logsumexp(
            tf.where(top, shifted - np.inf, shifted), axis=1, keepdims=True
        )
        return tf.where(top, -rivals, shifted - tf.math.log(1 + tf.exp(rivals) - tf.exp(shifted)))


@dataclass(frozen=True)
class InUnits:
    """Logits of extreme size, as a pickled model of release 0.2.0 reads them."""

    unit: float

    def __call__(self, scores: tf.Tensor) -> tf.Tensor:
        return scores / self.unit


class TemperedLogSigmoid(gpflow.functions.MeanFunction):
    """m(u) = β·log σ(u): temperature scaling, written in log-odds."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = gpflow.Parameter(beta, transform=gpflow.utilities.positive())

    def __call__(self, X: TensorType) -> tf.Tensor:
        return self.beta * tf.math.log_sigmoid(X)


class ClippedMatern32(gpflow.kernels.Matern32):
    """A Matérn-3/2 kernel whose functions are constant outside [low, high]."""

    def __init__(self, low: float, high: float, variance: float, lengthscale: float) -> None:
        super().__init__(variance=variance, lengthscales=lengthscale)
        self.low, self.high = low, high

    def scale(self, X: TensorType | None) -> TensorType | None:
        # Shifted as well, or squared distances would cancel on a narrow range far from 0.
        if X is None:
            return None
        return super().scale(tf.clip_by_value(X, self.low, self.high) - self.low)
