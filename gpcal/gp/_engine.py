"""The NumPy engine: from checked scores to a posterior."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpcal._numerics.blocks import single_blas_thread
from gpcal._numerics.rows import Rows, log_odds_of
from gpcal._numerics.softmax import softmax
from gpcal._numerics.temperature import fit_log_beta, is_separable
from gpcal._utils.types import Floats
from gpcal.gp._curve import matern_curve
from gpcal.gp._likelihood import Likelihood
from gpcal.gp._model import Model
from gpcal.gp._monotone import rising_step
from gpcal.gp._newton import Solution, solve
from gpcal.gp._posterior import Fit, Posterior
from gpcal.gp._prior import Prior, temperature_prior

CURVE_REACH = 5.0  # standard deviations of u on either side of its mean
MAX_CONFUSED_CLASSES = 12
ROWS_PER_CLASS_PAIR = 20  # needed for the second set of confusion terms, which triples the cost
HEDGE = 0.3  # rows' worth of doubt in the map's tails


class Options(NamedTuple):
    """The estimator's checked parameters that an engine reads."""

    classwise: bool
    monotone: bool
    n_inducing: int
    max_iter: int


@single_blas_thread()
def fit_numpy(blocks: list[Rows], n_classes: int, options: Options) -> Fit:
    classwise, monotone, n_inducing, max_iter = options
    log_odds = log_odds_of(blocks)
    model = first_model(blocks, log_odds, n_classes, classwise, n_inducing)
    solution = solve(
        Likelihood(model, blocks, log_odds),
        Prior.of(model, is_separable(blocks)),
        np.log([model.first_beta]),
        max_iter,
        partial(rising_step, model.curve) if monotone else None,
    )
    return to_fit(model, solution, _total_weight(blocks))


@single_blas_thread()
def add_class_terms(
    fit: Fit, model: Model, blocks: list[Rows], log_odds: list[tuple[Floats, Floats]], max_iter: int
) -> Fit:
    """Refit a GPflow curve's weights together with the class terms of `model`."""
    prior = Prior.of(model, is_separable(blocks)).around_given_curve()
    solution = solve(Likelihood(model, blocks, log_odds), prior, fit.posterior.mean, max_iter, None)
    converged = fit.converged and solution.converged
    return to_fit(model, solution, _total_weight(blocks))._replace(
        n_iter=fit.n_iter, converged=converged
    )


def first_model(
    blocks: list[Rows],
    log_odds: list[tuple[Floats, Floats]],
    n_classes: int,
    classwise: bool,
    n_inducing: int,
) -> Model:
    """Fit a plain temperature, and lay the model out around it."""
    log_beta = fit_log_beta(blocks, temperature_prior(is_separable(blocks)), tolerance=1e-3)
    n_terms = count_terms(n_classes, _total_weight(blocks)) if classwise else 2
    return place_model(blocks, log_odds, n_classes, n_terms, float(np.exp(log_beta)), n_inducing)


def to_fit(model: Model, solution: Solution, weight: float) -> Fit:
    curve = replace(model.curve, residual=model.curve.residual * solution.variances[1])
    posterior = Posterior(
        replace(model, curve=curve),
        solution.mean,
        *solution.covariance,
        solution.variances,
        hedge=HEDGE / (float(weight) + 1),
    )
    return Fit(posterior, solution.elbo, solution.n_iter, solution.converged)


def weight_behind(posterior: Posterior) -> float:
    """Of the rows that it was fitted on."""
    return HEDGE / posterior.hedge - 1


def _total_weight(blocks: list[Rows]) -> float:
    return float(sum(rows.weights.sum() for rows in blocks))


def count_terms(n_classes: int, n_rows: float) -> int:
    """Confusion needs a third class, and its K² parameters make it too expensive among many."""
    if not 2 < n_classes <= MAX_CONFUSED_CLASSES:
        return 4
    return 6 if n_rows >= ROWS_PER_CLASS_PAIR * n_classes**2 else 5


def place_model(
    blocks: list[Rows],
    log_odds: list[tuple[Floats, Floats]],
    n_classes: int,
    n_terms: int,
    beta: float,
    n_inducing: int,
) -> Model:
    """Centre the curve and the class terms on the scores that matter.

    Those have a large p(1 − p) after temperature scaling; moving the others changes nothing.
    """
    masses, means, variances = [], [], []
    for rows, (u, shift) in zip(blocks, log_odds, strict=True):
        shifted = np.asarray(rows.shifted, float)
        p = softmax(beta * shifted, rows.counts)[0]
        mass = (p * (1 - p / (1 if rows.counts is None else rows.counts)) * rows.weights).ravel()
        values = np.stack([u, beta * (shifted - shift)]).reshape(2, -1)
        masses.append(mass.sum() + 1e-300)
        means.append(values @ mass / masses[-1])
        variances.append((values - means[-1][:, None]) ** 2 @ mass / masses[-1])
    shares = np.array(masses) / sum(masses)
    mean = shares @ means
    deviation = np.sqrt(shares @ (np.array(variances) + (np.array(means) - mean) ** 2))

    low = max(mean[0] - CURVE_REACH * deviation[0], min(u.min() for u, _ in log_odds))
    high = min(mean[0] + CURVE_REACH * deviation[0], max(u.max() for u, _ in log_odds))
    if high - low <= 1e-6 * abs(mean[0]) + 1e-12:  # constant scores
        low, high = mean[0] - 1, mean[0] + 1
    spread = float(deviation[1]) if deviation[1] > 1e-6 else 1.0
    curve = matern_curve(float(low), float(high), n_inducing)
    return Model(curve, n_classes, n_terms, beta, float(mean[1]), spread)
