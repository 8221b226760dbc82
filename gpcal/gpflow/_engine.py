"""The GPflow engine: train the published model, and tabulate it as plain arrays."""

import warnings
from typing import Any, NamedTuple, cast

import gpflow
import numpy as np
import tensorflow_probability as tfp
from scipy.linalg import solve_triangular
from scipy.special import expit, log_expit
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from gpcal._numerics.checked_scores import MASKED_LOGIT, Scores
from gpcal._numerics.rows import Rows
from gpcal._utils.messages import warn
from gpcal._utils.tensorflow import refuse_forked_process
from gpcal._utils.types import Floats
from gpcal.gpflow._functions import SMALLEST_LOG, Log
from gpcal.gpflow._likelihood import SoftmaxCategorical
from gpcal.gpflow._model import SharedSVGP
from gpcal.gpflow._optimiser import optimise

LOG_ODDS_REACH = 36.0  # beyond it a probability rounds to 1
LOGIT_MARGIN = 30.0
ACCURACY = 1e-4  # of the curve's mean between nodes


class CurveTable(NamedTuple):
    """g = slope·trend + offset + w·basis on an even grid, with Gaussian weights w."""

    low: float
    high: float
    basis: Floats  # (M, nodes)
    residual: Floats  # (nodes,) prior variance that the M inducing points do not explain
    offset: Floats  # (nodes,)
    slope: float
    weights: Floats
    cholesky: Floats  # of their covariance


def reach(seen: Floats, logits: bool) -> tuple[float, float]:
    """Return the ends of a table, well beyond the scores `seen`: as logits, or else as log-odds."""
    if not logits:
        return -LOG_ODDS_REACH, LOG_ODDS_REACH
    margin = max(np.ptp(seen), LOGIT_MARGIN, 1e-6 * np.abs(seen).max())
    return float(seen.min() - margin), float(seen.max() + margin)


def tabulate(gp: SharedSVGP, low: float, high: float, reads: str) -> CurveTable:
    """Tabulate a curve that `reads` "logits", "probabilities" or "log-odds", on a fine enough grid.

    Probabilities are tabulated by their log-odds. Outside the table the curve goes on with the
    slope that the mean function has at its low end.
    """
    weights, cholesky = _whitened(gp)
    for n_cells in 2 ** np.arange(10, 17):
        nodes = np.linspace(low, high, n_cells + 1)
        basis, residual, prior_mean = _evaluate(
            gp, expit(nodes) if reads == "probabilities" else nodes
        )
        trend = nodes if reads == "logits" else log_expit(nodes)
        slope = max((prior_mean[1] - prior_mean[0]) / (trend[1] - trend[0]), 1e-12)
        offset = prior_mean - slope * trend
        error = np.abs(np.diff(offset + weights @ basis, 2)).max() / 8
        if not error > ACCURACY:
            break
    if not np.isfinite([error, residual.sum(), cholesky.sum()]).all():
        raise ValueError(
            "The fitted kernel or mean_function is not finite on all possible scores, so some "
            "predictions would be NaN. Choose ones that are, or use engine='numpy'."
        )
    if error > 100 * ACCURACY:
        warn(
            f"The fitted curve is too wiggly to tabulate, and is off by up to {error:.2g}. Use a "
            "kernel whose length-scale suits the scores' range, or engine='numpy'."
        )
    return CurveTable(low, high, basis, residual, offset, float(slope), weights, cholesky)


def _whitened(gp: SharedSVGP) -> tuple[Floats, Floats]:
    """Return the mean of q(u) and the Cholesky factor of its covariance, in units of the prior."""
    mean, factor = gp.q_mu.numpy()[:, 0].astype(float), gp.q_sqrt.numpy().astype(float)
    factor = np.tril(factor[0]) if factor.ndim == 3 else np.diag(factor[:, 0])
    if not gp.whiten:
        mean, factor = (solve_triangular(_prior_factor(gp), x, lower=True) for x in (mean, factor))
    factor = factor * np.where(factor.diagonal() < 0, -1, 1)
    np.fill_diagonal(factor, np.maximum(factor.diagonal(), 1e-12))
    return mean, factor


def _prior_factor(gp: SharedSVGP) -> Floats:
    among = gpflow.covariances.Kuu(gp.inducing_variable, gp.kernel, jitter=gpflow.default_jitter())
    return np.linalg.cholesky(among)


