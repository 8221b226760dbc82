"""Which rows a sample must not lose, and which rows are alike."""

import numpy as np
from scipy.special import logit

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.checked_scores import Scores
from gpcal._summaries.sample import Strata
from gpcal._utils.types import Array, Flags, Floats, Integers

REACH = 36.0  # of the log-odds
SURPRISE_STEP, CELL_STEP = 3.0, 0.1  # of the log-odds of the true class
N_STEPS = int(2 * REACH / CELL_STEP) + 1
CONFIDENCE_BINS = 15  # as the ECE has
OCTAVES = 64  # of a weight, on either side of 1


def of_labelled_rows(scores: Scores, labels: Integers, weights: Floats | None) -> Strata:
    """Keep the rows of a rare class, the confident mistakes, and the rows of great weight.

    The rows of a cell have nearly the same loss, confidence and outcome. So the sample gives the
    log-loss, the error and the ECE of all rows far more closely than its size would suggest.
    """
    true, top = np.empty((2, len(scores)))
    for rows in row_blocks(*scores.values.shape):
        p = scores.take(rows).probabilities()
        true[rows], top[rows] = p[labels[rows], np.arange(p.shape[1])], p.max(axis=0)
    log_odds = logit(true).clip(-REACH, REACH) + REACH
    # A cell without a sampled row passes its weight to the next, so neighbours must be alike.
    kinds = labels.astype(int) if scores.n_classes == 2 else true == top
    cells = kinds * N_STEPS + (log_odds / CELL_STEP).astype(int)
    cells = cells * (CONFIDENCE_BINS + 1) + (CONFIDENCE_BINS * top).astype(int)
    ways = [labels, log_odds / SURPRISE_STEP, _octaves(weights, len(labels))]
    return Strata(np.array(ways, np.int32), cells.astype(np.int32), weights)


def of_labels(labels: Integers, weights: Floats | None = None) -> Strata:
    """Keep the rows of a rare label and those of great weight, without reading any score."""
    ways = np.array([labels, _octaves(weights, len(labels))], np.int32)
    return Strata(ways, ways[0], weights)


def of_audited_rows(log_odds: Floats, has_label: Flags) -> Strata:
    """Keep the rows with a label, whatever it is, and a sample of the others."""
    steps = ((log_odds.clip(-REACH, REACH) + REACH) / CELL_STEP).astype(np.int32)
    return Strata(has_label[None].astype(np.int32), has_label * N_STEPS + steps)


def of_any_rows(n_rows: int) -> Strata:
    """Give every row the same chance."""
    return Strata(np.zeros((1, n_rows), np.int32))


def rarest_label(outcomes: Array) -> Integers:
    """Return the rarest column in which each row of a matrix of labels has over a half, from 1."""
    is_positive = outcomes > 0.5
    order = np.argsort(is_positive.sum(axis=0), kind="stable")
    return (order[is_positive[:, order].argmax(axis=1)] + 1) * is_positive.any(axis=1)


def _octaves(weights: Floats | None, n_rows: int) -> Integers:
    if weights is None:
        return np.zeros(n_rows, int)
    return (np.frexp(weights)[1].clip(-OCTAVES, OCTAVES) + OCTAVES + 1) * (weights > 0)
