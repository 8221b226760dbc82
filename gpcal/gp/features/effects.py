"""What a fit has learned of the features: the stage that applies it, and its uncertainty."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from boltons.cacheutils import cachedproperty

from gpcal._data.features import FeatureSchema
from gpcal._map import AffineStage, Codes
from gpcal._numerics.blocks import row_blocks
from gpcal._utils.types import Floats, Integers, Record
from gpcal.gp.bound import Covariance
from gpcal.gp.features.likelihood import FeatureLikelihood
from gpcal.gp.features.model import FeatureModel, Tables
from gpcal.gp.features.rows import CodedRows
from gpcal.gp.features.terms import LEAST_ROWS
from gpcal.gp.quadratic import QuadraticApproximation
from gpcal.gp.solver import invert

N_DRAWS = 64
UNDERSMOOTHING = 3.0  # a factor on the prior variances


@dataclass(frozen=True)
class FeatureEvidence(Record):
    """What the rows so far say of the parameters, so that later rows can add to it."""

    loss: QuadraticApproximation  # around the posterior mode
    variances: Floats  # of the terms' priors, after that of log β
    mean_variances: Floats  # the same, averaged over the strengths of those priors
    totals: list[Floats]  # for each column, the weight of the rows with each code
    bound: float  # on the log-likelihood of the latest rows, given the common map

    def weighted(self, factor: float) -> Self:
        totals = [factor * of_column for of_column in self.totals]
        return replace(self, loss=self.loss.weighted(factor), totals=totals)

    def has_enough_rows(self, model: FeatureModel) -> Floats:
        """1 for each parameter, or 0 for one that belongs to a few rows, such as a rare level."""
        flags = np.ones(model.size)
        for block in (block for block in model.blocks if len(block.term.columns) == 1):
            (column,), basis = block.term.columns, block.bases[block.term.columns]
            block.weights(flags)[(basis != 0).T @ self.totals[column] < LEAST_ROWS] = 0
        return flags

    def without_rows(self, model: FeatureModel) -> Self:
        """As it is stored: with nothing from which single rows could be worked out.

        The Hessian of fewer rows than parameters spans just those rows, so only its diagonal stays.
        """
        flags, loss = self.has_enough_rows(model), self.loss
        head, tail = np.split(flags, [len(loss.dense)])
        dense = loss.dense * np.outer(head, head)
        if self.totals[0].sum() < 2 * np.count_nonzero(dense.diagonal()):
            dense = np.diag(dense.diagonal())
        parts = flags * loss.anchor, 0.0, flags * loss.gradient, dense, tail * loss.diagonal, 0.0
        totals = [of_column * (of_column >= LEAST_ROWS) for of_column in self.totals]
        return replace(self, loss=QuadraticApproximation(*parts), totals=totals)


@dataclass(frozen=True)
class FeatureEffects(Record, AffineStage):
    """At given features it is a rising line in the log-probabilities, so it keeps their order."""

    argument: str  # by which the columns came
    by_name: bool  # whether they had names
    model: FeatureModel
    weights: Floats  # the θ that predicts
    evidence: FeatureEvidence | None  # Fits of release 0.2.0 lack it.
    least_slope: float = 0.01

    @property
    def schema(self) -> FeatureSchema:
        return FeatureSchema(self.argument, self.by_name, self.model.columns)

    @cachedproperty
    def offsets(self) -> Tables:
        """Each has a column for every class."""
        n_without = len(self.model.centre) - self.model.n_offsets
        tables = self.model.tables(self.weights, on_slope=False)
        return {key: np.pad(table, ((0, 0), (n_without, 0))) for key, table in tables.items()}

    @cachedproperty
    def slopes(self) -> Tables:
        tables = self.model.tables(self.weights, on_slope=True)
        return {key: table[:, 0] for key, table in tables.items()}

    def coefficients(
        self, codes: Codes, constant: Callable[[Floats], Any] = np.asarray
    ) -> tuple[Any, Any]:
        rows = {
            key: self.model.joint_codes(key, codes, constant) for key in self.slopes | self.offsets
        }
        slopes = (constant(a).take(rows[key], axis=0) for key, a in self.slopes.items())
        offsets = (constant(b.T).take(rows[key], axis=1) for key, b in self.offsets.items())
        slope = np.maximum(1 + sum(slopes), self.least_slope)
        return slope, sum(offsets) + (1 - slope) * self.model.centre[:, None]

    def log_odds_deviations(self, codes: list[Integers], logs: Floats, seed: int) -> Floats:
        """The posterior's spread of what the terms add to each log-odds, for (n, K) `logs`."""
        squares = np.zeros(logs.shape)
        if self.evidence is None:
            return squares
        for block in row_blocks(len(logs), logs.shape[1], 2**20):
            part, p = [column[block] for column in codes], np.exp(logs[block].T)
            rest = np.maximum(p.sum(axis=0) - p, 1e-300) if len(p) > 2 else p[::-1] + 1e-300
            for change in self.drawn_changes(part, logs[block], N_DRAWS, seed):
                change -= change[p.argmax(axis=0), np.arange(p.shape[1])]
                squares[block] += ((change - (p * change).sum(axis=0)) / rest).T ** 2
        return np.sqrt(squares / N_DRAWS)

    def drawn_changes(
        self, codes: list[Integers], logs: Floats, n_draws: int, seed: int
    ) -> Iterator[Floats]:
        """How each draw changes the (K, n) log-probabilities, given the common map's (n, K)."""
        likelihood = FeatureLikelihood(
            self.model, CodedRows.of(codes, logs, logs, np.ones(len(logs)))
        )
        return map(likelihood.latent, self.draws(n_draws, seed))

    def covariance(self, variances: Floats) -> Covariance:
        """The posterior's, under these prior variances."""
        loss = self.required_evidence().loss
        return invert(loss.curvature(loss.anchor), 1 / variances[self.model.term_numbers()])

    def draws(self, n_draws: int, seed: int) -> Floats:
        """How far θ may lie from the weights that predict: a row for each draw.

        The prior that predicts best shrinks real effects, so the draws come from a wider one.
        """
        evidence = self.required_evidence()
        covariance = self.covariance(UNDERSMOOTHING * evidence.mean_variances)
        normal = np.random.default_rng(seed).normal(size=(n_draws, self.model.size))
        head, tail = np.split(normal, [len(covariance.cholesky)], axis=1)
        return np.hstack([head @ covariance.cholesky.T, tail * covariance.deviations])

    def without_rows(self) -> Self:
        return replace(self, evidence=self.evidence and self.evidence.without_rows(self.model))

    def required_evidence(self) -> FeatureEvidence:
        if self.evidence is None:
            raise ValueError(
                "Release 0.2.0 made this fit, and kept too little of its subgroups or labels for "
                "this. Fit it again."
            )
        return self.evidence
