"""The design of the terms of the scores: each term computes its features, block by block."""

from collections.abc import Iterable, Iterator

import numpy as np
from boltons.cacheutils import cachedproperty

from gpcal._numerics.rows import Rows
from gpcal._utils.types import Floats, Integers, Precision
from gpcal.gp.class_curvature import class_curvature
from gpcal.gp.likelihood import Curvature, Design
from gpcal.gp.model import Model, TermFeatures
from gpcal.gp.terms import Inputs

CACHED_BLOCKS = 32  # the rest recompute their features on each pass, which keeps memory small
TINY: dict[Precision, float] = {np.float32: 2.0**-24, np.float64: 2.0**-400}

Block = tuple[Rows, TermFeatures, Floats]  # with latent values or probabilities


class ScoreDesign(Design[TermFeatures]):
    """Each block is computed in `precision`."""

    def __init__(self, model: Model, blocks: list[Rows], precision: Precision = np.float64) -> None:
        self.model, self.blocks, self.precision = model, blocks, precision
        self._first_features = [self._features(rows) for rows in blocks[:CACHED_BLOCKS]]

    @cachedproperty
    def _space(self) -> Floats:
        """One buffer for the Jacobian of every block. Allocating it takes as long as filling it."""
        return np.empty(self.blocks[0].shifted.size * self.model.layout.n_shared, self.precision)

    def latents(self, theta: Floats) -> Iterator[Block]:
        function = self.model.function(theta, self.precision)
        for i, rows in enumerate(self.blocks):
            features = self._first_features[i] if i < CACHED_BLOCKS else self._features(rows)
            yield rows, features, function(features, rows.class_indices)

    def add_transposed(
        self, rows: Rows, features: TermFeatures, errors: Floats, out: Floats
    ) -> None:
        parts = self.model.layout.split(out)
        for term in self.model.terms:
            if rows.class_indices is not None and term.name in self.model.layout.per_class:
                by_class = self._sum_by_class(rows.class_indices, errors * features[term.name])
                parts[term.name] += by_class
            else:
                parts[term.name] += term.gradient(errors, features[term.name])

    def curvature(self, blocks: Iterable[Block]) -> Curvature:
        """For pooled rows, the curvature is diagonal in the class terms."""
        if self.model.n_classes == 2:
            return self._binary_curvature(blocks)
        model, layout = self.model, self.model.layout
        pooled = self.blocks[0].class_indices is not None
        by_class = class_curvature(model) if model.class_terms and not pooled else None
        dense, unexplained = np.zeros((layout.n_shared, layout.n_shared)), 0.0
        diagonal = np.zeros(layout.size)
        for rows, features, p in blocks:
            weights = rows.weights.astype(self.precision, copy=False)
            p = p + TINY[self.precision]  # This rounds to 0 what would be slow, subnormal products.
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
            if rows.class_indices is not None:
                for name in layout.per_class:
                    squares = variance * features[name] ** 2
                    layout.split(diagonal)[name] += self._sum_by_class(rows.class_indices, squares)
        if by_class is not None:
            mixed, among = by_class.blocks()
            dense = np.vstack([np.hstack([dense, mixed.T]), np.hstack([mixed, among])])
        return Curvature(dense, diagonal[len(dense) :], unexplained)

    def _binary_curvature(self, blocks: Iterable[Block]) -> Curvature:
        """With two classes a row adds p₀·p₁·ddᵀ, for the one vector d = φ₁ − φ₀."""
        n_shared, size = self.model.layout.n_shared, self.model.layout.size
        dense, unexplained = np.zeros((size, size)), 0.0
        for rows, features, p in blocks:
            mass = p[0] * p[1] * rows.weights
            shared, d = self._shared_jacobian(features, p.shape), np.empty((size, len(mass)))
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

    def _shared_jacobian(self, features: TermFeatures, shape: tuple[int, ...]) -> Floats:
        size = self.model.layout.n_shared * shape[0] * shape[1]
        return self.model.shared_jacobian(features, self._space[:size].reshape(-1, *shape))

    def _residual(self, features: TermFeatures) -> Floats:
        residual = self.model.curve.residual.astype(self.precision, copy=False)
        return residual.take(features[self.model.curve.name].nearest, mode="clip")

    def _sum_by_class(self, indices: Integers, values: Floats) -> Floats:
        """Return the (K, 1) sums of pooled rows' values, less the entries without a class."""
        n_classes = self.model.n_classes
        sums = np.bincount(indices.ravel(), values[: len(indices)].ravel(), n_classes + 1)
        return np.asarray(sums[:-1, None], float)
