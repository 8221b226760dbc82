"""How well the scores bear out a matching of labels to columns."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from gpcal._numerics.scores import Scores
from gpcal._utils.types import Integers

SAMPLED_SCORES = 2**16
CLEAR = 2.0  # standard errors


class Agreement:
    """For each label and column, the z-score of that column's ranks in the rows of that label.

    `places` numbers each row's label. A matching holds the column of each of these numbers.
    """

    def __init__(self, scores: Scores, places: Integers) -> None:
        rows = slice(None, None, 1 + scores.values.size // SAMPLED_SCORES)
        ranks = rankdata(scores.take(rows).log_probabilities(), axis=0)
        ranks -= ranks.mean(axis=0)
        sums = np.zeros((places.max() + 1, scores.n_classes))
        np.add.at(sums, places[rows], ranks)
        counts = np.bincount(places[rows], minlength=len(sums))
        variances = np.outer(counts * (1 - counts / len(ranks)), ranks.var(axis=0))
        self.z = sums / np.sqrt(np.where(variances > 0, variances, 1))

    def lead(self, matching: Integers, other: Integers) -> float:
        """By about how many standard errors `matching` suits the scores better than `other`."""
        labels = np.flatnonzero(matching != other)
        gain = self.z[labels, matching[labels]] - self.z[labels, other[labels]]
        return float(gain.sum() / np.sqrt(8 * max(len(labels), 1)))

    def better_than(self, matching: Integers) -> Integers | None:
        """The best matching, if it leads by more than a search through all of them explains."""
        best, n_classes = linear_sum_assignment(self.z, maximize=True)[1], self.z.shape[1]
        by_chance = 3 + np.sqrt(n_classes * np.log(n_classes)) / 2
        return best if self.lead(best, matching) > by_chance else None
