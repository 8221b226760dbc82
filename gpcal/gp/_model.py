"""The latent function, as a map from scores and parameters θ to one value per class:

    f_k = β·lp_k + h(u_k) + b_k + a_k·x_k + Σ_j c_kj·x̃_j + Σ_j d_kj·√q_j

θ holds log β, then the whitened weights of h, then one run (b_k, a_k, c_k, d_k) per class.
docs/method.md defines the symbols.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpcal._arrays import Floats, Integers
from gpcal._softmax import softmax
from gpcal.gp._curve import Curve, interpolate

X_FLOOR = -5.0  # in standard deviations; below it a score only says "not this class"
TERMS = ("temperature", "curve", "offsets", "slopes", "confusion", "top_confusion")


class Inputs(NamedTuple):
    """What the latent function reads of m rows with J entries each."""

    gaps: Floats  # (J, m) stand in for lp: a shift of the row cancels in the softmax
    node: Integers  # (J, m) with `fraction`, the place of u on the curve
    fraction: Floats
    own: Floats  # (J, m) x; empty without class terms
    cross: Floats  # (0, m), (K, m) or (2K, m): x̃, then √q


@dataclass(frozen=True)
class Model:
    """Everything about the latent function but its parameters."""

    curve: Curve
    n_classes: int
    n_terms: int = 2  # how many of TERMS are in use
    first_beta: float = 1.0  # x = (first_beta·lp − centre) / spread
    centre: float = 0.0
    spread: float = 1.0
    unit: float = 1.0  # β = unit·exp(θ₀); a GPflow fit holds θ₀ at 0

    @property
    def n_shared(self) -> int:
        return 1 + len(self.curve.basis)

    @property
    def classwise(self) -> bool:
        return self.n_terms > 2

    def terms(self) -> Integers:
        """The index in TERMS of each parameter."""
        sizes = [1, 1, self.n_classes, self.n_classes][: self.n_terms - 2]
        one_class = np.repeat(np.arange(2, self.n_terms), np.array(sizes, dtype=int))
        return np.concatenate(
            [[0], np.ones(len(self.curve.basis), dtype=int), np.tile(one_class, self.n_classes)]
        )

    def inputs(self, gaps: Floats, odds: Floats, shift: Floats) -> Inputs:
        own = cross = gaps[:0]
        if self.classwise:
            scale = self.first_beta / self.spread
            own = gaps * scale
            own -= shift * scale + self.centre / self.spread
            own.clip(X_FLOOR, np.inf, out=own)
        if self.n_terms > 4:
            cross = (own - own.mean(axis=0)) / np.sqrt(self.n_classes)
        if self.n_terms > 5:
            cross = np.concatenate([cross, np.sqrt(softmax(self.first_beta * gaps)[0])])
        trend = gaps if self.unit == 1 else self.unit * gaps
        return Inputs(trend, *self.curve.locate(odds), own, cross)

    def latent(self, inputs: Inputs, theta: Floats, owners: Integers | None = None) -> Floats:
        """f of shape (J, m). `owners` names the class of each entry of pooled rows."""
        table = self.curve.table(theta[1 : self.n_shared])
        latent = interpolate(table, inputs.node, inputs.fraction)
        latent += float(np.exp(theta[0])) * inputs.gaps
        if not self.classwise:
            return latent
        by_class = theta[self.n_shared :].reshape(self.n_classes, -1).astype(latent.dtype)
        if owners is not None:
            offset, slope = np.vstack([by_class, [0, 0]]).T.take(owners, axis=1)
            latent[: len(owners)] += offset + slope * inputs.own[: len(owners)]
            return latent
        latent += by_class[:, :1].copy()
        latent += by_class[:, 1:2].copy() * inputs.own
        if len(inputs.cross):
            latent += by_class[:, 2:] @ inputs.cross
        return latent
