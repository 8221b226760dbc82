"""The NumPy engine: from checked scores to a posterior."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gpcal._numerics.blocks import single_blas_thread
from gpcal._numerics.rows import Rows
from gpcal._numerics.softmax import softmax
from gpcal._numerics.temperature import fit_log_beta, is_separable, temperature_prior
from gpcal._utils.types import Floats, Record
from gpcal.gp.design import ScoreDesign
from gpcal.gp.increasing import rising_step
from gpcal.gp.kernel import MaternCurve
from gpcal.gp.likelihood import Likelihood, Loss
from gpcal.gp.model import TEMPERATURE, Model, with_log_beta
from gpcal.gp.optional_terms import choose_terms
from gpcal.gp.pickled_objects import PickledObject
from gpcal.gp.posterior import Posterior
from gpcal.gp.sampling import (
    CorrectedLikelihood,
    ThinnedLikelihood,
    is_worth_sampling,
    sample_blocks,
)
from gpcal.gp.score_prior import ScorePrior
from gpcal.gp.solver import Solution, solve
from gpcal.gp.terms import Scaling

CURVE_REACH = 5.0  # standard deviations of u on either side of its mean
MOST_CORRECTIONS, SMALL_GAIN = 4, 0.002  # The latter is a share of the loss.
# Single precision halves the time of a large fit. It would not do for scores so flat that their
# log-odds round alike, or for so much weight that the Hessian's rounding outweighs the prior.
MOST_DOUBLE_ENTRIES, MOST_SINGLE_BETA, MOST_SINGLE_WEIGHT = 2**13, 100.0, 2e7
FEWEST_ROWS_PER_CLASS = 20
MIXTURE_ROWS = 2.5  # rows' worth of weight for the hotter softmax, divided by the classes


@dataclass(frozen=True)
class Options(Record):
    """The estimator's parameters, checked."""

    classwise: bool
    monotone: bool
    n_inducing: int
    max_iter: int
    exact: bool
    increasing: bool | None  # None stands for "auto".
    forgetting: float | None  # None stands for "auto".
    n_draws: int | None  # It is None unless predictions average over draws.


class Estimate(NamedTuple):
    """What an engine has found."""

    posterior: Posterior
    elbo: float
    n_iter: int
    converged: bool
    gpflow_model: PickledObject | None = None


@single_blas_thread()
def fit_posterior(blocks: list[Rows], n_classes: int, options: Options) -> Estimate:
    is_sampled = not options.exact and is_worth_sampling(blocks, n_classes)
    sample = sample_blocks(blocks, n_classes) if is_sampled else blocks
    weight = total_weight(blocks)
    may_round = not options.exact and _is_large(blocks, n_classes) and weight < MOST_SINGLE_WEIGHT
    model = first_model(sample, n_classes, options.n_inducing)
    precision = np.float32 if may_round and model.scaling.beta < MOST_SINGLE_BETA else np.float64
    if options.classwise:
        model = model.with_terms(*choose_terms(n_classes, weight))
    design = ScoreDesign(model, sample, precision)
    likelihood = ThinnedLikelihood(design) if may_round else Likelihood(design)
    prior = ScorePrior.of(model, is_separable(blocks))
    estimate = fit_model(model, likelihood, prior, np.array([model.scaling.beta]), weight, options)
    if not is_sampled:
        return estimate
    corrected = _corrected(estimate, likelihood, design, blocks, prior, options)
    return corrected or fit_posterior(blocks, n_classes, replace(options, exact=True))


def _is_large(blocks: list[Rows], n_classes: int) -> bool:
    """With few rows for each class, the solver takes many steps, which would amplify rounding."""
    n_rows = sum(len(rows.labels) for rows in blocks)
    has_many = (
        n_rows >= FEWEST_ROWS_PER_CLASS * n_classes and n_rows * n_classes > MOST_DOUBLE_ENTRIES
    )
    return has_many and n_classes > 2  # Two classes have been binned instead.


def _corrected(
    estimate: Estimate,
    sample: Loss,
    design: ScoreDesign,
    blocks: list[Rows],
    prior: ScorePrior,
    options: Options,
) -> Estimate | None:
    """Take Newton steps on all rows until one promises little.

    Return None if they do not settle.
    """
    weight, promised = total_weight(blocks), np.inf
    for _ in range(MOST_CORRECTIONS):
        theta, variances = estimate.posterior.mode, estimate.posterior.prior_variances
        likelihood = CorrectedLikelihood.at(theta, sample, design, blocks)
        estimate = fit_model(design.model, likelihood, prior, theta, weight, options, variances)
        gain = likelihood.loss - likelihood.loss_and_gradient(estimate.posterior.mode)[0]
        if gain < SMALL_GAIN * likelihood.loss and estimate.converged:
            return estimate
        if gain > promised:
            break
        promised = gain
    return None


