"""The prior on θ: a centred Gaussian with one variance per term, which the evidence chooses."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpcal._arrays import Floats, Integers
from gpcal._temperature import TemperaturePrior
from gpcal.gp._model import Model

# Each term's standard deviation has a half-Student-t prior. With so few degrees of freedom it
# holds an unsupported term near its scale, yet barely restrains a large one.
DEGREES_OF_FREEDOM = 0.4
CURVE_SCALE = 0.8
OFFSET_SCALE = 0.5  # divided by K, as fewer rows speak for each class, down to a tenth
SLOPE_SCALE = 0.075
CONFUSION_SCALE = 0.06
SEPARABLE_CURVE_SCALE = 0.25


@dataclass(frozen=True)
class Prior:
    terms: Integers  # the term of each parameter
    scales: Floats  # of each term
    temperature: TemperaturePrior
    adapts: bool

    @classmethod
    def of(cls, model: Model, temperature: TemperaturePrior, separable: bool) -> Self:
        """Rows without an error favour every sharper map, so they may not widen the prior."""
        curve = SEPARABLE_CURVE_SCALE if separable else CURVE_SCALE
        offset = OFFSET_SCALE / min(model.n_classes, 10)
        scales = [temperature.scale, curve, offset, SLOPE_SCALE, CONFUSION_SCALE, CONFUSION_SCALE]
        return cls(model.terms(), np.array(scales[: model.n_terms]), temperature, not separable)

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
        updated = variances.copy()
        if self.adapts:
            determined = np.bincount(self.terms, 1 - marginals / variances[self.terms])
            determined[1] += variances[1] * unexplained
            pull = (1 + DEGREES_OF_FREEDOM) * variances / (self.scales**2 + variances)
            updated = (np.bincount(self.terms, mean**2) + variances) / (determined + pull)
        updated[0] = self.temperature.variance(float(mean[0]))
        return updated
