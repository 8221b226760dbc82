"""The prior on θ: a centred Gaussian with one variance per term, which the evidence chooses."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gpcal._numerics.temperature import CAUCHY_PRIOR, FIXED_PRIOR, SEPARABLE_PRIOR, TemperaturePrior
from gpcal._utils.types import Floats, Integers
from gpcal.gp._model import Model

# Each term's standard deviation has a half-Student-t prior. With so few degrees of freedom it
# holds an unsupported term near its scale, yet barely restrains a large one.
DEGREES_OF_FREEDOM = 0.4
CURVE_SCALE = 0.8
OFFSET_SCALE = 0.5  # divided by K, as fewer rows speak for each class, down to a tenth
SLOPE_SCALE = 0.075
CONFUSION_SCALE = 0.06
SEPARABLE_CURVE_SCALE = 0.25


def temperature_prior(separable: bool) -> TemperaturePrior:
    return SEPARABLE_PRIOR if separable else CAUCHY_PRIOR


def was_separable(variances: Floats) -> bool:
    """Whether a fit that ended with these variances had no row with an error."""
    return bool(variances[1] == SEPARABLE_CURVE_SCALE**2)


@dataclass(frozen=True)
class Prior:
    terms: Integers  # the term of each parameter
    scales: Floats  # of each term
    temperature: TemperaturePrior
    adapts: NDArray[np.bool_]  # whether the evidence chooses each term's variance

    @classmethod
    def of(cls, model: Model, separable: bool) -> Self:
        """Rows without an error favour every sharper map, so they may not widen the prior."""
        temperature = temperature_prior(separable)
        curve = SEPARABLE_CURVE_SCALE if separable else CURVE_SCALE
        offset = OFFSET_SCALE / min(model.n_classes, 10)
        scales = [temperature.scale, curve, offset, SLOPE_SCALE, CONFUSION_SCALE, CONFUSION_SCALE]
        adapts = np.full(model.n_terms, not separable)
        return cls(model.terms(), np.array(scales[: model.n_terms]), temperature, adapts)

    def around_given_curve(self) -> Self:
        """For a mean and kernel fitted elsewhere: β is fixed and h's weights are N(0, 1)."""
        scales, adapts = self.scales.copy(), self.adapts.copy()
        scales[1], adapts[1] = 1, False
        return replace(self, scales=scales, temperature=FIXED_PRIOR, adapts=adapts)

    def first_variances(self, log_beta: float) -> Floats:
        return np.append(self.temperature.variance(log_beta), self.scales[1:] ** 2)

    def next_variances(
        self, variances: Floats, mean: Floats, marginals: Floats, unexplained: float
    ) -> Floats:
        """One fixed-point step towards the most probable variances, given q(θ).

        v ← (‖m‖² + v) / (γ + (1 + ν)·v / (s² + v)), where γ = Σ (1 − S_ii / v) counts the
        parameters that the data determine. The curve also pays for its variance between the
        inducing points, which adds v·`unexplained` to its γ.
        """
        determined = np.bincount(self.terms, 1 - marginals / variances[self.terms])
        determined[1] += variances[1] * unexplained
        pull = (1 + DEGREES_OF_FREEDOM) * variances / (self.scales**2 + variances)
        updated = (np.bincount(self.terms, mean**2) + variances) / (determined + pull)
        updated = np.where(self.adapts, updated, variances)
        updated[0] = self.temperature.variance(float(mean[0]))
        return updated
