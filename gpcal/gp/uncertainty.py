"""How uncertain a fit is: the evidence for each term, and credible intervals of probabilities."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, ndtri

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.softmax import to_log_odds
from gpcal._utils.messages import if_slow
from gpcal._utils.types import Floats
from gpcal.gp.model import CURVE
from gpcal.gp.posterior import Draws, Posterior

DECISIVE = 3.0  # nats: odds of 20 to 1


def allow_for_absent_terms(posterior: Posterior) -> Posterior:
    """Narrow q(θ) by scaling each optional term's prior variance by the chance that it is needed.

    The fit keeps a little variance in every term. That costs predictions nothing, but over
    hundreds of idle parameters it would make intervals too wide. Before seeing the rows, the odds
    that a term of P parameters is needed are 1/√P.
    """
    sizes = np.bincount(posterior.model.layout.term_numbers())
    needed = np.ones(len(sizes))
    for term in range(CURVE + 1, len(needed)):
        needed[term] = expit(max(term_evidence(posterior, term), -10) - np.log(sizes[term]) / 2)
    return with_scaled_prior(posterior, needed)


def for_averaging(posterior: Posterior) -> Posterior:
    """Return the spread that `monte_carlo` averages over: idle parameters would only blur
    predictions.
    """
    if posterior.weight is None:  # The published model averages over its posterior as it is.
        return posterior
    narrow, share = allow_for_absent_terms(posterior), 1 - posterior.shrinkage
    return replace(narrow, cholesky=share * narrow.cholesky, deviations=share * narrow.deviations)


def with_scaled_prior(posterior: Posterior, factors: Floats) -> Posterior:
    """Return the covariance that results if each term's prior variance is multiplied
    by its factor.
    """
    added = ((1 / factors - 1) / posterior.prior_variances)[posterior.model.layout.term_numbers()]
    head, tail = np.split(added, [len(posterior.cholesky)])
    cholesky = posterior.cholesky
    factor = np.linalg.cholesky(np.eye(len(cholesky)) + (cholesky.T * head) @ cholesky)
    return replace(
        posterior,
        cholesky=np.linalg.qr(np.linalg.solve(factor, cholesky.T))[1].T,
        deviations=(posterior.deviations**-2 + tail) ** -0.5,
    )


def term_evidence(posterior: Posterior, term: int) -> float:
    """Return the log Bayes factor for keeping a term: its prior over its posterior density at 0."""
    chosen = np.flatnonzero(posterior.model.layout.term_numbers() == term)
    mean, n_dense = posterior.mean[chosen], len(posterior.cholesky)
    if chosen[0] < n_dense:
        triangle = np.transpose(np.linalg.qr(posterior.cholesky[chosen].T, mode="r"))
        deviations, distance = np.abs(triangle.diagonal()), np.linalg.solve(triangle, mean)
    else:
        deviations = posterior.deviations[chosen - n_dense]
        distance = mean / deviations
    shrinkage = np.log(deviations / np.sqrt(posterior.prior_variances[term])).sum()
    return float(distance @ distance / 2 + shrinkage)


N_DRAWS = 256
UNDERSMOOTHING = 3.0  # a factor on the curve's prior variance, with two classes


def credible_intervals(
    posterior: Posterior, scores: Scores, probabilities: Floats, level: float, seed: int
) -> tuple[Floats, Floats]:
    """Return intervals that are Gaussian in log-odds, extended to the (n, K) `probabilities`.

    The fitted map is the one before its average with leaving the scores alone.
    """
    fitted, spread = replace(posterior, shrinkage=0.0), _for_intervals(posterior)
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
    """Return the ends, moved in log-odds as far as the probabilities have moved from `old` to
    `new`.

    They widen by the `margins` of that move, which count as independent of their own.
    """
    low, high, before, after = (logit(p.clip(1e-300, 1 - 1e-16)) for p in (lower, upper, old, new))
    low, high = after - np.hypot(before - low, margins), after + np.hypot(high - before, margins)
    return np.minimum(expit(low), new), np.maximum(expit(high) * (new > 0), new)


def drawn_changes(
    posterior: Posterior, scores: Scores, n_draws: int, seed: int
) -> Iterator[Floats]:
    """Yield how the (K, n) log-probabilities change under each draw, with the intervals' spread."""
    spread = replace(_for_intervals(posterior), shrinkage=0.0)
    centre = spread.probabilities(scores)
    for p in spread.sampled_probabilities(scores, spread.draw(n_draws, seed)):
        yield np.log(p / centre)


def _for_intervals(posterior: Posterior) -> Posterior:
    spread = allow_for_absent_terms(posterior)
    is_binary = posterior.weight is not None and posterior.model.n_classes == 2
    return _undersmoothed(spread) if is_binary else spread


def _undersmoothed(posterior: Posterior) -> Posterior:
    """Return the spread under a wider prior for the curve, plus the shift of the mean that it
    brings.

    The prior that predicts best flattens the curve, and the plain posterior ignores that bias.
    """
    factors = np.where(np.arange(len(posterior.prior_variances)) == CURVE, UNDERSMOOTHING, 1)
    cholesky = with_scaled_prior(posterior, factors).cholesky
    weights = posterior.model.layout.shared[posterior.model.curve.name]
    pull = (1 - 1 / UNDERSMOOTHING) * posterior.mean[weights] / posterior.prior_variances[CURVE]
    shift = cholesky @ (pull @ cholesky[weights])
    widened = np.transpose(np.linalg.qr(np.vstack([cholesky.T, shift]), mode="r"))
    # QR flips each column's sign, unless rounding has left an exact zero to eliminate. The signs
    # decide the draws, so they must not depend on the platform.
    widened *= np.where(widened.diagonal() * cholesky.diagonal() > 0, -1, 1)
    return replace(posterior, cholesky=widened, prior_variances=posterior.prior_variances * factors)


def _log_odds_deviation(posterior: Posterior, scores: Scores, draws: Draws) -> Floats:
    total = squares = np.zeros((1, 1))
    for p in posterior.sampled_probabilities(scores, draws):
        log_odds = to_log_odds(np.log(p / p.max(axis=0)))[0].astype(np.float64, copy=False)
        total, squares = total + log_odds, squares + log_odds**2
    return np.sqrt(np.maximum(squares / N_DRAWS - (total / N_DRAWS) ** 2, 0))
