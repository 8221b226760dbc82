"""The class terms' part of the Hessian, summed over blocks of exact rows.

`add` takes `shared`, the (S, K, m) Jacobian of the shared terms, centred and times p and the
weights. `blocks` returns the Hessian between class terms and those, and among class terms.
"""

from functools import cache

import numpy as np

from gpcal._utils.types import Floats, Integers
from gpcal.gp.model import Model, TermFeatures
from gpcal.gp.optional_terms import Confusion, Offsets, Slopes
from gpcal.gp.terms import RowTerm


class ClassCurvature:
    """The general way to sum that Hessian, which suits any class terms."""

    def __init__(self, model: Model) -> None:
        self.model, self.shape = model, (model.n_classes, model.layout.n_per_class)
        self.mixed = np.zeros((*self.shape, model.layout.n_shared))
        self.among = np.zeros(self.shape * 2)

    def add(self, features: TermFeatures, p: Floats, weights: Floats, shared: Floats) -> None:
        jacobian = self.model.class_jacobian(features, len(weights))
        self.mixed += jacobian @ shared.transpose(1, 2, 0)
        jacobian *= np.sqrt(weights)
        means, each = jacobian * p[:, None], np.arange(len(p))
        self.among[each, :, each] += means @ jacobian.transpose(0, 2, 1)
        flat = means.reshape(-1, len(weights))
        self.among -= (flat @ flat.T).reshape(self.among.shape)

    def blocks(self) -> tuple[Floats, Floats]:
        size = self.shape[0] * self.shape[1]
        return self.mixed.reshape(size, -1), self.among.reshape(size, size)


class FusedCurvature(ClassCurvature):
    """A fast path for offsets, slopes and confusion, and any row terms after them.

    Every class then reads the same features z = (1, mean x, x̃, ...), as x_k = mean x + √K·x̃_k.
    Between classes k and l the Hessian is −Σ p_k·p_l·zzᵀ. That is symmetric in both pairs of
    indices, so a quarter of it is computed, and a class's own block is minus the sum of the others.
    """

    @staticmethod
    def suits(model: Model) -> bool:
        first, rest = model.class_terms[:3], model.class_terms[3:]
        is_row_term = (isinstance(term, RowTerm) for term in rest)
        return first == [Offsets(), Slopes(), Confusion()] and all(is_row_term)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        n_classes, width = self.shape
        self.sums = np.zeros((len(_pairs(n_classes, 1)[0]), len(_pairs(width, 0)[0])))
        self._products = np.empty((0, 0))

    def add(self, features: TermFeatures, p: Floats, weights: Floats, shared: Floats) -> None:
        of_row = (features[t.name] for t in self.model.class_terms if isinstance(t, RowTerm))
        z = np.vstack([np.ones_like(weights), features[Slopes.name].mean(axis=0), *of_row])
        self.mixed += z @ shared.transpose(1, 2, 0)
        first, second = _pairs(len(p), 1)
        mass, start = (p * weights)[first], 0
        mass *= p[second]
        if self._products.shape[1] != len(weights):
            self._products = np.empty((self.sums.shape[1], len(weights)), z.dtype)
        for i in range(len(z)):
            np.multiply(z[i], z[i:], out=self._products[start : (start := start + len(z) - i)])
        self.sums += mass @ self._products.T

    def blocks(self) -> tuple[Floats, Floats]:
        (n_classes, width), among, slices = self.shape, self.among, self.model.layout.per_class
        each, (first, second), (i, j) = np.arange(n_classes), _pairs(n_classes, 1), _pairs(width, 0)
        pairs = np.empty((len(first), width, width))
        pairs[:, i, j] = pairs[:, j, i] = -self.sums
        among[first, :, second] = among[second, :, first] = pairs
        among[each, :, each] = -among.sum(axis=2)
        slope, own_confusion = slices[Slopes.name].start, slices[Confusion.name].start + each
        for by_class in (self.mixed, among, among.transpose(2, 3, 0, 1)):  # from mean x to x_k
            by_class[each, slope] += np.sqrt(n_classes) * by_class[each, own_confusion]
        return super().blocks()


def class_curvature(model: Model) -> ClassCurvature:
    return FusedCurvature(model) if FusedCurvature.suits(model) else ClassCurvature(model)


@cache
def _pairs(size: int, offset: int) -> tuple[Integers, ...]:
    return np.triu_indices(size, offset)
