"""How unsure a prediction is."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from gpcal._data.arguments import check_choice
from gpcal._data.scores import check_scores
from gpcal._utils.types import Floats

UNCERTAINTIES = ("entropy", "least_confidence", "margin")


def uncertainty(probabilities: ArrayLike, measure: str = "entropy") -> Floats:
    """Each row's uncertainty, from 0 for a certain prediction to 1 for a uniform one.

    Parameters
    ----------
    probabilities : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    measure : {"entropy", "least_confidence", "margin"}
        The entropy divided by log K, (1 − p₁) / (1 − 1/K) or 1 − (p₁ − p₂), where p₁ and p₂ are the
        two largest probabilities.

    Returns
    -------
    ndarray of shape (n,)
        The uncertainties.

    Examples
    --------
    >>> uncertainty([[0.5, 0.5], [1, 0]]).tolist()
    [1.0, 0.0]
    """
    remedy = "If these are logits, apply a softmax first."
    scores = check_scores(probabilities, logits=False, name="probabilities", remedy=remedy)
    p, n_classes = scores.values.astype(float).clip(0, 1), scores.n_classes
    if check_choice("measure", measure, UNCERTAINTIES) == "entropy":
        values = entr(p).sum(axis=1) / np.log(n_classes)
    else:
        second, first = np.partition(p, -2, axis=1)[:, -2:].T
        values = 1 - first + second if measure == "margin" else (1 - first) / (1 - 1 / n_classes)
    return values.clip(0, 1) + 0.0  # no −0
