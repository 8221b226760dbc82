"""How well the scores bear out a matching of labels to columns."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Floats, Integers

SAMPLED_SCORES, FEWEST_ROWS = 2**16, 256
CLEAR = 3.0  # standard errors
MOST_SEARCHED_CLASSES = 256


class Agreement:
    """Whether each column ranks higher in the rows of its own label.

    `places` numbers each row's label. A matching holds the column of each of these numbers.
    """

    def __init__(self, scores: Scores, places: Integers, weights: Floats) -> None:
        rows = np.flatnonzero(weights)
        rows = rows[:: 1 + len(rows) // max(SAMPLED_SCORES // scores.n_classes, FEWEST_ROWS)]
        self.scores, self.weights = scores.take(rows), weights[rows] / weights[rows].max()
        self.labels, self.places = np.unique(places[rows], return_inverse=True)

    def prefers(self, rival: Integers, matching: Integers, margin: float = CLEAR) -> bool:
        """Whether `rival` suits the scores better than `matching`, by `margin` standard errors."""
        both = np.stack([rival, matching])[:, self.labels]
        moved = np.flatnonzero(both[0] != both[1])
        if not len(moved):
            return False
        columns, places = np.unique(both[:, moved].ravel(), return_inverse=True)
        of_rival, of_matching = self._z_scores(columns)[moved, places.reshape(2, -1)]
        # Two labels that trade columns give four terms, which are at worst wholly correlated.
        return bool((of_rival - of_matching).sum() > margin * np.sqrt(8 * len(moved)))

    def better_than(self, matching: Integers) -> Integers | None:
        """The best matching, if it leads by more than a search through all of them explains."""
        if (n_classes := self.scores.n_classes) > MOST_SEARCHED_CLASSES:
            return None
        z = np.zeros((len(matching), n_classes))
        z[self.labels] = self._z_scores(np.arange(n_classes))
        best = linear_sum_assignment(z, maximize=True)[1]
        by_chance = CLEAR + np.sqrt(n_classes * np.log(n_classes)) / 2
        return best if self.prefers(best, matching, by_chance) else None

    def _z_scores(self, columns: Integers) -> Floats:
        """For each sampled label and each of `columns`, how high it ranks in that label's rows."""
        ranks = rankdata(self.scores.log_probabilities()[:, columns], axis=0)
        ranks -= np.average(ranks, axis=0, weights=self.weights)
        sums = np.zeros((len(self.labels), len(columns)))
        np.add.at(sums, self.places, self.weights[:, None] * ranks)
        shares = np.bincount(self.places, self.weights) / self.weights.sum()
        variances = np.outer(shares * (1 - shares), self.weights**2 @ ranks**2)
        return sums / np.sqrt(np.where(variances > 0, variances, 1))
