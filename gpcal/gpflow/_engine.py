"""The GPflow engine: the published model, with the caller's kernel and mean function if any."""

import warnings
from dataclasses import replace
from typing import Any

import gpflow
import numpy as np
import tensorflow_probability as tfp
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from gpcal._numerics.rows import Rows, log_odds_of
from gpcal._numerics.scores import MASKED_LOGIT, Scores
from gpcal._utils.tensorflow import refuse_forked_process
from gpcal._utils.types import Floats
from gpcal.gp._engine import Options, add_class_terms, first_model
from gpcal.gp._posterior import Fit
from gpcal.gpflow._functions import Log
from gpcal.gpflow._likelihood import SoftmaxCategorical
from gpcal.gpflow._model import SharedSVGP
from gpcal.gpflow._optimiser import optimise
from gpcal.gpflow._tabulate import tabulate

SMALLEST_LOG = -300.0  # for probabilities, so that the log mean and its square stay finite


def fit_gpflow(
    blocks: list[Rows],
    scores: Scores,
    options: Options,
    *,
    kernel: Any,
    mean_function: Any,
    seed: int,
) -> tuple[Fit, SharedSVGP]:
    """Fit `blocks`, which hold the rows of `scores`. The model returned reads whole rows."""
    refuse_forked_process()
    classwise, _, n_inducing, max_iter = options
    log_odds = log_odds_of(blocks)
    if scores.logits:  # the curve reads the logits themselves
        starts = np.cumsum([len(rows.labels) for rows in blocks])[:-1]
        tops = np.split(scores.tops().astype(float), starts)
        inputs = [rows.shifted + top for rows, top in zip(blocks, tops, strict=True)]
    else:
        log_p = [rows.shifted - shift for rows, (_, shift) in zip(blocks, log_odds, strict=True)]
        inputs = [np.exp(np.maximum(part, SMALLEST_LOG, dtype=float)) for part in log_p]
    X = np.hstack(inputs).T
    Y = np.vstack([np.column_stack([rows.labels, rows.weights]) for rows in blocks])
    counts = None if blocks[0].counts is None else blocks[0].counts[:, 0]
    mass = np.outer(Y[:, 1], np.ones(X.shape[1]) if counts is None else counts)
    unmasked = np.hstack([rows.shifted > MASKED_LOGIT / 2 for rows in blocks]).T

    zero = float(np.exp(max(scores.floor, SMALLEST_LOG)))
    model = SharedSVGP(
        _own_copy("kernel", kernel, gpflow.kernels.Kernel) or _published_kernel(scores.logits),
        SoftmaxCategorical(X.shape[1], counts=counts),
        _inducing_inputs(X[unmasked], mass[unmasked], n_inducing, seed),
        mean_function=_own_copy("mean_function", mean_function, gpflow.functions.MeanFunction)
        or (gpflow.functions.Identity(1) if scores.logits else Log(zero)),
        q_diag=True,
    )
    n_iter, converged = optimise(model, (X, Y), max_iter)

    start = first_model(blocks, log_odds, scores.n_classes, classwise, n_inducing)
    posterior = tabulate(model, start, X[unmasked], scores.logits)
    fit = Fit(posterior, float(model.elbo((X.astype(model.q_mu.dtype.name), Y))), n_iter, converged)
    if classwise:
        if scores.logits:
            log_odds = [(part, shift) for part, (_, shift) in zip(inputs, log_odds, strict=True)]
        fit = add_class_terms(
            fit, replace(posterior.model, n_terms=start.n_terms), blocks, log_odds, max_iter
        )
    model.likelihood = SoftmaxCategorical(scores.n_classes, seed=seed)
    return fit, model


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
