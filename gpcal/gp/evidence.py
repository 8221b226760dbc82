"""How strongly the data support each term, for the summary and for posterior draws."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from gpcal._utils.types import Floats
from gpcal.gp.kernel import TabulatedCurve
from gpcal.gp.model import CURVE
from gpcal.gp.posterior import Posterior

DECISIVE = 3.0  # nats: odds of 20 to 1


def describe(posterior: Posterior, temperature: float) -> list[str]:
    """One line for the temperature and one for each other term."""
    lines = [f"{'temperature':20} {temperature:.3g}"]
    is_published = (
        isinstance(posterior.model.curve, TabulatedCurve) and not posterior.model.optional_terms
    )
    for number, term in enumerate(posterior.model.terms[CURVE:], CURVE):
        # The published model's weights are independent, which would inflate `term_evidence`.
        nats = posterior.curve_evidence if is_published else term_evidence(posterior, number)
        if nats is None:
            lines.append(f"{term.name:20} fit again to see its evidence")
            continue
        verdict = "matters" if nats > DECISIVE else "may help" if nats > 1 else "not needed"
        lines.append(f"{term.name:20} {verdict:10} (evidence {nats:+.1f} nats)")
    return lines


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
    """The spread that `monte_carlo` averages over: idle parameters would only blur predictions."""
    if posterior.weight is None:  # The published model averages over its posterior as it is.
        return posterior
    narrow, share = allow_for_absent_terms(posterior), 1 - posterior.shrinkage
    return replace(narrow, cholesky=share * narrow.cholesky, deviations=share * narrow.deviations)


def with_scaled_prior(posterior: Posterior, factors: Floats) -> Posterior:
    """The covariance that results if each term's prior variance is multiplied by its factor."""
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
    """The log Bayes factor for keeping a term: its prior over its posterior density at 0."""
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
