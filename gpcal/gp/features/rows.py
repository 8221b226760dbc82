"""A dataset as the features' terms read it: codes, and the common map's log-probabilities."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from gpcal._data.dataset import Dataset
from gpcal._data.features import Column
from gpcal._data.levels import Levels
from gpcal._numerics.binned_rows import MOST_UNBINNED, N_BINS, SAMPLED_ROWS, Grid, as_two_classes
from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.checked_scores import MASKED_LOGIT, ScoreBounds, Scores
from gpcal._numerics.rows import Rows
from gpcal._utils.types import Floats, Integers

LOWEST_LOG = -30.0  # as the input of the slopes
MOST_BINS = 2**25
MOST_DESCRIBED = 2**20  # scores

CommonLogs = Callable[[Scores], Floats]  # from scores to (n, K) log-probabilities


def coded_rows(
    codes: Sequence[Integers], logs: Floats, targets: Integers | Floats, weights: Floats
) -> Rows:
    """Return one block, from (n, K) `logs` and from labels or (n, K) shares."""
    by_class = np.ascontiguousarray(logs.T).clip(MASKED_LOGIT)
    if targets.ndim == 1:
        return Rows(by_class, targets.astype(np.intp, copy=False), weights, codes=codes)
    shares = np.ascontiguousarray(targets.T, float)
    return Rows(by_class, shares.argmax(axis=0), weights, codes=codes, shares=shares)


def mean_logs(rows: Rows) -> Floats:
    """Return the mean of each class's lp, over the rows in which it is informative."""
    p = np.exp(rows.shifted)
    information = rows.weights * p * (1 - p) + 1e-300
    return np.average(rows.shifted.clip(LOWEST_LOG), 1, information)


def spread_of_log_odds(rows: Rows) -> float:
    """Return the standard deviation of the log-odds, over the same rows and all classes."""
    some = slice(None, None, 1 + rows.shifted.size // MOST_DESCRIBED)
    p = np.exp(rows.shifted[:, some]).clip(1e-13, 1 - 1e-13)
    information, log_odds = rows.weights[some] * p * (1 - p), logit(p)
    log_odds -= np.average(log_odds, 1, information)[:, None]
    return float(np.sqrt(np.average(log_odds**2, weights=information)))


def rows_under_any_map(
    dataset: Dataset, codes: list[Integers], columns: Sequence[Column]
) -> Callable[[CommonLogs], Rows]:
    """Return a function from a common map to the rows. Many rows of few levels are binned."""
    (scores, labels, weights), sizes = dataset.arrays, [column.size for column in columns]
    if (
        scores.n_classes == 2
        and len(scores) > MOST_UNBINNED
        and all(isinstance(column, Levels) for column in columns)
        and math.prod(sizes) * N_BINS <= MOST_BINS
    ):
        return _binned(dataset, codes, sizes)
    return lambda common: coded_rows(codes, common(scores), labels, weights)


def _binned(
    dataset: Dataset, codes: list[Integers], sizes: list[int]
) -> Callable[[CommonLogs], Rows]:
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
    return lambda common: coded_rows(levels, common(of_bins), targets, totals[used].astype(float))
