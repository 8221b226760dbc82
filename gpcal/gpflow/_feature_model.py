"""The terms of features on GPflow. They correct the log-probabilities of the common map."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import InputData, MeanAndVariance, RegressionData
from gpflow.kullback_leiblers import gauss_kl
from gpflow.utilities import positive, triangular

from gpcal._utils.types import Floats
from gpcal.gpflow._additive_model import draw_weights
from gpcal.gpflow._likelihood import SoftmaxCategorical, second_order


class Term(NamedTuple):
    on_slope: bool
    place: slice  # among the weights
    width: int  # the number of classes that it moves one by one, or 1
    bases: dict[int, Floats]  # by the column of the inputs whose codes index their rows


@dataclass(frozen=True)
class Structure:
    """Everything but the weights. docs/method.md has the formula."""

    terms: list[Term]
    centre: Floats  # (K,)
    lowest_log: float
    least_slope: float
    shift: Floats  # from the posterior mean to the weights that predict
    log_prior_ratio: Floats  # (K,) of new class shares to those of the calibration rows


class FeatureSVGP(gpflow.models.BayesianModel, gpflow.models.ExternalDataTrainingLossMixin):
    """The features' terms with one q(θ). `to_gpflow` makes one.

    `inputs(scores, subgroups=None, features=None)` makes its rows: the K log-probabilities of the
    common map, and then codes. `common` is the model of that map. The weights are whitened, and
    those beyond `q_sqrt` are independent.
    """

    origin: Any = None  # the calibrator whose `to_gpflow` made it, for `from_gpflow`

    def __init__(
        self,
        structure: Structure,
        scales: Floats,
        moments: tuple[Floats, Floats, Floats],
        inputs: Callable[..., Floats],
        common: Any,
        discount: float,
    ) -> None:
        super().__init__()
        (mean, cholesky, deviations), n_dense = moments, len(moments[1])
        self.structure, self.scales, self.inputs, self.common = structure, scales, inputs, common
        gpflow.set_trainable(common, False)
        self.discount = discount
        self.num_data: int | None = None
        self.likelihood = SoftmaxCategorical(len(structure.centre))
        self.q_mu = gpflow.Parameter((mean / scales)[:, None])
        self.q_sqrt = gpflow.Parameter(
            (cholesky / scales[:n_dense, None])[None], transform=triangular()
        )
        # A last, idle entry keeps the parameter from being empty.
        self.q_deviations = gpflow.Parameter(
            np.append(deviations / scales[n_dense:], 1), transform=positive()
        )

    def maximum_log_likelihood_objective(self, data: RegressionData) -> tf.Tensor:
        return self.elbo(data)

    def elbo(self, data: RegressionData) -> tf.Tensor:
        """Return the expected log-likelihood, scaled up to any `num_data` rows,
        minus the KL term.
        """
        X, Y = (tf.convert_to_tensor(part) for part in data)
        mean = self._latent(X, self.scales * self.q_mu[:, 0])
        p, (factors, variance) = tf.nn.softmax(mean), self._spread(X)
        centred = factors - tf.reduce_sum(p * factors, -1, keepdims=True)
        spread = tf.reduce_sum(p * (tf.reduce_sum(centred**2, 0) + (1 - p) * variance), 1)
        expectations = second_order(self.likelihood, mean, spread, Y)
        n_rows = tf.cast(tf.shape(X)[0] if self.num_data is None else self.num_data, mean.dtype)
        return tf.reduce_mean(expectations) * n_rows / self.discount - self.prior_kl()

    def prior_kl(self) -> tf.Tensor:
        n_dense = self.q_sqrt.shape[-1]
        rest = tf.pad(self.q_mu[n_dense:], [[0, 1], [0, 0]])
        return gauss_kl(self.q_mu[:n_dense], self.q_sqrt) + gauss_kl(
            rest, self.q_deviations[:, None]
        )

    def predict_f(self, Xnew: InputData) -> MeanAndVariance:
        """Return the mean and the variance of each class's latent value, both of shape [N, K]."""
        factors, variance = self._spread(X := tf.convert_to_tensor(Xnew))
        mean = self._latent(X, self.scales * self.q_mu[:, 0])
        return mean, tf.reduce_sum(factors**2, 0) + variance

    def predict_f_samples(self, Xnew: InputData, num_samples: int | None = None) -> tf.Tensor:
        """Return draws of shape [num_samples, N, K], in each of which all rows share
        their weights.
        """
        whitened = draw_weights(self, self.q_deviations[:-1], num_samples or 1)
        offsets, slope = self._effects(
            X := tf.convert_to_tensor(Xnew), self.scales[:, None] * whitened
        )
        draws = X[:, : len(self.structure.centre)] + offsets + slope * self._distances(X)
        return draws[0] if num_samples is None else draws

    def predict_y(self, Xnew: InputData) -> MeanAndVariance:
        """Return the probabilities as the calibrator predicts them, and each
        indicator's variance.
        """
        X, structure = tf.convert_to_tensor(Xnew), self.structure
        offsets, slope = self._effects(
            X, (self.scales * self.q_mu[:, 0] + structure.shift)[:, None]
        )
        distances = X[:, : len(structure.centre)] - structure.centre
        latent = tf.maximum(1 + slope[0], structure.least_slope) * distances + offsets[0]
        p = tf.nn.softmax(latent + structure.centre + structure.log_prior_ratio)
        return p, p * (1 - p)

    def _distances(self, X: tf.Tensor) -> tf.Tensor:
        centre = self.structure.centre
        return tf.maximum(X[:, : len(centre)], self.structure.lowest_log) - centre

    def _latent(self, X: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        offsets, slope = self._effects(X, weights[:, None])
        return X[:, : len(self.structure.centre)] + offsets[0] + slope[0] * self._distances(X)

    def _effects(self, X: tf.Tensor, weights: tf.Tensor, power: int = 1) -> list[tf.Tensor]:
        """Return [P, N, K] offsets and [P, N, 1] slopes, for P columns of weights."""
        n_classes, n_columns = len(self.structure.centre), weights.shape[1]
        sums = [tf.zeros([n_columns, tf.shape(X)[0], width], X.dtype) for width in (n_classes, 1)]
        for on_slope, place, width, bases in self.structure.terms:
            basis = sum(tf.gather(b, tf.cast(X[:, i], tf.int32)) for i, b in bases.items())
            values = tf.einsum(
                "ns,skp->pnk", basis**power, tf.reshape(weights[place], [-1, width, n_columns])
            )
            sums[on_slope] += (
                values if on_slope else tf.pad(values, [[0, 0], [0, 0], [n_classes - width, 0]])
            )
        return sums

    def _spread(self, X: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return [P, N, K] factors of a row's covariance, and the [N, K] variance
        that adds to it.
        """
        n_dense, distances = self.q_sqrt.shape[-1], self._distances(X)
        dense = tf.pad(self.q_sqrt[0], [[0, len(self.scales) - n_dense], [0, 0]])
        offsets, slope = self._effects(X, self.scales[:, None] * dense)
        variances = (self.scales * tf.pad(self.q_deviations[:-1], [[n_dense, 0]])) ** 2
        of_offsets, of_slope = self._effects(X, variances[:, None], power=2)
        independent = tf.sqrt(of_slope + 1e-300) * distances
        return tf.concat([offsets + slope * distances, independent], 0), of_offsets[0]
