"""Between the posterior of plain arrays and GPflow. Importing this loads TensorFlow."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpcal._numerics.blocks import single_blas_thread
from gpcal._numerics.rows import Rows
from gpcal._numerics.scores import Reading, Scores
from gpcal._numerics.temperature import FIXED_PRIOR, is_separable
from gpcal.gp._inference.engine import Options, first_model, to_fit, total_weight
from gpcal.gp._inference.likelihood import Likelihood
from gpcal.gp._inference.newton import solve
from gpcal.gp._inference.posterior import Fit, Posterior
from gpcal.gp._inference.prior import Prior
from gpcal.gp._latent.curve import LENGTH_SCALE, TabulatedCurve
from gpcal.gp._latent.layout import CURVE, TEMPERATURE
from gpcal.gp._latent.model import Model
from gpcal.gp._latent.optional_terms import choose_terms
from gpcal.gp._latent.temperature import Temperature
from gpcal.gpflow import SharedSVGP, SoftmaxCategorical
from gpcal.gpflow._engine import train
from gpcal.gpflow._from_numpy import ClippedMatern32, LogOdds, TemperedLogSigmoid
from gpcal.gpflow._tabulate import Table


def fit_gpflow(
    blocks: list[Rows], scores: Scores, options: Options, **parts: Any
) -> tuple[Fit, SharedSVGP]:
    """Fit `blocks`, which hold the rows of `scores`. `parts` are the kernel, mean and seed."""
    if scores.logits:
        starts = np.cumsum([len(rows.labels) for rows in blocks])[:-1]
        tops = np.split(scores.tops().astype(float), starts)
        blocks = [replace(rows, tops=top) for rows, top in zip(blocks, tops, strict=True)]
    trained = train(
        blocks, scores, n_inducing=options.n_inducing, max_iter=options.max_iter, **parts
    )
    start = first_model(blocks, scores.n_classes, options.n_inducing)
    posterior = _to_posterior(trained.table, start, scores.logits)
    fit = Fit(posterior, trained.elbo, trained.n_iter, trained.converged)
    if options.classwise:
        fit = _add_optional_terms(fit, blocks, options.max_iter)
    return fit, trained.model


def to_svgp(posterior: Posterior, logits: bool, reading: Reading, seed: int) -> SharedSVGP:
    """A NumPy fit without optional terms, given β, which GPflow holds in the mean function."""
    curve, variance = posterior.model.curve, posterior.prior_variances[CURVE]
    weights = posterior.model.layout.shared[curve.name]
    return SharedSVGP(
        ClippedMatern32(curve.low, curve.high, variance, LENGTH_SCALE * (curve.high - curve.low)),
        SoftmaxCategorical(posterior.model.n_classes, covariance="full", seed=seed),
        np.linspace(curve.low, curve.high, len(curve.basis))[:, None],
        transform=LogOdds(logits, *reading),
        mean_function=TemperedLogSigmoid(np.exp(posterior.centre[TEMPERATURE])),
        q_mu=posterior.centre[weights, None] / np.sqrt(variance),
        # The factor is triangular and β comes first, so this block is conditional on β.
        q_sqrt=posterior.cholesky[None, weights, weights] / np.sqrt(variance),
    )


def _to_posterior(table: Table, start: Model, logits: bool) -> Posterior:
    curve = TabulatedCurve(table.low, table.high, table.basis, table.residual, table.offset, logits)
    fixed = FIXED_PRIOR.variance(0)
    return Posterior(
        replace(start, curve=curve, temperature=Temperature(table.slope)),
        mean=np.append(0.0, table.weights),
        cholesky=np.diag(np.append(np.sqrt(fixed), np.maximum(table.deviations, 1e-12))),
        deviations=np.empty(0),
        prior_variances=np.array([fixed, 1.0]),
    )


@single_blas_thread()
def _add_optional_terms(fit: Fit, blocks: list[Rows], max_iter: int) -> Fit:
    """Refit the curve's weights together with the optional terms."""
    model, weight = fit.posterior.model, total_weight(blocks)
    model = model.with_terms(*choose_terms(model.n_classes, weight))
    prior = Prior.of(model, is_separable(blocks))
    solution = solve(Likelihood(model, blocks), prior, fit.posterior.mean, max_iter, None)
    converged = fit.converged and solution.converged
    return to_fit(model, solution, weight)._replace(n_iter=fit.n_iter, converged=converged)
