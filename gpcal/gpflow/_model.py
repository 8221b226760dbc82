"""The sparse variational GP with one latent function for all classes."""

from collections.abc import Callable
from typing import Any

import gpflow
import tensorflow as tf
from check_shapes import check_shapes, inherit_check_shapes
from gpflow.base import InputData, MeanAndVariance, RegressionData, TensorType
from gpflow.conditionals.util import sample_mvn

from gpcal.gpflow._likelihood import SoftmaxCategorical, column_indices


class SharedSVGP(gpflow.models.SVGP):
    """An SVGP on one dimension, applied to each of a row's K scores: f_k = g(score_k).

    Data is (scores [N, K], labels [N, 1]). `predict_f`, `predict_y` and `elbo` work on such rows;
    `predict_curve` and `posterior()` work on g itself.

    Parameters
    ----------
    kernel, likelihood, inducing_variable, **options
        As for `gpflow.models.SVGP`, with inducing inputs of shape [M, 1]. Give `num_data` to train
        on minibatches.
    transform : callable, optional
        Maps the [N, K] scores to g's [N, K] inputs.
    """

    q_sqrt: gpflow.Parameter
    origin: Any = None  # the calibrator whose `to_gpflow` made it, for `from_gpflow`

    def __init__(
        self,
        kernel: gpflow.kernels.Kernel,
        likelihood: SoftmaxCategorical,
        inducing_variable: gpflow.inducing_variables.InducingVariables | TensorType,
        *,
        transform: Callable[[tf.Tensor], tf.Tensor] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(kernel, likelihood, inducing_variable, num_latent_gps=1, **options)
        self.transform = transform

    def predict_curve(self, inputs: InputData, full_cov: bool = False) -> MeanAndVariance:
        """Evaluate the latent function g itself.

        Parameters
        ----------
        inputs : tensor of shape [batch..., N, 1]
            Where to evaluate it.
        full_cov : bool
            Whether to return the covariance between the inputs.

        Returns
        -------
        mean, variance : tensor
            As from `gpflow.models.SVGP.predict_f`.
        """
        if not full_cov or len(self.q_sqrt.shape) == 3:
            return super().predict_f(inputs, full_cov=full_cov)
        # GPflow misreads a diagonal q(u) on batched inputs, so hand it over as a matrix.
        mean, covariance = gpflow.conditionals.conditional(
            inputs,
            self.inducing_variable,
            self.kernel,
            self.q_mu,
            q_sqrt=tf.linalg.diag(tf.transpose(self.q_sqrt)),
            full_cov=True,
            white=self.whiten,
        )
        return mean + self.mean_function(inputs), covariance

    @inherit_check_shapes
    def predict_f(
        self, Xnew: InputData, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        """Evaluate g at every score.

        Parameters
        ----------
        Xnew : tensor of shape [N, K]
            The scores.
        full_cov : bool
            Must be False: covariances between rows are not computed.
        full_output_cov : bool
            Whether to return the covariance between a row's classes.

        Returns
        -------
        mean, variance : tensor
            Of shape [N, K], or [N, K, K] for the covariance.
        """
        gpflow.utilities.assert_params_false(self.predict_f, full_cov=full_cov)
        inputs = self._inputs(Xnew)
        if full_output_cov:
            mean, covariance = self.predict_curve(inputs[..., None], full_cov=True)
            return mean[..., 0], covariance[:, 0]
        mean, variance = self.predict_curve(tf.reshape(inputs, [-1, 1]))
        return tf.reshape(mean, tf.shape(inputs)), tf.reshape(variance, tf.shape(inputs))

    def predict_f_samples(
        self,
        Xnew: InputData,
        num_samples: int | None = None,
        full_cov: bool = True,
        full_output_cov: bool = False,
    ) -> tf.Tensor:
        """Draw from the posterior of g at every score.

        Parameters
        ----------
        Xnew : tensor of shape [N, K]
            The scores.
        num_samples : int, optional
            The number of draws; by default one, without an axis of draws.
        full_cov : bool
            Whether all the scores read one function in each draw. That costs (N·K)³.
        full_output_cov : bool
            Otherwise, whether at least the scores of a row do.

        Returns
        -------
        tensor of shape [num_samples, N, K] or [N, K]
            The draws.
        """
        inputs = self._inputs(Xnew)
        if full_cov:
            mean, covariance = self.predict_curve(tf.reshape(inputs, [-1, 1]), full_cov=True)
            mean = tf.transpose(mean)
        else:
            mean, covariance = self.predict_f(Xnew, full_output_cov=full_output_cov)
        draws = sample_mvn(mean, covariance, full_cov or full_output_cov, num_samples or 1)
        draws = tf.reshape(draws, tf.concat([[-1], tf.shape(inputs)], 0))
        return draws[0] if num_samples is None else draws

    @check_shapes("return: []")
    def elbo(self, data: RegressionData) -> tf.Tensor:
        """The expected log-likelihood, scaled up to `num_data` rows, minus KL[q(u) ‖ p(u)].

        Parameters
        ----------
        data : pair of tensors
            Scores [N, K] and column indices [N, 1].

        Returns
        -------
        scalar tensor
            The bound.
        """
        if self.likelihood.covariance == "diagonal":
            return super().elbo(data)
        X, Y = data
        mean, covariance = self.predict_f(X, full_output_cov=True)
        expectations = self.likelihood.full_variational_expectations(mean, covariance, Y)
        n_rows = tf.shape(X)[0] if self.num_data is None else self.num_data
        return tf.reduce_mean(expectations) * tf.cast(n_rows, mean.dtype) - self.prior_kl()

    @inherit_check_shapes
    def predict_y(
        self, Xnew: InputData, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        """Predict by averaging the softmax over draws of f.

        Parameters
        ----------
        Xnew : tensor of shape [N, K]
            The scores.
        full_cov : bool
            Must be False: covariances between rows are not computed.
        full_output_cov : bool
            Must be False.

        Returns
        -------
        mean, variance : tensor of shape [N, K]
            The class probabilities, and the variance of each class's indicator.
        """
        if self.likelihood.covariance == "diagonal" or full_cov or full_output_cov:
            return super().predict_y(Xnew, full_cov, full_output_cov)
        p = self._correlated_probabilities(Xnew)
        return p, p * (1 - p)

    @inherit_check_shapes
    def predict_log_density(
        self, data: RegressionData, full_cov: bool = False, full_output_cov: bool = False
    ) -> tf.Tensor:
        """The log of `predict_y`'s probability for each row's label.

        Parameters
        ----------
        data : pair of tensors
            Scores [N, K] and column indices [N, 1].
        full_cov : bool
            Must be False: covariances between rows are not computed.
        full_output_cov : bool
            Must be False.

        Returns
        -------
        tensor of shape [N]
            The log-probabilities.
        """
        X, Y = data
        p, _ = self.predict_y(X, full_cov, full_output_cov)
        return tf.math.log(tf.gather(p, column_indices(Y), batch_dims=1))

    def _inputs(self, scores: InputData) -> tf.Tensor:
        inputs = tf.cast(tf.convert_to_tensor(scores, dtype_hint=tf.float64), self.q_mu.dtype)
        return inputs if self.transform is None else self.transform(inputs)

    def _correlated_probabilities(self, Xnew: InputData) -> tf.Tensor:
        samples = self.likelihood.full_samples(*self.predict_f(Xnew, full_output_cov=True))
        return tf.reduce_mean(self.likelihood.conditional_mean(samples, samples), axis=0)


def free_covariance(model: SharedSVGP) -> None:
    """Hold a diagonal q(u) as a full matrix."""
    if len(model.q_sqrt.shape) == 2:
        factor, lower = tf.linalg.diag(tf.transpose(model.q_sqrt)), gpflow.utilities.triangular()
        model.q_sqrt = gpflow.Parameter(factor, transform=lower)
