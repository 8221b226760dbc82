"""Validation of sample weights."""

from typing import Any

import numpy as np

from gpcal._utils.types import Floats
from gpcal._utils.warnings import warn
from gpcal._validation.arrays import check_length, first_row, to_numpy

MANY_ROWS = 2**15  # beyond which equal weights take no memory


def check_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Non-negative float64 weights, one per row."""
    if sample_weight is None:
        return np.broadcast_to(1.0, n_rows) if n_rows > MANY_ROWS else np.ones(n_rows)
    weights = to_numpy(sample_weight, "sample_weight").astype(np.float64, copy=False)
    if weights.ndim != 1:
        raise ValueError(
            f"sample_weight has shape {weights.shape}. Pass a flat array with one weight per row."
        )
    check_length(weights, n_rows, "sample_weight")
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        row = first_row(bad)
        raise ValueError(
            f"Weights must be finite and not negative, but row {row} of sample_weight is "
            f"{weights[row]:g}. Use a weight of 0 to leave a row out."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give some rows a positive weight.")
    return weights


def warn_if_not_counts(weights: Floats) -> None:
    """For methods that weigh evidence, where the weights' scale matters."""
    if weights[0] < 1 and weights.mean() <= 0.1 and weights.max() < 1:
        warn(
            f"Weights count rows here, so these {len(weights)} rows count as only "
            f"{weights.sum():.3g}. Unless you mean that, scale sample_weight to a mean of 1."
        )
