"""Keep the order of classes: a rising curve while fitting, and an exact repair when predicting."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

from gpcal._utils.types import Floats
from gpcal.gp._latent.curve import Curve


def rising_step(curve: Curve, theta: Floats, step: Floats, cholesky: Floats) -> Floats:
    """The step nearest to `step`, in the posterior's metric, after which β·lp + h nowhere falls.

    lp is concave in u, so it suffices to check the right end of each cell of the grid. The
    step's first entry is the relative change of β, and the rest are for the curve's weights.
    """
    nodes, width = np.linspace(curve.low, curve.high, len(curve.residual), retstep=True)
    slopes = np.column_stack([np.exp(theta[0]) * expit(-nodes[1:]), np.diff(curve.basis).T / width])
    shortfall = -slopes @ (np.append(1, theta[1:]) + step)
    if shortfall.max() <= 0:
        return step
    # The shortest z with (slopes·cholesky) z ≥ shortfall, by Lawson and Hanson's reduction to NNLS.
    normals = slopes @ cholesky
    system = np.column_stack([normals, shortfall]).T / np.linalg.norm(normals, axis=1)
    unit = max(system[-1].max(), 1.0)
    system[-1] /= unit
    target = np.eye(len(system))[-1]
    residual = system @ nnls(system, target, maxiter=50 * len(nodes))[0] - target
    return step - unit * cholesky @ residual[:-1] / residual[-1]


def restore_order(probabilities: Floats, scores: Floats) -> None:
    """Make each row of positive float64 `probabilities` rank exactly as `scores` do, in place.

    A rising curve is not enough: it may be flat, and rounding and sampling can swap near ties.
    """
    order = np.argsort(scores, axis=1)
    ascending = np.take_along_axis(scores, order, axis=1)
    starts = np.ones(scores.shape, dtype=bool)  # where a run of equal scores begins
    starts[:, 1:] = ascending[:, 1:] != ascending[:, :-1]
    run = np.cumsum(starts) - 1
    values = np.sort(probabilities, axis=1).ravel()
    values = (np.bincount(run, values) / np.bincount(run))[run].reshape(scores.shape)
    # Non-negative floats order as their bits do, so adding 1 gives the next larger float.
    rank = np.cumsum(starts, axis=1)
    bits = np.maximum.accumulate(values.view(np.int64) - rank, axis=1) + rank
    np.put_along_axis(probabilities, order, bits.view(np.float64), axis=1)


def keep_top_class_ahead(mass: Floats, shifted: Floats) -> Floats:
    """For exports, of (K, n) arrays: where the curve is flat, float32 would tie the classes."""
    is_rival = shifted < 0
    top = np.where(is_rival, 0, mass).max(axis=0)
    return np.where(is_rival, np.minimum(mass, top * (1 - 1e-6)), mass)
