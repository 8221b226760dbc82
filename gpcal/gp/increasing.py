"""Maps under which a higher score never gets a lower probability.

Of two classes, the fitted map is replaced by the nearest such one. With `monotone=True`, each step
of the solver keeps the shared curve rising.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression, nnls
from scipy.special import expit, log_expit

from gpcal._data.dataset import Dataset
from gpcal._fits.map import CommonMap
from gpcal._numerics.binned_rows import as_two_classes
from gpcal._numerics.checked_scores import MASKED_LOGIT, Scores, TracedScores
from gpcal._numerics.polylines import simplify, trace_interpolation
from gpcal._numerics.softmax import trace_expit
from gpcal._utils.types import Floats, Record, Traced
from gpcal.gp.kernel import Curve
from gpcal.gp.model import Model
from gpcal.gp.uncertainty import DECISIVE

CLEAR_EVIDENCE = 6.0  # nats that keeping the order may cost on the calibration rows
LEAST_SLOPE = 1e-3  # against arcsinh(β₀·u), so that distinct scores stay distinct
REACH, SAMPLED_ROWS = 32.0, 20_000  # of a straight map: its log-odds, and the rows that place it
SATURATED = 36.0  # twice the log-odds beyond which the hotter softmax may be flat


@dataclass(frozen=True)
class IncreasingMap(Record, CommonMap):
    """The calibrated log-odds, as a rising polyline in those of the scores."""

    knots: Floats
    values: Floats

    def mass(self, scores: Scores) -> Floats:
        return expit(2 * self.logs(scores))

    def logs(self, scores: Scores) -> Floats:
        """Return (2, n) log-probabilities, up to a constant in each row."""
        return np.outer([-0.5, 0.5], np.interp(scores.second_log_odds(), self.knots, self.values))

    def log_probabilities(self, scores: Scores) -> Floats:
        return log_expit(2 * self.logs(scores).T)

    def trace_mass(self, scores: TracedScores) -> Traced:
        signs = np.array([[-1.0], [1.0]])
        calibrated = trace_interpolation([self.knots], [self.values], signs.T @ scores.shifted)
        return trace_expit(signs * calibrated)


def find_increasing_map(
    calibrate: Callable[[Scores], Floats], model: Model, rows: Dataset, always: bool
) -> tuple[IncreasingMap | None, float]:
    """Return the map, and how many nats of likelihood it costs, or None if `calibrate` rises
    already.
    """
    beta, reach = model.scaling.beta, max(abs(model.curve.low), abs(model.curve.high))
    tails = np.sinh(np.linspace(0, np.arcsinh(-MASKED_LOGIT * beta * 50), 400)) / (beta * 50)
    nodes = np.abs(np.linspace(model.curve.low, model.curve.high, 1025))
    u = np.unique(
        np.concatenate([nodes, tails, np.linspace(1, 3, 50) * reach]).astype("f4")
    ).astype(float)
    u = np.concatenate([-u[:0:-1], u])
    mass = calibrate(as_two_classes(u))
    fitted, least = np.log(mass[1] / mass[0]), LEAST_SLOPE * np.arcsinh(beta * u)
    needed = np.where(np.abs(fitted[1:]) + np.abs(fitted[:-1]) < SATURATED, np.diff(least), 0)
    if not always and (np.diff(fitted) >= needed - 1e-12).all():
        return None, 0.0

    # Each node weighs as much as the information in the rows nearest to it, and at least a little.
    (scores, labels, weights), variances = rows.arrays, expit(fitted) * expit(-fitted)
    seen = scores.second_log_odds()
    nearby = np.bincount(np.searchsorted((u[1:] + u[:-1]) / 2, seen), weights, len(u))
    information = (nearby + 1e-9 * weights.sum() / (1 + (beta * u) ** 2)) * variances + 1e-300
    rising = isotonic_regression(fitted - least, weights=information).x + least
    kept, signs = simplify(u, rising, 1e-4), 2 * labels - 1
    free, ordered = (log_expit(signs * np.interp(seen, u, values)) for values in (fitted, rising))
    cost = float(weights @ (free - ordered))
    return IncreasingMap(u[kept], np.maximum.accumulate(rising[kept])), cost


def nearest_line(logs_of: Callable[[Scores], Floats], rows: Dataset) -> IncreasingMap | None:
    """Return the rising line in the log-odds that is nearest to a map, or None if the map hardly
    bends.
    """
    total = rows.weights.sum()
    if len(rows) > SAMPLED_ROWS:
        rows = rows.take(np.random.default_rng(0).choice(len(rows), SAMPLED_ROWS, replace=False))
    u, mapped = (
        rows.scores.second_log_odds(),
        np.diff(logs_of(rows.scores))[:, 0].clip(-REACH, REACH),
    )
    information = rows.weights * expit(mapped) * expit(-mapped)
    (of_scores, shared), (_, of_map) = np.cov(u, mapped, aweights=information, bias=True)
    if not (of_scores > 0 and shared > 0):
        return None
    nats = (of_map - shared**2 / of_scores) / 2 * total * information.sum() / rows.weights.sum()
    ends, centre = np.array([-REACH, REACH]), np.average([u, mapped], 1, information)
    line = IncreasingMap(centre[0] + (ends - centre[1]) * of_scores / shared, ends)
    return line if nats > DECISIVE else None


def rising_step(curve: Curve, theta: Floats, step: Floats, cholesky: Floats) -> Floats:
    """Return the step nearest to `step`, in the posterior's metric, after which β·lp + h nowhere
    falls.

    lp is concave in u, so it suffices to check the right end of each cell of the grid.
    """
    nodes, width = np.linspace(curve.low, curve.high, len(curve.residual), retstep=True)
    slopes = np.column_stack([expit(-nodes[1:]), np.diff(curve.basis).T / width])
    shortfall = -slopes @ (theta + step)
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
