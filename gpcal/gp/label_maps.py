"""The model of multi-label data: one curve for all labels, and an offset and a slope for each.

A cell with log-odds u gets the calibrated log-odds slope_l·g(u) + offset_l. g is a GP fit of two
classes on all the cells, and the labels are the levels of a column of subgroups.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit

from gpcal._data.dataset import Dataset
from gpcal._data.multilabel import MISSING, LabelMatrix
from gpcal._numerics.binned_rows import Block, as_two_classes, bin_blocks
from gpcal._numerics.blocks import map_blocks
from gpcal._numerics.checked_scores import MASKED_LOGIT, Scores
from gpcal._numerics.polylines import trace_interpolation
from gpcal._numerics.repeats import discount
from gpcal._numerics.rows import exact_rows
from gpcal._numerics.score_bounds import with_fitted_bounds, without_markers
from gpcal._utils.types import Floats, Integers, Record
from gpcal.gp.engine import Options, fit_posterior
from gpcal.gp.increasing import find_increasing_map
from gpcal.gp.level_terms import LevelRows, Levels, fit_levels
from gpcal.gp.subgroups import SubgroupEffects

OPTIONS = Options(classwise=True, monotone=False, n_inducing=16, max_iter=1000)
BINS_PER_NAT, REACH = 8, 32  # of the bins of g(u), on which the labels' own terms are fitted
PROBED_LABELS = 5  # by which copies and weights are judged
SAMPLED_CELLS = 2**16
LARGEST_LOGIT = -MASKED_LOGIT / 10


@dataclass(frozen=True)
class LabelMaps(Record):
    logits: bool
    limit: float  # the log-odds that a probability of 1 or a logit of +inf stands for
    knots: Floats  # of the rising polyline g
    values: Floats
    offsets: Floats  # (L,)
    slopes: Floats
    unseen: float | None = None  # what a probability of 1 stands for instead, if the fit saw none

    @classmethod
    def fit(cls, matrix: LabelMatrix, logits: bool) -> Self:
        n_labels = len(matrix.names)
        limit, unseen = _limits(matrix, logits)
        none, zeros = np.empty(0), np.zeros(n_labels)
        start = cls(logits, limit, none, none, zeros, zeros, unseen)
        matrix = matrix._replace(weights=matrix.weights / start._discount(matrix))
        fits = [shared._with_label_terms(matrix) for shared in start._with_curves(matrix)]
        return max(fits, key=lambda fit: fit[1])[0]

    def __call__(self, scores: Floats) -> Floats:
        """The calibrated log-odds of (n, L) scores."""
        return self.slopes * self._shared(scores) + self.offsets

    def trace(self, columns: Any) -> Any:
        """The same for traced (L, n) scores."""
        shared = trace_interpolation([self.knots], [self.values], self._log_odds(columns))
        return self.slopes[:, None] * shared + self.offsets[:, None]

    def _shared(self, scores: Floats) -> Floats:
        return np.interp(self._log_odds(scores), self.knots, self.values)

    def _log_odds(self, scores: Any) -> Any:
        return _to_log_odds(scores.astype(float), self.logits, self.limit, self.unseen)

    def _discount(self, matrix: LabelMatrix) -> float:
        """The median design effect of the commonest labels."""
        effects = []
        for label in np.argsort(-np.sum(matrix.outcomes == 1, axis=0))[:PROBED_LABELS]:
            scores = as_two_classes(self._log_odds(matrix.values[:, label]))
            outcomes = matrix.outcomes[:, label].astype(int)
            if (used := (outcomes != MISSING) & (matrix.weights > 0)).any():
                scores = replace(scores, examples=matrix.examples).take(used)
                effects.append(discount(scores, outcomes[used], matrix.weights[used]))
        return float(np.median(effects or [1.0]))

    def _with_curves(self, matrix: LabelMatrix) -> list[Self]:
        """Two candidates for the shared curve: the GP's, and the straight line nearest to it.

        If the labels' scores have different scales, the GP bends to follow a difference that the
        labels' own slopes explain better. The line then fits better.
        """

        def cells(rows: slice) -> Block:
            outcomes = matrix.outcomes[rows]
            weights = matrix.weights[rows, None] * (outcomes != MISSING)
            return (
                self._log_odds(matrix.values[rows]).ravel(),
                (outcomes == 1).ravel().astype(int),
                weights.ravel(),
            )

        log_odds, labels, weights = bin_blocks(cells, *matrix.values.shape)
        rows = Dataset(with_fitted_bounds(as_two_classes(log_odds), labels), labels, weights)
        posterior = fit_posterior(exact_rows(*rows.arrays), 2, OPTIONS).posterior
        curve: Any = find_increasing_map(posterior.probabilities, posterior.model, rows, True)[0]
        bent = replace(self, knots=curve.knots * rows.scores.bounds.unit, values=curve.values)
        g = np.interp(log_odds, bent.knots, bent.values)
        information = weights * expit(g) * expit(-g)
        (of_scores, shared), _ = np.cov(log_odds, g, aweights=information, bias=True)
        if not (of_scores > 0 and shared > 0):
            return [bent]
        ends, centre = np.array([-1.0, 1.0]) * REACH, np.average([log_odds, g], 1, information)
        return [
            bent,
            replace(self, knots=centre[0] + (ends - centre[1]) * of_scores / shared, values=ends),
        ]

    def _with_label_terms(self, matrix: LabelMatrix) -> tuple[Self, float]:
        """The whole model, and its log-likelihood."""
        n_rows, n_labels = matrix.values.shape
        size = 4 * REACH * BINS_PER_NAT  # bins of one label

        def bins(labels: slice) -> Floats:
            shared, outcomes = self._shared(matrix.values[:, labels]), matrix.outcomes[:, labels]
            steps = (shared.clip(-REACH, REACH - 0.01) + REACH) * BINS_PER_NAT
            cells = 2 * steps.astype(int) + (outcomes == 1) + size * np.arange(shared.shape[1])
            weights = matrix.weights[:, None] * (outcomes != MISSING)
            totals, sums = (
                np.bincount(cells.ravel(), values.ravel()) for values in (weights, weights * shared)
            )
            used = np.flatnonzero(totals)
            return np.stack([used + size * labels.start, sums[used] / totals[used], totals[used]])

        cells, shared, weights = np.hstack(list(map_blocks(bins, n_labels, max(n_rows, size))))
        codes, outcomes = cells.astype(int) // size, cells.astype(int) % 2
        shifts = _shifts_by_rate(codes, shared, outcomes, weights, n_labels)
        logs = log_expit(np.outer(shared + shifts[codes], [-1, 1]))
        rows = LevelRows(logs, np.eye(2)[outcomes], weights)
        centre = rows.centre()[0]
        _, offsets, changes = fit_levels(Levels([codes], [n_labels + 1]), rows, centre).table[:-1].T
        slopes = np.maximum(1 + changes, SubgroupEffects.least_slope)
        offsets = offsets - changes * np.diff(centre) + slopes * shifts
        latent = (2 * outcomes - 1) * (slopes[codes] * shared + offsets[codes])
        return replace(self, offsets=offsets, slopes=slopes), weights @ log_expit(latent)


def _shifts_by_rate(
    codes: Integers, shared: Floats, outcomes: Integers, weights: Floats, n_labels: int
) -> Floats:
    """Each label's prior offset: the log-odds of its predicted rate, times one N(0, 1) weight.

    A score that says little should fall back to the rate of its own label, not to that of all.
    """
    p = expit(shared.clip(-REACH, REACH))
    yes, no, information = (
        np.bincount(codes, weights * values, n_labels) + 1e-300
        for values in (p, 1 - p, p * (1 - p))
    )
    rates = np.log(yes / no) - np.average(np.log(yes / no), weights=information)
    rates[yes + no < 1e-299] = 0  # The label was always missing.
    x, signs = rates[codes], 2 * outcomes - 1
    best = minimize_scalar(
        lambda w: w**2 / 2 - weights @ log_expit(signs * (shared + w * x)), tol=1e-4
    )
    return best.x * rates


def _to_log_odds(scores: Any, logits: bool, limit: float, unseen: float | None = None) -> Any:
    """Of arrays or of traced scores."""
    if not logits:
        is_zero, is_one = ~(scores > 0), ~(scores < 1)
        inner = np.where(is_zero, 0.5, np.where(is_one, 0.5, scores))
        end = unseen or limit
        scores = np.where(is_zero, -end, np.where(is_one, end, np.log(inner) - np.log(1 - inner)))
    return scores.clip(-limit, limit)


def _limits(matrix: LabelMatrix, logits: bool) -> tuple[float, float | None]:
    """`limit` lies just beyond all other scores if some are certain, and else beyond any."""
    values, is_known = matrix.values, matrix.outcomes != MISSING
    low, high = (-LARGEST_LOGIT, LARGEST_LOGIT) if logits else (0, 1)
    if logits and np.abs(values).max() > 90:  # Only then can there be markers.
        cells = as_two_classes(values[is_known].clip(low, high)), matrix.outcomes[is_known]
        if (markers := np.isinf(without_markers(*cells).values).any(axis=1)).any():
            high = np.abs(values[is_known][markers]).min().clip(max=high)
            low = -high
    if low < values.min() and values.max() < high:
        if logits:
            return LARGEST_LOGIT, None
        step = 1 + is_known.sum() // SAMPLED_CELLS
        p = values[is_known][::step].astype(float)
        scores = Scores(np.column_stack([1 - p, p]), False, 1, False)
        bounds = with_fitted_bounds(scores, matrix.outcomes[is_known][::step]).bounds
        return -bounds.floor if bounds.soft_floor else LARGEST_LOGIT, -bounds.floor
    inner = (values > low) & (values < high)
    usual = 0.0 if logits else 0.5
    ends = np.array(
        [values.min(where=inner, initial=usual), values.max(where=inner, initial=usual)], float
    )
    return float(max(np.abs(_to_log_odds(ends, logits, np.inf)).max() + np.log(2), 3)), None
