"""The GPflow engine: the published model, with the caller's kernel and mean function if any."""

import warnings
from typing import Any, NamedTuple, cast

import gpflow
import numpy as np
import tensorflow_probability as tfp
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from gpcal._numerics.checked_scores import MASKED_LOGIT, Scores
from gpcal._numerics.rows import Rows
from gpcal._utils.tensorflow import refuse_forked_process
from gpcal._utils.types import Floats
from gpcal.gpflow._from_numpy import SMALLEST_LOG
from gpcal.gpflow._functions import Log
from gpcal.gpflow._likelihood import SoftmaxCategorical
from gpcal.gpflow._model import SharedSVGP
from gpcal.gpflow._optimiser import optimise
from gpcal.gpflow._tabulate import Table, tabulate


class Trained(NamedTuple):
    model: SharedSVGP  # which reads whole rows
    table: Table
    elbo: float
    evidence: float  # by how much the bound exceeds the log-likelihood of the mean function alone
    n_iter: int
    converged: bool


def train(
    blocks: list[Rows],
    scores: Scores,
    *,
    kernel: Any,
    mean_function: Any,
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

    table = tabulate(model, X[unmasked], scores.logits)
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
    """Distinct k-means centres; fewer than asked if the scores take few values."""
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
