"""Class shares: checking stated ones, and estimating them from calibrated probabilities."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpcal._data.arguments import preview, to_numpy
from gpcal._utils.types import Floats

PSEUDO_ROWS = 5  # per class, with the old shares
NO_SHIFT, MORE_THAN_SHARES = 0.01, 1e-4  # the p-values by which `adapt` decides
DOUBTING_ROWS = 80  # with the old shares, for scores that overlap wholly
MOST_OVERLAP, ROWS_FOR_OVERLAP = 0.99, 30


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


def estimate_prior(ratios: Floats, assumed: Floats, doubt: float = 0.0) -> Floats:
    """The most probable shares, by the EM algorithm of Saerens, Latinne and Decaestecker (2002).

    `ratios` are each row's likelihoods of the classes, up to a factor. The estimate starts at the
    `assumed` shares, and `doubt` further rows with those shares hold it there.
    """
    prior = assumed = np.maximum(assumed, 1e-12)
    pseudo = (PSEUDO_ROWS * len(assumed) + doubt) * assumed
    for _ in range(1000):
        counts = prior * (1 / (ratios @ prior) @ ratios) + pseudo
        prior, previous = counts / counts.sum(), prior
        if np.abs(prior / previous - 1).max() < 1e-5:
            break
    return prior


def cautious_prior(ratios: Floats, assumed: Floats, label_shift_p_value: float) -> Floats:
    """Shares that move from the `assumed` ones only as far as the scores can tell.

    Where the classes' scores overlap, any small change in the scores reads as a large one in the
    shares. So the move shrinks with that overlap, and with any sign that more has changed.
    """
    surprise = -np.log(label_shift_p_value)
    return estimate_prior(ratios, assumed, DOUBTING_ROWS * overlap(ratios) * (1 + surprise))


def overlap(ratios: Floats) -> float:
    """From 0 if each row's scores tell its class, to 1 if they are the same for all classes."""
    balanced = ratios / ratios.sum(axis=1, keepdims=True)
    return float(np.mean(1 - (balanced**2).sum(axis=1)) / (1 - 1 / ratios.shape[1]))
