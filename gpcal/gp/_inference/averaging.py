"""Do no harm: average the fit with leaving the scores alone, each weighted by its evidence."""

import numpy as np
from scipy.special import expit

from gpcal.gp._inference.likelihood import Loss
from gpcal.gp._inference.newton import Solution
from gpcal.gp._inference.prior import Prior
from gpcal.gp._latent.layout import TEMPERATURE

PRIOR_ODDS = 1.5  # that the scores need no calibration


def probability_of_no_change(likelihood: Loss, prior: Prior, solution: Solution) -> float:
    """The posterior probability of θ = 0 against the fitted model.

    The fit's bound is for a given β, so Laplace's method integrates β out.
    """
    log_beta, deviation = solution.mean[TEMPERATURE], solution.covariance.cholesky[0, 0]
    occam = prior.temperature.log_density(log_beta) + np.log(np.sqrt(2 * np.pi) * deviation)
    unchanged = -likelihood.loss_and_gradient(np.zeros_like(solution.mean))[0]
    return float(expit(unchanged + np.log(PRIOR_ODDS) - solution.elbo - occam))
