"""What vector and matrix scaling share: an affine map of the log-probabilities, and its fit.

With x the log-probabilities over the best temperature, the new logits are x + W·x + b. So zeros
mean temperature scaling. W is a matrix, or a column that stands for a diagonal one.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, cg

from gpcal._numerics.blocks import single_blas_thread
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.repeats import discount
from gpcal._numerics.rows import exact_rows
from gpcal._numerics.softmax import softmax
from gpcal._numerics.temperature import fit_log_beta, is_separable, temperature_prior
from gpcal._utils.types import Floats, Integers, Record, RowIndex
from gpcal.baselines._logit_scaling import LogitScaling

LOWEST = -100.0  # W reads no x below this, so a masked class stays masked
RIDGE = 0.01  # on every parameter; it keeps them finite where a class is absent or always right


class Tempered(NamedTuple):
    """Calibration rows after temperature scaling."""

    x: Floats  # (K, n)
    labels: Integers
    weights: Floats  # in independent rows
    beta: float

    @classmethod
    def of(cls, scores: Scores, labels: Integers, weights: Floats) -> Self:
        weights = weights / discount(scores, labels, weights)
        blocks = exact_rows(scores, labels, weights)
        prior = temperature_prior(is_separable(blocks))
        beta = float(np.exp(fit_log_beta(blocks, prior, tolerance=1e-9)))
        # A temperature that erased the scores would leave nothing for W to work with.
        if (margin := np.average(scores.leads(labels)[1], weights=weights)) > 0:
            beta = max(beta, 0.2 / float(margin))
        return cls(_tempered(scores.shifted_logits().astype(float), beta), labels, weights, beta)

    def take(self, rows: RowIndex) -> "Tempered":
        return Tempered(self.x[:, rows], self.labels[rows], self.weights[rows], self.beta)

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        """θ is W with b as a last column."""
        inputs, at_label = np.maximum(self.x, LOWEST), (self.labels, np.arange(len(self.labels)))
        latent = self.x + _affine(theta, inputs)
        error, log_total = softmax(latent)
        error[at_label] -= 1
        loss = self.weights @ (log_total - latent[at_label])
        return loss, _pull_back(error * self.weights, inputs, theta)

    @single_blas_thread()
    def fit(self, precisions: Floats, start: Floats | None = None, rough: bool = False) -> Floats:
        """The θ that minimises the loss plus Σ precision·θ² / 2."""
        precisions, inputs = precisions + RIDGE, np.maximum(self.x, LOWEST)
        start = np.zeros_like(precisions) if start is None else start
        p = softmax(self.x + _affine(start, inputs))[0]
        basis = _whitening(p * (1 - p) * self.weights, inputs, precisions)

        def step_of(flat: Floats) -> Any:
            return np.einsum("kji,kj->ki", basis, flat.reshape(precisions.shape))

        def whitened(gradient: Floats) -> Any:
            return np.einsum("kij,kj->ki", basis, gradient).ravel()

        def objective(flat: Floats) -> tuple[float, Any]:
            theta = start + step_of(flat)
            loss, gradient = self.loss_and_gradient(theta)
            pull = precisions * theta
            return loss + np.sum(pull * theta) / 2, whitened(gradient + pull)

        def times_hessian(flat: Floats) -> Any:
            change = p * _affine(step := step_of(flat), inputs)
            change = self.weights * (change - p * change.sum(axis=0))
            return whitened(_pull_back(change, inputs, step) + precisions * step)

        flat = np.zeros(precisions.size)
        options = {"ftol": 1e-8 if rough else 1e-10, "gtol": 1e-8, "maxiter": 2000, "maxcor": 20}
        flat = minimize(objective, flat, jac=True, method="L-BFGS-B", options=options).x
        # The loss is too flat to guide the last digits, which Newton's steps find by the gradient.
        for _ in range(0 if rough else 10):
            p, (loss, gradient) = (
                softmax(self.x + _affine(start + step_of(flat), inputs))[0],
                objective(flat),
            )
            hessian = LinearOperator((flat.size, flat.size), times_hessian, dtype=float)
            better = flat - cg(hessian, gradient, atol=1e-10, maxiter=500)[0]
            if np.array_equal(better, flat) or not objective(better)[0] <= loss * (1 + 1e-12):
                break
            flat = better
        return start + step_of(flat)


@dataclass(frozen=True)
class AffineMap(Record):
    beta: float
    theta: Floats


class AffineScaling(LogitScaling):
    _private_state = ("_map",)
    _map: AffineMap

    def _scale(self, shifted: Any) -> Any:
        x, theta = _tempered(shifted, self._map.beta), self._map.theta
        latent = x + _affine(theta, np.maximum(x, LOWEST))
        return latent - latent.max(axis=0)


def _tempered(shifted: Any, beta: float) -> Any:
    """β times the log-probabilities."""
    return beta * (shifted - np.log(np.exp(shifted).sum(axis=0)))


def _affine(theta: Floats, inputs: Any) -> Any:
    slopes, offsets = theta[:, :-1], theta[:, -1:]
    return (slopes * inputs if slopes.shape[1] == 1 else slopes @ inputs) + offsets


def _pull_back(values: Floats, inputs: Floats, like: Floats) -> Floats:
    """The transpose of `_affine`, for a θ shaped like `like`."""
    slopes = np.einsum("kn,kn->k", values, inputs) if like.shape[1] == 2 else values @ inputs.T
    return np.column_stack([slopes, values.sum(axis=1)])


def _whitening(mass: Floats, inputs: Floats, precisions: Floats) -> Floats:
    """For each class, the inverse Cholesky factor of the Hessian in its own row of θ."""
    hessians, ones = [], np.ones(inputs.shape[1])
    for k, precision in enumerate(precisions):
        features = np.vstack([inputs[k] if len(precision) == 2 else inputs, ones]) * np.sqrt(
            mass[k]
        )
        hessian = features @ features.T
        hessians.append(hessian + np.diag(precision + 1e-10 * hessian.diagonal()))
    return np.linalg.inv(np.linalg.cholesky(hessians))


class VectorScaling(AffineScaling):
    """softmax(a·log p + b), with a slope and an offset for each class (Guo et al., 2017).

    It maximises the likelihood, but for a slight pull towards temperature scaling that keeps the
    parameters finite. It reads log-probabilities, so shifting a row's logits changes nothing.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.
    """

    def _fit(self, scores: Scores, labels: Integers, weights: Floats) -> None:
        rows = Tempered.of(scores, labels, weights)
        self._map = AffineMap(rows.beta, rows.fit(np.zeros((scores.n_classes, 2))))
