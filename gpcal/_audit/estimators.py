"""The two estimators of an audit: for labels that were chosen by score, and by outcome.

By score, every row gets its calibrated chance, and the labelled rows' residuals, divided by their
chance of a label, remove the calibrator's bias. By outcome, the overall rate is where the mean
score lies between those of the two outcomes (Rogan and Gladen, 1978).
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import betaincinv, ndtri

from gpcal._audit.model import Labelled, OutcomeModel
from gpcal._audit.rows import Quantity
from gpcal._utils.types import Flags, Floats, Integers


class Finding(NamedTuple):
    estimate: float
    low: float
    high: float
    influence: Floats  # of each group of labelled rows; their squares sum to about the variance


class Estimator(Protocol):
    def __call__(self, quantity: Quantity, level: float) -> Finding: ...


@dataclass(frozen=True)
class ByScore:
    labelled: Labelled
    model: OutcomeModel
    chances: Floats  # of a label, for each row
    is_uncovered: Flags  # whether a row lies in a range of scores without labels
    strata: Integers  # of each row: the level of its subgroup
    counts: Floats  # the rows that each line stands for, of which at most one has a label

    def __call__(self, quantity: Quantity, level: float) -> Finding:
        (rows, outcomes), model = (self.labelled.rows, self.labelled.outcomes), self.model
        filled = model.chances.copy()
        filled[rows] += (outcomes - filled[rows]) / self.counts[rows]
        if np.isnan(by_model := quantity.at(filled)):
            return Finding(np.nan, np.nan, np.nan, np.zeros(self.labelled.n_groups))
        gradient = quantity.gradient(filled) / self.counts
        n_unlabelled = self.counts - np.bincount(rows, minlength=len(filled))
        others = self._others(n_open := n_unlabelled * ~self.is_uncovered)
        correction = float((others * gradient[rows]) @ (outcomes - model.chances[rows]))
        if quantity.growth.any():  # A ratio is corrected in both of its sums.
            moved = filled.copy()
            moved[rows] += others * (outcomes - model.chances[rows]) / self.counts[rows]
            correction = float(np.nan_to_num(quantity.at(moved) - by_model))

        levers = np.sqrt(others * (others + 1)) * gradient[rows]
        influence = np.bincount(self.labelled.groups, levers * model.errors).astype(float)
        spread = model.chances * (1 - model.chances)
        n_assumed = n_open * ~np.isin(self.strata, self.strata[rows])
        n_reached: Floats = n_open - n_assumed
        # Where few rows have a label, those few may all happen to be as predicted.
        expected = float((gradient**2 * spread / self.chances) @ n_reached)
        variance = max(float(influence @ influence), expected)
        if (assumed := np.flatnonzero(n_assumed * gradient)).size:
            variance += (model.deviation(assumed, rows) * float(np.abs(gradient) @ n_assumed)) ** 2
            variance += float((gradient**2 * spread) @ n_assumed)
        reach = float(np.abs(gradient) @ n_reached)
        one_label = min(float((gradient**2 / self.chances) @ n_reached) / max(reach, 1e-300), reach)
        one_label *= len(rows) / self.labelled.n_groups
        low, high = beta_interval(by_model + correction, variance, one_label, level)

        least, most = (self._extreme(quantity, filled, n_unlabelled > 0, s) for s in (-1, 1))
        if self.is_uncovered.any():
            low += self._extreme(quantity, filled, self.is_uncovered, -1) - by_model
            high += self._extreme(quantity, filled, self.is_uncovered, 1) - by_model
        # A correction within its noise is mostly noise.
        estimate = by_model + correction**3 / (correction**2 + variance / 4 + 1e-300)
        estimate, low, high = np.clip([estimate, low, high], least, most).tolist()
        return Finding(estimate, min(low, estimate), max(high, estimate), influence)

    def _others(self, n_open: Floats) -> Floats:
        """Return how many rows without a label each labelled one stands for, within its stratum."""
        others, strata = (
            1 / self.chances[self.labelled.rows] - 1 + 1e-9,
            self.strata[self.labelled.rows],
        )
        totals = np.bincount(self.strata, n_open)
        return others * totals[strata] / np.bincount(strata, others)[strata]

    @staticmethod
    def _extreme(quantity: Quantity, filled: Floats, is_free: Flags, sign: int) -> float:
        """Return the quantity if all free rows had the outcome that lowers it, or raises it."""
        raises = quantity.gain - quantity.growth / 2 > 0
        value = quantity.at(np.where(is_free, raises == (sign > 0), filled))
        return (1 + sign) / 2 if np.isnan(value) else value


@dataclass(frozen=True)
class ByOutcome:
    labelled: Labelled
    model: OutcomeModel
    weights: Floats  # of all rows

    def __call__(self, quantity: Quantity, level: float) -> Finding:
        rows, outcomes, groups = vars(self.labelled).values()
        unknown = Finding(np.nan, 0.0, 1.0, np.zeros(self.labelled.n_groups))
        if min(outcomes.sum(), (1 - outcomes).sum()) < 2:
            return unknown
        # A fit would flatter its own rows. So this reads the scores, or chances that were held out.
        chances, signal, total = self.model.scores, self.model.scores[rows], self.weights.sum()
        if self.model.features is not None:
            chances, signal = self.model.chances, outcomes - self.model.errors
        shares = np.stack([1 - outcomes, outcomes]) * self.weights[rows]
        shares /= shares.sum(axis=1, keepdims=True)
        means = shares @ signal
        deviations = shares * (signal - means[:, None])
        distance, noise = means[1] - means[0], _deviation(groups, deviations[1] - deviations[0])
        if distance <= 0:
            return unknown
        rate = float(np.clip((self.weights @ chances / total - means[0]) / distance, 0, 1))
        of_rate = -((1 - rate) * deviations[0] + rate * deviations[1]) / distance

        # Each labelled event stands for an equal part of all the events.
        filled = np.zeros(len(chances))
        filled[rows] = max(rate, 1e-9) * total * shares[1] / self.weights[rows]
        if np.isnan(estimate := float(np.clip(quantity.at(filled), 0, 1))):
            return unknown._replace(low=np.nan, high=np.nan)
        slopes = total * quantity.gradient(filled)[rows] / self.weights[rows]
        mean_slope = shares[1] @ slopes
        influence = mean_slope * of_rate + max(rate, 1e-9) * shares[1] * (slopes - mean_slope)
        influence = np.bincount(groups, influence).astype(float)
        # Scores that hardly tell the outcomes apart say little of the rate (Fieller, 1954).
        z = ndtri((1 + level) / 2)
        if (sureness := 1 - (z * noise / distance) ** 2) <= 0:
            return Finding(estimate, 0.0, 1.0, influence)
        # The labelled rows may lack the rare one that scores like the other outcome.
        parts = np.array([1 - rate, rate]) / np.bincount(outcomes.astype(int))
        one_label = max(abs(mean_slope) * parts.max(), np.ptp(slopes) * parts[1])
        margin = z * np.sqrt(influence @ influence / sureness + one_label**2)
        return Finding(estimate, max(estimate - margin, 0), min(estimate + margin, 1), influence)


def _deviation(groups: Integers, influence: Floats) -> float:
    return float(np.linalg.norm(np.bincount(groups, influence)))


def beta_interval(
    mean: float, variance: float, one_label: float, level: float
) -> tuple[float, float]:
    """Return the interval of a beta distribution, after half a further label of each outcome.

    `one_label` is how far one label moves the mean. For a plain sample, this is Jeffreys' interval.
    """
    mean = (float(np.clip(mean, 0, 1)) + one_label / 2) / (1 + one_label)
    if (variance := variance + one_label**2 / 2) <= 0 or not 0 < mean < 1:
        return mean, mean
    size = max(mean * (1 - mean) / variance - 1, 1.0)
    low, high = betaincinv(mean * size, (1 - mean) * size, [(1 - level) / 2, (1 + level) / 2])
    return float(low), float(high)
