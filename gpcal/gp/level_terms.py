"""An offset and a slope for each level of some categorical columns, fitted by Newton's method.

With lp the common map's log-probabilities, a row's latent value for class k is

    lp_k + Σ_columns (b_k + a·(lp_k − centre_k))

at its levels' b and a. The offsets of a column are one term, and its slopes another. A term has one
prior variance, which the evidence chooses, so a small level borrows from the rest.

The weights form a table with a line for each level: K offsets, and then the slope. Their Hessian is
never formed, so time and memory grow with the rows and the levels, not with the square of either.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from gpcal._numerics.checked_scores import MASKED_LOGIT
from gpcal._numerics.softmax import softmax
from gpcal._numerics.temperature import FIXED_PRIOR
from gpcal._utils.types import Floats, Integers
from gpcal.gp.bound import Prior
from gpcal.gp.likelihood import Curvature
from gpcal.gp.solver import solve

OFFSET_SCALE, SLOPE_SCALE = 0.05, 0.025  # of the priors on the terms' standard deviations
WIDE_SCALE = 10.0
LOWEST_LOG = -30.0  # as a feature of the slopes
MOST_STEPS = 100


class Levels(NamedTuple):
    codes: list[Integers]  # for each column, the place of each row's level
    sizes: list[int]  # of each column; its last place stands for a missing level


class LevelRows(NamedTuple):
    """What the terms are fitted to."""

    logs: Floats  # (n, K) lp
    targets: Floats  # (n, K) the true class marked with 1, or shares
    weights: Floats

    def centre(self) -> tuple[Floats, Floats]:
        """The mean of each class's lp where it is informative, and the weight of that mean."""
        p = np.exp(self.logs)
        information = self.weights[:, None] * p * (1 - p) + 1e-300
        return np.average(self.logs.clip(LOWEST_LOG), 0, information, returned=True)


class LevelFit(NamedTuple):
    """The table of weights w, and the loss near it: Σ (information·w²/2 − pull·w)."""

    table: Floats
    pull: Floats
    information: Floats
    variances: Floats | None  # of the terms' priors


def fit_levels(
    levels: Levels,
    rows: LevelRows,
    centre: Floats,
    has_offsets: bool = True,
    past: LevelFit | None = None,
) -> LevelFit:
    """Fit the rows together with the `past` ones, of which only the quadratic loss is left."""
    scales = np.array([1.0, *(OFFSET_SCALE, SLOPE_SCALE) * len(levels.sizes)])
    return _solve(levels, rows, centre, has_offsets, past, scales, np.arange(len(scales)) > 0)


def common_change(rows: LevelRows, centre: Floats, has_offsets: bool) -> Floats:
    """The one line of weights that, shared by all rows, brings lp nearest to the targets."""
    as_one = Levels([np.zeros(len(rows.logs), int)], [2])
    scales, adapts = np.full(3, WIDE_SCALE), np.zeros(3, bool)
    return _solve(as_one, rows, centre, has_offsets, None, scales, adapts).table[0]


def _solve(
    levels: Levels,
    rows: LevelRows,
    centre: Floats,
    has_offsets: bool,
    past: LevelFit | None,
    scales: Floats,
    adapts: np.ndarray,
) -> LevelFit:
    """The solver's first parameter is log β. The common map has chosen β, so it is held fixed."""
    n_classes = rows.logs.shape[1]
    zeros = np.zeros((sum(levels.sizes), n_classes + 1))
    past = past or LevelFit(zeros, zeros, zeros, None)
    likelihood = LevelLikelihood(levels, rows, centre, has_offsets, past)

    column = np.arange(len(levels.sizes)).repeat(levels.sizes)
    terms = 1 + 2 * column[:, None] + (np.arange(n_classes + 1) == n_classes)
    prior = Prior(np.append(0, terms), scales, FIXED_PRIOR, adapts)
    solution = solve(likelihood, prior, np.append(0, past.table), MOST_STEPS, None, past.variances)

    table = likelihood.table(solution.mean)
    information = likelihood.curvature(solution.mean).diagonal.reshape(table.shape)
    gradient = likelihood.table(likelihood.loss_and_gradient(solution.mean)[1])
    return LevelFit(table, information * table - gradient, information, solution.variances)


