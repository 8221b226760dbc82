"""The prior on θ, and the variational bound that the fit maximises.

The prior is a centred Gaussian with one variance per term, which the evidence chooses.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpcal._utils.types import Flags, Floats, Integers


class Covariance(NamedTuple):
    """A lower Cholesky factor for the leading parameters, and deviations for the rest."""

    cholesky: Floats
    deviations: Floats

    def marginals(self) -> Floats:
        return np.append(np.einsum("ij,ij->i", self.cholesky, self.cholesky), self.deviations**2)

    def times(self, vector: Floats) -> Floats:
        head, tail = vector[: len(self.cholesky)], vector[len(self.cholesky) :]
        return np.append(self.cholesky @ (head @ self.cholesky), self.deviations**2 * tail)


def kl_terms(theta: Floats, covariance: Covariance, precisions: Floats) -> Floats:
    """Return each parameter's part of KL[q(θ) ‖ p(θ)], without the trace that cancels."""
    deviations = np.append(covariance.cholesky.diagonal(), covariance.deviations)
    return precisions * theta**2 / 2 - np.log(deviations * np.sqrt(precisions))


@dataclass(frozen=True)
class Prior:
    """θ_i ~ N(0, v) for the variance v of its term, and √v ~ half-t(ν, scale)."""

    terms: Integers  # the term of each parameter
    scales: Floats  # of each term
    adapts: Flags  # whether the evidence chooses each term's variance
    degrees_of_freedom: float

    def first_variances(self, theta: Floats, earlier: Floats | None = None) -> Floats:
        return self.scales**2 if earlier is None else earlier.copy()

    def penalty(self, theta: Floats, variances: Floats) -> float:
        """Return −log p(θ), up to a constant."""
        return float(theta**2 @ (1 / variances[self.terms]) / 2)

    def derivatives(self, theta: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """Return the penalty's gradient, and the precision of each parameter."""
        precisions = 1 / variances[self.terms]
        return precisions * theta, precisions

    def allowed_share(self, theta: Floats, step: Floats) -> float:
        """Return the share of a step after which θ still has a density."""
        return 1.0

    def next_variances(
        self, variances: Floats, mean: Floats, marginals: Floats, unexplained: float
    ) -> Floats:
        """Take one fixed-point step towards the most probable variances, given q(θ).

        v ← (‖m‖² + v) / (γ + (1 + ν)·v / (s² + v)), where γ = Σ (1 − S_ii / v) counts the
        parameters that the data determine. A sparse GP also pays for its variance between the
        inducing points, which adds to its γ.
        """
        determined = self._between_inducing_points(variances, unexplained)
        determined += np.bincount(self.terms, 1 - marginals / variances[self.terms], len(variances))
        pull = (1 + self.degrees_of_freedom) * variances / (self.scales**2 + variances)
        squares = np.bincount(self.terms, mean**2, len(variances))
        return np.where(self.adapts, (squares + variances) / (determined + pull), variances)

    def bound(
        self,
        loss: float,
        theta: Floats,
        covariance: Covariance,
        variances: Floats,
        unexplained: float,
    ) -> float:
        """Return E_q[log p(y | f)] − KL[q(θ) ‖ p(θ)], for q(θ) = N(theta, S).

        To second order, the expected log-likelihood is −loss − tr(HS)/2, less what the variance
        between inducing points costs. The KL term holds (tr(ΛS) − dim θ)/2. At S = (H + Λ)⁻¹ these
        traces cancel, so both are left out.
        """
        scatter = self._between_inducing_points(variances, unexplained).sum() / 2
        return float(-loss - scatter - self._divergences(theta, covariance, variances).sum())

    def cost(self, variances: Floats) -> float:
        """Return by how many nats the prior density of these log-variances lies below its peak."""
        nu, ratios = self.degrees_of_freedom, (variances / self.scales**2)[self.adapts]
        return float(
            np.sum((1 + nu) * np.log((1 + ratios) / (1 + 1 / nu)) - np.log(nu * ratios)) / 2
        )

    def _between_inducing_points(self, variances: Floats, unexplained: float) -> Floats:
        """Return for each term the curvature times its variance between inducing points."""
        return np.zeros(len(variances))

    def _divergences(self, theta: Floats, covariance: Covariance, variances: Floats) -> Floats:
        return kl_terms(theta, covariance, 1 / variances[self.terms])
