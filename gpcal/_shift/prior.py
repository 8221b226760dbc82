"""Class shares: checking stated ones, and estimating them from calibrated probabilities."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpcal._utils.types import Floats
from gpcal._validation.arrays import preview, to_numpy

PSEUDO_ROWS = 5  # per class, with the old shares
NO_SHIFT, MORE_THAN_SHARES = 0.01, 1e-4  # the p-values by which `adapt` decides


class ShiftCheck(NamedTuple):
    class_prior: Floats  # as estimated from the new scores
    p_value: float  # for the hypothesis that nothing has changed
    label_shift_p_value: float  # for the hypothesis that only the class shares have


def check_prior(given: Any, classes: NDArray[Any]) -> Floats:
    """One share per class, from an array, a mapping or the positive class's share of two."""
    if hasattr(given, "items"):
        shares = dict(given.items())
        if set(shares) != set(classes.tolist()):
            raise ValueError(f"class_prior must have a share for each of {preview(classes)}.")
        given = [shares[label] for label in classes.tolist()]
    prior = to_numpy(given, "class_prior").astype(float)
    if prior.size == 1 and len(classes) == 2:
        prior = np.append(1 - prior, prior)
    if prior.shape != classes.shape or not (prior.min() >= 0 and abs(prior.sum() - 1) <= 0.01):
        raise ValueError(
            f"class_prior must hold {len(classes)} shares that sum to 1, in the order "
            f"{preview(classes)}, but is {preview(prior.ravel())}. Divide counts by their sum."
        )
    return prior / prior.sum()


def estimate_prior(probabilities: Floats, assumed: Floats) -> Floats:
    """The most probable shares, by the EM algorithm of Saerens, Latinne and Decaestecker (2002)."""
    ratios, prior, pseudo = probabilities / assumed, assumed, PSEUDO_ROWS * len(assumed) * assumed
    for _ in range(1000):
        counts = prior * (1 / (ratios @ prior) @ ratios) + pseudo
        prior, previous = counts / counts.sum(), prior
        if np.abs(prior / previous - 1).max() < 1e-5:
            break
    return prior