def fit_model(
    model: Model,
    likelihood: Loss,
    prior: ScorePrior,
    start: Floats,
    weight: float,
    options: Options,
    variances: Floats | None = None,
) -> Estimate:
    """Solve from `start` and any earlier `variances`, for rows of this total `weight`."""
    allow = partial(rising_step, model.curve) if options.monotone else None
    solution = solve(likelihood, prior, start, options.max_iter, allow, variances)
    return to_estimate(
        model, solution, weight, probability_of_no_change(likelihood, prior, solution)
    )


def first_model(blocks: list[Rows], n_classes: int, n_inducing: int) -> Model:
    """Fit a plain temperature, and place a model without optional terms around it."""
    log_beta = fit_log_beta(
        blocks, temperature_prior(is_separable(blocks)), 1e-3, blocks[0].shifted.dtype.type
    )
    return place_model(blocks, n_classes, float(np.exp(log_beta)), n_inducing)


def to_estimate(
    model: Model, solution: Solution, weight: float, shrinkage: float = 0.0
) -> Estimate:
    cholesky, deviations = solution.covariance
    cholesky = cholesky.copy()
    cholesky[TEMPERATURE] /= solution.mean[TEMPERATURE]
    posterior = Posterior(
        model,
        with_log_beta(solution.mean),
        cholesky,
        deviations,
        solution.variances,
        mixture_weight=MIXTURE_ROWS / min(model.n_classes, 10) / (float(weight) + 2),
        weight=float(weight),
        shrinkage=shrinkage,
    )
    return Estimate(posterior, solution.elbo, solution.n_iter, solution.converged)


def weight_behind(posterior: Posterior) -> float:
    """Return the total weight of the rows behind a posterior."""
    if posterior.weight is None:  # Release 0.1.0 kept it only in the mixture weight.
        return 0.3 / posterior.mixture_weight - 1
    return posterior.weight


def total_weight(blocks: list[Rows]) -> float:
    return float(sum(rows.weights.sum() for rows in blocks))


def place_model(blocks: list[Rows], n_classes: int, beta: float, n_inducing: int) -> Model:
    """Centre the curve and the standardised scores on the scores that matter.

    Those have a large p(1 − p) after temperature scaling; moving the others changes nothing.
    """
    masses, means, variances = [], [], []
    for rows in blocks:
        shifted, (u, log_total) = np.asarray(rows.shifted, float), rows.log_odds
        p = softmax(beta * shifted, rows.counts)[0]
        mass = (p * (1 - p / (1 if rows.counts is None else rows.counts)) * rows.weights).ravel()
        values = np.stack([u, beta * (shifted - log_total)]).reshape(2, -1)
        masses.append(mass.sum() + 1e-300)
        means.append(values @ mass / masses[-1])
        variances.append((values - means[-1][:, None]) ** 2 @ mass / masses[-1])
    shares = np.array(masses) / sum(masses)
    mean = shares @ means
    deviation = np.sqrt(shares @ (np.array(variances) + (np.array(means) - mean) ** 2))

    low = max(mean[0] - CURVE_REACH * deviation[0], min(rows.log_odds[0].min() for rows in blocks))
    high = min(mean[0] + CURVE_REACH * deviation[0], max(rows.log_odds[0].max() for rows in blocks))
    if high - low <= 1e-6 * abs(mean[0]) + 1e-12:  # constant scores
        low, high = mean[0] - 1, mean[0] + 1
    scaling = Scaling(beta, float(mean[1]), float(deviation[1]) if deviation[1] > 1e-6 else 1.0)
    return Model(n_classes, scaling, MaternCurve(float(low), float(high), n_inducing))


PRIOR_ODDS = 1.5  # that the scores need no calibration


def probability_of_no_change(likelihood: Loss, prior: ScorePrior, solution: Solution) -> float:
    """Return the posterior probability of leaving the scores alone, against the fitted model.

    The fit's bound is for a given β, so Laplace's method integrates β out.
    """
    beta, no_change = solution.mean[TEMPERATURE], np.zeros_like(solution.mean)
    deviation, no_change[TEMPERATURE] = solution.covariance.cholesky[0, 0] / beta, 1.0
    occam = prior.temperature.log_density(np.log(beta)) + np.log(np.sqrt(2 * np.pi) * deviation)
    unchanged = -likelihood.loss_and_gradient(no_change)[0]
    return float(expit(unchanged + np.log(PRIOR_ODDS) - solution.elbo - occam))
