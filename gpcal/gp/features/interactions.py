"""Two columns that act together: their term, and the search for such pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gpcal._data.bins import Bins
from gpcal._data.features import Column
from gpcal._utils.types import Floats
from gpcal.gp.features.likelihood import FeatureLikelihood
from gpcal.gp.features.terms import LEAST_ROWS, Basis, FeatureTerm, Key, cosines, matern_deviations

N_COSINES, MOST_LEVELS = 16, 12  # of each column
LARGEST_COLUMN = 100  # codes
LENGTH_SCALES = (1.0, 0.3, 0.1, 0.03)
VARIANCES = np.geomspace(1e-4, 3, 10)
MOST_PAIRS = 6
MOST_SEARCHED_COLUMNS = 40  # those with the largest effects


@dataclass(frozen=True)
class Interaction(FeatureTerm):
    """A GP on two columns: Matérn-3/2 in the ranks of numbers, and independent across levels."""

    length_scale: float
    levels: tuple[tuple[int, ...], ...]  # for a categorical column, the codes of its commonest

    def bases(self, columns: Sequence[Column]) -> dict[Key, Basis]:
        (left, a), (right, b) = map(_factor, (columns[i] for i in self.columns), self.levels)
        return {self.columns: np.kron(left, right) * _deviations(a, b, self.length_scale)}


def find_interactions(likelihood: FeatureLikelihood, theta: Floats) -> list[FeatureTerm]:
    """The pairs that may explain the residuals at θ, the most promising first."""
    model, rows = likelihood.model, likelihood.rows
    known = {term.columns for term in model.terms if isinstance(term, Interaction)}
    levels = _searched_columns(likelihood, theta)
    keys = [key for key in combinations(sorted(levels), 2) if key not in known]
    if not keys or len(known) >= MOST_PAIRS:
        return []

    # Of two classes a pair moves the offset. Among more, or without offsets, it moves the slope.
    p = likelihood.probabilities(theta)
    on_slope = len(p) > 2 or all(term.on_slope for term in model.terms)
    direction = likelihood.distances if on_slope else np.array([[0.0], [1.0]])
    direction = direction - (p * direction).sum(axis=0)
    pull = rows.weights * ((rows.targets - p) * direction).sum(axis=0)
    information = rows.weights * (p * direction**2).sum(axis=0)
    factors = {i: _factor(model.columns[i], kept) for i, kept in levels.items()}

    def assess(key: Key) -> tuple[float, FeatureTerm]:
        (left, a), (right, b) = (factors[i] for i in key)
        cells, shape = model.joint_codes(key, rows.codes), (len(left), len(right))
        sums = [np.bincount(cells, x, np.prod(shape)).reshape(shape) for x in (pull, information)]
        gradient, curvature = left.T @ sums[0] @ right, left.T**2 @ sums[1] @ right**2
        nats = [_evidence(gradient, curvature, _deviations(a, b, s)) for s in LENGTH_SCALES]
        kept = tuple(levels[i] for i in key)
        return max(nats), Interaction(key, on_slope, LENGTH_SCALES[np.argmax(nats)], kept)

    found = sorted(map(assess, keys), key=lambda pair: -pair[0])[: MOST_PAIRS - len(known)]
    return [term for nats, term in found if nats > 1 + search_cost(len(model.columns), 1)]


def search_cost(n_columns: int, n_chosen: int) -> float:
    """In nats: the evidence that the best choice of so many pairs can reach by chance."""
    n_pairs = math.comb(min(n_columns, MOST_SEARCHED_COLUMNS), 2)
    return math.log(math.comb(n_pairs, n_chosen))


def _searched_columns(likelihood: FeatureLikelihood, theta: Floats) -> dict[int, tuple[int, ...]]:
    """By the number of each column: the codes of its commonest levels, if it has levels."""
    model, rows = likelihood.model, likelihood.rows
    found: dict[int, tuple[int, ...]] = {}
    sizes = np.zeros(len(model.columns))
    for block in (block for block in model.blocks if len(block.term.columns) == 1):
        sizes[block.term.columns[0]] += np.mean(block.weights(theta) ** 2)
    for i in np.argsort(-sizes, kind="stable").tolist():
        column = model.columns[i]
        totals = np.bincount(rows.codes[i], rows.weights, column.size)[:-1]
        n_common = min(MOST_LEVELS, np.count_nonzero(totals >= LEAST_ROWS))
        if n_common > 1 and column.size <= LARGEST_COLUMN and len(found) < MOST_SEARCHED_COLUMNS:
            commonest = np.argsort(-totals, kind="stable")[:n_common].tolist()
            found[i] = () if isinstance(column, Bins) else tuple(commonest)
    return found


def _evidence(gradient: Floats, curvature: Floats, deviations: Floats) -> float:
    """The log Bayes factor of weights with these prior deviations, at the best of `VARIANCES`.

    It takes the Hessian for diagonal, which is quick but too hopeful. A fit has the last word.
    """
    variances = np.outer(VARIANCES, deviations**2)
    shrinkage = 1 + variances * curvature.ravel()
    gains = gradient.ravel() ** 2 * variances / shrinkage - np.log(shrinkage)
    return float(gains.sum(axis=1).max() / 2)


def _factor(column: Column, levels: tuple[int, ...]) -> tuple[Floats, Floats]:
    """One column's basis, and the frequency of each of its functions."""
    if isinstance(column, Bins):
        return cosines(column, N_COSINES)
    basis = np.eye(column.size)[:, list(levels)]
    basis[list(levels)] -= 1 / len(levels)
    return basis * np.sqrt(len(levels)), np.zeros(len(levels))


def _deviations(left: Floats, right: Floats, length_scale: float) -> Floats:
    squares = np.add.outer(left**2, right**2).ravel()
    return matern_deviations(squares, length_scale, int(left.any()) + int(right.any()))
