"""The search for one inverse temperature β = exp(t), shared by two calibrators."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaln

from gpcal._numerics.rows import Rows

LIMIT = 24.0  # on |t|; logits off by a factor of 1e10 are still within reach
STRIDE = 1.5


@dataclass(frozen=True)
class TemperaturePrior:
    """A density ∝ (1 + (t / scale)²)^−power: peaked at "leave the scores alone", heavy-tailed."""

    scale: float
    power: float

    def penalty(self, t: float) -> float:
        return float(self.power * np.log1p((t / self.scale) ** 2))

    def log_density(self, t: float) -> float:
        return -self.penalty(t) - float(np.log(self.scale) + betaln(0.5, self.power - 0.5))

    def variance(self, t: float) -> float:
        """Return the variance of the centred Gaussian that pulls on t as hard as
        this prior does.
        """
        return (self.scale**2 + t**2) / (2 * self.power) if self.power else np.inf


FLAT_PRIOR = TemperaturePrior(scale=1.0, power=0.0)
FIXED_PRIOR = TemperaturePrior(scale=1e-4, power=1e6)
CAUCHY_PRIOR = TemperaturePrior(scale=0.55, power=1.0)
# Without a single error the likelihood rises for ever with β, so the prior must do the holding.
SEPARABLE_PRIOR = TemperaturePrior(scale=0.3, power=3.0)


def temperature_prior(separable: bool) -> TemperaturePrior:
    return SEPARABLE_PRIOR if separable else CAUCHY_PRIOR


def is_separable(blocks: list[Rows]) -> bool:
    """Return whether every row's true class has the top score."""
    return not any(rows.shifted[rows.at_label].any() for rows in blocks)


def fit_log_beta(
    blocks: list[Rows], prior: TemperaturePrior, tolerance: float, precision: type = np.float64
) -> float:
    """Return the most probable t.

    The likelihood has one peak, but the prior can add another near 0. So walk from 0 to past the
    likelihood's peak, and refine the best point on the way.
    """
    of_labels = float(sum(rows.weights @ rows.shifted[rows.at_label] for rows in blocks))

    @cache
    def likelihood(t: float) -> tuple[float, float]:
        """Return the negative log-likelihood and its slope in t."""
        beta = float(np.exp(t))
        loss, slope = -beta * of_labels, -beta * of_labels
        for rows in blocks:  # Each row's largest logit is 0, so nothing overflows.
            mass = np.multiply(rows.shifted, beta, dtype=precision)
            np.exp(mass, out=mass)
            if rows.counts is not None:
                mass *= rows.counts.astype(precision)
            total = mass.sum(axis=0)
            loss += float(rows.weights @ np.log(total))
            slope += beta * (rows.weights @ (np.einsum("jm,jm->m", mass, rows.shifted) / total))
        return loss, slope

    def slope(t: float) -> float:
        return likelihood(t)[1] + t / prior.variance(t)

    stride = -STRIDE * float(np.sign(likelihood(0.0)[1]))
    path = [0.0]
    while likelihood(path[-1])[1] * stride < 0 and abs(path[-1]) < LIMIT:
        path.append(path[-1] + stride)
    best = min(path, key=lambda t: likelihood(t)[0] + prior.penalty(t))
    beyond = best - STRIDE * float(np.sign(slope(best)))
    if slope(best) * slope(beyond) >= 0:
        return best
    return float(brentq(slope, min(best, beyond), max(best, beyond), xtol=tolerance))
