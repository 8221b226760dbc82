"""The negative log-likelihood of the calibration rows, with its first two derivatives in θ.

With φ_k = ∂f_k/∂θ and p = softmax(f), a row adds Σ_k (p_k − y_k) φ_k to the gradient and the
covariance of φ under p to the curvature.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from gpcal._numerics.rows import Rows
from gpcal._numerics.softmax import softmax
from gpcal._utils.types import Floats, Integers
from gpcal.gp._class_curvature import class_curvature
from gpcal.gp._model import Inputs, Model, centred

CACHED_BLOCKS = 8  # the rest recompute their inputs on each pass, which keeps memory small


class Curvature(NamedTuple):
    """A matrix that is dense in its leading parameters and diagonal in the rest."""

    dense: Floats
    diagonal: Floats
    unexplained: float  # Σ p(1 − p)·residual: the curvature that meets h between inducing points

    def rescaled(self, factor: float) -> "Curvature":
        """The same curvature in f after β is multiplied by `factor`, since ∂f/∂log β = β·lp."""
        dense = self.dense.copy()
        dense[0] *= factor
        dense[:, 0] *= factor
        return self._replace(dense=dense)


class Loss(Protocol):
    """What the solver needs of the data."""

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]: ...

    def curvature(self, theta: Floats) -> Curvature: ...


class Likelihood:
    """The likelihood of `blocks` under `model`, given the log-odds of each block."""

    def __init__(
        self, model: Model, blocks: list[Rows], log_odds: list[tuple[Floats, Floats]]
    ) -> None:
        self.model, self.blocks, self.log_odds = model, blocks, log_odds
        self._first_inputs = [self._inputs(i) for i in range(min(len(blocks), CACHED_BLOCKS))]
        # Work space for the features, because fresh pages cost as much as the arithmetic on them.
        self._shared_space = np.empty(blocks[0].shifted.size * model.n_shared)

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        model, n_nodes = self.model, len(self.model.curve.residual)
        loss, gradient, at_nodes = 0.0, np.zeros_like(theta), np.zeros(n_nodes)
        for rows, inputs, error, row_loss in self._evaluate(theta):
            loss += float(rows.weights @ row_loss)
            error[rows.at_label] -= 1
            error *= rows.weights
            gradient[0] += np.einsum("jm,jm->", error, inputs.shifted)
            node = inputs.node.ravel()
            upper = np.bincount(node, (error * inputs.fraction).ravel(), n_nodes)
            at_nodes += np.bincount(node, error.ravel(), n_nodes) - upper
            at_nodes[1:] += upper[:-1]
            if model.classwise:
                gradient[model.n_shared :] += self._class_gradient(
                    error, inputs, rows.class_indices
                )
        gradient[0] *= np.exp(theta[0])
        gradient[1 : model.n_shared] = model.curve.basis @ at_nodes
        return loss, gradient

    def curvature(self, theta: Floats) -> Curvature:
        """The Hessian in f carried over to θ, reading the curve's basis at the nearest node.

        For pooled rows it is diagonal in the class terms.
        """
        model, n_shared = self.model, self.model.n_shared
        if model.n_classes == 2:
            return self._binary_curvature(theta)
        pooled = self.blocks[0].class_indices is not None
        by_class = None if pooled or not model.classwise else class_curvature(model)
        dense, diagonal = np.zeros((n_shared, n_shared)), np.zeros((len(theta) - n_shared) * pooled)
        unexplained = 0.0
        for rows, inputs, p, _ in self._evaluate(theta):
            nearest = inputs.node + (inputs.fraction > 0.5)
            shared = self._shared_space[: p.size * n_shared].reshape(n_shared, *p.shape)
            model.curve.basis.take(nearest, axis=1, out=shared[1:], mode="clip")
            np.multiply(inputs.shifted, np.exp(theta[0]), out=shared[0])
            shared -= np.einsum("jm,sjm->sm", p, shared)[:, None]
            root_mass = np.sqrt(p * rows.weights)
            shared *= root_mass
            flat = shared.reshape(n_shared, -1)
            dense += flat @ flat.T

            variance = p * (1 - p) * rows.weights
            unexplained += np.einsum("jm,jm->", variance, model.curve.residual.take(nearest))
            if by_class is not None:
                shared *= root_mass
                by_class.add(inputs, p, rows.weights, shared)
            elif model.classwise and rows.class_indices is not None:
                diagonal += self._sum_by_class(
                    rows.class_indices, variance, variance * inputs.own**2
                )
        if by_class is not None:
            mixed, among = by_class.blocks()
            dense = np.vstack([np.hstack([dense, mixed.T]), np.hstack([mixed, among])])
        return Curvature(dense, diagonal, unexplained)

    def _binary_curvature(self, theta: Floats) -> Curvature:
        """With two classes a row adds p₀·p₁·ddᵀ, for the one vector d = φ₁ − φ₀."""
        curve, n_shared = self.model.curve, self.model.n_shared
        dense, unexplained = np.zeros((len(theta), len(theta))), 0.0
        table = np.zeros((len(curve.residual), len(theta)))
        table[:, 1:n_shared] = curve.basis.T
        for rows, inputs, p, _ in self._evaluate(theta):
            nearest, mass = inputs.node + (inputs.fraction > 0.5), p[0] * p[1] * rows.weights
            d = table.take(nearest[1], axis=0)
            d -= table.take(nearest[0], axis=0)
            d[:, 0] = np.exp(theta[0]) * (inputs.shifted[1] - inputs.shifted[0])
            if self.model.classwise:
                d[:, -4], d[:, -3], d[:, -2], d[:, -1] = -1, -inputs.own[0], 1, inputs.own[1]
            d *= np.sqrt(mass)[:, None]
            dense += d.T @ d
            unexplained += (curve.residual.take(nearest) @ mass).sum()
        return Curvature(dense, np.empty(0), unexplained)

    def _inputs(self, block: int) -> Inputs:
        shifted, (log_odds, shift) = self.blocks[block].shifted, self.log_odds[block]
        return self.model.inputs(np.asarray(shifted, float), np.asarray(log_odds, float), shift)

    def _evaluate(self, theta: Floats) -> Iterator[tuple[Rows, Inputs, Floats, Floats]]:
        """Each block with its inputs, probabilities and loss per row."""
        function = self.model.function(theta)
        for i, rows in enumerate(self.blocks):
            inputs = self._first_inputs[i] if i < CACHED_BLOCKS else self._inputs(i)
            latent = function(inputs, rows.class_indices)
            p, log_total = softmax(latent, rows.counts)
            yield rows, inputs, p, log_total - latent[rows.at_label]

    def _class_gradient(
        self, error: Floats, inputs: Inputs, class_indices: Integers | None
    ) -> Floats:
        if class_indices is not None:
            return self._sum_by_class(class_indices, error, error * inputs.own)
        parts = (
            error.sum(axis=1),
            np.einsum("km,km->k", error, inputs.own),
            centred(inputs.cross @ error.T, len(error)).T,
        )
        return np.column_stack(parts).ravel()

    def _sum_by_class(
        self, class_indices: Integers, for_offset: Floats, for_slope: Floats
    ) -> Floats:
        sums = [
            np.bincount(
                class_indices.ravel(),
                values[: len(class_indices)].ravel(),
                self.model.n_classes + 1,
            )
            for values in (for_offset, for_slope)
        ]
        return np.column_stack(sums)[:-1].ravel().astype(float, copy=False)
