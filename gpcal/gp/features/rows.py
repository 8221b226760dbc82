"""A dataset as the features' terms read it: codes, and the common map's log-probabilities."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit

from gpcal._data.dataset import Dataset
from gpcal._data.features import Column
from gpcal._data.levels import Levels
from gpcal._numerics.binned_rows import MOST_UNBINNED, N_BINS, SAMPLED_ROWS, Grid, as_two_classes
from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.checked_scores import MASKED_LOGIT, ScoreBounds, Scores
from gpcal._utils.types import Floats, Integers

LOWEST_LOG = -30.0  # as the input of the slopes
MOST_BINS = 2**25

CommonLogs = Callable[[Scores], Floats]  # from scores to (n, K) log-probabilities


class CodedRows(NamedTuple):
    codes: list[Integers]  # for each column
    logs: Floats  # (K, n) lp
    targets: Floats  # (K, n) the true class marked with 1, or shares
    weights: Floats

    @classmethod
    def of(cls, codes: list[Integers], logs: Floats, targets: Floats, weights: Floats) -> Self:
        """Make the rows from (n, K) arrays."""
        by_class = np.ascontiguousarray(logs.T).clip(MASKED_LOGIT)
        return cls(codes, by_class, np.ascontiguousarray(targets.T), weights)

    def centre(self) -> Floats:
        """Return the mean of each class's lp, over the rows in which it is informative."""
        p = np.exp(self.logs)
        information = self.weights * p * (1 - p) + 1e-300
        return np.average(self.logs.clip(LOWEST_LOG), 1, information)

    def spread(self) -> float:
        """Return the standard deviation of the log-odds, over the same rows and all classes."""
        p = np.exp(self.logs).clip(1e-13, 1 - 1e-13)
        information, log_odds = self.weights * p * (1 - p), logit(p)
        log_odds -= np.average(log_odds, 1, information)[:, None]
        return float(np.sqrt(np.average(log_odds**2, weights=information)))


class ScoredRows(NamedTuple):
    """Rows with their codes, before any common map has read their scores."""

    codes: list[Integers]
    scores: Scores
    targets: Floats  # (n, K)
    weights: Floats

    def under(self, common: CommonLogs) -> CodedRows:
        return CodedRows.of(self.codes, common(self.scores), self.targets, self.weights)


def scored_rows(dataset: Dataset, codes: list[Integers], columns: Sequence[Column]) -> ScoredRows:
    """Many rows of two classes and of few enough levels are binned."""
    (scores, labels, weights), sizes = dataset.arrays, [column.size for column in columns]
    if (
        scores.n_classes == 2
        and len(scores) > MOST_UNBINNED
        and all(isinstance(column, Levels) for column in columns)
        and math.prod(sizes) * N_BINS <= MOST_BINS
    ):
        return _binned(dataset, codes, sizes)
    targets = np.equal.outer(labels, np.arange(scores.n_classes))
    return ScoredRows(codes, scores, targets, weights)


def _binned(dataset: Dataset, codes: list[Integers], sizes: list[int]) -> ScoredRows:
    """Rows with the same levels and nearly equal log-odds become one, at their mean."""
    scores, labels, weights = dataset.arrays
    log_odds, shape = scores.second_log_odds(), (*sizes, N_BINS)
    grid = Grid.of(log_odds[:: 1 + len(scores) // SAMPLED_ROWS])
    cells = np.empty(len(scores), np.intp)
    for rows in row_blocks(len(scores), 1):
        places = *(column[rows] for column in codes), grid.locate(log_odds[rows])
        cells[rows] = np.ravel_multi_index(places, shape)
    used = np.flatnonzero(totals := np.bincount(cells, weights))
    means, rates = (
        np.bincount(cells, weights * x)[used] / totals[used] for x in (log_odds, labels)
    )
    unit = scores.bounds.unit
    of_bins = replace(as_two_classes(means * unit), bounds=ScoreBounds(unit=unit))
    levels: list[Integers] = list(np.unravel_index(used, shape)[:-1])
    targets = np.column_stack([1 - rates, rates])
    return ScoredRows(levels, of_bins, targets, totals[used].astype(float))
