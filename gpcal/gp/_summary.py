"""A fit in words."""

import numpy as np

from gpcal.gp._model import TERMS
from gpcal.gp._posterior import Posterior

TITLES = {
    "curve": "shared curve",
    "offsets": "class offsets",
    "slopes": "class slopes",
    "confusion": "class confusion",
    "top_confusion": "top-class confusion",
}
DECISIVE = 3.0  # nats: odds of 20 to 1


def describe(posterior: Posterior) -> list[str]:
    """One line for the temperature and one for each other term."""
    temperature = 1 / posterior.model.first_beta
    lines = [f"{'temperature':20} {temperature:.3g}"]
    for term in range(1, posterior.model.n_terms):
        nats = term_evidence(posterior, term)
        verdict = "matters" if nats > DECISIVE else "may help" if nats > 1 else "not needed"
        lines.append(f"{TITLES[TERMS[term]]:20} {verdict:10} (evidence {nats:+.1f} nats)")
    return lines


def term_evidence(posterior: Posterior, term: int) -> float:
    """The log Bayes factor for keeping a term: its prior over its posterior density at 0."""
    chosen = np.flatnonzero(posterior.model.terms() == term)
    mean, n_dense = posterior.mean[chosen], len(posterior.root)
    if chosen[0] < n_dense:
        triangle = np.transpose(np.linalg.qr(posterior.root[chosen].T, mode="r"))
        deviations, distance = np.abs(triangle.diagonal()), np.linalg.solve(triangle, mean)
    else:
        deviations = posterior.deviations[chosen - n_dense]
        distance = mean / deviations
    shrinkage = np.log(deviations / np.sqrt(posterior.prior_variances[term])).sum()
    return float(distance @ distance / 2 + shrinkage)
