"""Rows that are no longer kept, as a second-order expansion of their negative log-likelihood.

The latent function is linear in β and the other parameters, so the expansion is too.
"""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from gpcal._numerics.rows import MAX_UNPOOLED
from gpcal._utils.types import Floats, Integers, Record
from gpcal.gp.bound import Covariance, kl_terms
from gpcal.gp.design import ScoreDesign
from gpcal.gp.likelihood import Curvature, Likelihood, Loss
from gpcal.gp.model import CURVE, TEMPERATURE, Model, with_beta
from gpcal.gp.posterior import Posterior
from gpcal.gp.terms import RowTerm


@dataclass(frozen=True)
class QuadraticApproximation(Record):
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
        return cls(theta, loss, gradient, *likelihood.curvature(theta)[:3])

    @classmethod
    def without_prior(cls, theta: Floats, covariance: Covariance, precisions: Floats) -> Self:
        """Return the loss that, together with a prior of these precisions, gives a posterior."""
        # In units of the prior, whose precision is then 1. That of a saved posterior is rounded.
        units, tail = np.split(np.sqrt(precisions), [len(covariance.cholesky)])
        inverse = solve_triangular(covariance.cholesky, np.diag(1 / units), lower=True)
        values, vectors = np.linalg.eigh(inverse.T @ inverse)
        vectors *= units[:, None]
        dense = (vectors * np.maximum(values - 1, 0)) @ vectors.T
        diagonal = np.maximum(covariance.deviations**-2 - tail**2, 0)
        return cls(theta, 0.0, -precisions * theta, dense, diagonal, 0.0)

    @classmethod
    def behind(cls, posterior: Posterior, elbo: float) -> Self:
        """Return the loss of the rows that gave a posterior."""
        model, covariance = posterior.model, Covariance(posterior.cholesky, posterior.deviations)
        precisions = 1 / posterior.prior_variances[model.layout.term_numbers()]
        rows = cls.without_prior(posterior.mean, covariance, precisions)
        if model.n_classes > MAX_UNPOOLED:  # A stream pools, even after an exact fit.
            n_shared = model.layout.n_shared
            diagonal = np.append(rows.dense.diagonal()[n_shared:], rows.diagonal)
            rows = replace(rows, dense=rows.dense[:n_shared, :n_shared], diagonal=diagonal)
        kl = float(kl_terms(posterior.mean, covariance, precisions)[CURVE:].sum())
        # A model from GPflow comes without a bound.
        return replace(rows, loss=0.0 if np.isnan(elbo) else -elbo - kl).from_log_beta()

    def from_log_beta(self) -> Self:
        """Return the expansion in θ, given one whose first parameter is log β."""
        anchor, gradient, dense = with_beta(self.anchor), self.gradient.copy(), self.dense.copy()
        for derivatives in (gradient, dense, dense.T):
            derivatives[TEMPERATURE] /= anchor[TEMPERATURE]
        return replace(self, anchor=anchor, gradient=gradient, dense=dense)

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        step = theta - self.anchor
        gradient = self.gradient + self.curvature(theta).product(step)
        return float(self.loss + (self.gradient + gradient) @ step / 2), gradient

    def curvature(self, theta: Floats) -> Curvature:
        return Curvature(self.dense, self.diagonal, self.unexplained)

    def weighted(self, weight: float) -> "QuadraticApproximation":
        arrays = (weight * part for part in (self.gradient, self.dense, self.diagonal))
        gradient, dense, diagonal = arrays
        loss, unexplained = weight * self.loss, weight * self.unexplained
        return QuadraticApproximation(self.anchor, loss, gradient, dense, diagonal, unexplained)

    def rearranged(self, places: Integers, size: int, n_dense: int) -> "QuadraticApproximation":
        """Move each parameter to its place among `size` new ones, or drop it if that is -1."""
        old = np.flatnonzero(places >= 0)
        anchor, gradient, diagonal = np.zeros((3, size))
        anchor[places[old]], gradient[places[old]] = self.anchor[old], self.gradient[old]
        diagonal[places[old]] = np.append(self.dense.diagonal(), self.diagonal)[old]
        dense, stay = (
            np.diag(diagonal[:n_dense]),
            old[(old < len(self.dense)) & (places[old] < n_dense)],
        )
        dense[np.ix_(places[stay], places[stay])] = self.dense[np.ix_(stay, stay)]
        return QuadraticApproximation(anchor, 0.0, gradient, dense, diagonal[n_dense:], 0.0)

    def carried(self, old: Model, recent: ScoreDesign) -> "QuadraticApproximation":
        """Return the same rows, as a function of the parameters of the model of `recent`.

        A row term that `old` lacks counts as the blend of its terms that is nearest on `recent`.
        """
        new = recent.model
        anchor, to_old = translation(old, new) @ self.anchor, translation(new, old)
        is_new = np.array([term.name not in old.layout.names for term in new.terms])
        if any(isinstance(term, RowTerm) for term in compress(new.terms, is_new)):
            hessian = Likelihood(recent).curvature(anchor).dense
            added = is_new[new.layout.term_numbers()]
            rows, blend = hessian[~added], np.eye(len(anchor))
            units = np.append(anchor[TEMPERATURE], np.ones(len(rows) - 1))
            ridge = rows[:, ~added] + np.diag(0.01 / units**2)
            blend[np.ix_(~added, added)] = np.linalg.solve(ridge, rows[:, added])
            to_old = sparse.csr_array(to_old @ blend)
        there = QuadraticApproximation.of(self, to_old @ anchor)
        pooled = old.n_classes > MAX_UNPOOLED
        n_old, n_new = len(self.dense), new.layout.n_shared if pooled else len(anchor)
        head, tail = to_old[:n_old, :n_new].toarray(), to_old[n_old:, n_new:]
        dense, diagonal = head.T @ there.dense @ head, tail.power(2).T @ there.diagonal
        return QuadraticApproximation(
            anchor, there.loss, to_old.T @ there.gradient, dense, diagonal, self.unexplained
        )


