"""The prior on θ, and the variational bound that the fit maximises.

The prior is a centred Gaussian with one variance per term, which the evidence chooses.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpcal._numerics.temperature import FIXED_PRIOR, TemperaturePrior, temperature_prior
from gpcal._utils.types import Floats, Integers
from gpcal.gp.kernel import TabulatedCurve
from gpcal.gp.model import CURVE, TEMPERATURE, Model

# Each term's standard deviation has a half-Student-t prior. With so few degrees of freedom it
# holds an unsupported term near its scale, yet barely restrains a large one.
DEGREES_OF_FREEDOM = 0.4
SEPARABLE_CURVE_SCALE = 0.25


def was_separable(variances: Floats) -> bool:
    """Return whether a fit that ended with these variances had no row with an error."""
    return bool(variances[CURVE] == SEPARABLE_CURVE_SCALE**2)


@dataclass(frozen=True)
class Prior:
    terms: Integers  # the term of each parameter
    scales: Floats  # of each term
    temperature: TemperaturePrior
    adapts: NDArray[np.bool_]  # whether the evidence chooses each term's variance
    degrees_of_freedom: float = DEGREES_OF_FREEDOM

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

    def cost(self, variances: Floats) -> float:
        """Return by how many nats the prior density of these log-variances lies below its peak."""
        nu, ratios = self.degrees_of_freedom, (variances / self.scales**2)[self.adapts]
        return float(
            np.sum((1 + nu) * np.log((1 + ratios) / (1 + 1 / nu)) - np.log(nu * ratios)) / 2
        )

    def next_variances(
        self, variances: Floats, mean: Floats, marginals: Floats, unexplained: float
    ) -> Floats:
        """Take one fixed-point step towards the most probable variances, given q(θ).

        v ← (‖m‖² + v) / (γ + (1 + ν)·v / (s² + v)), where γ = Σ (1 − S_ii / v) counts the
        parameters that the data determine. The curve also pays for its variance between the
        inducing points, which adds v·`unexplained` to its γ.
        """
        determined = np.bincount(self.terms, 1 - marginals / variances[self.terms])
        determined[CURVE] += variances[CURVE] * unexplained
        pull = (1 + self.degrees_of_freedom) * variances / (self.scales**2 + variances)
        updated = (np.bincount(self.terms, mean**2) + variances) / (determined + pull)
        updated = np.where(self.adapts, updated, variances)
        updated[TEMPERATURE] = self.temperature.variance(float(mean[TEMPERATURE]))
        return updated


class Covariance(NamedTuple):
    """A lower Cholesky factor for the leading parameters, and deviations for the rest."""

    cholesky: Floats
    deviations: Floats

    def marginals(self) -> Floats:
        return np.append(np.einsum("ij,ij->i", self.cholesky, self.cholesky), self.deviations**2)

    def times(self, vector: Floats) -> Floats:
        head, tail = vector[: len(self.cholesky)], vector[len(self.cholesky) :]
        return np.append(self.cholesky @ (head @ self.cholesky), self.deviations**2 * tail)


def evidence_lower_bound(
    loss: float, theta: Floats, covariance: Covariance, precisions: Floats
) -> float:
    """Return E_q[log p(y | f)] − KL[q(θ) ‖ p(θ)] given β, for q(θ) = N(theta, S).

    To second order, the expected log-likelihood is −loss − tr(HS)/2, where `loss` includes the
    curve's variance between its inducing points. The KL term holds (tr(ΛS) − dim θ)/2. At
    S = (H + Λ)⁻¹ these traces cancel, so both are left out.
    """
    return float(-loss - kl_term(theta, covariance, precisions))


def kl_term(theta: Floats, covariance: Covariance, precisions: Floats) -> float:
    """Return the bound's KL term, KL[q(θ) ‖ p(θ)] given β, without the trace that cancels."""
    deviations = np.append(covariance.cholesky.diagonal(), covariance.deviations)
    divergence = precisions * theta**2 / 2 - np.log(deviations * np.sqrt(precisions))
    return float(np.delete(divergence, TEMPERATURE).sum())
