"""Newton's method for the Gaussian q(θ), interleaved with the choice of prior variances."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gpcal._utils.messages import if_slow
from gpcal._utils.types import Floats
from gpcal.gp.bound import Covariance, Prior
from gpcal.gp.likelihood import Curvature, Loss

TOLERANCE = 1e-3  # on a step's squared length, in posterior standard deviations
RELATIVE_TOLERANCE = 1e-4  # the same, as a share of the loss: it decides when rows are many
ROUNDING = 1e-6  # of a loss that was summed in single precision, as a share of it
MOST_PRODUCTS = 20  # with the Hessian, in one step by conjugate gradients
MAX_BOOST = 5  # on the step of the prior variances
STALE = 0.1  # squared distance moved, as a share of the loss, that outdates the curvature


class Solution(NamedTuple):
    mean: Floats
    covariance: Covariance
    variances: Floats
    elbo: float
    n_iter: int
    converged: bool


# Maps θ, a step and the covariance's Cholesky factor to the nearest step that is allowed.
Constraint = Callable[[Floats, Floats, Floats], Floats]


def solve(
    likelihood: Loss,
    prior: Prior,
    start: Floats,
    max_iter: int,
    allow: Constraint | None,
    earlier_variances: Floats | None = None,
) -> Solution:
    """Find the posterior mode, and the Gaussian around it. θ starts as `start`, then zeros."""
    theta = np.zeros(len(prior.terms))
    theta[: len(start)] = start
    variances = prior.first_variances(theta, earlier_variances)
    loss, gradient = likelihood.loss_and_gradient(theta)
    curvature, moved = likelihood.curvature(theta), 0.0
    change = stride = np.zeros_like(variances)
    converged, stalled, n_iter = False, False, 0

    for n_iter in if_slow(range(1, max_iter + 1), "Newton steps"):
        if moved**2 > STALE * loss:
            curvature, moved = likelihood.curvature(theta), 0.0
        pull, precisions = prior.derivatives(theta, variances)
        covariance, slope = invert(curvature, precisions), gradient + pull
        step = -_newton_step(slope, curvature, precisions, covariance)
        if allow is not None:
            step = allow(theta, step, covariance.cholesky)
        decrement = max(float(-slope @ step), 0.0)

        objective, size = loss + prior.penalty(theta, variances), prior.allowed_share(theta, step)
        for _ in range(40):
            trial = theta + size * step
            trial_loss, trial_gradient = likelihood.loss_and_gradient(trial)
            gain = objective - trial_loss - prior.penalty(trial, variances)
            if gain >= 0.1 * size * decrement - ROUNDING * (1 + objective):
                theta, loss, gradient = trial, trial_loss, trial_gradient
                break
            size /= 2
        else:  # no descent; if the curvature was fresh, every later step would repeat this one
            stalled = not moved and n_iter > 1
        moved += np.sqrt(decrement) if size == 1 else np.inf
        converged = decrement < TOLERANCE + RELATIVE_TOLERANCE * abs(loss) and n_iter > 1
        if not converged and size > 0.4:  # after a shorter step θ is no guide to the variances
            target = prior.next_variances(
                variances, theta, covariance.marginals(), curvature.unexplained
            )
            change, stride = _accelerate(np.log(target / variances), change, stride)
            variances = np.where(prior.adapts, variances * np.exp(stride), target)
        if converged or stalled:
            break

    if moved**2 > RELATIVE_TOLERANCE * loss:
        curvature = likelihood.curvature(theta)
    covariance = invert(curvature, prior.derivatives(theta, variances)[1])
    elbo = prior.bound(loss, theta, covariance, variances, curvature.unexplained)
    return Solution(theta, covariance, variances, elbo, n_iter, converged)


def _newton_step(
    slope: Floats, curvature: Curvature, precisions: Floats, covariance: Covariance
) -> Floats:
    """Return (H + Λ)⁻¹·slope.

    If the covariance only approximates that inverse, by conjugate gradients.
    """
    if (times := curvature.times) is None:
        return covariance.times(slope)
    from scipy.sparse.linalg import LinearOperator, cg

    shape = len(slope), len(slope)
    matrix = LinearOperator(shape, lambda v: times(v) + precisions * v, dtype=float)
    inverse = LinearOperator(shape, covariance.times, dtype=float)
    return cg(matrix, slope, M=inverse, rtol=0.02, maxiter=MOST_PRODUCTS)[0]


def _accelerate(change: Floats, previous: Floats, stride: Floats) -> tuple[Floats, Floats]:
    """Extrapolate the slow fixed point in log v by a secant, from the last change and stride."""
    rate = np.divide(previous - change, stride, out=np.ones_like(stride), where=stride != 0)
    extra = change / rate.clip(1 / MAX_BOOST, 1) - change
    return change, change + extra.clip(-1, 1)


def invert(curvature: Curvature, precisions: Floats) -> Covariance:
    """Return S = (H + Λ)⁻¹.

    Factorising in reverse order is what makes its factor lower-triangular.
    """
    head, tail = np.split(precisions, [len(curvature.dense)])
    diagonal = curvature.dense.diagonal()
    matrix = curvature.dense[::-1, ::-1].copy()
    for jitter in (1e-12, 1e-8, 1e-4, 1):  # rounding can outweigh a weak prior
        np.fill_diagonal(matrix, (head + diagonal + jitter * np.abs(diagonal))[::-1])
        factor, failed = lapack.dpotrf(matrix.T, lower=True)
        if not failed and np.isfinite(factor.diagonal()).all():
            cholesky = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T[::-1, ::-1]
            return Covariance(cholesky.copy(), 1 / np.sqrt(curvature.diagonal + tail))
    raise ValueError(
        "The fit overflowed. If the scores or the weights are astronomically large, rescale them."
    )
