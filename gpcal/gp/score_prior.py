"""The prior on the terms of the scores. It alone treats the temperature apart.

The latent function is linear in β, so the solver steps in β as in any other weight. The prior is on
log β, because halving a temperature is as plausible as doubling it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpcal._numerics.temperature import FIXED_PRIOR, TemperaturePrior, temperature_prior
from gpcal._utils.types import Floats
from gpcal.gp.bound import Covariance, Prior
from gpcal.gp.kernel import TabulatedCurve
from gpcal.gp.model import CURVE, TEMPERATURE, Model, with_log_beta

# Each term's standard deviation has a half-Student-t prior. With so few degrees of freedom it
# holds an unsupported term near its scale, yet barely restrains a large one.
DEGREES_OF_FREEDOM = 0.4
SEPARABLE_CURVE_SCALE = 0.25
LARGEST_FALL = 0.8  # of β in one step, as a share of it


def was_separable(variances: Floats) -> bool:
    """Return whether a fit that ended with these variances had no row with an error."""
    return bool(variances[CURVE] == SEPARABLE_CURVE_SCALE**2)


@dataclass(frozen=True)
class ScorePrior(Prior):
    """The variance of log β is that of the Gaussian which pulls as hard as its own prior."""

    temperature: TemperaturePrior

    @classmethod
    def of(cls, model: Model, separable: bool) -> Self:
        """Rows without an error favour every sharper map, so they may not widen the prior."""
        scales = np.array([term.prior_scale(model.n_classes) for term in model.terms])
        adapts, temperature = np.full(len(scales), not separable), temperature_prior(separable)
        adapts[TEMPERATURE] = False
        if isinstance(model.curve, TabulatedCurve):  # GPflow has fitted its kernel and mean.
            adapts[CURVE], temperature = False, FIXED_PRIOR
        elif separable:
            scales[CURVE] = SEPARABLE_CURVE_SCALE
        return cls(model.layout.term_numbers(), scales, adapts, DEGREES_OF_FREEDOM, temperature)

    def first_variances(self, theta: Floats, earlier: Floats | None = None) -> Floats:
        return self._at_temperature(super().first_variances(theta, earlier), theta)

    def penalty(self, theta: Floats, variances: Floats) -> float:
        return super().penalty(with_log_beta(theta), variances)

    def derivatives(self, theta: Floats, variances: Floats) -> tuple[Floats, Floats]:
        gradient, precisions = super().derivatives(with_log_beta(theta), variances)
        gradient[TEMPERATURE] /= theta[TEMPERATURE]
        precisions[TEMPERATURE] /= theta[TEMPERATURE] ** 2
        return gradient, precisions

    def allowed_share(self, theta: Floats, step: Floats) -> float:
        return 1 / max(1, -step[TEMPERATURE] / theta[TEMPERATURE] / LARGEST_FALL)

    def next_variances(
        self, variances: Floats, mean: Floats, marginals: Floats, unexplained: float
    ) -> Floats:
        marginals = np.append(variances[TEMPERATURE], marginals[CURVE:])  # β's is in other units.
        updated = super().next_variances(variances, mean, marginals, unexplained)
        return self._at_temperature(updated, mean)

    def _at_temperature(self, variances: Floats, theta: Floats) -> Floats:
        variances[TEMPERATURE] = self.temperature.variance(float(np.log(theta[TEMPERATURE])))
        return variances

    def _between_inducing_points(self, variances: Floats, unexplained: float) -> Floats:
        return (np.arange(len(variances)) == CURVE) * variances * unexplained

    def _divergences(self, theta: Floats, covariance: Covariance, variances: Floats) -> Floats:
        """The bound is for a given β."""
        return super()._divergences(theta, covariance, variances)[CURVE:]
