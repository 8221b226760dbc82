"""How much information rows carry that belong to groups.

With e a row's residual, Kish's design effect is

    φ = Σ_groups (Σ w·e)² / Σ_rows w·e²

It is 10 if each patient has ten visits with one outcome, and 1 if the visits are independent. A
residual is an outcome less its isotonic fit to the scores: of two classes the label, and otherwise
whether the top class is right. So φ describes the rows, and is the same for any calibrator.

A group's key is negative if it is the hash of a name, by which later batches know the group too.
Any other key is a number that holds within one dataset, as that of an image does.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression

from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Floats, Integers, Record

BINS_PER_OCTAVE = 8  # of the top class's margin
KEY_RANGE = 2**48  # so that a JSON number holds a key exactly
FOLLOWED_GROUPS = 1000


def are_named(groups: Integers | None) -> bool:
    return groups is not None and bool(groups[0] < 0)


def numbered(groups: Integers) -> Integers:
    """Return the groups as small numbers from 0."""
    return np.unique(groups, return_inverse=True)[1] if are_named(groups) else groups - groups.min()


@dataclass(frozen=True)
class GroupTotals(Record):
    """Σ w·e of each named group whose key is at most `limit`, which is a random sample of them."""

    keys: Integers
    totals: Floats
    limit: int = 0

    def joined(self, later: "GroupTotals") -> "GroupTotals":
        keys, places = np.unique(np.append(self.keys, later.keys), return_inverse=True)
        totals = np.bincount(places, np.append(self.totals, later.totals)).astype(float)
        return GroupTotals(keys, totals, min(self.limit, later.limit)).sample()

    def sample(self) -> "GroupTotals":
        n_kept = min(int(np.searchsorted(self.keys, self.limit, "right")), FOLLOWED_GROUPS)
        limit = int(self.keys[n_kept - 1]) if n_kept == FOLLOWED_GROUPS else self.limit
        return GroupTotals(self.keys[:n_kept], self.totals[:n_kept], limit)

    def products(self, later: "GroupTotals") -> float:
        """Estimate the sum over all groups of the earlier total times the later one."""
        _, ours, theirs = np.intersect1d(self.keys, later.keys, True, True)
        sampled_share = 1 + min(self.limit, later.limit) / KEY_RANGE
        return float(self.totals[ours] @ later.totals[theirs] / sampled_share)


@dataclass(frozen=True)
class Clustering(Record):
    """The sums of the design effect, to which further batches add."""

    between: float = 0.0  # Σ_groups (Σ w·e)²
    within: float = 0.0  # Σ_rows w·e²
    n_examples: int = 0  # the number of groups
    followed: GroupTotals | None = None  # It is private, like the rows themselves.

    @classmethod
    def of(
        cls, scores: Scores, labels: Integers, weights: Floats, predicted: Floats | None = None
    ) -> Self:
        """Residuals are from the `predicted` probabilities, or else from a fit on these rows."""
        if scores.groups is None:
            return cls()
        residuals, groups = residuals_of(scores, labels, weights, predicted), scores.groups
        places = numbered(groups)
        totals = np.bincount(places, weights * residuals).astype(float)
        n_groups = int(np.count_nonzero(np.bincount(places, weights)))
        correction = n_groups / max(n_groups - 1, 1) if predicted is None else 1.0
        followed = GroupTotals(np.unique(groups), totals).sample() if are_named(groups) else None
        between, within = correction * totals @ totals, weights @ residuals**2
        return cls(float(between), float(within), n_groups, followed)

    def joined(self, later: "Clustering") -> "Clustering":
        between, followed = self.between + later.between, self.followed or later.followed
        if self.followed and later.followed:
            between += 2 * self.followed.products(later.followed)
            followed = self.followed.joined(later.followed)
        n_groups = self.n_examples + later.n_examples
        return Clustering(between, self.within + later.within, n_groups, followed)

    def scaled(self, factor: float) -> "Clustering":
        """Multiply every weight by `factor`."""
        followed = self.followed and replace(self.followed, totals=factor * self.followed.totals)
        return Clustering(factor**2 * self.between, factor * self.within, self.n_examples, followed)

    def design_effect(self) -> float:
        """Return the design effect if it lies over two standard errors above 1, and otherwise 1."""
        effect = self.between / self.within if self.within else 1.0
        return effect if effect > 1 + 2 * np.sqrt(2 / max(self.n_examples, 1)) else 1.0


def residuals_of(
    scores: Scores, labels: Integers, weights: Floats, predicted: Floats | None
) -> Floats:
    """Return how far each row's outcome lies from its probability."""
    top, margins, outcomes = scores.leads(labels)
    bins = (BINS_PER_OCTAVE * np.log2(margins.clip(2.0**-40) * 2.0**40)).astype(int)
    if scores.n_classes == 2:
        bins, outcomes = bins.max() + np.where(top == 1, bins, -bins), labels == 1
        top = np.ones_like(labels)
    if predicted is None:
        totals = np.bincount(bins, weights)
        used, rates = totals > 0, np.zeros(len(totals))
        observed = np.bincount(bins, weights * outcomes)[used] / totals[used]
        rates[used] = isotonic_regression(observed, weights=totals[used]).x
        residuals = outcomes - rates.round(12)[bins]
    else:
        residuals = np.where(top < 0, 0, outcomes - predicted[np.arange(len(top)), top])
    # Without any residual, nothing shows that a group is worth more than one row.
    return residuals if residuals.any() else np.full(len(top), 1e-9)
