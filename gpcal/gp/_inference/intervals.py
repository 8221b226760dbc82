"""Credible intervals of calibrated probabilities."""

import numpy as np
from scipy.special import expit, logit, ndtri

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.scores import Scores
from gpcal._numerics.softmax import to_log_odds
from gpcal._utils.types import Floats
from gpcal.gp._inference.evidence import allow_for_absent_terms
from gpcal.gp._inference.posterior import Draws, Posterior

N_DRAWS = 256


def credible_intervals(
    posterior: Posterior, scores: Scores, probabilities: Floats, level: float, seed: int
) -> tuple[Floats, Floats]:
    """Gaussian in log-odds, centred on the (n, K) `probabilities` and as wide as the posterior."""
    reach, draws = ndtri((1 + level) / 2), allow_for_absent_terms(posterior).draw(N_DRAWS, seed)
    lower, upper = np.empty_like(probabilities), np.empty_like(probabilities)
    for rows in row_blocks(*probabilities.shape):
        p = probabilities[rows]
        margin = reach * _log_odds_deviation(posterior, scores.take(rows), draws).T
        centre = logit(np.minimum(p, 1 - 1e-16))
        lower[rows] = np.minimum(expit(centre - margin), p)
        upper[rows] = np.maximum(expit(centre + margin), p)
    return lower, upper


def _log_odds_deviation(posterior: Posterior, scores: Scores, draws: Draws) -> Floats:
    total = squares = np.zeros((1, 1))
    for p in posterior.sampled_probabilities(scores, draws):
        log_odds = to_log_odds(np.log(p / p.max(axis=0)))[0].astype(np.float64, copy=False)
        total, squares = total + log_odds, squares + log_odds**2
    return np.sqrt(np.maximum(squares / N_DRAWS - (total / N_DRAWS) ** 2, 0))
