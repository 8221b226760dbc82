"""Among many classes, features move single ones only if a score test finds a reason.

Otherwise they only change each row's slope. Then it does not matter which class has which
probability, so a row reduces to a short histogram.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from gpcal._data.features import Column
from gpcal._numerics.blocks import map_blocks
from gpcal._numerics.rows import Rows
from gpcal._utils.types import Floats
from gpcal.gp.features.rows import LOWEST_LOG
from gpcal.gp.features.terms import Shared, TableTerm

VARIANCES = np.array([0.02, 0.05, 0.12, 0.3, 0.8]) ** 2  # of the offsets, under the alternative
ENOUGH_EVIDENCE = 3.0  # nats
N_BINS = int(-LOWEST_LOG) + 1  # of the log-probability, each one unit wide


def call_for_offsets(terms: Sequence[TableTerm], columns: Sequence[Column], rows: Rows) -> bool:
    """Return whether the residuals favour any of these terms on the classes' offsets.

    With the gradient g and the diagonal curvature h at θ = 0, a prior variance v has the log Bayes
    factor Σ [g²v / (1 + hv) − log(1 + hv)] / 2.
    """
    p = np.exp(rows.shifted, dtype=np.float32)
    errors, information = rows.errors(p), p * (1 - p) * rows.weights.astype(np.float32)
    numbers, ones, sums = np.arange(p.shape[1]), np.ones(p.shape[1], np.float32), {}
    for term in (term for term in terms if not (term.on_slope or isinstance(term, Shared))):
        ((key, basis),) = term.bases(columns).items()
        if key not in sums:
            marks = sparse.csr_array(
                (ones, (numbers, rows.codes[key[0]])), (len(ones), basis.shape[0])
            )
            sums[key] = errors @ marks, information @ marks
        gradient, curvature = sums[key][0] @ basis, sums[key][1] @ basis**2
        for v in VARIANCES:
            nats = np.sum(gradient**2 * v / (1 + curvature * v) - np.log1p(curvature * v)) / 2
            if nats > ENOUGH_EVIDENCE:
                return True
    return False


def as_histograms(rows: Rows) -> Rows:
    """Return each row as its label's log-probability, and as bins of those of the other classes.

    A bin keeps its mass and its mean log-probability, so at the common map the loss and its
    gradient in the slope stay exact.
    """

    def of_block(block: slice) -> Floats:
        logs, numbers = rows.shifted[:, block], np.arange(len(rows.labels[block]))
        mass, floored = np.exp(logs), logs.clip(LOWEST_LOG, 0)
        mass[rows.labels[block], numbers] = 0
        cells = ((-floored).astype(np.intp) * len(numbers) + numbers).ravel()
        sums = (
            np.bincount(cells, x.ravel(), N_BINS * len(numbers)) for x in (mass, mass * floored)
        )
        return np.array([x.reshape(N_BINS, -1) for x in sums])

    mass, moments = np.concatenate(list(map_blocks(of_block, *rows.shifted.shape[::-1])), axis=2)
    means = np.where(mass > 0, moments / np.maximum(mass, 1e-300), LOWEST_LOG)
    shifted = np.vstack([rows.at_targets(rows.shifted), means])
    counts = np.vstack([np.ones(len(rows.labels)), mass / np.exp(means)])
    return Rows(shifted, np.zeros_like(rows.labels), rows.weights, counts, codes=rows.codes)
