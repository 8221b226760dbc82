"""Two columns that act together: their term, and the search for such pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from scipy import sparse

from gpcal._data.bins import Bins
from gpcal._data.features import Column
from gpcal._data.row_counts import RowCounter, are_enough
from gpcal._utils.types import Flags, Floats, Integers
from gpcal.gp.features.design import TableDesign
from gpcal.gp.features.regions import find_regions
from gpcal.gp.features.terms import Basis, Key, TableTerm, cosines, matern_deviations
from gpcal.gp.likelihood import Likelihood

N_COSINES, MOST_LEVELS = 16, 12  # of each column
LARGEST_COLUMN = 100  # codes
LENGTH_SCALES = (1.0, 0.3, 0.1, 0.03)
VARIANCES = np.geomspace(1e-4, 3, 10)
MOST_PAIRS = 6
MOST_SEARCHED_COLUMNS = 40  # those with the largest effects


@dataclass(frozen=True)
class Interaction(TableTerm):
    """A GP on two columns: Matérn-3/2 in the ranks of numbers, and independent across levels.

    The pair's cells form a grid of bins, or of the commonest levels. The GP is constant within
    regions of that grid which have at least five rows each.
    """

    length_scale: float
    levels: tuple[tuple[int, ...], ...]  # for a categorical column, the codes of its commonest
    regions: Integers | None = None  # for each cell, the cell that stands for its region, or -1

    def bases(self, columns: Sequence[Column]) -> dict[Key, Basis]:
        (left, a), (right, b) = map(_factor, (columns[i] for i in self.columns), self.levels)
        first, second = self._axes(columns)
        cells = np.arange(len(first) * len(second))
        regions = self._regions(columns)
        rows, places = np.divmod(regions, len(second))
        values = left[first[rows], :, None] * right[second[places], None, :]
        values = values.reshape(len(cells), -1) * _deviations(a, b, self.length_scale)
        basis = np.zeros((len(left), len(right), values.shape[1]))
        basis[first[cells // len(second)], second[cells % len(second)]] = (
            values * (regions >= 0)[:, None]
        )
        return {self.columns: basis.reshape(-1, values.shape[1])}

    def with_regions(self, columns: Sequence[Column], counts: Floats, effects: Floats) -> Self:
        """Return the term with regions, given the rows and a first guess at each pair of codes."""
        grid, is_ordered = np.ix_(*self._axes(columns)), [not levels for levels in self.levels]
        return replace(self, regions=find_regions(counts[grid], effects[grid], is_ordered).ravel())

    def renumbered(self, new_codes: Sequence[Integers]) -> Self:
        pairs = zip(self.columns, self.levels, strict=True)
        return replace(self, levels=tuple(tuple(new_codes[i][list(x)].tolist()) for i, x in pairs))

    def is_sparse(self, columns: Sequence[Column], codes: Sequence[Integers]) -> Flags:
        """Return whether each row lies in a cell of the grid that belongs to no region."""
        (i, j), (first, second) = self.columns, self._axes(columns)
        flags = np.zeros((columns[i].size, columns[j].size), bool)
        flags[np.ix_(first, second)] = self._regions(columns).reshape(len(first), -1) < 0
        return flags[codes[i], codes[j]]

    def _regions(self, columns: Sequence[Column]) -> Integers:
        n_cells = math.prod(map(len, self._axes(columns)))
        return np.arange(n_cells) if self.regions is None else self.regions

    def _axes(self, columns: Sequence[Column]) -> list[Integers]:
        """Return the codes along each axis of the grid."""
        pairs = zip(self.columns, self.levels, strict=True)
        return [np.array(levels or np.flatnonzero(columns[i].reach == 1)) for i, levels in pairs]


class PerRegion(Interaction):
    """A weight for each region of the strongest pair, for detail that is too fine for its GP."""

    def bases(self, columns: Sequence[Column]) -> dict[Key, Basis]:
        (first, second), (left, right) = self._axes(columns), (columns[i] for i in self.columns)
        codes = np.add.outer(first * right.size, second).ravel()
        centres, regions = np.unique(np.append(-1, self._regions(columns)), return_inverse=True)
        is_used = np.outer(left.is_known[first], right.is_known[second]).ravel() & (regions[1:] > 0)
        entries = np.ones(is_used.sum()), (codes[is_used], regions[1:][is_used] - 1)
        return {self.columns: sparse.csr_array(entries, (left.size * right.size, len(centres) - 1))}


def find_interactions(
    design: TableDesign, theta: Floats, codes: list[Integers], counter: RowCounter
) -> list[Interaction]:
    """Return the pairs that may explain the residuals at θ, the most promising first.

    `codes` are those of the rows that `counter` counts, which the design may have binned.
    """
    model, rows = design.model, design.rows
    known = {term.columns for term in model.terms if isinstance(term, Interaction)}
    levels = _searched_columns(design, theta)
    keys = [key for key in combinations(sorted(levels), 2) if key not in known]
    if not keys or len(known) >= MOST_PAIRS:
        return []

    # Of two classes a pair moves the offset. Among more, or without offsets, it moves the slope.
    p = Likelihood(design).probabilities(theta)
    on_slope = len(p) > 2 or not model.has_offsets
    direction = design.distances if on_slope else np.array([[0.0], [1.0]])
    direction = direction - (p * direction).sum(axis=0)
    pull = -(rows.errors(p) * direction).sum(axis=0)
    information = rows.weights * (p * direction**2).sum(axis=0)
    factors = {i: _factor(model.columns[i], kept) for i, kept in levels.items()}

    def assess(key: Key) -> tuple[float, Interaction, Floats]:
        (left, a), (right, b) = (factors[i] for i in key)
        cells, shape = model.joint_codes(key, rows.codes), (len(left), len(right))
        sums = [np.bincount(cells, x, np.prod(shape)).reshape(shape) for x in (pull, information)]
        gradient, curvature = left.T @ sums[0] @ right, left.T**2 @ sums[1] @ right**2
        guesses = {s: _guess(gradient, curvature, _deviations(a, b, s)) for s in LENGTH_SCALES}
        length_scale = max(guesses, key=lambda s: guesses[s][0])
        (nats, weights), kept = guesses[length_scale], tuple(levels[i] for i in key)
        return nats, Interaction(key, on_slope, length_scale, kept), weights

    pairs: list[Interaction] = []
    for nats, pair, weights in sorted(map(assess, keys), key=lambda found: -found[0]):
        if len(known) + len(pairs) == MOST_PAIRS or nats <= 1 + search_cost(len(model.columns), 1):
            break
        (left, _), (right, _) = (factors[i] for i in pair.columns)
        effects = left @ weights @ right.T
        counts = counter(model.joint_codes(pair.columns, codes), effects.size)
        pairs.append(pair.with_regions(model.columns, counts.reshape(effects.shape), effects))
    return pairs


def search_cost(n_columns: int, n_chosen: int) -> float:
    """Return the evidence, in nats, that the best choice of so many pairs can reach by chance."""
    n_pairs = math.comb(min(n_columns, MOST_SEARCHED_COLUMNS), 2)
    return math.log(math.comb(n_pairs, n_chosen))


def _searched_columns(design: TableDesign, theta: Floats) -> dict[int, tuple[int, ...]]:
    """Return the searched columns by number, each with the codes of any commonest levels."""
    model, rows = design.model, design.rows
    found: dict[int, tuple[int, ...]] = {}
    sizes = np.zeros(len(model.columns))
    for block in (block for block in model.blocks if len(block.term.columns) == 1):
        sizes[block.term.columns[0]] += np.mean(block.weights(theta) ** 2)
    for i in np.argsort(-sizes, kind="stable").tolist():
        column = model.columns[i]
        totals = np.bincount(rows.codes[i], rows.weights, column.size) * column.is_known
        n_common = min(MOST_LEVELS, np.count_nonzero(are_enough(totals)))
        if n_common > 1 and column.size <= LARGEST_COLUMN and len(found) < MOST_SEARCHED_COLUMNS:
            commonest = np.argsort(-totals, kind="stable")[:n_common].tolist()
            found[i] = () if isinstance(column, Bins) else tuple(commonest)
    return found


def _guess(gradient: Floats, curvature: Floats, deviations: Floats) -> tuple[float, Floats]:
    """Return the log Bayes factor and the weights, at the best of `VARIANCES` for this prior.

    It takes the Hessian for diagonal, which is quick but too hopeful. A fit has the last word.
    """
    variances = np.outer(VARIANCES, deviations**2)
    shrinkage = 1 + variances * curvature.ravel()
    weights = gradient.ravel() * variances / shrinkage
    gains = np.sum(gradient.ravel() * weights - np.log(shrinkage), axis=1) / 2
    return float(gains.max()), weights[gains.argmax()].reshape(gradient.shape)


def _factor(column: Column, levels: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return one column's basis, and the frequency of each of its functions."""
    if isinstance(column, Bins):
        return cosines(column, N_COSINES)
    basis = np.eye(column.size)[:, list(levels)]
    basis[list(levels)] -= 1 / len(levels)
    return basis * column.is_known[:, None] * np.sqrt(len(levels)), np.zeros(len(levels))


def _deviations(left: Floats, right: Floats, length_scale: float) -> Floats:
    squares = np.add.outer(left**2, right**2).ravel()
    return matern_deviations(squares, length_scale, int(left.any()) + int(right.any()))
