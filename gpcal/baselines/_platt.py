"""Platt scaling."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from gpcal._arrays import Floats
from gpcal._scores import Scores
from gpcal._softmax import log_odds
from gpcal.baselines._one_vs_rest import BinaryMap, OneVsRest, constant


@dataclass(frozen=True)
class Sigmoid:
    slope: float
    intercept: float

    def __call__(self, odds: Floats) -> Floats:
        return expit(self.slope * odds + self.intercept)


class PlattScaling(OneVsRest):
    """A logistic regression on each class's log-odds (Platt, 1999).

    The targets are Platt's: (N₊ + 1)/(N₊ + 2) for positives and 1/(N₋ + 2) for negatives.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    """

    def _inputs(self, scores: Scores) -> Floats:
        return log_odds(scores.gaps().astype(float, copy=False))[0]

    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        positives, negatives = weights @ outcomes, weights @ (1 - outcomes)
        targets = np.where(outcomes, (positives + 1) / (positives + 2), 1 / (negatives + 2))
        centre, spread = inputs.mean(), inputs.std()
        if spread <= 1e-12 * (1 + abs(centre)):
            return constant(float(np.average(targets, weights=weights)))
        # A soft target is a positive and a negative row that share its weight.
        regression = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-8).fit(
            np.tile((inputs - centre) / spread, 2)[:, None],
            np.repeat([1, 0], len(inputs)),
            np.concatenate([weights * targets, weights * (1 - targets)]),
        )
        slope = regression.coef_.item() / spread
        return Sigmoid(float(slope), float(regression.intercept_.item() - slope * centre))
