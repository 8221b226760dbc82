"""Keep the curve rising while it is fitted."""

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
