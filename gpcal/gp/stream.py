"""Online fitting: the latest rows are kept exactly, and all before them are approximated."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpcal._data.dataset import Dataset
from gpcal._numerics.blocks import single_blas_thread
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.rows import Rows, compact_rows
from gpcal._numerics.score_bounds import with_fitted_bounds, with_floor_for_first_zeros
from gpcal._numerics.temperature import is_separable
from gpcal._utils.types import Floats, Integers, Record
from gpcal.gp.design import ScoreDesign
from gpcal.gp.engine import (
    Estimate,
    Options,
    first_model,
    fit_model,
    fit_posterior,
    weight_behind,
)
from gpcal.gp.kernel import MaternCurve
from gpcal.gp.likelihood import Likelihood
from gpcal.gp.model import Model
from gpcal.gp.optional_terms import choose_terms
from gpcal.gp.posterior import Posterior
from gpcal.gp.quadratic import AllRows, QuadraticApproximation, translation
from gpcal.gp.score_prior import ScorePrior, was_separable
from gpcal.gp.terms import Scaling

SLACK = 0.2  # relative change of the placement that is worth the small error of carrying it over


@dataclass(frozen=True)
class Placement(Record):
    """Where the scores lie, as `Model` needs to know it. `centre` and `spread` are of β·lp."""

    log_beta: float
    centre: float
    spread: float
    low: float
    high: float

    @classmethod
    def of(cls, model: Model) -> Self:
        scaling, ends = model.scaling, (model.curve.low, model.curve.high)
        return cls(float(np.log(scaling.beta)), scaling.centre, scaling.spread, *ends)

    def applied_to(self, model: Model) -> Model:
        scaling = Scaling(float(np.exp(self.log_beta)), self.centre, self.spread)
        curve = MaternCurve(self.low, self.high, len(model.curve.basis))
        return replace(model, scaling=scaling, curve=curve)

    def towards(self, other: "Placement", share: float, fading: float) -> "Placement":
        """Move by `share` of the way. The ends move out at once, and in only by `fading`."""
        return Placement(
            self.log_beta + share * (other.log_beta - self.log_beta),
            self.centre + share * (other.centre - self.centre),
            self.spread + share * (other.spread - self.spread),
            min(other.low, self.low + fading * (other.low - self.low)),
            max(other.high, self.high + fading * (other.high - self.high)),
        )

    def following(self, other: "Placement", patience: float) -> "Placement":
        """Return this placement, with those parts of `other` that have moved far enough from it."""
        ends = abs(self.low - other.low) + abs(self.high - other.high)
        curve = other if ends > SLACK * (self.high - self.low) else self
        changes = (
            self.log_beta - other.log_beta,
            np.log(self.spread / other.spread),
            (self.centre - other.centre) / self.spread,
        )
        class_terms = other if np.abs(changes).max() > patience * SLACK else self
        return replace(class_terms, low=curve.low, high=curve.high)


KEPT_ROWS, KEPT_SCORES = 1000, 2**17
ROWS_FOR_A_PLACEMENT = 50
PATIENCE = 10  # times the usual slack, before class terms follow the scores late in a stream
GROWTH = 1.25  # of the weight, between fresh starts


@dataclass(frozen=True)
class Stream(Record):
    """All that the next update needs besides the posterior."""

    values: Floats  # (n, K) the latest scores
    labels: Integers
    weights: Floats
    placement: Placement  # a running average, which the model follows at a distance
    approximation: QuadraticApproximation | None = None  # of earlier rows
    past_weight: float = 0.0  # their weight
    separable: bool = True  # whether all of them were classified correctly
    past_totals: Floats | None = None  # (K,) their weight by label, if it is known
    model: Model | None = None  # of the approximation, if that is not the posterior's

    @classmethod
    def after(
        cls, posterior: Posterior, elbo: float, forgetting: float, totals: Floats | None
    ) -> Self:
        """Go on from a batch fit, whose rows had these `totals` by label."""
        none = np.empty(0, dtype=int)
        values, weight = np.empty((0, posterior.model.n_classes)), weight_behind(posterior)
        past = (
            QuadraticApproximation.behind(posterior, elbo),
            weight,
            was_separable(posterior.prior_variances),
        )
        stream = cls(values, none, np.empty(0), Placement.of(posterior.model), *past, totals)
        return stream.faded(1 / max(1, forgetting * weight))  # to what a stream would remember

    def without_rows(self, posterior: Posterior, scores: Scores, options: Options) -> Self:
        """Return the stream as a file holds it: the kept rows, with these `scores`, are
        approximated.
        """
        model, theta = posterior.model, posterior.mode
        if self.approximation is None and options.classwise:
            # Later rows may call for further terms, on which the approximation must have a say.
            model = model.with_terms(*choose_terms(model.n_classes, np.inf))
            theta = translation(posterior.model, model) @ theta
        stream = self.with_approximated(Dataset.of(scores, self.labels, self.weights), model, theta)
        values, labels, weights = self.values[:0], self.labels[:0], self.weights[:0]
        return replace(stream, model=model, values=values, labels=labels, weights=weights)

    def with_approximated(self, rows: Dataset, model: Model, theta: Floats) -> Self:
        """Add these rows to the approximation, which is then expanded around `theta`."""
        (scores, labels, weights), blocks = rows.arrays, compact_rows(*rows.arrays)
        all_rows = AllRows(self.approximation, Likelihood(ScoreDesign(model, blocks)))
        totals = np.bincount(labels, weights, scores.n_classes).astype(float)
        return replace(
            self,
            approximation=QuadraticApproximation.of(all_rows, theta),
            past_weight=self.past_weight + float(weights.sum()),
            separable=self.separable and is_separable(blocks),
            past_totals=totals if self.past_totals is None else self.past_totals + totals,
        )

    def faded(self, factor: float) -> Self:
        approximation = self.approximation and self.approximation.weighted(factor)
        totals = None if self.past_totals is None else factor * self.past_totals
        weight = factor * self.past_weight
        return replace(self, approximation=approximation, past_weight=weight, past_totals=totals)

    def reweighted(self, factor: float) -> Self:
        """Multiply the weight of every row, whether it is kept or not."""
        return self if factor == 1 else replace(self.faded(factor), weights=self.weights * factor)


def faded_weights(weights: Floats, forgetting: float) -> Floats:
    """Return each weight, discounted for the rows that came after it."""
    return weights * (1 - forgetting) ** (weights.sum() - np.cumsum(weights))


def recent_rows(stream: Stream | None, new: Dataset, forgetting: float) -> Dataset:
    """Return the kept rows and then the new ones, each discounted for all that came after it."""
    scores, labels, total = new.scores, new.labels, new.weights.sum()
    values, weights = scores.values.astype(float), faded_weights(new.weights, forgetting)
    if stream is not None:
        values = np.concatenate([stream.values, values])
        labels = np.concatenate([stream.labels, labels]).astype(int)
        weights = np.concatenate([stream.weights * (1 - forgetting) ** total, weights])
    has_zeros = np.isinf(values.min()) if scores.logits else values.min() <= 0
    alive = weights > 1e-12 * weights.max()
    scores = replace(scores, values=values[alive], has_zeros=bool(has_zeros), groups=None)
    # Once an approximation rests on the bounds, they change only for the first zeros.
    if stream is None or stream.approximation is None:
        scores = with_fitted_bounds(scores, labels[alive])
    else:
        scores = with_floor_for_first_zeros(scores, labels[alive])
    return Dataset.of(scores, labels[alive], weights[alive])


@single_blas_thread()
def update(
    stream: Stream | None,
    before: Posterior | None,
    rows: Dataset,
    new_weight: float,
    forgetting: float,
    options: Options,
) -> tuple[Estimate, Stream]:
    """Fit the `recent_rows` with the approximation, then add the oldest of them to it."""
    scores, labels, weights = rows.arrays
    n_classes, blocks = scores.n_classes, compact_rows(*rows.arrays)
    n_over = max(
        0, len(scores) - max(ROWS_FOR_A_PLACEMENT, min(KEPT_ROWS, KEPT_SCORES // n_classes))
    )
    if not n_over and (stream is None or stream.approximation is None):
        estimate = fit_posterior(blocks, n_classes, options)
        return estimate, Stream(
            scores.values, labels, weights, Placement.of(estimate.posterior.model)
        )

    model = first_model(blocks, n_classes, options.n_inducing)
    if options.classwise:
        # An approximation says little of terms that come later, so all of them come at once.
        model = model.with_terms(*choose_terms(n_classes, np.inf if n_over else 0))
        model = model.with_terms(*before.model.optional_terms if before else ())
        model = model.with_terms(*stream.model.optional_terms if stream and stream.model else ())
    if stream is None or stream.approximation is None or before is None:
        stream = Stream(scores.values, labels, weights, Placement.of(model))
        start, variances = np.array([model.scaling.beta]), None
    else:
        stream = stream.faded((1 - forgetting) ** new_weight)
        weight = stream.past_weight + weights.sum()
        if len(scores) >= ROWS_FOR_A_PLACEMENT:
            share = min(1, new_weight / weight)
            placement = stream.placement.towards(
                Placement.of(model), share, share if forgetting else 0
            )
            stream = replace(stream, placement=placement)
        # Rescaling the class terms' inputs makes the approximation of the earlier rows less exact.
        # So once those rows have most of the weight, the scores must move further to cause it.
        patience = PATIENCE if not forgetting and stream.past_weight > weight / 2 else 1
        model, stream, start = _follow(stream, before, model, blocks, patience)
        variances = before.prior_variances
        if model.layout.names != before.model.layout.names or _outgrown(before, weight):
            start, variances = np.array([model.scaling.beta]), None

    separable = stream.separable and is_separable(blocks)
    likelihood = AllRows(stream.approximation, Likelihood(ScoreDesign(model, blocks)))
    prior, weight = ScorePrior.of(model, separable), stream.past_weight + weights.sum()
    estimate = fit_model(model, likelihood, prior, start, weight, options, variances)
    if n_over:
        stream = replace(stream, separable=separable)
        stream = stream.with_approximated(rows.take(slice(n_over)), model, estimate.posterior.mode)
    values = scores.values[n_over:].copy()
    return estimate, replace(
        stream, values=values, labels=labels[n_over:].copy(), weights=weights[n_over:].copy()
    )


def _follow(
    stream: Stream,
    before: Posterior,
    wanted: Model,
    blocks: list[Rows],
    patience: float,
) -> tuple[Model, Stream, Floats]:
    """Return the model to go on with, and the stream and the last parameters carried over to it."""
    old = Placement.of(before.model)
    placement = old.following(stream.placement, patience)
    model = placement.applied_to(wanted)
    approximation, source = stream.approximation, stream.model or before.model
    if approximation and not (placement == old and model.layout.matches(source.layout)):
        approximation = approximation.carried(source, ScoreDesign(model, blocks))
    is_same = placement == old and model.layout.matches(before.model.layout)
    start = before.mode if is_same else translation(before.model, model) @ before.mode
    return model, replace(stream, approximation=approximation, model=None), start


def _outgrown(before: Posterior, weight: float) -> bool:
    """Return whether to start afresh: prior variances can stick at an optimum that suited fewer
    rows.
    """
    earlier, now = np.log([weight_behind(before) + 1, weight + 1]) // np.log(GROWTH)
    return bool(now > earlier)
