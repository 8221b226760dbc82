"""The negative log-likelihood of the calibration rows, with its first two derivatives in θ.

With φ_k = ∂f_k/∂θ and p = softmax(f), a row adds Σ_k (p_k − y_k) φ_k to the gradient and the
covariance of φ under p to the curvature.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from boltons.cacheutils import cachedproperty

from gpcal._numerics.rows import Rows
from gpcal._numerics.softmax import softmax
from gpcal._utils.types import Floats
from gpcal.gp.class_curvature import class_curvature
from gpcal.gp.model import Model, TermFeatures
from gpcal.gp.terms import Inputs

CACHED_BLOCKS = 32  # the rest recompute their features on each pass, which keeps memory small
TINY: dict[Any, float] = {np.float32: 2.0**-24, np.float64: 2.0**-400}


class Curvature(NamedTuple):
    """A matrix that is dense in its leading parameters and diagonal in the rest."""

    dense: Floats
    diagonal: Floats
    unexplained: float  # Σ p(1 − p)·residual: the curvature that meets h between inducing points
    times: Callable[[Floats], Floats] | None = None  # the whole matrix, if the diagonal is not all

    def product(self, vector: Floats) -> Floats:
        head, tail = np.split(vector, [len(self.dense)])
        return np.append(self.dense @ head, self.diagonal * tail)


class Loss(Protocol):
    """What the solver needs of the data."""

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]: ...

    def curvature(self, theta: Floats) -> Curvature: ...


class Likelihood:
    """The likelihood of `blocks` under `model`. Each block is computed in `precision`."""

    def __init__(self, model: Model, blocks: list[Rows], precision: Any = np.float64) -> None:
        self.model, self.blocks, self.precision = model, blocks, precision
        self._first_features = [self._features(rows) for rows in blocks[:CACHED_BLOCKS]]
        self._latest: Any = None, None  # θ and its curvature

    @cachedproperty
    def _space(self) -> Floats:
        """One buffer for the Jacobian of every block. Allocating it takes as long as filling it."""
        return np.empty(self.blocks[0].shifted.size * self.model.layout.n_shared, self.precision)

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        model, loss, gradient = self.model, 0.0, np.zeros_like(theta)
        parts = model.layout.split(gradient)
        for rows, features, error, row_loss in self._evaluate(theta):
            loss += float(rows.weights @ row_loss)
            error[rows.at_label] -= 1
            error *= rows.weights.astype(self.precision, copy=False)
            for term in model.terms:
                if rows.class_indices is not None and term.name in model.layout.per_class:
                    parts[term.name] += self._sum_by_class(rows, error * features[term.name])
                else:
                    parts[term.name] += term.gradient(error, features[term.name])
        return loss, gradient

    def curvature(self, theta: Floats) -> Curvature:
        """Return the Hessian in f carried over to θ. For pooled rows it is diagonal in the class
        terms.
        """
        if not np.array_equal(theta, self._latest[0]):
            compute = self._binary_curvature if self.model.n_classes == 2 else self._curvature
            self._latest = theta.copy(), compute(theta)
        return self._latest[1]

    def _curvature(self, theta: Floats) -> Curvature:
        model, layout = self.model, self.model.layout
        pooled = self.blocks[0].class_indices is not None
        by_class = class_curvature(model) if model.class_terms and not pooled else None
        dense, unexplained = np.zeros((layout.n_shared, layout.n_shared)), 0.0
        diagonal = np.zeros(layout.size)
        for rows, features, p, _ in self._evaluate(theta):
            weights = rows.weights.astype(self.precision, copy=False)
            p += TINY[self.precision]  # This rounds to 0 what would be slow, subnormal products.
            p -= TINY[self.precision]
            shared = self._shared_jacobian(features, p.shape)
            shared -= np.einsum("jm,sjm->sm", p, shared)[:, None]
            root_mass = np.sqrt(mass := p * weights)
            shared *= root_mass
            flat = shared.reshape(layout.n_shared, -1)
            dense += flat @ flat.T

            variance = mass * (1 - p)
            unexplained += float(np.vdot(variance, self._residual(features)))
            if by_class is not None:
                shared *= root_mass
                by_class.add(features, p, weights, shared)
            for name in layout.per_class if pooled else ():
                squares = variance * features[name] ** 2
                layout.split(diagonal)[name] += self._sum_by_class(rows, squares)
        if by_class is not None:
            mixed, among = by_class.blocks()
            dense = np.vstack([np.hstack([dense, mixed.T]), np.hstack([mixed, among])])
        return Curvature(dense, diagonal[len(dense) :], unexplained)

    def _binary_curvature(self, theta: Floats) -> Curvature:
        """With two classes a row adds p₀·p₁·ddᵀ, for the one vector d = φ₁ − φ₀."""
        n_shared, dense, unexplained = self.model.layout.n_shared, np.zeros(theta.shape * 2), 0.0
        for rows, features, p, _ in self._evaluate(theta):
            mass = p[0] * p[1] * rows.weights
            shared, d = self._shared_jacobian(features, p.shape), np.empty((len(theta), len(mass)))
            np.subtract(shared[:, 1], shared[:, 0], out=d[:n_shared])
            per_class = self.model.class_jacobian(features, len(mass))
            per_class[0] *= -1
            d[n_shared:] = per_class.reshape(-1, len(mass))
            d *= np.sqrt(mass)
            dense += d @ d.T
            unexplained += (self._residual(features) @ mass).sum()
        return Curvature(dense, np.empty(0), unexplained)

    def _features(self, rows: Rows) -> TermFeatures:
        shifted, log_odds, log_total = (
            np.asarray(array, self.precision) for array in (rows.shifted, *rows.log_odds)
        )
        inputs = Inputs(shifted, log_odds, log_total, rows.tops, self.model.scaling)
        return self.model.features(inputs)

    def _evaluate(self, theta: Floats) -> Iterator[tuple[Rows, TermFeatures, Floats, Floats]]:
        """Yield each block with its features, probabilities and loss per row."""
        function = self.model.function(theta, self.precision)
        for i, rows in enumerate(self.blocks):
            features = self._first_features[i] if i < CACHED_BLOCKS else self._features(rows)
            latent = function(features, rows.class_indices)
            p, log_total = softmax(latent, rows.counts)
            yield rows, features, p, log_total - latent[rows.at_label]

    def _shared_jacobian(self, features: TermFeatures, shape: tuple[int, ...]) -> Floats:
        size = self.model.layout.n_shared * shape[0] * shape[1]
        return self.model.shared_jacobian(features, self._space[:size].reshape(-1, *shape))

    def _residual(self, features: TermFeatures) -> Floats:
        residual = self.model.curve.residual.astype(self.precision, copy=False)
        return residual.take(features[self.model.curve.name].nearest, mode="clip")

    def _sum_by_class(self, rows: Any, values: Floats) -> Floats:
        """Return the (K, 1) sums of pooled rows' values, leaving out the entries that have no
        class.
        """
        indices, n_classes = rows.class_indices, self.model.n_classes
        sums = np.bincount(indices.ravel(), values[: len(indices)].ravel(), n_classes + 1)
        return np.asarray(sums[:-1, None], float)
