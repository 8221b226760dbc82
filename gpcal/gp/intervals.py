"""Credible intervals of calibrated probabilities."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, ndtri

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.softmax import to_log_odds
from gpcal._utils.progress import if_slow
from gpcal._utils.types import Floats
from gpcal.gp.evidence import allow_for_absent_terms, with_scaled_prior
from gpcal.gp.model import CURVE
from gpcal.gp.posterior import Draws, Posterior

N_DRAWS = 256
UNDERSMOOTHING = 3.0  # a factor on the curve's prior variance, with two classes


def credible_intervals(
    posterior: Posterior, scores: Scores, probabilities: Floats, level: float, seed: int
) -> tuple[Floats, Floats]:
    """Gaussian in log-odds around the fitted map, and extended to the (n, K) `probabilities`.

    The fitted map is the one before its average with leaving the scores alone.
    """
    fitted, spread = replace(posterior, shrinkage=0.0), allow_for_absent_terms(posterior)
    if posterior.weight is not None and posterior.model.n_classes == 2:
        spread = _undersmoothed(spread)
    reach, draws = ndtri((1 + level) / 2), replace(spread, shrinkage=0.0).draw(N_DRAWS, seed)
    lower, upper = np.empty_like(probabilities), np.empty_like(probabilities)
    blocks = list(row_blocks(*probabilities.shape))
    for rows in if_slow(blocks, "Intervals", len(blocks)):
        block, p = scores.take(rows), probabilities[rows]
        margin = reach * _log_odds_deviation(spread, block, draws).T
        middle = np.where(p > 0, fitted.probabilities(block).T, 0) if posterior.shrinkage else p
        centre = logit(np.minimum(middle, 1 - 1e-16, dtype=float))
        lower[rows] = np.minimum(expit(centre - margin), p)
        upper[rows] = np.maximum(expit(centre + margin), p)
    return lower, upper


def moved_intervals(
    lower: Floats, upper: Floats, old: Floats, new: Floats, margins: Floats
) -> tuple[Floats, Floats]:
    """The ends, moved in log-odds as far as the probabilities have moved from `old` to `new`.

    They widen by the `margins` of that move, which count as independent of their own.
    """
    low, high, before, after = (logit(p.clip(1e-300, 1 - 1e-16)) for p in (lower, upper, old, new))
    low, high = after - np.hypot(before - low, margins), after + np.hypot(high - before, margins)
    return np.minimum(expit(low), new), np.maximum(expit(high) * (new > 0), new)


def _undersmoothed(posterior: Posterior) -> Posterior:
    """The spread under a wider prior for the curve, plus the shift of the mean that it brings.

    The prior that predicts best flattens the curve, and the plain posterior ignores that bias.
    """
    factors = np.where(np.arange(len(posterior.prior_variances)) == CURVE, UNDERSMOOTHING, 1)
    cholesky = with_scaled_prior(posterior, factors).cholesky
    weights = posterior.model.layout.shared[posterior.model.curve.name]
    pull = (1 - 1 / UNDERSMOOTHING) * posterior.mean[weights] / posterior.prior_variances[CURVE]
    shift = cholesky @ (pull @ cholesky[weights])
    widened = np.transpose(np.linalg.qr(np.vstack([cholesky.T, shift]), mode="r"))
    return replace(posterior, cholesky=widened, prior_variances=posterior.prior_variances * factors)


def _log_odds_deviation(posterior: Posterior, scores: Scores, draws: Draws) -> Floats:
    total = squares = np.zeros((1, 1))
    for p in posterior.sampled_probabilities(scores, draws):
        log_odds = to_log_odds(np.log(p / p.max(axis=0)))[0].astype(np.float64, copy=False)
        total, squares = total + log_odds, squares + log_odds**2
    return np.sqrt(np.maximum(squares / N_DRAWS - (total / N_DRAWS) ** 2, 0))
