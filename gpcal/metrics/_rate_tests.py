"""Whether events occur as often as they are forecast to, within groups of rows."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import betainc, gammainc

from gpcal._utils.types import Floats, Integers
from gpcal.metrics._predictions import Predictions


class RateTests(NamedTuple):
    """One entry per group, which is NaN if the group has no weight."""

    n_rows: Floats  # Kish's effective number
    predicted: Floats
    observed: Floats
    p_value: Floats  # two-sided


class Events(NamedTuple):
    forecasts: Floats
    outcomes: Floats
    weights: Floats
    sizes: Floats  # the weight of the observation that each row belongs to

    @classmethod
    def of(cls, predictions: Predictions) -> Self:
        """The positive class of two, or else that the top label is right."""
        (event,) = predictions.events("auto")
        weights = predictions.weights
        return cls(*event, weights, predictions.observations().sizes(weights))

    def test_rates(self, groups: Integers, n_groups: int) -> RateTests:
        """The tail of a count of unequal chances is at most about the lesser of two others.

        One is a binomial's with the same mean (Hoeffding, 1956), and the other a Poisson's with the
        same variance. A normal approximation would raise false alarms for rare events.
        """
        totals = np.bincount(groups, self.weights, n_groups)
        totals[totals == 0] = np.nan
        shares = np.nan_to_num(self.weights / totals[groups])

        def mean(values: Floats) -> Floats:
            return np.where(totals > 0, np.bincount(groups, shares * values, n_groups), np.nan)

        p, rate = mean(self.forecasts).clip(0, 1), mean(self.outcomes).clip(0, 1)
        n = totals / mean(self.sizes)
        # Overconfident forecasts understate their variance, which the residuals then show.
        squares = self.forecasts * (1 - self.forecasts), (self.outcomes - self.forecasts) ** 2
        variance = n**2 * np.maximum(*(mean(self.sizes * square) for square in squares)) / totals
        count = np.maximum(n * np.where(rate > p, rate, 1 - rate), 1e-9)
        binomial = betainc(count, n - count + 1, np.where(rate > p, p, 1 - p))
        poisson = gammainc(variance + n * abs(rate - p) + 1e-9, variance)
        p_value = np.where(abs(rate - p) < 1e-12, 1, 2 * np.minimum(binomial, poisson))
        return RateTests(n, p, rate, np.minimum(p_value, 1))

    def test_halves(self, groups: Integers, whole: RateTests) -> tuple[Floats, Floats]:
        """The same below and above each group's mean forecast, which notices a wrong slope.

        It returns each group's p-value, and the mean gap of its halves from their forecasts.
        """
        high = self.forecasts > whole.predicted[groups]
        halves = self.test_rates(2 * groups + high, 2 * len(whole.predicted))
        weights = np.bincount(2 * groups + high, self.weights, len(halves.predicted))
        gaps = np.nan_to_num(weights * abs(halves.observed - halves.predicted))
        with np.errstate(invalid="ignore"):
            gap = (gaps[::2] + gaps[1::2]) / (weights[::2] + weights[1::2])
        return np.minimum(2 * np.fmin(halves.p_value[::2], halves.p_value[1::2]), 1), gap