class LevelLikelihood:
    """The negative log-likelihood as the solver reads it. θ is log β, and then the flat table.

    Its arrays of rows are class-major, (K, n).
    """

    def __init__(
        self, levels: Levels, rows: LevelRows, centre: Floats, has_offsets: bool, past: LevelFit
    ) -> None:
        self.past, self.weights, ends = past, rows.weights, np.cumsum(levels.sizes)
        self.lines = list(np.add(levels.codes, (ends - levels.sizes)[:, None]))
        self.logs = np.ascontiguousarray(rows.logs.T).clip(MASKED_LOGIT)
        self.features = self.logs.clip(LOWEST_LOG) - centre[:, None]
        self.targets = np.ascontiguousarray(rows.targets.T) * rows.weights

        self.is_free = np.ones(past.table.shape, bool)
        self.is_free[:, :-1] = has_offsets
        self.is_free[:, 0] &= len(self.logs) > 2  # Of two classes, only the difference matters.
        self.is_free[ends - 1] = False  # A missing level gets the common map.
        self._latest: tuple[Floats, Floats, float] | None = None  # θ, p and the rows' loss

    def table(self, theta: Floats) -> Floats:
        return theta[1:].reshape(self.is_free.shape)

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        table, (_, pull, information, _) = self.table(theta), self.past
        p, loss = self._evaluate(theta)
        gradient = self._to_table(p * self.weights - self.targets) + information * table - pull
        return loss + np.sum(table * (information * table / 2 - pull)), np.append(0, gradient)

    def curvature(self, theta: Floats) -> Curvature:
        p = self._evaluate(theta)[0]
        mass = p * self.weights

        def times(vector: Floats) -> Floats:
            table = self.table(vector)
            change = self._latent(table)
            change -= np.einsum("kn,kn->n", p, change)
            change *= mass
            return np.append(0, self._to_table(change) + self.past.information * table)

        centred = self.features - np.einsum("kn,kn->n", p, self.features)
        of_slope = np.einsum("kn,kn,kn->n", mass, centred, centred)
        diagonal = self._sum_by_level(mass * (1 - p), of_slope) + self.past.information
        return Curvature(np.zeros((1, 1)), diagonal.ravel(), 0.0, times)

    def _evaluate(self, theta: Floats) -> tuple[Floats, float]:
        if self._latest is None or not np.array_equal(theta, self._latest[0]):
            latent = self._latent(self.table(theta))
            latent += self.logs
            p, log_total = softmax(latent)
            loss = self.weights @ log_total - np.einsum("kn,kn->", self.targets, latent)
            self._latest = theta.copy(), p, float(loss)
        return self._latest[1:]

    def _latent(self, table: Floats) -> Floats:
        """What the terms add to each row's lp."""
        by_class = np.ascontiguousarray((table * self.is_free).T)
        of_rows = reduce(np.add, (by_class.take(lines, axis=1) for lines in self.lines))
        latent = of_rows[:-1]
        latent += of_rows[-1] * self.features
        return latent

    def _to_table(self, errors: Floats) -> Floats:
        """Σ error·∂f/∂w."""
        return self._sum_by_level(errors, np.einsum("kn,kn->n", errors, self.features))

    def _sum_by_level(self, of_offsets: Floats, of_slope: Floats) -> Floats:
        size = len(self.is_free)
        sums = [
            np.sum([np.bincount(lines, values, size) for lines in self.lines], axis=0)
            for values in (*of_offsets, of_slope)
        ]
        return self.is_free * np.transpose(sums)
