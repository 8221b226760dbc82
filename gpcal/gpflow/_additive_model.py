"""The whole default model on GPflow: the shared curve and the class terms, with one q(θ)."""

from typing import Any, NamedTuple

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gpflow.base import InputData, MeanAndVariance, RegressionData
from gpflow.kullback_leiblers import gauss_kl
from gpflow.utilities import positive, triangular

from gpcal._utils.types import Floats, Integers
from gpcal.gpflow._features import FeatureGraph, RowFeatures
from gpcal.gpflow._likelihood import SoftmaxCategorical, column_indices, second_order


class Prediction(NamedTuple):
    """How predictions depart from the softmax at the mean. docs/method.md has the reasons."""

    shrinkage: float  # towards leaving the scores alone
    shift: Floats  # which is then added to β and the weights
    mixture_weight: float  # of the hotter softmax
    prior_ratio: Floats  # (K,) of new class shares to those of the calibration rows


def draw_weights(model: Any, deviations: Any, n_draws: int) -> tf.Tensor:
    """Return a column of whitened weights for each draw.

    Those beyond `q_sqrt` have the `deviations`.
    """
    normal = tf.random.normal([model.q_mu.shape[0], n_draws], dtype=model.q_mu.dtype)
    head, tail = normal[: model.q_sqrt.shape[-1]], normal[model.q_sqrt.shape[-1] :]
    tail = tail if deviations is None else deviations[:, None] * tail
    return model.q_mu + tf.concat([model.q_sqrt[0] @ head, tail], 0)


class AdditiveSVGP(gpflow.models.BayesianModel, gpflow.models.ExternalDataTrainingLossMixin):
    """A sparse variational GP whose latent function is a sum of terms. `to_gpflow` makes one.

    The weights are whitened, as in GPflow's SVGP: each is its term's prior deviation times an
    entry of u ~ N(q_mu, q_sqrt·q_sqrtᵀ). Weights beyond `q_sqrt` are independent.
    """

    origin: Any = None  # the calibrator whose `to_gpflow` made it, for `from_gpflow`

    def __init__(
        self,
        features: FeatureGraph,
        terms: Integers,
        variances: Floats,
        moments: tuple[Floats, Floats, Floats],
        beta: float,
        prediction: Prediction,
        discount: float,
    ) -> None:
        """`terms` has each weight's place among the prior `variances`; the curve's is 0."""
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

    def maximum_log_likelihood_objective(self, data: RegressionData) -> tf.Tensor:
        return self.elbo(data)

    def elbo(self, data: RegressionData) -> tf.Tensor:
        """Return the expected log-likelihood, scaled up to any `num_data` rows,
        minus the KL term.
        """
        X, Y = data
        features = self.features(X)
        mean, (factors, variance) = (
            self._latent(features, self.beta, self._weights()),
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
        features = self.features(Xnew)
        factors, variance = self._spread(features)
        mean = self._latent(features, self.beta, self._weights())
        return tf.transpose(mean), tf.transpose(tf.reduce_sum(factors**2, 0) + variance)

    def predict_f_samples(self, Xnew: InputData, num_samples: int | None = None) -> tf.Tensor:
        """Return draws of shape [num_samples, N, K], in each of which all rows share
        their weights.
        """
        features, deviations = self.features(Xnew), self.q_deviations
        weights = self._scales()[:, None] * draw_weights(self, deviations, num_samples or 1)
        draws = self.beta * features.trend + features.offset + self._times(features, weights)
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
        latent = tf.transpose(self._latent(self.features(Xnew), theta[0], theta[1:]))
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

    def _scales(self) -> tf.Tensor:
        return tf.gather(tf.sqrt(self.prior_variances), self.terms)

    def _weights(self) -> tf.Tensor:
        return self._scales() * self.q_mu[:, 0]

    def _latent(self, features: RowFeatures, beta: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        return beta * features.trend + features.offset + self._times(features, weights[:, None])[0]

    def _times(self, features: RowFeatures, weights: tf.Tensor) -> tf.Tensor:
        """Return [P, K, N] values for P columns of weights, which may stop before those of the
        classes.
        """
        n_shared = sum(size for _, size in self.features.shared)
        values = tf.einsum("skn,sp->pkn", features.shared, weights[:n_shared])
        if weights.shape[0] == n_shared:
            return values
        per_class = tf.reshape(
            weights[n_shared:], [self.likelihood.num_classes, -1, weights.shape[1]]
        )
        return values + tf.einsum("kwn,kwp->pkn", features.own, per_class)

    def _spread(self, features: RowFeatures) -> tuple[tf.Tensor, tf.Tensor]:
        """Return [P, K, N] factors of a row's covariance, and the [K, N] variance
        that adds to it.
        """
        scales, n_dense = self._scales(), self.q_sqrt.shape[-1]
        variance = features.residual * self.prior_variances[0]
        if self.q_deviations is not None:
            per_class = tf.reshape(
                scales[n_dense:] * self.q_deviations, [self.likelihood.num_classes, -1]
            )
            variance += tf.einsum("kwn,kw->kn", features.own**2, per_class**2)
        return self._times(features, scales[:n_dense, None] * self.q_sqrt[0]), variance
