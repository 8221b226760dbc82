"""The latent function, as a map from scores and parameters θ to one value per class:

    f_k = β·lp_k + h(u_k) + b_k + a_k·x_k + Σ_j c_kj·x̃_j + Σ_j d_kj·√q_j

θ holds log β, then the whitened weights of h, then one run (b_k, a_k, c_k, d_k) per class.
docs/method.md defines the symbols.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpcal._utils.records import Record
from gpcal._utils.types import Floats, Integers
from gpcal.gp._curve import Curve, Lookup

X_FLOOR = -5.0  # in standard deviations; below it a score only says "not this class"
TERMS = ("temperature", "curve", "offsets", "slopes", "confusion", "top_confusion")


class Inputs(NamedTuple):
    """What the latent function reads of m rows with J entries each."""

    shifted: Floats  # (J, m) stand in for lp: a shift of the row cancels in the softmax
    node: Integers  # (J, m) with `fraction`, the place of u on the curve
    fraction: Floats
    own: Floats  # (J, m) x; empty without class terms
    cross: Floats  # (0, m), (K, m) or (2K, m): x, then √q


@dataclass(frozen=True)
class Model(Record):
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

    def inputs(self, shifted: Floats, log_odds: Floats, shift: Floats) -> Inputs:
        own = cross = shifted[:0]
        if self.n_terms > 4:
            cross = np.empty(((self.n_terms - 4) * len(shifted), shifted.shape[1]), shifted.dtype)
        if self.classwise:
            scale = self.first_beta / self.spread
            own = np.multiply(shifted, scale, out=cross[: len(shifted)] if len(cross) else None)
            own -= shift * scale + self.centre / self.spread
            np.maximum(own, X_FLOOR, out=own)
        if self.n_terms > 5:
            root = np.exp(shifted * (self.first_beta / 2), out=cross[len(own) :])
            root /= np.sqrt(np.add.reduce(root * root))
        trend = shifted if self.unit == 1 else self.unit * shifted
        return Inputs(trend, *self.curve.locate(log_odds), own, cross)

    def function(self, theta: Floats, precision: Any = np.float64) -> "Function":
        by_class = theta[self.n_shared :].reshape(self.n_classes, -1).astype(precision)
        curve = Lookup.of(self.curve.table(theta[1 : self.n_shared]), precision)
        offsets, slopes = by_class[:, :1].copy(), by_class[:, 1:2].copy()
        mixing = centred(by_class[:, 2:].T, self.n_classes).T
        if mixing.size:
            mixing[:, : self.n_classes] += np.diagflat(slopes)
        return Function(float(np.exp(theta[0])), curve, offsets, slopes, mixing)


class Function(NamedTuple):
    """The latent function at one θ, laid out for repeated use."""

    beta: float
    curve: Lookup
    offsets: Floats  # (K, 1), or (K, 0) without class terms
    slopes: Floats
    mixing: Floats  # what multiplies `Inputs.cross`: the confusion terms, with the slopes in them

    def __call__(self, inputs: Inputs, class_indices: Integers | None = None) -> Floats:
        """f of shape (J, m). `class_indices` names the class of each entry of pooled rows."""
        latent = self.curve.read(inputs.node, inputs.fraction)
        latent += self.beta * inputs.shifted
        if not self.offsets.size:
            return latent
        if class_indices is not None:
            offset, slope = (
                np.append(part, 0).take(class_indices) for part in (self.offsets, self.slopes)
            )
            latent[: len(class_indices)] += offset + slope * inputs.own[: len(class_indices)]
            return latent
        latent += self.offsets
        latent += self.mixing @ inputs.cross if self.mixing.size else self.slopes * inputs.own
        return latent


def centred(cross: Floats, n_classes: int) -> Floats:
    """A copy of `Inputs.cross`, or of any array with such rows, with x̃ in the place of x."""
    result = cross.copy()
    if len(own := result[:n_classes]):
        own -= own.mean(axis=0)
        own /= np.sqrt(n_classes)
    return result
