"""The class terms' part of the Hessian, summed over blocks of exact rows.

`add` takes `shared`, the (S, K, m) features of β and h, centred and times p and the weights.
`blocks` returns the Hessian between class terms and those, and among class terms.
"""

from functools import cache

import numpy as np

from gpcal._utils.types import Floats, Integers
from gpcal.gp._model import Inputs, Model, centred


class OffsetsAndSlopes:
    def __init__(self, model: Model) -> None:
        n_classes = model.n_classes
        self.mixed = np.zeros((n_classes, 2, model.n_shared))
        self.among = np.zeros((n_classes, 2, n_classes, 2))

    def add(self, inputs: Inputs, p: Floats, weights: Floats, shared: Floats) -> None:
        own = np.stack([np.ones_like(p), inputs.own], axis=1)
        self.mixed += own @ shared.transpose(1, 2, 0)
        own *= np.sqrt(weights)
        means, each = own * p[:, None], np.arange(len(p))
        self.among[each, :, each] += means @ own.transpose(0, 2, 1)
        flat = means.reshape(2 * len(p), -1)
        self.among -= (flat @ flat.T).reshape(self.among.shape)

    def blocks(self) -> tuple[Floats, Floats]:
        size = 2 * len(self.mixed)
        return self.mixed.reshape(size, -1), self.among.reshape(size, size)


class WithConfusion:
    """Every class reads the same features z = (1, mean x, x̃, √q), as x_k = mean x + √K·x̃_k.

    Between classes k and l the Hessian is then −Σ p_k·p_l·zzᵀ. That is symmetric in both pairs of
    indices, so a quarter of it is computed, and a class's own block is minus the sum of the others.
    """

    def __init__(self, model: Model) -> None:
        self.n_classes = model.n_classes
        self.width = 2 + (model.n_terms - 4) * model.n_classes
        self.mixed = np.zeros((self.n_classes, self.width, model.n_shared))
        self.sums = np.zeros((len(_pairs(self.n_classes, 1)[0]), len(_pairs(self.width, 0)[0])))
        self._products = np.empty((0, 0))

    def add(self, inputs: Inputs, p: Floats, weights: Floats, shared: Floats) -> None:
        z = np.vstack(
            [np.ones(len(weights)), inputs.own.mean(axis=0), centred(inputs.cross, len(p))]
        )
        self.mixed += z @ shared.transpose(1, 2, 0)
        first, second = _pairs(self.n_classes, 1)
        mass, start = (p * weights)[first], 0
        mass *= p[second]
        if self._products.shape[1] != len(weights):
            self._products = np.empty((self.sums.shape[1], len(weights)))
        for i in range(self.width):
            np.multiply(z[i], z[i:], out=self._products[start : (start := start + self.width - i)])
        self.sums += mass @ self._products.T

    def blocks(self) -> tuple[Floats, Floats]:
        each, (first, second), (i, j) = (
            np.arange(self.n_classes),
            _pairs(self.n_classes, 1),
            _pairs(self.width, 0),
        )
        pairs = np.empty((len(first), self.width, self.width))
        pairs[:, i, j] = pairs[:, j, i] = -self.sums
        among = np.zeros((self.n_classes, self.width) * 2)
        among[first, :, second] = among[second, :, first] = pairs
        among[each, :, each] = -among.sum(axis=2)
        for by_class in (self.mixed, among, among.transpose(2, 3, 0, 1)):  # from mean x to x_k
            by_class[each, 1] += np.sqrt(self.n_classes) * by_class[each, 2 + each]
        size = self.n_classes * self.width
        return self.mixed.reshape(size, -1), among.reshape(size, size)


def class_curvature(model: Model) -> OffsetsAndSlopes | WithConfusion:
    return WithConfusion(model) if model.n_terms > 4 else OffsetsAndSlopes(model)


@cache
def _pairs(size: int, gap: int) -> tuple[Integers, ...]:
    return np.triu_indices(size, gap)
