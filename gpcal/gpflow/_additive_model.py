"""A sum of terms on GPflow, with one q(θ): those of the scores, or those of the features."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow.base import InputData, MeanAndVariance, RegressionData
from gpflow.kullback_leiblers import gauss_kl
from gpflow.utilities import positive, triangular

from gpcal._utils.types import Floats, Integers
from gpcal.gpflow._likelihood import SoftmaxCategorical, column_indices, second_order


class Prediction(NamedTuple):
    """How predictions depart from the softmax at the mean. docs/method.md has the reasons."""

    shrinkage: float  # towards leaving the scores alone
    shift: Floats  # which is then added to β and the weights
    mixture_weight: float  # of the hotter softmax
    prior_ratio: Floats  # (K,) of new class shares to those of the calibration rows


@dataclass
class RowFeatures(ABC):
    """The features of N rows. A latent value is β·trend + offset, plus features times weights."""

    trend: tf.Tensor  # [K, N]
    offset: tf.Tensor  # [K, N]
    residual: tf.Tensor  # [K, N] prior variance that the inducing points do not explain

    @abstractmethod
    def times(self, weights: tf.Tensor) -> tf.Tensor:
        """Return [P, K, N] values for P columns of weights, of which the last may be missing."""

    @abstractmethod
    def independent_spread(self, deviations: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the covariance that the last weights cause, as factors and a variance."""

    def latent(self, beta: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        return beta * self.trend + self.offset + self.times(weights[:, None])[0]

    def predicted(self, beta: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """Return the latent values within any limits that predictions keep."""
        return self.latent(beta, weights)


class AdditiveSVGP(gpflow.models.BayesianModel, gpflow.models.ExternalDataTrainingLossMixin):
    """A sparse variational GP whose latent function is a sum of terms. `to_gpflow` makes one.

    The weights are whitened, as in GPflow's SVGP: each is its term's prior deviation times an
    entry of u ~ N(q_mu, q_sqrt·q_sqrtᵀ). Weights beyond `q_sqrt` are independent.

    A model of features corrects the fixed model `common` of the scores. It reads the rows that
    `inputs(scores, subgroups=None, features=None)` makes.
    """

    common: gpflow.models.BayesianModel | None = None
    inputs: Callable[..., Floats] | None = None
    origin: Any = None  # the calibrator whose `to_gpflow` made it, for `from_gpflow`

    def __init__(
        self,
        features: Callable[[InputData, int], RowFeatures],
        terms: Integers,
        variances: Floats,
        moments: tuple[Floats, Floats, Floats],
        beta: float,
        prediction: Prediction,
        discount: float,
    ) -> None:
        """`terms` has each weight's place among the prior `variances`; any curve's is 0."""
        super().__init__()
        (mean, cholesky, deviations), scales = moments, np.sqrt(variances)[terms]
        n_dense, signs = len(cholesky), np.sign(cholesky.diagonal())
        self.features, self.terms, self.prediction = features, terms, prediction
        self.discount = discount
        self.num_data: int | None = None
        self.likelihood = SoftmaxCategorical(len(prediction.prior_ratio))
        self.beta = gpflow.Parameter(beta, transform=tfp.bijectors.Exp())
        self.prior_variances = gpflow.Parameter(variances, transform=positive(), trainable=False)
        self.q_mu = gpflow.Parameter((mean / scales)[:, None])
        self.q_sqrt = gpflow.Parameter(
            (cholesky * signs / scales[:n_dense, None])[None], transform=triangular()
        )
        self.q_deviations = (
            gpflow.Parameter(deviations / scales[n_dense:], transform=positive())
            if len(deviations)
            else None
        )

    def correct(self, common: gpflow.models.BayesianModel, inputs: Callable[..., Floats]) -> None:
        """Put the terms on top of a fixed map of the scores, which has chosen the temperature."""
        self.common, self.inputs = common, inputs
        gpflow.set_trainable([common, self.beta], False)

    def moments(self) -> tuple[Floats, Floats, Floats]:
        """Return the weights' mean, Cholesky factor and further deviations, as they are now."""
        scales, factor = self._scales().numpy(), np.tril(self.q_sqrt.numpy()[0])
        head, tail = np.split(scales, [len(factor)])
        cholesky = head[:, None] * factor * np.sign(factor.diagonal())
        deviations = tail if self.q_deviations is None else tail * self.q_deviations.numpy()
        return scales * self.q_mu.numpy()[:, 0], cholesky, deviations

    def maximum_log_likelihood_objective(self, data: RegressionData) -> tf.Tensor:
        return self.elbo(data)

    def elbo(self, data: RegressionData) -> tf.Tensor:
        """Return the expected log-likelihood, scaled up to any `num_data` rows,
        minus the KL term.
        """
        X, Y = data
        features = self._features(X)
        mean, (factors, variance) = (
            features.latent(self.beta, self._weights()),
            self._spread(features),
        )
        p = tf.nn.softmax(mean, axis=0)
        centred = factors - tf.reduce_sum(p * factors, 1, keepdims=True)
        spread = tf.reduce_sum(p * (tf.reduce_sum(centred**2, 0) + (1 - p) * variance), 0)
        expectations = second_order(
            self.likelihood, tf.transpose(mean), spread, tf.convert_to_tensor(Y)
        )
        n_rows = tf.cast(tf.shape(mean)[1] if self.num_data is None else self.num_data, mean.dtype)
        return tf.reduce_mean(expectations) * n_rows / self.discount - self.prior_kl()

    def prior_kl(self) -> tf.Tensor:
        n_dense = self.q_sqrt.shape[-1]
        divergence = gauss_kl(self.q_mu[:n_dense], self.q_sqrt)
        if self.q_deviations is not None:
            divergence += gauss_kl(self.q_mu[n_dense:], self.q_deviations[:, None])
        return divergence

    def predict_f(self, Xnew: InputData) -> MeanAndVariance:
        """Return the mean and the variance of each class's latent value, both of shape [N, K]."""
        features = self._features(Xnew)
        factors, variance = self._spread(features)
        mean = features.latent(self.beta, self._weights())
        return tf.transpose(mean), tf.transpose(tf.reduce_sum(factors**2, 0) + variance)

    def predict_f_samples(self, Xnew: InputData, num_samples: int | None = None) -> tf.Tensor:
        """Return draws of shape [num_samples, N, K], in each of which all rows share
        their weights.
        """
        features, weights = self._features(Xnew), self._drawn_weights(num_samples or 1)
        draws = self.beta * features.trend + features.offset + features.times(weights)
        scatter = tf.sqrt(features.residual * self.prior_variances[0])
        draws += scatter * tf.random.normal(tf.shape(draws), dtype=draws.dtype)
        draws = tf.transpose(draws, [0, 2, 1])
        return draws[0] if num_samples is None else draws

    def predict_y(self, Xnew: InputData) -> MeanAndVariance:
        """Return the probabilities as the calibrator predicts them, and each
        indicator's variance.
        """
        shrinkage, shift, mixture_weight, prior_ratio = self.prediction
        theta = (1 - shrinkage) * tf.concat(
            [tf.reshape(self.beta, [1]), self._weights()], 0
        ) + shift
        latent = tf.transpose(self._features(Xnew).predicted(theta[0], theta[1:]))
        latent = tf.maximum(latent - tf.reduce_max(latent, 1, keepdims=True), -80)
        p = (1 - mixture_weight) * tf.nn.softmax(latent) + mixture_weight * tf.nn.softmax(
            latent / 4
        )
        p = p * prior_ratio / tf.reduce_sum(p * prior_ratio, 1, keepdims=True)
        return p, p * (1 - p)

    def predict_log_density(self, data: RegressionData) -> tf.Tensor:
        """Return the log of `predict_y`'s probability for each row's label."""
        X, Y = data
        return tf.math.log(tf.gather(self.predict_y(X)[0], column_indices(Y), batch_dims=1))

    def _features(self, X: InputData) -> RowFeatures:
        return self.features(X, self.likelihood.num_classes)

    def _scales(self) -> tf.Tensor:
        return tf.gather(tf.sqrt(self.prior_variances), self.terms)

    def _weights(self) -> tf.Tensor:
        return self._scales() * self.q_mu[:, 0]

    def _drawn_weights(self, n_draws: int) -> tf.Tensor:
        """Return a column of weights for each draw."""
        normal = tf.random.normal([self.q_mu.shape[0], n_draws], dtype=self.q_mu.dtype)
        head, tail = normal[: self.q_sqrt.shape[-1]], normal[self.q_sqrt.shape[-1] :]
        tail = tail if self.q_deviations is None else self.q_deviations[:, None] * tail
        return self._scales()[:, None] * (self.q_mu + tf.concat([self.q_sqrt[0] @ head, tail], 0))

    def _spread(self, features: RowFeatures) -> tuple[tf.Tensor, tf.Tensor]:
        """Return [P, K, N] factors of a row's covariance, and the [K, N] variance
        that adds to it.
        """
        scales, n_dense = self._scales(), self.q_sqrt.shape[-1]
        variance = features.residual * self.prior_variances[0]
        factors = features.times(scales[:n_dense, None] * self.q_sqrt[0])
        if self.q_deviations is None:
            return factors, variance
        further, independent = features.independent_spread(scales[n_dense:] * self.q_deviations)
        return tf.concat([factors, further], 0), variance + independent
