"""The negative log-likelihood of the calibration rows, with its first two derivatives in θ.

With φ_k = ∂f_k/∂θ and p = softmax(f), a row adds Σ_k (p_k − y_k) φ_k to the gradient and the
covariance of φ under p to the curvature.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from gpcal._arrays import Floats, Integers
from gpcal._rows import Rows
from gpcal._softmax import softmax
from gpcal.gp._model import Inputs, Model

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
    """The likelihood of `blocks` under `model`; `odds` holds the `log_odds` of each block."""

    def __init__(self, model: Model, blocks: list[Rows], odds: list[tuple[Floats, Floats]]) -> None:
        self.model, self.blocks, self.odds = model, blocks, odds
        self._first_inputs = [self._inputs(i) for i in range(min(len(blocks), CACHED_BLOCKS))]
        # Work space for the features, because fresh pages cost as much as the arithmetic on them.
        entries, n_cross = blocks[0].gaps.size, len(self._first_inputs[0].cross)
        self._shared_space = np.empty(entries * model.n_shared)
        self._class_space = np.empty(entries * (2 + n_cross))

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        model, n_nodes = self.model, len(self.model.curve.residual)
        loss, gradient, at_nodes = 0.0, np.zeros_like(theta), np.zeros(n_nodes)
        for rows, inputs, error, row_loss in self._evaluate(theta):
            loss += float(rows.weights @ row_loss)
            error[rows.at_label] -= 1
            error *= rows.weights
            gradient[0] += np.einsum("jm,jm->", error, inputs.gaps)
            node = inputs.node.ravel()
            upper = np.bincount(node, (error * inputs.fraction).ravel(), n_nodes)
            at_nodes += np.bincount(node, error.ravel(), n_nodes) - upper
            at_nodes[1:] += upper[:-1]
            if model.classwise:
                gradient[model.n_shared :] += self._class_gradient(error, inputs, rows.owners)
        gradient[0] *= np.exp(theta[0])
        gradient[1 : model.n_shared] = model.curve.basis @ at_nodes
        return loss, gradient

    def curvature(self, theta: Floats) -> Curvature:
        """The Hessian in f carried over to θ, reading the curve's basis at the nearest node.

        For pooled rows it is diagonal in the class terms.
        """
        model, n_shared = self.model, self.model.n_shared
        n_dense = len(theta) if self.blocks[0].owners is None else n_shared
        dense, diagonal = np.zeros((n_dense, n_dense)), np.zeros(len(theta) - n_dense)
        table = np.zeros((len(model.curve.residual), n_shared))
        table[:, 1:] = model.curve.basis.T
        unexplained = 0.0
        for rows, inputs, p, _ in self._evaluate(theta):
            nearest = inputs.node + (inputs.fraction > 0.5)
            shared = self._shared_space[: p.size * n_shared].reshape(*p.shape, n_shared)
            table.take(nearest, axis=0, out=shared, mode="clip")
            np.multiply(inputs.gaps, np.exp(theta[0]), out=shared[..., 0])
            shared -= (p.T[:, None] @ shared.transpose(1, 0, 2))[:, 0]
            root_mass = np.sqrt(p * rows.weights)
            shared *= root_mass[..., None]
            flat = shared.reshape(-1, n_shared)
            dense[:n_shared, :n_shared] += flat.T @ flat

            variance = p * (1 - p) * rows.weights
            unexplained += np.einsum("jm,jm->", variance, model.curve.residual[nearest])
            if model.classwise and rows.owners is None:
                self._add_class_blocks(dense, shared, inputs, root_mass, np.sqrt(p))
            elif model.classwise and rows.owners is not None:
                diagonal += self._sum_by_owner(rows.owners, variance, variance * inputs.own**2)
        return Curvature(dense, diagonal, unexplained)

    def _inputs(self, block: int) -> Inputs:
        gaps, (odds, shift) = self.blocks[block].gaps, self.odds[block]
        return self.model.inputs(np.asarray(gaps, float), np.asarray(odds, float), shift)

    def _evaluate(self, theta: Floats) -> Iterator[tuple[Rows, Inputs, Floats, Floats]]:
        """Each block with its inputs, probabilities and loss per row."""
        for i, rows in enumerate(self.blocks):
            inputs = self._first_inputs[i] if i < CACHED_BLOCKS else self._inputs(i)
            latent = self.model.latent(inputs, theta, rows.owners)
            p, log_total = softmax(latent, rows.counts)
            yield rows, inputs, p, log_total - latent[rows.at_label]

    def _class_gradient(self, error: Floats, inputs: Inputs, owners: Integers | None) -> Floats:
        if owners is not None:
            return self._sum_by_owner(owners, error, error * inputs.own)
        parts = error.sum(axis=1), np.einsum("km,km->k", error, inputs.own), error @ inputs.cross.T
        return np.column_stack(parts).ravel()

    def _sum_by_owner(self, owners: Integers, for_offset: Floats, for_slope: Floats) -> Floats:
        sums = [
            np.bincount(owners.ravel(), values[: len(owners)].ravel(), self.model.n_classes + 1)
            for values in (for_offset, for_slope)
        ]
        return np.column_stack(sums)[:-1].ravel().astype(float, copy=False)

    def _add_class_blocks(
        self, dense: Floats, shared: Floats, inputs: Inputs, root_mass: Floats, root_p: Floats
    ) -> None:
        """Add the class terms' rows and columns. `shared` is centred and scaled by `root_mass`."""
        n_classes, n_rows, n_shared = shared.shape
        width = 2 + len(inputs.cross)
        own = self._class_space[: root_mass.size * width].reshape(n_classes, width, n_rows)
        own[:, 0] = root_mass
        np.multiply(root_mass, inputs.own, out=own[:, 1])
        np.einsum("km,cm->kcm", root_mass, inputs.cross, out=own[:, 2:])

        mixed = (own @ shared).reshape(-1, n_shared)
        dense[n_shared:, :n_shared] += mixed
        dense[:n_shared, n_shared:] += mixed.T
        for k, block in enumerate(own @ own.transpose(0, 2, 1)):
            run = slice(n_shared + k * width, n_shared + (k + 1) * width)
            dense[run, run] += block
        own *= root_p[:, None]
        means = own.reshape(-1, n_rows)
        dense[n_shared:, n_shared:] -= means @ means.T
