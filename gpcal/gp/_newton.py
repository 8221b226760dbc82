"""Newton's method for the Gaussian q(θ), interleaved with the choice of prior variances."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gpcal._utils.types import Floats
from gpcal.gp._likelihood import Curvature, Loss
from gpcal.gp._prior import Prior

TOLERANCE = 1e-3  # on a step's squared length, in posterior standard deviations
RELATIVE_TOLERANCE = 1e-4  # the same, as a share of the loss: it decides when rows are many
MAX_BOOST = 5  # on the step of the prior variances
STALE = 0.1  # squared distance moved, as a share of the loss, that outdates the curvature


class Covariance(NamedTuple):
    """root·rootᵀ for the leading parameters, with a lower-triangular root; then diagonal."""

    root: Floats
    deviations: Floats

    def marginals(self) -> Floats:
        return np.append(np.einsum("ij,ij->i", self.root, self.root), self.deviations**2)

    def times(self, vector: Floats) -> Floats:
        head, tail = np.split(vector, [len(self.root)])
        return np.append(self.root @ (head @ self.root), self.deviations**2 * tail)


class Solution(NamedTuple):
    mean: Floats
    covariance: Covariance
    variances: Floats
    elbo: float
    n_iter: int
    converged: bool


# Maps θ, a step and the covariance's root to the nearest step that is allowed.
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
    variances = prior.first_variances(theta[0])
    if earlier_variances is not None:
        variances[1:] = earlier_variances[1:]
    loss, gradient = likelihood.loss_and_gradient(theta)
    curvature, moved = likelihood.curvature(theta), 0.0
    change = stride = np.zeros_like(variances)
    converged, stalled, n_iter = False, False, 0

    while not (converged or stalled) and n_iter < max_iter:
        n_iter += 1
        if moved**2 > STALE * loss:
            curvature, moved = likelihood.curvature(theta), 0.0
        precisions = 1 / variances[prior.terms]
        covariance = invert(curvature, precisions)
        slope = gradient + precisions * theta
        step = -covariance.times(slope)
        if allow is not None:
            step = allow(theta, step, covariance.root)
        decrement = max(float(-slope @ step), 0.0)

        objective = loss + precisions @ theta**2 / 2
        size = 1 / max(1, -1.25 * step[0])  # β stays positive
        for _ in range(40):
            trial = theta + size * step
            trial[0] = theta[0] + np.log1p(size * step[0])  # a straight line in β, and so in f
            trial_loss, trial_gradient = likelihood.loss_and_gradient(trial)
            gain = objective - trial_loss - precisions @ trial**2 / 2
            if gain >= 0.1 * size * decrement - 1e-12 * (1 + objective):
                curvature = curvature.rescaled(1 + size * step[0])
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
            variances = variances * np.exp(stride)
            variances[0] = target[0]

    if moved**2 > RELATIVE_TOLERANCE * loss:
        curvature = likelihood.curvature(theta)
    precisions = 1 / variances[prior.terms]
    covariance = invert(curvature, precisions)
    # The bound given β. At S = (H + Λ)⁻¹ its two traces, tr(HS) and tr(ΛS), cancel a constant.
    charge = prior_charge(theta, covariance, precisions)
    elbo = -loss - variances[1] * curvature.unexplained / 2 - charge
    return Solution(theta, covariance, variances, float(elbo), n_iter, converged)


def prior_charge(theta: Floats, covariance: Covariance, precisions: Floats) -> float:
    """What the bound takes off for q(θ) differing from the prior, given β."""
    deviations = np.append(covariance.root.diagonal(), covariance.deviations)
    divergence = precisions * theta**2 / 2 - np.log(deviations * np.sqrt(precisions))
    return float(divergence[1:].sum())


def _accelerate(change: Floats, previous: Floats, stride: Floats) -> tuple[Floats, Floats]:
    """Extrapolate the slow fixed point in log v by a secant, from the last change and stride."""
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = np.nan_to_num((previous - change) / stride, nan=1, posinf=1, neginf=1)
    extra = change / np.clip(rate, 1 / MAX_BOOST, 1) - change
    return change, change + np.clip(extra, -1, 1)


def invert(curvature: Curvature, precisions: Floats) -> Covariance:
    """S = (H + Λ)⁻¹. Factorising in reverse order is what makes its root lower-triangular."""
    head, tail = np.split(precisions, [len(curvature.dense)])
    diagonal = curvature.dense.diagonal()
    matrix = curvature.dense[::-1, ::-1].copy()
    for jitter in (1e-12, 1e-8, 1e-4, 1):  # rounding can outweigh a weak prior
        np.fill_diagonal(matrix, (head + diagonal + jitter * np.abs(diagonal))[::-1])
        factor, failed = lapack.dpotrf(matrix.T, lower=True)
        if not failed and np.isfinite(factor.diagonal()).all():
            root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T[::-1, ::-1]
            return Covariance(root.copy(), 1 / np.sqrt(curvature.diagonal + tail))
    raise ValueError(
        "The fit overflowed. If the scores or the weights are astronomically large, rescale them."
    )