def _evaluate(gp: SharedSVGP, inputs: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the whitened features, the variance that they leave unexplained, and
    the prior mean.
    """
    column = inputs[:, None].astype(gpflow.default_float())
    across = gpflow.covariances.Kuf(gp.inducing_variable, gp.kernel, column)
    basis = solve_triangular(_prior_factor(gp), across, lower=True, check_finite=False)
    residual = np.maximum(gp.kernel(column, full_cov=False).numpy() - (basis**2).sum(axis=0), 0)
    prior_mean = np.asarray(gp.mean_function(column), float)[:, 0]
    return basis.astype(float, order="C"), residual.astype(float), prior_mean


class Trained(NamedTuple):
    model: SharedSVGP  # which reads whole rows
    table: CurveTable
    elbo: float
    evidence: float  # by how much the bound exceeds the log-likelihood of the mean function alone
    n_iter: int
    converged: bool


def train(
    blocks: list[Rows],
    scores: Scores,
    *,
    kernel: gpflow.kernels.Kernel | None,
    mean_function: gpflow.functions.MeanFunction | None,
    n_inducing: int,
    max_iter: int,
    seed: int,
) -> Trained:
    """Fit `blocks`, which hold the rows of `scores` and, for logits, their `tops`."""
    refuse_forked_process()
    if scores.logits:  # The curve reads the logits themselves.
        inputs = [np.add(rows.shifted, cast(Floats, rows.tops)) for rows in blocks]
    else:
        log_p = [rows.shifted - rows.log_odds[1] for rows in blocks]
        inputs = [np.exp(np.maximum(part, SMALLEST_LOG, dtype=float)) for part in log_p]
    X = np.hstack(inputs).T
    Y = np.vstack([np.column_stack([rows.labels, rows.weights]) for rows in blocks])
    counts = None if blocks[0].counts is None else blocks[0].counts[:, 0]
    mass = np.outer(Y[:, 1], np.ones(X.shape[1]) if counts is None else counts)
    unmasked = np.hstack([rows.shifted > MASKED_LOGIT / 2 for rows in blocks]).T

    zero = float(np.exp(max(scores.bounds.floor, SMALLEST_LOG)))
    model = SharedSVGP(
        _own_copy("kernel", kernel, gpflow.kernels.Kernel) or _published_kernel(scores.logits),
        SoftmaxCategorical(X.shape[1], counts=counts),
        _inducing_inputs(X[unmasked], mass[unmasked], n_inducing, seed),
        mean_function=_own_copy("mean_function", mean_function, gpflow.functions.MeanFunction)
        or (gpflow.functions.Identity(1) if scores.logits else Log(zero)),
        q_diag=True,
    )
    n_iter, converged = optimise(model, (X, Y), max_iter)

    table = tabulate(
        model, *reach(X[unmasked], scores.logits), "logits" if scores.logits else "probabilities"
    )
    X = X.astype(model.q_mu.dtype.name)
    elbo, mean = (
        float(model.elbo((X, Y))),
        np.reshape(model.mean_function(X.reshape(-1, 1)), X.shape),
    )
    of_mean = float(Y[:, 1] @ np.asarray(model.likelihood.log_prob(X, mean, Y[:, :1])))
    model.likelihood = SoftmaxCategorical(scores.n_classes, seed=seed)
    return Trained(model, table, elbo, elbo - of_mean, n_iter, converged)


def _own_copy(name: str, given: Any, kind: type) -> Any:
    if given is not None and not isinstance(given, kind):
        raise ValueError(f"{name} must be a GPflow {kind.__name__} object, not {given!r}.")
    return gpflow.utilities.deepcopy(given) if given is not None else None


def _published_kernel(logits: bool) -> gpflow.kernels.Kernel:
    def bounded(value: float, low: float, high: float) -> gpflow.Parameter:
        limits = np.array([low, high], gpflow.default_float())
        return gpflow.Parameter(value, transform=tfp.bijectors.Sigmoid(*limits))

    smooth = gpflow.kernels.SquaredExponential(lengthscales=10.0)
    if not logits:
        smooth.lengthscales, smooth.variance = bounded(0.5, 0.001, 10), bounded(1.0, 0, 5)
    return smooth + gpflow.kernels.White(0.01)


def _inducing_inputs(values: Floats, mass: Floats, n_inducing: int, seed: int) -> Floats:
    """Return distinct k-means centres; fewer than asked if the scores take few values."""
    distinct, place = np.unique(values, return_inverse=True)
    if len(distinct) <= n_inducing:
        return distinct[:, None]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # about duplicates, dropped below
        means = KMeans(n_inducing, n_init=1, random_state=seed % 2**32)
        means.fit(distinct[:, None], sample_weight=np.bincount(place, mass))
    # Rounded, because k-means sums in an order that varies between threads.
    unit = 1e-6 * np.ptp(distinct)
    return np.unique(np.rint(means.cluster_centers_ / unit))[:, None] * unit
