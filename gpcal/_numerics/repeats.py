"""How much information repeated and weighted rows carry.

Rows with identical scores form a cluster. With e a row's residual, Kish's design effect is

    φ = Σ_clusters (Σ w·e)² / Σ_rows w·e²

It is 1 for distinct rows of weight 1, and 5 if each comes five times. It stays near 1 for honest
ties, such as a tree's few scores, whose labels vary as independent ones do. A residual is whether
the top class is right, less an isotonic fit of that to its margin. So φ describes the rows, and is
the same for any calibrator.
"""

from dataclasses import dataclass, field, replace
from functools import cache, reduce
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression

from gpcal._numerics.blocks import map_blocks, row_blocks
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.groups import Clustering
from gpcal._utils.types import Arguments, Array, Floats, Integers, Record

KEY_BITS = 48  # so that a JSON number holds a key exactly
NEGLIGIBLE = 1.2  # honest ties can give a design effect below this by chance
TALLIED_ROWS = 16_000  # of many more, a sample of whole clusters is enough
MANY_CLUSTERS = 20  # enough to tell a typical size
MANY_TIES = 50  # clusters; among more, the curve could not follow each one anyway


@dataclass(frozen=True)
class Tally(Record):
    """One entry for each cluster whose key is at most `limit`, in the order of the keys.

    The keys are hashes, so a limit takes a random sample of whole clusters.
    """

    keys: Integers
    predicted: Integers  # the top class, or -1 for a tie
    margins: Floats  # by which its logit leads
    right: Floats  # the weight of the rows whose label is a top class
    wrong: Floats
    limit: int = 2**KEY_BITS
    squares: Floats = field(default_factory=lambda: np.empty((0, 2)))  # Σ w² of both kinds of row

    @classmethod
    def of(cls, scores: Scores, labels: Integers, weights: Floats, keys: Integers) -> Self:
        predicted, margins, is_right = scores.leads(labels)
        right, wrong = weights * is_right, weights * ~is_right
        squares = np.square(np.column_stack([right, wrong]), dtype=float)
        return cls(keys, predicted, margins, right, wrong, squares=squares).merged()

    def joined(self, other: "Tally") -> "Tally":
        both: Arguments = {
            name: np.concatenate([column, getattr(other, name)]) for name, column in self._columns()
        }
        return Tally(**both).merged().up_to(min(self.limit, other.limit))

    def scaled(self, factor: float) -> "Tally":
        right, wrong, squares = factor * self.right, factor * self.wrong, factor**2 * self.squares
        return replace(self, right=right, wrong=wrong, squares=squares)

    def sample(self, size: int) -> "Tally":
        """Return at most `size` clusters."""
        if len(self.keys) <= size:
            return self
        few = self.up_to(int(self.keys[size - 1]))
        return replace(few, margins=few.margins.round(4))  # which keeps a saved file short

    def has_honest_ties(self) -> bool:
        """Return whether equal scores often come with different labels, which copies never do."""
        return bool(self.wrong[self.right > 0].sum() > 0.1 * self.wrong.sum())

    def accuracies(self) -> Floats:
        """Return the isotonic fit. Honest ties are heavy enough to reveal each class's own."""
        strata = self.predicted * self.has_honest_ties()
        margins, ranks = np.unique(self.margins, return_inverse=True)
        points, place = np.unique(strata * len(margins) + ranks, return_inverse=True)
        right, wrong = np.bincount(place, self.right), np.bincount(place, self.wrong)
        apart = 2 * (points // len(margins))  # This keeps the fit from pooling across strata.
        fit = isotonic_regression(right / (right + wrong) + apart, weights=right + wrong).x - apart
        return fit.round(12).clip(0, 1)[place]

    def design_effect(self) -> float:
        """Return φ, which is below 1 if the weights are."""
        totals, p = self.right + self.wrong, self.accuracies()
        squares = (self.right - totals * p) ** 2
        variances = self.right * (1 - p) ** 2 + self.wrong * p**2
        if not variances.any():  # Without a residual, only a size that most clusters share tells.
            return float(np.quantile(totals, 0.25)) if len(totals) >= MANY_CLUSTERS else 1.0
        # A cluster with both outcomes may just lie off the fit, so its share is capped.
        is_mixed = (self.right > 0) & (self.wrong > 0)
        mixed = min(squares[is_mixed].sum(), self._most_copies() * variances[is_mixed].sum())
        return float((squares[~is_mixed].sum() + mixed) / variances.sum())

    def sampling_effect(self) -> float:
        """Return Σ w²e² / Σ w·e², which is φ if each row is one draw, whatever it ties with.

        Heavy rows that happen to have small residuals would hide their noise. So the weights of
        the rows with the same top class and outcome also stand in for each other.
        """
        p, weights = self.accuracies(), np.column_stack([self.right, self.wrong])
        errors = np.column_stack([1 - p, p]) ** 2 + 1e-18
        kinds = (2 * (self.predicted[:, None] + 1) + np.arange(2)).ravel()
        totals, squares, within = (
            np.bincount(kinds, sums.ravel()) for sums in (weights, self.squares, weights * errors)
        )
        pooled = within @ (squares / np.maximum(totals, 1e-300))
        return float(max(pooled, np.vdot(self.squares, errors)) / within.sum())

    def discount(self, is_sample: bool = False) -> float:
        """Return the number by which a fit divides the weights. Those of a sample are no counts."""
        if not len(self.keys):
            return 1.0
        effect = max(self.design_effect(), self.sampling_effect() if is_sample else 1.0)
        return effect if effect > NEGLIGIBLE else 1.0

    def _most_copies(self) -> float:
        """Return the largest weight that one independent row could have, given the totals."""
        totals = np.append(self.right[self.right > 0], self.wrong[self.wrong > 0])
        if len(self.keys) < MANY_TIES and (totals == totals.round()).all() and totals.max() < 2**53:
            return float(np.gcd.reduce(totals.astype(np.int64)))  # They may be a table of counts.
        return float(np.quantile(totals, 0.05))

    def _columns(self) -> list[tuple[str, Array]]:
        return [(name, column) for name, column in vars(self).items() if name != "limit"]

    def merged(self) -> Self:
        keys, first, place = np.unique(self.keys, return_index=True, return_inverse=True)
        right, wrong = (np.bincount(place, part).astype(float) for part in (self.right, self.wrong))
        squares = np.column_stack([np.bincount(place, part) for part in self.squares.T])
        tops = self.predicted[first], self.margins[first]
        return type(self)(keys, *tops, right, wrong, squares=squares.astype(float))

    def up_to(self, limit: int) -> "Tally":
        kept = self.keys <= limit
        return Tally(**{name: column[kept] for name, column in self._columns()}, limit=limit)


def count_repeats(
    scores: Scores, labels: Integers, weights: Floats, size: int, is_sample: bool = False
) -> tuple[float, Tally]:
    """Return the discount for copies and weights, and a sample of at most `size` of
    their clusters.
    """
    limit = 2**KEY_BITS
    if len(scores) > 2 * TALLIED_ROWS:
        if _has_few_distinct_rows(scores.values):
            tally = _tally_blocks(scores, labels, weights)
            return tally.discount(is_sample), tally.sample(size)
        limit = limit * TALLIED_ROWS // len(scores)
        rows = _rows_up_to(scores.values, limit)
        scores, labels, weights = scores.take(rows), labels[rows], weights[rows]
    keys = row_keys(scores.values)
    ordered = np.sort(keys)
    if weights.max() > 1 or (ordered[1:] == ordered[:-1]).any():
        tally = replace(Tally.of(scores, labels, weights, keys), limit=limit)
        return tally.discount(is_sample), tally.sample(size)
    rows = np.flatnonzero(keys <= ordered[: size + 1][-1])
    return 1.0, Tally.of(scores.take(rows), labels[rows], weights[rows], keys[rows]).sample(size)


def _has_few_distinct_rows(values: Floats) -> bool:
    """Return whether so few rows differ that a sample could miss the largest clusters."""
    keys = row_keys(values[np.random.default_rng(0).choice(len(values), 2000, replace=False)])
    return len(np.unique(keys)) < 0.9 * len(keys)


def _tally_blocks(scores: Scores, labels: Integers, weights: Floats) -> Tally:
    def tally(rows: slice) -> Tally:
        block = scores.take(rows)
        return Tally.of(block, labels[rows], weights[rows], row_keys(block.values))

    parts = map_blocks(tally, *scores.values.shape)
    return reduce(lambda first, second: first.joined(second).sample(TALLIED_ROWS), parts)


def _rows_up_to(values: Floats, limit: int) -> Integers:
    def chosen(rows: slice) -> Integers:
        return rows.start + np.flatnonzero(row_keys(values[rows]) <= limit)

    return np.concatenate(list(map_blocks(chosen, *values.shape)))


def discount(scores: Scores, labels: Integers, weights: Floats) -> float:
    """Return the number by which to divide the weights, so that they count independent rows."""
    of_groups = Clustering.of(scores, labels, weights).design_effect()
    return max(count_repeats(scores, labels, weights, 1)[0], of_groups)


def row_keys(values: Floats) -> Integers:
    """Return a hash of each row, which is the same in any precision, batch or process."""
    keys = np.empty(len(values), np.uint64)
    for rows in row_blocks(*values.shape):
        bits = np.add(values[rows], 0.0, dtype=np.float64).view(np.uint64)  # −0 + 0 is 0.
        bits ^= bits >> np.uint64(29)
        factors = _multipliers(values.shape[1])
        is_pair = len(factors) == 2  # NumPy is slow on such short rows.
        keys[rows] = (
            bits[:, 0] * factors[0] + bits[:, 1] * factors[1] if is_pair else bits @ factors
        )
    return (keys >> np.uint64(64 - KEY_BITS)).astype(np.int64)


@cache
def _multipliers(width: int) -> Integers:
    return np.random.PCG64(0).random_raw(width) | np.uint64(1)
