"""A test martingale: the wealth from betting that forecasts have become wrong.

Each of E events has a forecast p and an outcome y in every row. A bet holds another forecast q, and
its wealth is multiplied by q/p if the event occurs and by (1 − q)/(1 − p) if not. While p is right,
wealth has a constant mean, so by Ville's inequality it ever passes 1/α with a probability of at
most α. New bets start at every row, with stakes that sum to 1.

A fitted calibrator has an error of its own, which is no drift. So p is its forecast after an offset
and a slope, which go on learning from all rows and forget nothing.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from gpcal._utils.types import Floats, Integers, Record

# Each bet's offset and slope in the log-odds, and what its success says of the forecasts.
BETS = [
    *((offset, 1.0, "too low") for offset in (0.5, 1.0)),
    *((offset, 1.0, "too high") for offset in (-0.5, -1.0)),
    *((0.0, slope, "too sharp") for slope in (0.7, 0.45)),
    *((0.0, slope, "too flat") for slope in (1.4, 2.2)),
]
OFFSETS, SLOPES, CHANGES = map(np.array, zip(*BETS, strict=True))
HALF_STAKED = 5000  # rows, by which half of the wealth has been staked
DOUBT = 3.0  # a factor on the variance of a fit's error, which also has a bias
RIDGE = 2.0  # the least prior precision of the offset and the slope
REACH = 12.0  # of the log-odds
NOTHING = -1e9  # the logarithm of no wealth


class BetRows(NamedTuple):
    """Consecutive rows, as (E, n) arrays."""

    log_odds: Floats
    outcomes: Floats
    weights: Floats  # from 0 to 1: the share of its wealth that a bet risks on the row
    powers: Floats  # from 0 to 1: less than 1 for a row that shares its luck with others
    tilts: Floats  # what the log-odds gain from knowing that the row is in a sample by label


@dataclass(frozen=True)
class Correction(Record):
    """The offset and the slope of each event, and the sums from which they are learned."""

    n_fitted: Floats  # (E,) the independent rows behind the calibrator
    coefficients: Floats  # (E, 2)
    centres: Floats  # (E,) the mean log-odds, around which the bets on the slope turn
    information: Floats  # (E, 2, 2)
    pull: Floats  # (E, 2)
    weight: Floats  # (E,)

    @classmethod
    def start(cls, n_fitted: Floats) -> Self:
        shapes = [(len(n_fitted), *shape) for shape in [(2,), (), (2, 2), (2,), ()]]
        return cls(n_fitted, *map(np.zeros, shapes))

    def __call__(self, log_odds: Floats) -> Floats:
        return self.coefficients[:, :1] + (1 + self.coefficients[:, 1:]) * log_odds

    def with_rows(self, block: BetRows) -> Self:
        """Add a second-order expansion of their log-likelihood. The coefficients stay."""
        z, inputs = self(block.log_odds), np.stack([block.log_odds**0, block.log_odds], 1)
        p, weights = expit(z + block.tilts), block.weights * block.powers
        # A row of a sample by label tells as much as this many plain rows.
        worth = np.exp(_log_variance(z + block.tilts) - _log_variance(z))
        information = np.einsum("en,ein,ejn->eij", weights * p * (1 - p), inputs, inputs)
        pull = np.einsum("en,ein->ei", weights * (block.outcomes - p), inputs)
        return replace(
            self,
            information=self.information + information,
            pull=self.pull + pull + np.einsum("eij,ej->ei", information, self.coefficients),
            weight=self.weight + (weights * worth).sum(axis=1),
        )

    def refitted(self) -> Self:
        """The prior counts the calibrator's rows as rows like these that needed no correction."""
        factors = 1 + self.n_fitted / DOUBT / np.maximum(self.weight, 1)
        precision = factors[:, None, None] * self.information + RIDGE * np.eye(2)
        coefficients = np.linalg.solve(precision, self.pull[..., None])[..., 0]
        centres = self.information[:, 0, 1] / (self.information[:, 0, 0] + 1e-300)
        return replace(self, coefficients=coefficients, centres=centres)


def _log_variance(log_odds: Floats) -> Floats:
    return log_expit(log_odds) + log_expit(-log_odds)


class Leader(NamedTuple):
    """The one bet that has won most."""

    event: int
    change: str
    start: int  # the number of its first row


@dataclass(frozen=True)
class Wealth(Record):
    """(E, bets) arrays, with wealth as logarithms."""

    stakes: Floats  # (E,) each event's share of all stakes
    totals: Floats  # of the bets that started at any row
    best: Floats  # of the best among those
    starts: Integers  # the number of the row at which that one started
    n_rows: int = 0

    @classmethod
    def start(cls, stakes: Floats, n_rows: int = 0) -> Self:
        """After `n_rows`, the bets get only the stakes that are left, so that α holds for all."""
        nothing = np.full((len(stakes), len(BETS)), NOTHING)
        return cls(stakes, nothing, nothing, np.zeros(nothing.shape, int), n_rows)

    def after(self, block: BetRows, correction: Correction) -> tuple[Self, Floats]:
        """Return the wealth after the bets on these rows, and the logarithm of its total after
        each.
        """
        z, centres = (
            correction(block.log_odds).clip(-REACH, REACH)[:, None],
            correction.centres[:, None, None],
        )
        bet = centres + OFFSETS[:, None] + SLOPES[:, None] * (z - centres)
        z, bet = z + block.tilts[:, None], bet + block.tilts[:, None]
        y, risked = block.outcomes[:, None], block.weights[:, None]
        # A soft label gets the geometric mean, or a bet would profit from the slightest error.
        logs = y * (bet - z) + log_expit(-bet) - log_expit(-z)
        gains = block.powers[:, None] * np.log1p(risked * np.expm1(logs))
        growth = np.cumsum(gains, axis=-1)

        numbers = self.n_rows + 1 + np.arange(gains.shape[-1])
        unstaked = HALF_STAKED / (HALF_STAKED + numbers)
        staked = np.log(unstaked / (HALF_STAKED + numbers - 1) / len(BETS))
        # Each row's new bets, as the wealth before this block that would have grown into them.
        new = np.log(self.stakes)[:, None, None] + staked - (growth - gains)
        totals = growth + np.logaddexp(self.totals[..., None], np.logaddexp.accumulate(new, -1))
        starts = np.where(new.max(-1) > self.best, numbers[new.argmax(-1)], self.starts)
        best = np.maximum(self.best, new.max(-1)) + growth[..., -1]
        after = type(self)(self.stakes, totals[..., -1], best, starts, int(numbers[-1]))
        return after, np.logaddexp(logsumexp(totals, axis=(0, 1)), np.log(unstaked))

    def leader(self) -> Leader:
        event, bet = np.unravel_index(self.totals.argmax(), self.totals.shape)
        return Leader(int(event), str(CHANGES[bet]), int(self.starts[event, bet]))
