"""Rows that are no longer kept, as a second-order expansion of their negative log-likelihood.

The latent function is linear in β and the other parameters, so the expansion is too.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from gpcal._numerics.rows import MAX_UNPOOLED
from gpcal._utils.records import Record
from gpcal._utils.types import Floats
from gpcal.gp._curve import interpolate
from gpcal.gp._likelihood import Curvature, Likelihood, Loss
from gpcal.gp._model import Model
from gpcal.gp._newton import Covariance, prior_charge
from gpcal.gp._posterior import Posterior


@dataclass(frozen=True)
class Summary(Record):
    """The loss, gradient and `Curvature` at the parameters `anchor`."""

    anchor: Floats
    loss: float
    gradient: Floats
    dense: Floats
    diagonal: Floats
    unexplained: float

    @classmethod
    def of(cls, likelihood: Loss, theta: Floats) -> Self:
        loss, gradient = likelihood.loss_and_gradient(theta)
        return cls(theta, loss, gradient, **likelihood.curvature(theta)._asdict())

    @classmethod
    def behind(cls, posterior: Posterior, elbo: float) -> Self:
        """Of the rows that gave a posterior: what is left of it without the prior."""
        theta, n_dense = posterior.mean, len(posterior.root)
        precisions = 1 / posterior.prior_variances[posterior.model.terms()]
        inverse = solve_triangular(posterior.root, np.eye(n_dense), lower=True)
        dense = inverse.T @ inverse - np.diag(precisions[:n_dense])
        diagonal = np.maximum(posterior.deviations**-2 - precisions[n_dense:], 0)
        charge = prior_charge(theta, Covariance(posterior.root, posterior.deviations), precisions)
        return cls(theta, -elbo - charge, -precisions * theta, dense, diagonal, 0.0)

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        step = theta - self.anchor
        step[0] = np.expm1(step[0])
        head, tail = np.split(step, [len(self.dense)])
        gradient = self.gradient + np.append(self.dense @ head, self.diagonal * tail)
        loss = self.loss + (self.gradient + gradient) @ step / 2
        gradient[0] *= np.exp(theta[0] - self.anchor[0])
        return float(loss), gradient

    def curvature(self, theta: Floats) -> Curvature:
        at_anchor = Curvature(self.dense, self.diagonal, self.unexplained)
        return at_anchor.rescaled(np.exp(theta[0] - self.anchor[0]))

    def weighted(self, weight: float) -> "Summary":
        parts: Any = self.loss, self.gradient, self.dense, self.diagonal, self.unexplained
        return Summary(self.anchor, *(weight * part for part in parts))

    def carried(self, old: Model, recent: Likelihood) -> "Summary":
        """The same rows, as a function of the parameters of the model of `recent`.

        A term that `old` lacks counts as the blend of its terms that best mimics it on `recent`.
        """
        new = recent.model
        anchor, to_old = translation(old, new) @ self.anchor, translation(new, old)
        if new.n_terms > max(old.n_terms, 4):
            hessian, added = recent.curvature(anchor).dense, new.terms() >= old.n_terms
            rows, blend = hessian[~added], np.eye(len(anchor))
            ridge = rows[:, ~added] + 0.01 * np.eye(len(rows))
            blend[np.ix_(~added, added)] = np.linalg.solve(ridge, rows[:, added])
            to_old = sparse.csr_array(to_old @ blend)
        there = Summary.of(self, to_old @ anchor)
        pooled = len(self.dense) == old.n_shared and old.n_classes > MAX_UNPOOLED
        n_old, n_new = len(self.dense), new.n_shared if pooled else len(anchor)
        head, tail = to_old[:n_old, :n_new].toarray(), to_old[n_old:, n_new:]
        dense, diagonal = head.T @ there.dense @ head, tail.power(2).T @ there.diagonal
        return Summary(
            anchor, there.loss, to_old.T @ there.gradient, dense, diagonal, self.unexplained
        )


@dataclass(frozen=True)
class Sum:
    """Summarised and exact rows together."""

    summary: Summary | None
    likelihood: Likelihood

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        recent = self.likelihood.loss_and_gradient(theta)
        past = self.summary.loss_and_gradient(theta) if self.summary else (0.0, 0.0)
        return past[0] + recent[0], past[1] + recent[1]

    def curvature(self, theta: Floats) -> Curvature:
        if self.summary is None:
            return self.likelihood.curvature(theta)
        pairs: Any = zip(
            self.summary.curvature(theta), self.likelihood.curvature(theta), strict=True
        )
        return Curvature(*(past + recent for past, recent in pairs))


def translation(source: Model, target: Model) -> Any:
    """The sparse matrix that takes parameters of `source` to those of `target` with a like map."""
    nodes = np.linspace(target.curve.low, target.curve.high, len(target.curve.residual))
    place = source.curve.locate(nodes)
    curves = np.stack([interpolate(row, *place) for row in source.curve.basis])
    weights = np.linalg.lstsq(target.curve.basis.T, curves.T, rcond=None)[0]

    # Above its floor, the source's x is ratio·x + shift in terms of the target's.
    warming = source.first_beta / target.first_beta
    ratio = warming * target.spread / source.spread
    shift = (warming * target.centre - source.centre) / source.spread
    sizes = [(len(model.terms()) - model.n_shared) // model.n_classes for model in (target, source)]
    on_x = np.isin(source.terms()[source.n_shared :][: sizes[1]], (3, 4))  # slopes and confusion
    one_class = np.eye(sizes[0], sizes[1]) * np.where(on_x, ratio, 1)
    one_class[:1, 1:2] = shift
    classes = sparse.kron(sparse.eye_array(source.n_classes), one_class)
    return sparse.block_diag([[[1.0]], weights, classes], format="csr")
