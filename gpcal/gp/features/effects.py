"""What a fit has learned of the features: the stage that applies it, and its uncertainty."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from boltons.cacheutils import cachedproperty

from gpcal._data.features import Column, FeatureSchema
from gpcal._data.levels import Levels
from gpcal._data.row_counts import are_enough
from gpcal._fits.map import AffineStage, Cause, Codes
from gpcal._numerics.blocks import row_blocks
from gpcal._utils.types import Floats, Integers, Record, Traced
from gpcal.gp.bound import Covariance
from gpcal.gp.features.design import TableDesign
from gpcal.gp.features.model import FeatureModel, Tables
from gpcal.gp.features.rows import LOWEST_LOG, coded_rows
from gpcal.gp.features.terms import PerLevel
from gpcal.gp.quadratic import QuadraticApproximation
from gpcal.gp.solver import invert

N_DRAWS = 64
UNDERSMOOTHING = 3.0  # a factor on the prior variances


@dataclass(frozen=True)
class FeatureEvidence(Record):
    """What the rows so far say of the parameters, so that later rows can add to it."""

    loss: QuadraticApproximation  # around the posterior mode
    variances: Floats  # of the terms' priors
    mean_variances: Floats  # the same, averaged over the strengths of those priors
    totals: list[Floats]  # for each column, the weight of the rows with each code
    bound: float  # on the log-likelihood of the latest rows, given the common map
    row_counts: list[Floats] | None = None  # as `totals`, but with no row counted more than once

    @property
    def counts(self) -> list[Floats]:
        return self.totals if self.row_counts is None else self.row_counts

    def weighted(self, factor: float) -> Self:
        totals = [factor * of_column for of_column in self.totals]
        counts = [min(factor, 1) * of_column for of_column in self.counts]
        return replace(self, loss=self.loss.weighted(factor), totals=totals, row_counts=counts)

    def has_enough_rows(self, model: FeatureModel) -> Floats:
        """Return 1 for each parameter, or 0 for one that belongs to a few rows, such as a rare
        level.
        """
        flags = np.ones(model.size)
        for block in model.blocks:
            # A pair's term has seen to this itself.
            counts = [(b != 0).T @ self.counts[k[0]] for k, b in block.bases.items() if len(k) == 1]
            if counts:
                block.weights(flags)[~are_enough(np.max(counts, axis=0))] = 0
        return flags

    def without_rows(self, model: FeatureModel) -> Self:
        """Return the evidence as it is stored, with nothing from which single rows could be worked
        out.

        The Hessian of fewer rows than parameters spans just those rows, so only its diagonal stays.
        """
        flags, loss = self.has_enough_rows(model), self.loss
        head, tail = np.split(flags, [len(loss.dense)])
        dense = loss.dense * np.outer(head, head)
        if self.totals[0].sum() < 2 * np.count_nonzero(dense.diagonal()):
            dense = np.diag(dense.diagonal())
        parts = flags * loss.anchor, 0.0, flags * loss.gradient, dense, tail * loss.diagonal, 0.0
        # The last code, of gaps or of other levels, is the only one that may stand for few rows.
        shown = [np.append(np.ones(len(n) - 1), are_enough(n[-1])) for n in self.counts]
        totals, counts = (
            list(map(np.multiply, sums, shown)) for sums in (self.totals, self.counts)
        )
        return replace(self, loss=QuadraticApproximation(*parts), totals=totals, row_counts=counts)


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
        self, codes: Codes, constant: Callable[[Floats], Traced] = np.asarray
    ) -> tuple[Traced, Traced]:
        rows = {
            key: self.model.joint_codes(key, codes, constant) for key in self.slopes | self.offsets
        }
        slopes = (constant(a).take(rows[key], axis=0) for key, a in self.slopes.items())
        offsets = (constant(b.T).take(rows[key], axis=1) for key, b in self.offsets.items())
        slope = np.maximum(1 + sum(slopes), self.least_slope)
        return slope, sum(offsets) + (1 - slope) * self.model.centre[:, None]

    def changes(self, logs: Floats, scores: Floats, codes: Codes) -> Iterator[tuple[Cause, Floats]]:
        """A pair's part goes half to each. At the least slope, all parts of it shrink alike."""
        rows = {key: self.model.joint_codes(key, codes) for key in self.slopes | self.offsets}
        slopes = {key: table[rows[key]] for key, table in self.slopes.items()}
        most_lost = 1 - self.least_slope
        kept = most_lost / np.maximum(-sum(slopes.values()), most_lost)
        for key, places in rows.items():
            change = kept * slopes.get(key, 0) * (logs - self.model.centre[:, None])
            if key in self.offsets:
                change = change + self.offsets[key][places].T
            yield from ((column, change / len(key)) for column in key)

    def log_odds_deviations(self, codes: list[Integers], logs: Floats, seed: int) -> Floats:
        """Return the posterior's spread of what the terms add to each log-odds, for
        (n, K) `logs`.
        """
        squares = np.zeros(logs.shape)
        if self.evidence is None:
            return squares
        for block in row_blocks(len(logs), logs.shape[1], 2**20):
            part, p = [column[block] for column in codes], np.exp(logs[block].T)
            rest = np.maximum(p.sum(axis=0) - p, 1e-300) if len(p) > 2 else p[::-1] + 1e-300
            of_offsets, of_slope = np.sqrt(self._doubt_of_unnamed_levels(part))
            distances = logs[block].T.clip(LOWEST_LOG) - self.model.centre[:, None]
            normal = np.random.default_rng(seed + 1).normal(
                size=(N_DRAWS, 1 + self.model.n_offsets, 1)
            )
            for change, z in zip(
                self.drawn_changes(part, logs[block], N_DRAWS, seed), normal, strict=True
            ):
                if of_slope.any():
                    change += z[0] * of_slope * distances
                    change[-self.model.n_offsets :] += z[1:] * of_offsets
                change -= change[p.argmax(axis=0), np.arange(p.shape[1])]
                squares[block] += ((change - (p * change).sum(axis=0)) / rest).T ** 2
        return np.sqrt(squares / N_DRAWS)

    def drawn_changes(
        self, codes: list[Integers], logs: Floats, n_draws: int, seed: int
    ) -> Iterator[Floats]:
        """Yield how each draw changes the (K, n) log-probabilities, given the common
        map's (n, K).
        """
        rows = coded_rows(codes, logs, np.zeros(len(logs), int), np.ones(len(logs)))
        return map(TableDesign(self.model, rows).changes, self.draws(n_draws, seed))

    def _doubt_of_unnamed_levels(self, codes: list[Integers]) -> Floats:
        """Return the (2, n) prior variances of the offsets and slopes that dropped levels lack."""
        variances, priors = np.zeros((2, len(codes[0]))), self.required_evidence().mean_variances
        for term, prior in zip(self.model.terms, priors, strict=True):
            column = self.model.columns[i := term.columns[0]]
            if isinstance(term, PerLevel) and isinstance(column, Levels) and column.n_unnamed:
                variances[int(term.on_slope)] += (codes[i] == column.size - 1) * prior
        return UNDERSMOOTHING * variances

    def covariance(self, variances: Floats) -> Covariance:
        """Return the posterior covariance under these prior variances."""
        loss = self.required_evidence().loss
        return invert(loss.curvature(loss.anchor), 1 / variances[self.model.term_numbers()])

    def draws(self, n_draws: int, seed: int) -> Floats:
        """Return how far θ may lie from the weights that predict: a row for each draw.

        The prior that predicts best shrinks real effects, so the draws come from a wider one.
        """
        evidence = self.required_evidence()
        covariance = self.covariance(UNDERSMOOTHING * evidence.mean_variances)
        # Which random number goes to which weight is part of what a stored fit predicts.
        normal = np.random.default_rng(seed).normal(size=(n_draws, 1 + self.model.size))[:, 1:]
        head, tail = np.split(normal, [len(covariance.cholesky)], axis=1)
        return np.hstack([head @ covariance.cholesky.T, tail * covariance.deviations])

    def without_rows(self) -> Self:
        """Return the effects as they are shipped, which name no level that lacks a correction."""
        if (evidence := self.evidence) is None:
            return self
        columns = with_counts(self.model.columns, evidence.counts)
        if not any(isinstance(column, Levels) and column.rare for column in columns):
            return replace(self, evidence=evidence.without_rows(self.model))
        model, places = replace(self.model, columns=columns).without_rare_levels()
        weights = np.zeros(model.size)
        weights[places[places >= 0]] = self.weights[places >= 0]
        totals, counts = (
            [
                np.append(x[c.is_known], x[~c.is_known].sum())
                for x, c in zip(sums, columns, strict=True)
            ]
            for sums in (evidence.totals, evidence.counts)
        )
        loss = evidence.loss.rearranged(places, model.size, model.n_dense)
        evidence = replace(evidence, loss=loss, totals=totals, row_counts=counts)
        return replace(self, model=model, weights=weights, evidence=evidence.without_rows(model))

    def required_evidence(self) -> FeatureEvidence:
        if self.evidence is None:
            raise ValueError(
                "Release 0.2.0 made this fit, and kept too little of its subgroups or labels for "
                "this. Fit it again."
            )
        return self.evidence


def with_counts(columns: list[Column], counts: list[Floats]) -> list[Column]:
    """Return the columns with their rare levels marked."""
    pairs = zip(columns, counts, strict=True)
    return [column.with_counts(n) if isinstance(column, Levels) else column for column, n in pairs]
