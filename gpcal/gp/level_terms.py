"""An offset and a slope for each level of some categorical columns, fitted by Newton's method.

With lp the common map's log-probabilities, a row's latent value for class k is

    lp_k + Σ_columns (b_k + a·(lp_k − centre_k))

at its levels' b and a. The offsets of a column are one term, and its slopes another. A term has one
prior variance, which the evidence chooses, so a small level borrows from the rest.

The weights form a table with a line for each level: K offsets, and then the slope. Their Hessian is
never formed, so time and memory grow with the rows and the levels, not with the square of either.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from gpcal._numerics.checked_scores import MASKED_LOGIT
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

    def incidence(self) -> sparse.csr_array:
        """The (n, lines of the table) matrix that marks each row's levels."""
        codes = np.column_stack(self.codes)
        lines = codes + list(accumulate(self.sizes[:-1], initial=0))
        is_known = codes < np.subtract(self.sizes, 1)
        places = np.nonzero(is_known)[0], lines[is_known]
        return sparse.csr_array((np.ones(len(places[0])), places), (len(codes), sum(self.sizes)))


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
    is_free = np.append(np.full(n_classes, has_offsets), True)
    is_free[0] &= n_classes > 2  # Of two classes, only the difference matters.
    features = rows.logs.clip(LOWEST_LOG) - centre
    likelihood = LevelLikelihood(rows, levels.incidence(), features, is_free, past)

    column = np.arange(len(levels.sizes)).repeat(levels.sizes)
    terms = 1 + 2 * column[:, None] + (np.arange(n_classes + 1) == n_classes)
    prior = Prior(np.append(0, terms), scales, FIXED_PRIOR, adapts)
    solution = solve(likelihood, prior, np.append(0, past.table), MOST_STEPS, None, past.variances)

    table = likelihood.table(solution.mean)
    information = likelihood.curvature(solution.mean).diagonal.reshape(table.shape)
    gradient = likelihood.table(likelihood.loss_and_gradient(solution.mean)[1])
    return LevelFit(table, information * table - gradient, information, solution.variances)


@dataclass(frozen=True)
class LevelLikelihood:
    """The negative log-likelihood as the solver reads it. θ is log β, and then the flat table."""

    rows: LevelRows
    incidence: sparse.csr_array
    features: Floats  # (n, K) lp − centre
    is_free: np.ndarray  # (K + 1,) which weights of a level are fitted
    past: LevelFit

    def table(self, theta: Floats) -> Floats:
        return theta[1:].reshape(-1, len(self.is_free))

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        table, (_, pull, information, _), rows = self.table(theta), self.past, self.rows
        logs = log_softmax(rows.logs + self._latent(table), axis=1)
        loss = -rows.weights @ np.einsum("nk,nk->n", rows.targets, logs.clip(MASKED_LOGIT))
        gradient = self._to_table(np.exp(logs) - rows.targets) + information * table - pull
        return loss + np.sum(table * (information * table / 2 - pull)), np.append(0, gradient)

    def curvature(self, theta: Floats) -> Curvature:
        p = np.exp(log_softmax(self.rows.logs + self._latent(self.table(theta)), axis=1))

        def centred(values: Floats) -> Floats:
            return values - np.einsum("nk,nk->n", p, values)[:, None]

        def times(vector: Floats) -> Floats:
            table = self.table(vector)
            of_rows = self._to_table(p * centred(self._latent(table)))
            return np.append(0, of_rows + self.past.information * table)

        of_slope = np.einsum("nk,nk->n", p, centred(self.features) ** 2)
        diagonal = self._sum_by_level(p * (1 - p), of_slope) + self.past.information
        return Curvature(np.zeros((1, 1)), diagonal.ravel(), 0.0, times)

    def _latent(self, table: Floats) -> Floats:
        """What the terms add to each row's lp."""
        of_rows = self.incidence @ (table * self.is_free)
        return of_rows[:, :-1] + of_rows[:, -1:] * self.features

    def _to_table(self, errors: Floats) -> Floats:
        """Σ error·∂f/∂w."""
        return self._sum_by_level(errors, np.einsum("nk,nk->n", errors, self.features))

    def _sum_by_level(self, of_offsets: Floats, of_slope: Floats) -> Floats:
        weighted = np.column_stack([of_offsets, of_slope]) * self.rows.weights[:, None]
        return self.is_free * (self.incidence.T @ weighted)
