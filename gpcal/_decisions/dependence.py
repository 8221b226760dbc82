"""How far a monitor may trust rows that are copies, weighted, or members of a group.

A bet's gain on a row is raised to a power of at most 1. If n rows share all their luck, the power
1/n keeps the bets fair (Hölder's inequality). In general it is one over the design effect.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtrc, gammaincinv, logit

from gpcal._decisions.betting import REACH
from gpcal._decisions.watched import WatchedRows
from gpcal._numerics.binned_rows import as_two_classes
from gpcal._numerics.repeats import discount
from gpcal._utils.types import Flags, Floats, Integers, Record

CLIPPED_SHARE = 0.01  # of a batch's weights, at most
WEIGHT_HALF_LIFE = 200  # rows
FEW_MIXED = 0.2  # of the number that independent rows would give
LARGEST_TIE, MANY_TIES = 20, 50  # rows, and sets of tied rows
MOSTLY, COINCIDENCE = 0.8, 0.02
USUAL_CORRELATION = 0.05  # It only decides how groups of unequal sizes are averaged.
UNDERESTIMATE = 0.05  # the chance that the correlation exceeds the bound that is used


def _full_weight(weights: Floats, earlier: float) -> float:
    """Return the weight that counts as one row. Any that are larger count as one too.

    That is the largest but for a few outliers. A small batch cannot tell outliers, so it also goes
    by the `earlier` value, which fades.
    """
    place = len(weights) - 1 - int(CLIPPED_SHARE * np.count_nonzero(weights))
    usual = float(np.partition(weights, place)[place])
    return max(usual, earlier * 0.5 ** (len(weights) / WEIGHT_HALF_LIFE))


@dataclass(frozen=True)
class Ties(Record):
    """How many sets of rows with equal forecasts had unequal outcomes, which copies never have."""

    n_mixed: float = 0.0
    n_expected: float = 0.0  # if the rows were independent

    def find_copies(self, forecasts: Integers, outcomes: Integers, p: Floats) -> tuple[Self, Flags]:
        """Return the new counts, and whether each row is a copy of an earlier one in its batch.

        The first two arguments are hashes of the rows, and `p` is each row's chance of an event.
        """
        _, first, tie, sizes = np.unique(forecasts, True, True, True)
        is_mixed = np.bincount(tie, outcomes != outcomes[first][tie]) > 0
        chances = (1 - p[first] ** sizes - (1 - p[first]) ** sizes)[sizes > 1]
        ties = type(self)(
            self.n_mixed + is_mixed.sum().item(), self.n_expected + chances.sum().item()
        )
        # Hundreds of equal rows at each of a few scores may be the very drift to be found.
        are_copies = ~is_mixed & ((sizes <= LARGEST_TIE) | (len(sizes) >= MANY_TIES))
        are_copies &= ties.n_mixed <= FEW_MIXED * ties.n_expected
        return ties, are_copies[tie] & (np.arange(len(tie)) != first[tie])


@dataclass(frozen=True)
class Correlation(Record):
    """What is known of the correlation ρ of the residuals within a group.

    Let z be a group's sum of residuals over its sum of their standard deviations. Its variance is
    noise + ρ·(1 − noise), where the noise is 1/n for n like rows. The estimate comes from the
    differences between successive groups, so that a lasting shift is not taken for their luck.
    """

    subject: str
    latest: Floats  # z and the noise of the last group, or nothing before the first
    sums: Floats  # over the differences: of their weights w, and of w², w·noise and w·difference²/2

    @classmethod
    def start(cls, subject: str) -> Self:
        return cls(subject, np.empty((2, 0)), np.zeros(4))

    def after(self, groups: Integers, residuals: Floats, deviations: Floats) -> tuple[Self, Floats]:
        """Return what is known after these groups, and the power for each from those before it."""
        totals, variances, reaches = (
            np.bincount(groups, x) for x in (residuals, deviations**2, deviations)
        )
        used = np.flatnonzero(reaches**2 > variances * (1 + 1e-9))  # which have several rows
        noise = variances[used] / reaches[used] ** 2
        both = np.hstack([self.latest, [totals[used] / reaches[used], noise]])
        z, noises = both
        pooled = (noises[1:] + noises[:-1]) / 2
        w = (1 - pooled) / (pooled + USUAL_CORRELATION) ** 2
        steps = np.vstack([self.sums, np.transpose([w, w**2, w * pooled, w * np.diff(z) ** 2 / 2])])
        sums, n_first = np.cumsum(steps, axis=0), 1 - self.latest.shape[1]
        before = np.vstack([sums[:n_first], sums])[: len(used)]
        powers = np.ones(len(totals))
        powers[used] = noise / (noise + _upper_bound(before) * (1 - noise))
        return type(self)(self.subject, both[:, -1:], sums[-1]), powers


class Trust(NamedTuple):
    """How much each row of a batch may move the bets."""

    full_weight: float
    is_copy: Flags
    powers: Floats  # (subjects, groups)
    groups: Integers  # of each row

    def of(self, weights: Floats, rows: slice) -> tuple[Floats, Floats]:
        """Return the (subjects, n) shares of wealth that bets risk on the rows, and the powers."""
        risked = np.minimum(weights / self.full_weight, 1) * ~self.is_copy[rows]
        return risked, self.powers[:, self.groups[rows]]


@dataclass(frozen=True)
class Dependence(Record):
    """What the earlier batches have shown of the weights, the ties and the groups."""

    full_weight: float = 0.0
    ties: Ties = field(default_factory=Ties)
    correlations: tuple[Correlation, ...] = ()

    def after(self, batch: WatchedRows, subjects: list[str]) -> tuple["Dependence", Trust]:
        p, outcomes, _ = batch.overall
        full_weight = _full_weight(batch.of_all_rows[2].max(axis=0), self.full_weight)
        forecasts, results = batch.hashes()
        ties, is_copy = self.ties.find_copies(forecasts, results, p)
        # Copies can also hide among honest ties. All rows then count for less, as they do in a fit.
        scores = as_two_classes(logit(p[~is_copy]).clip(-REACH, REACH))
        effect = discount(scores, (outcomes[~is_copy] > 0.5).astype(int), np.ones(len(scores)))
        counts = np.unique((forecasts + 3 * results)[~is_copy], return_counts=True)[1]
        power = 1 / max(effect, _common_factor(counts))
        if batch.groups is None:
            powers, groups = np.full((len(subjects), 1), power), np.zeros(batch.n_rows, int)
            return replace(self, full_weight=full_weight, ties=ties), Trust(
                full_weight, is_copy, powers, groups
            )
        known, found = {c.subject: c for c in self.correlations}, []
        for i, subject in enumerate(subjects):
            p, outcomes, weights = batch.of_subject(i)
            risked = np.minimum(weights / full_weight, 1) * ~is_copy
            sums = risked * (outcomes - p), risked * np.sqrt(p * (1 - p))
            found.append(known.get(subject, Correlation.start(subject)).after(batch.groups, *sums))
        correlations, by_group = zip(*found, strict=True)
        trust = Trust(full_weight, is_copy, np.minimum(by_group, power), batch.groups)
        return Dependence(full_weight, ties, correlations), trust


def _common_factor(counts: Integers) -> int:
    """Return the largest number that divides nearly all counts of equal rows, beyond chance."""
    of_all = int(np.gcd.reduce(counts)) if np.ptp(counts) else 1  # Equal counts may be by design.
    for factor in sorted({*range(2, 11), of_all} - {1}, reverse=True):
        n_multiples = np.count_nonzero(counts % factor == 0)
        chance = bdtrc(n_multiples - 1, len(counts), 1 / factor)
        if n_multiples >= MOSTLY * len(counts) and chance < COINCIDENCE:
            return factor
    return 1


def _upper_bound(sums: Floats) -> Floats:
    """Return a bound on ρ for each row of sums. It is 1 until a few groups have been seen."""
    weight, squares, noise, spread = sums.T
    # Successive differences overlap, so three of them tell as much as two independent ones.
    halved_degrees = np.maximum(weight**2 / np.maximum(squares, 1e-300) / 3, 0.01)
    most = spread * halved_degrees / gammaincinv(halved_degrees, UNDERESTIMATE)
    bound = (most - noise) / np.maximum(weight - noise, 1e-300)
    return np.where(halved_degrees < 0.9, 1, bound.clip(0, 1))
