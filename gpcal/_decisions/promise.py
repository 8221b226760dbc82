"""For each threshold, whether a promise holds: by the model, and by the calibration rows' counts.

A threshold's surplus is the number of hits by which the accepted rows exceed the promise. The model
gives it a mean and a variance. But a smooth model can overlook a few failures, such as events among
the lowest scores. So the surplus must also survive the calibration rows' own failures. If they had
O where the model expects E, its failures are multiplied by (O + a) / E. The allowance a is
−ln(1 − level), the exact bound for rows without a failure, but at most 1% of those rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri

from gpcal._shift.support import Support
from gpcal._utils.types import Flags, Floats, Integers

OVERLOOKED = 0.01  # the share of rows in which a smooth model may miss failures


@dataclass(frozen=True)
class Promise:
    """Arrays of rows are flat. The results have an entry for each threshold, from the highest."""

    target: float
    level: float
    is_recall: bool
    places: Integers  # the highest threshold that accepts each row
    weights: Floats

    def accepted(self, values: Floats | float) -> Floats:
        """Return the weighted sum over the rows that each threshold accepts."""
        return np.cumsum(np.bincount(self.places, self.weights * values))

    def rejected(self, values: Floats) -> Floats:
        sums = np.bincount(self.places, self.weights * values)
        return np.append(np.cumsum(sums[:0:-1])[::-1], 0)

    def expected(self, chances: Floats, support: Support) -> Floats:
        """Return the precision or the recall, which owes nothing to scores that no row had."""
        low, high = _cautious(chances, support)
        hits = self.accepted(low)
        whole = hits + self.rejected(high) if self.is_recall else self.accepted(1.0)
        return hits / np.maximum(whole, 1e-300)

    def doubt(self, chances: Floats, draws: Iterable[Floats]) -> Floats:
        """Return the surplus's variance over the posterior's `draws` of the chances of a hit."""
        mean = self._surplus(chances, chances)
        return _mean_square(self._surplus(p, p) - mean for p in draws)

    def growth_needed(self, chances: Floats, doubt: Floats, n_fitted: float) -> float:
        """Return by what factor the fit's rows must grow for a precision, if they go on as so far.

        The factor is infinite if no threshold would keep the promise even with a perfect fit.
        """
        noise, sizes = self.accepted(self.weights * chances * (1 - chances)), self.accepted(1.0)
        room = (self._surplus(chances, chances).clip(0) / ndtri(self.level)) ** 2 - noise
        to_vouch = self.rows_to_vouch / (n_fitted * sizes / sizes[-1] + 1e-300)
        growth = np.maximum(doubt / np.maximum(room, 1e-100), to_vouch)
        return float(growth.min(initial=np.inf, where=room > 0))

    @property
    def rows_to_vouch(self) -> float:
        """With fewer calibration rows, even if all were right, a precision would be a guess."""
        return float(np.log1p(-self.level) / np.log(self.target))

    def holds(self, chances: Floats, doubt: Floats, support: Support) -> Flags:
        (low, high), z = _cautious(chances, support), ndtri(self.level)
        cautious = self._surplus(low, high)
        variances = self.weights * low * (1 - low), self.weights * high * (1 - high)
        if self.is_recall:
            noise = (1 - self.target) ** 2 * self.accepted(variances[0])
            noise += self.target**2 * self.rejected(variances[1])
            failures = self.target * self.rejected(high)
        else:
            noise, failures = self.accepted(variances[0]), self.accepted(1 - low)
        by_model = cautious >= z * np.sqrt(doubt + noise)
        if np.isinf(support.uncounted):
            return by_model
        return by_model & (cautious >= (self._factor(chances, support) - 1) * failures)

    def _surplus(self, if_accepted: Floats, if_rejected: Floats) -> Floats:
        hits = self.accepted(if_accepted)
        whole = hits + self.rejected(if_rejected) if self.is_recall else self.accepted(1.0)
        return hits - self.target * whole

    def _factor(self, chances: Floats, support: Support) -> Floats:
        """Return the factor on the model's failures.

        The new rows share the calibration rows with like scores, by how many failures each should
        have.
        """
        bins, size = support.bins, len(support.sizes)

        def in_bin(values: Floats | float) -> Floats:
            return np.bincount(bins, self.weights * values, size)[bins] + 1e-300

        own, by_score = (p if self.is_recall else 1 - p for p in (chances, support.chances))
        seen = support.hits if self.is_recall else support.sizes - support.hits
        shares, total = own / in_bin(own), self.rejected if self.is_recall else self.accepted
        of_rows, runs = (
            shares * support.sizes[bins] * in_bin(by_score) / in_bin(1.0),
            support.runs()[bins],
        )
        in_fact, by_model = (
            np.bincount(runs, self.weights * failures)[runs] + 1e-300
            for failures in (shares * seen.clip(0)[bins], of_rows)
        )
        observed, expected = total(of_rows / by_model * in_fact), total(of_rows)
        n_rows = total(support.sizes[bins] / in_bin(1.0))
        allowance = np.minimum(-np.log1p(-self.level), OVERLOOKED * n_rows)
        # The model speaks for the rows that are not counted, and wherever there are none.
        of_others = support.uncounted * expected + 1e-12
        return (observed + allowance + of_others) / (expected + of_others)


def _cautious(chances: Floats, support: Support) -> tuple[Floats, Floats]:
    """Return the chances without what they gain, and without what they lose, by overreach."""
    at_edge = expit(logit(chances.clip(1e-300, 1 - 1e-16)) - support.overreach)
    at_edge = np.where(support.overreach == 0, chances, at_edge)
    return np.minimum(chances, at_edge), np.maximum(chances, at_edge)


def _mean_square(arrays: Iterable[Floats]) -> Floats:
    total, count = np.zeros(1), 0
    for array in arrays:
        total, count = total + array**2, count + 1
    return total / count
