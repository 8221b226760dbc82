"""From a trained GPflow model to plain arrays, which need no TensorFlow."""

from typing import NamedTuple

import gpflow
import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, log_expit

from gpcal._utils.messages import warn
from gpcal._utils.types import Floats
from gpcal.gpflow._model import SharedSVGP

LOG_ODDS_REACH = 36.0  # beyond it a probability rounds to 1
LOGIT_MARGIN = 30.0
ACCURACY = 1e-4  # of the curve's mean between nodes


class Table(NamedTuple):
    """g = slope·trend + offset + w·basis on an even grid, with independent Gaussian weights w."""

    low: float
    high: float
    basis: Floats  # (M, nodes)
    residual: Floats  # (nodes,) prior variance that the M inducing points do not explain
    offset: Floats  # (nodes,)
    slope: float
    weights: Floats
    deviations: Floats


def tabulate(gp: SharedSVGP, seen: Floats, logits: bool) -> Table:
    """Tabulate `gp` well beyond the scores `seen`, refining the grid until it is accurate.

    Logits are tabulated as they are and probabilities by their log-odds. Outside the table the
    curve goes on with the slope that the mean function has at its low end.
    """
    low, high = -LOG_ODDS_REACH, LOG_ODDS_REACH
    if logits:
        margin = max(np.ptp(seen), LOGIT_MARGIN, 1e-6 * np.abs(seen).max())
        low, high = float(seen.min() - margin), float(seen.max() + margin)
    weights, deviations = gp.q_mu.numpy()[:, 0], gp.q_sqrt.numpy()[:, 0]

    for n_cells in 2 ** np.arange(10, 17):
        nodes = np.linspace(low, high, n_cells + 1)
        basis, residual, prior_mean = _evaluate(gp, nodes if logits else expit(nodes))
        trend = nodes if logits else log_expit(nodes)
        slope = max((prior_mean[1] - prior_mean[0]) / (trend[1] - trend[0]), 1e-12)
        offset = prior_mean - slope * trend
        error = np.abs(np.diff(offset + weights @ basis, 2)).max() / 8
        if not error > ACCURACY:
            break
    if not np.isfinite([error, residual.sum(), deviations.sum()]).all():
        raise ValueError(
            "The fitted kernel or mean_function is not finite on all possible scores, so some "
            "predictions would be NaN. Choose ones that are, or use engine='numpy'."
        )
    if error > 100 * ACCURACY:
        warn(
            f"The fitted curve is too wiggly to tabulate, and is off by up to {error:.2g}. Use a "
            "kernel whose length-scale suits the scores' range, or engine='numpy'."
        )
    return Table(low, high, basis, residual, offset, float(slope), weights, deviations)


def _evaluate(gp: SharedSVGP, inputs: Floats) -> tuple[Floats, Floats, Floats]:
    """The whitened features, the variance that they leave unexplained, and the prior mean."""
    column = inputs[:, None].astype(gpflow.default_float())
    among = gpflow.covariances.Kuu(gp.inducing_variable, gp.kernel, jitter=gpflow.default_jitter())
    across = gpflow.covariances.Kuf(gp.inducing_variable, gp.kernel, column)
    basis = solve_triangular(np.linalg.cholesky(among), across, lower=True, check_finite=False)
    residual = np.maximum(gp.kernel(column, full_cov=False).numpy() - (basis**2).sum(axis=0), 0)
    prior_mean = np.asarray(gp.mean_function(column), float)[:, 0]
    return basis.astype(float, order="C"), residual.astype(float), prior_mean