@dataclass(frozen=True)
class AllRows:
    """Approximated and exact rows together."""

    approximation: QuadraticApproximation | None
    likelihood: Loss

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        recent = self.likelihood.loss_and_gradient(theta)
        past = self.approximation.loss_and_gradient(theta) if self.approximation else (0.0, 0.0)
        return past[0] + recent[0], past[1] + recent[1]

    def curvature(self, theta: Floats) -> Curvature:
        if self.approximation is None:
            return self.likelihood.curvature(theta)
        past, recent = self.approximation.curvature(theta), self.likelihood.curvature(theta)
        dense, diagonal = past.dense + recent.dense, past.diagonal + recent.diagonal
        both = Curvature(dense, diagonal, past.unexplained + recent.unexplained)
        if (times := recent.times) is None:
            return both
        return both._replace(times=lambda vector: past.product(vector) + times(vector))


def translation(source: Model, target: Model) -> sparse.csr_array:
    """Return the sparse matrix that takes parameters of `source` to those of `target` with a like
    map.
    """
    # Above its floor, the source's x is ratio·x + shift in terms of the target's.
    warming = source.scaling.beta / target.scaling.beta
    ratio = warming * target.scaling.spread / source.scaling.spread
    shift = (warming * target.scaling.centre - source.scaling.centre) / source.scaling.spread

    old, new, successors = source.layout, target.layout, {t.name: t for t in target.terms}
    shared = np.zeros((new.n_shared, old.n_shared))
    one_class = np.zeros((new.n_per_class, old.n_per_class))
    rows, columns = new.shared | new.per_class, old.shared | old.per_class
    for term in (term for term in source.terms if term.name in successors):
        matrix = shared if term.name in old.shared else one_class
        for name, factor in term.translation(successors[term.name], ratio, shift).items():
            block = matrix[rows[name], columns[term.name]]
            block += factor if np.ndim(factor) else factor * np.eye(*block.shape)
    classes = sparse.kron(sparse.eye_array(source.n_classes), one_class)
    return sparse.csr_array(sparse.block_diag([shared, classes]))
