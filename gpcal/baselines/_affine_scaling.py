"""What vector and matrix scaling share: an affine map of the log-probabilities, and its fit.

With x the log-probabilities over the best temperature, the new logits are x + W·x + b. So zeros
mean temperature scaling. W is a matrix, or a column that stands for a diagonal one.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from gpcal._data.dataset import Dataset
from gpcal._fits.scalings import LOWEST_INPUT, AffineMap, affine, tempered
from gpcal._numerics.blocks import single_blas_thread
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.repeats import discount
from gpcal._numerics.rows import exact_rows
from gpcal._numerics.softmax import softmax
from gpcal._numerics.temperature import fit_log_beta, is_separable, temperature_prior
from gpcal._utils.types import Floats, Integers, RowIndex
from gpcal.baselines._base import Baseline

RIDGE = 0.01  # on every parameter; it keeps them finite where a class is absent or always right
TOLERANCE, ROUGH_TOLERANCE = 1e-17, 1e-6  # on the gain that a step promises, as a share of the loss
CG_TOLERANCE, MOST_STEPS = 0.1, 200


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
        return cls(
            tempered(scores.shifted_logits().astype(float, order="C"), beta), labels, weights, beta
        )

    def take(self, rows: RowIndex) -> "Tempered":
        return Tempered(
            np.ascontiguousarray(self.x[:, rows]), self.labels[rows], self.weights[rows], self.beta
        )

    def loss(self, theta: Floats) -> float:
        return self._evaluate(theta, np.maximum(self.x, LOWEST_INPUT))[0]

    @single_blas_thread()
    def fit(self, precisions: Floats, start: Floats | None = None, rough: bool = False) -> Floats:
        """Return the θ that minimises the loss plus Σ precision·θ² / 2, by Newton's method."""
        precisions, inputs = precisions + RIDGE, np.maximum(self.x, LOWEST_INPUT)
        theta = np.zeros_like(precisions) if start is None else start

        def objective(theta: Floats) -> tuple[float, Floats]:
            loss, p = self._evaluate(theta, inputs)
            return loss + np.sum(precisions * theta**2) / 2, p

        current, p = objective(theta)
        for _ in range(MOST_STEPS):
            error = p * self.weights
            error[self.labels, np.arange(len(self.labels))] -= self.weights
            gradient = _pull_back(error, inputs, theta) + precisions * theta
            step = -_newton_step(gradient, p, self.weights, inputs, precisions)
            decrement = -np.sum(step * gradient)
            if decrement < (ROUGH_TOLERANCE if rough else TOLERANCE) * (1 + current):
                return theta + step
            for size in 0.5 ** np.arange(50):
                lower, p = objective(theta + size * step)
                if lower <= current - 1e-4 * size * decrement + 1e-13 * current:
                    break
            else:
                break
            theta, current = theta + size * step, lower
        return theta

    def _evaluate(self, theta: Floats, inputs: Floats) -> tuple[float, Floats]:
        """Return the loss and the probabilities. θ is W with b as a last column."""
        latent = affine(theta, inputs)
        latent += self.x
        p, log_total = softmax(latent)
        return self.weights @ (log_total - latent[self.labels, np.arange(len(self.labels))]), p


def _newton_step(
    gradient: Floats, p: Floats, weights: Floats, inputs: Floats, precisions: Floats
) -> Floats:
    """Return H⁻¹·gradient by conjugate gradients, preconditioned by each class's own block of H."""
    mass = p * weights
    inverses = np.linalg.inv(_own_blocks(mass * (1 - p), inputs, precisions))

    def times_hessian(flat: Floats) -> Floats:
        change = affine(step := flat.reshape(gradient.shape), inputs)
        change -= np.einsum("kn,kn->n", p, change)
        change *= mass
        return (_pull_back(change, inputs, step) + precisions * step).ravel()

    def precondition(flat: Floats) -> Floats:
        return (inverses @ flat.reshape(*gradient.shape, 1)).ravel()

    hessian, inverse = (
        LinearOperator((gradient.size,) * 2, own, dtype=float)
        for own in (times_hessian, precondition)
    )
    step = cg(hessian, gradient.ravel(), M=inverse, rtol=CG_TOLERANCE, maxiter=200)[0]
    return step.reshape(gradient.shape)


def _pull_back(values: Floats, inputs: Floats, like: Floats) -> Floats:
    """Return the transpose of `affine`, for a θ shaped like `like`."""
    slopes = np.einsum("kn,kn->k", values, inputs) if like.shape[1] == 2 else values @ inputs.T
    return np.column_stack([slopes, values.sum(axis=1)])


def _own_blocks(mass: Floats, inputs: Floats, precisions: Floats) -> Floats:
    """Return each class's Hessian in its own row of θ."""
    n_classes, width = precisions.shape
    blocks, each = np.empty((n_classes, width, width)), np.arange(width)
    blocks[:, -1] = blocks[:, :, -1] = _pull_back(mass, inputs, precisions)
    if width == 2:
        blocks[:, 0, 0] = np.einsum("kn,kn,kn->k", mass, inputs, inputs)
    else:
        for block, of_class in zip(blocks, mass, strict=True):
            features = inputs * np.sqrt(of_class)
            block[:-1, :-1] = features @ features.T
    blocks[:, each, each] += precisions + 1e-10 * blocks[:, each, each]
    return blocks


class VectorScaling(Baseline):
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

    def _fit_common_map(self, rows: Dataset) -> AffineMap:
        scaled = Tempered.of(*rows.arrays)
        return AffineMap(scaled.beta, scaled.fit(np.zeros((rows.scores.n_classes, 2))))
