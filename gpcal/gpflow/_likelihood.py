"""The softmax-categorical likelihood."""

from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from check_shapes import check_shapes, inherit_check_shapes
from gpflow.base import MeanAndVariance, TensorType
from numpy.typing import ArrayLike

from gpcal._data.arguments import check_choice, check_count

ONE_HOT = "Y must hold column indices, not one-hot rows. Pass Y.argmax(axis=1)[:, None]."


def column_indices(Y: TensorType) -> tf.Tensor:
    """Return the labels in Y. One-hot rows of two classes would pass for labels with
    weights of 0.
    """
    Y = tf.convert_to_tensor(Y)
    if (Y.shape[1] or 0) > 2:
        raise ValueError(ONE_HOT)
    if Y.shape[1] == 2:
        first, second = tf.unstack(tf.cast(Y, tf.float64), axis=1)
        is_one_hot = tf.reduce_all(first + second == 1) & tf.reduce_any(second == 0)
        if tf.executing_eagerly() and is_one_hot:
            raise ValueError(ONE_HOT)
        tf.debugging.Assert(~is_one_hot, [ONE_HOT])
    return tf.cast(Y[:, 0], tf.int32)


class SoftmaxCategorical(gpflow.likelihoods.Softmax):
    """y ~ Categorical(softmax(f)), with a deterministic bound and repeatable predictions.

    With p the softmax of a row's mean and C its covariance, the bound uses

        E[log softmax(f)_y] ≈ log p_y − ½ (Σ_k p_k C_kk − pᵀ C p).

    Y is [N, 1] with each row's column index, or [N, 2] with a weight for the bound beside it.

    Parameters
    ----------
    n_classes : int
        Columns of the scores.
    covariance : {"diagonal", "full"}
        How much of C the model hands over. "full" costs K² per row.
    n_draws, seed : int
        Predictions average over draws that all rows and calls share.
    counts : array-like of shape (n_classes,), optional
        How many classes each column stands for, if small scores were pooled.
    """

    def __init__(
        self,
        n_classes: int,
        *,
        covariance: str = "diagonal",
        n_draws: int = 100,
        seed: int = 0,
        counts: ArrayLike | None = None,
    ) -> None:
        super().__init__(check_count("n_classes", n_classes, minimum=2))
        self.covariance = check_choice("covariance", covariance, ("diagonal", "full"))
        self.num_monte_carlo_points = check_count("n_draws", n_draws)
        self.seed = seed
        self.counts = np.asarray(1 if counts is None else counts, gpflow.default_float())

    @check_shapes("Fmu: [N, K]", "Fcov: [N, K, K]", "Y: [N, .]", "return: [N]")
    def full_variational_expectations(
        self, Fmu: TensorType, Fcov: TensorType, Y: TensorType
    ) -> tf.Tensor:
        """`variational_expectations` for correlated classes.

        Parameters
        ----------
        Fmu : tensor of shape [N, K]
            The mean of f.
        Fcov : tensor of shape [N, K, K]
            The covariance of f in each row.
        Y : tensor of shape [N, 1] or [N, 2]
            Column indices, and optionally weights.

        Returns
        -------
        tensor of shape [N]
            Each row's expected log-likelihood.
        """
        p = self._conditional_mean(Fmu, Fmu)
        spread = tf.einsum("nk,nk->n", p, tf.linalg.diag_part(Fcov))
        return second_order(self, Fmu, spread - tf.einsum("nk,nkl,nl->n", p, Fcov, p), Y)

    @check_shapes("Fmu: [N, K]", "Fcov: [N, K, K]", "return: [S, N, K]")
    def full_samples(self, Fmu: TensorType, Fcov: TensorType) -> tf.Tensor:
        """Draws of f for correlated classes. Equal scores make C singular, hence no Cholesky.

        Parameters
        ----------
        Fmu : tensor of shape [N, K]
            The mean of f.
        Fcov : tensor of shape [N, K, K]
            The covariance of f in each row.

        Returns
        -------
        tensor of shape [n_draws, N, K]
            The draws.
        """
        values, vectors = tf.linalg.eigh(Fcov)
        scaled = vectors * tf.sqrt(tf.maximum(values, 0))[:, None, :]
        return Fmu + tf.einsum("nkj,nlj,sl->snk", scaled, vectors, self._noise())

    @inherit_check_shapes
    def _variational_expectations(
        self, X: TensorType, Fmu: TensorType, Fvar: TensorType, Y: TensorType
    ) -> tf.Tensor:
        p = self._conditional_mean(X, Fmu)
        return second_order(self, Fmu, tf.reduce_sum(p * (1 - p / self.counts) * Fvar, -1), Y)

    @inherit_check_shapes
    def _log_prob(self, X: TensorType, F: TensorType, Y: TensorType) -> tf.Tensor:
        return super()._log_prob(X, F + np.log(self.counts), column_indices(Y)[:, None])

    @inherit_check_shapes
    def _conditional_mean(self, X: TensorType, F: TensorType) -> tf.Tensor:
        return tf.nn.softmax(F + np.log(self.counts))

    def _mc_quadrature(
        self, funcs: Any, Fmu: TensorType, Fvar: TensorType, logspace: bool = False, **Ys: Any
    ) -> MeanAndVariance:
        if Ys.get("epsilon") is None:
            Ys["epsilon"] = tf.tile(self._noise()[:, None], [1, tf.shape(Fmu)[0], 1])
        return super()._mc_quadrature(funcs, Fmu, Fvar, logspace, **Ys)

    def _noise(self) -> tf.Tensor:
        shape = self.num_monte_carlo_points, self.num_classes
        return tf.constant(np.random.default_rng(self.seed).normal(size=shape), self.counts.dtype)


def second_order(
    likelihood: SoftmaxCategorical, Fmu: TensorType, spread: tf.Tensor, Y: TensorType
) -> tf.Tensor:
    """Return the expected log-likelihood, given the latent values' `spread` under the softmax."""
    expectation = likelihood._log_prob(Fmu, Fmu, Y) - spread / 2
    return expectation * tf.cast(Y[:, 1], spread.dtype) if Y.shape[1] == 2 else expectation
