"""The prior on θ: a centred Gaussian with one variance per term, which the evidence chooses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gpcal._numerics.temperature import FIXED_PRIOR, TemperaturePrior, temperature_prior
from gpcal._utils.types import Floats, Integers
from gpcal.gp._latent.curve import TabulatedCurve
from gpcal.gp._latent.layout import CURVE, TEMPERATURE
from gpcal.gp._latent.model import Model

# Each term's standard deviation has a half-Student-t prior. With so few degrees of freedom it
# holds an unsupported term near its scale, yet barely restrains a large one.
DEGREES_OF_FREEDOM = 0.4
SEPARABLE_CURVE_SCALE = 0.25


def was_separable(variances: Floats) -> bool:
    """Whether a fit that ended with these variances had no row with an error."""
    return bool(variances[CURVE] == SEPARABLE_CURVE_SCALE**2)


@dataclass(frozen=True)
class Prior:
    terms: Integers  # the term of each parameter
    scales: Floats  # of each term
    temperature: TemperaturePrior
    adapts: NDArray[np.bool_]  # whether the evidence chooses each term's variance

    @classmethod
    def of(cls, model: Model, separable: bool) -> Self:
        """Rows without an error favour every sharper map, so they may not widen the prior."""
        scales = np.array([term.prior_scale(model.n_classes) for term in model.terms])
        adapts = np.full(len(scales), not separable)
        if isinstance(model.curve, TabulatedCurve):  # GPflow has fitted its kernel and mean.
            adapts[CURVE] = False
            return cls(model.layout.term_numbers(), scales, FIXED_PRIOR, adapts)
        if separable:
            scales[CURVE] = SEPARABLE_CURVE_SCALE
        return cls(model.layout.term_numbers(), scales, temperature_prior(separable), adapts)

    def first_variances(self, log_beta: float) -> Floats:
        variances = self.scales**2
        variances[TEMPERATURE] = self.temperature.variance(log_beta)
        return variances

    def next_variances(
        self, variances: Floats, mean: Floats, marginals: Floats, unexplained: float
    ) -> Floats:
        """One fixed-point step towards the most probable variances, given q(θ).

        v ← (‖m‖² + v) / (γ + (1 + ν)·v / (s² + v)), where γ = Σ (1 − S_ii / v) counts the
        parameters that the data determine. The curve also pays for its variance between the
        inducing points, which adds v·`unexplained` to its γ.
        """
        determined = np.bincount(self.terms, 1 - marginals / variances[self.terms])
        determined[CURVE] += variances[CURVE] * unexplained
        pull = (1 + DEGREES_OF_FREEDOM) * variances / (self.scales**2 + variances)
        updated = (np.bincount(self.terms, mean**2) + variances) / (determined + pull)
        updated = np.where(self.adapts, updated, variances)
        updated[TEMPERATURE] = self.temperature.variance(float(mean[TEMPERATURE]))
        return updated
