"""Online fitting: the latest rows are kept exactly, and all before them as a `Summary`."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Self

import numpy as np

from gpcal._numerics.blocks import single_blas_thread
from gpcal._numerics.rows import Rows, compact_rows, log_odds_of
from gpcal._numerics.scores import Scores
from gpcal._numerics.temperature import is_separable
from gpcal._utils.records import Record
from gpcal._utils.types import Floats, Integers
from gpcal._utils.warnings import warn
from gpcal.base import Checked
from gpcal.gp._engine import Options, count_terms, first_model, fit_numpy, to_fit, weight_behind
from gpcal.gp._layout import Layout
from gpcal.gp._likelihood import Likelihood
from gpcal.gp._model import Model
from gpcal.gp._monotone import rising_step
from gpcal.gp._newton import solve
from gpcal.gp._posterior import Fit, Posterior
from gpcal.gp._prior import Prior, was_separable
from gpcal.gp._summary import Sum, Summary, translation

KEPT_ROWS, KEPT_SCORES = 1000, 2**17
ROWS_FOR_A_LAYOUT = 50
PATIENCE = 10  # times the usual slack, before class terms follow the scores under a large summary
GROWTH = 1.25  # of the weight, between fresh starts


@dataclass(frozen=True)
class Stream(Record):
    """All that the next update needs besides the posterior."""

    values: Floats  # (n, K) the latest scores
    labels: Integers
    weights: Floats
    layout: Layout  # a running average, which the model follows at a distance
    summary: Summary | None = None  # of earlier rows
    summarised: float = 0.0  # their weight
    separable: bool = True  # whether all of them were classified correctly

    @classmethod
    def after(cls, posterior: Posterior, elbo: float, forgetting: float) -> Self:
        """Go on from a batch fit."""
        none = np.empty(0, dtype=int)
        values, weight = np.empty((0, posterior.model.n_classes)), weight_behind(posterior)
        past = Summary.behind(posterior, elbo), weight, was_separable(posterior.prior_variances)
        stream = cls(values, none, np.empty(0), Layout.of(posterior.model), *past)
        return stream.faded(1 / max(1, forgetting * weight))  # to what a stream would remember

    def faded(self, factor: float) -> Self:
        summary = self.summary and self.summary.weighted(factor)
        return replace(self, summary=summary, summarised=self.summarised * factor)


def check_forgetting(value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 0.1:
        raise ValueError(
            f"forgetting is the share of weight lost per row, from 0 to 0.1, not {value!r}. To "
            "remember about N rows, pass 1 / N."
        )
    return float(value)


def recent_rows(
    stream: Stream | None, scores: Scores, labels: Integers, weights: Floats, forgetting: float
) -> Checked:
    """The kept rows and then the new ones, each discounted for all that came after it."""
    total = weights.sum()
    values, weights = (
        scores.values.astype(float),
        weights * (1 - forgetting) ** (total - np.cumsum(weights)),
    )
    if stream is not None:
        values = np.concatenate([stream.values, values])
        labels = np.concatenate([stream.labels, labels]).astype(int)
        weights = np.concatenate([stream.weights * (1 - forgetting) ** total, weights])
    has_zeros = np.isinf(values.min()) if scores.logits else values.min() <= 0
    alive = weights > 1e-12 * weights.max()
    scores = replace(scores, values=values[alive], has_zeros=bool(has_zeros))
    if stream is None or stream.summary is None or scores.has_masks:  # else a summary rests on it
        scores = scores.with_fitted_floor(labels[alive])
    return scores, labels[alive], weights[alive]


@single_blas_thread()
def update(
    stream: Stream | None,
    before: Posterior | None,
    rows: Checked,
    new_weight: float,
    forgetting: float,
    options: Options,
) -> tuple[Fit, Stream]:
    """Fit the `recent_rows` together with the summary, then summarise the oldest of them."""
    scores, labels, weights = rows
    n_classes, blocks = scores.n_classes, compact_rows(*rows)
    n_over = max(0, len(scores) - max(ROWS_FOR_A_LAYOUT, min(KEPT_ROWS, KEPT_SCORES // n_classes)))
    if not n_over and (stream is None or stream.summary is None):
        fit = fit_numpy(blocks, n_classes, options)
        return fit, Stream(scores.values, labels, weights, Layout.of(fit.posterior.model))

    log_odds = log_odds_of(blocks)
    model = first_model(blocks, log_odds, n_classes, options.classwise, options.n_inducing)
    if options.classwise:  # a summary says little of terms that come later, so all come first
        n_terms = count_terms(n_classes, np.inf if n_over else 0)
        model = replace(model, n_terms=max(n_terms, before.model.n_terms if before else 0))
    if stream is None or stream.summary is None or before is None:
        stream = Stream(scores.values, labels, weights, Layout.of(model))
        start, variances = np.log([model.first_beta]), None
    else:
        stream = stream.faded((1 - forgetting) ** new_weight)
        weight = stream.summarised + weights.sum()
        if len(scores) >= ROWS_FOR_A_LAYOUT:
            share = min(1, new_weight / weight)
            layout = stream.layout.towards(Layout.of(model), share, share if forgetting else 0)
            stream = replace(stream, layout=layout)
        # Carrying class terms over loosens the summary's hold, so a large one is seldom moved.
        patience = PATIENCE if not forgetting and stream.summarised > weight / 2 else 1
        model, stream, start = _follow(stream, before, model, blocks, log_odds, patience)
        variances = before.prior_variances
        if model.n_terms != before.model.n_terms or _outgrown(before, weight):
            start, variances = np.log([model.first_beta]), None

    separable = stream.separable and is_separable(blocks)
    solution = solve(
        Sum(stream.summary, Likelihood(model, blocks, log_odds)),
        Prior.of(model, separable),
        start,
        options.max_iter,
        partial(rising_step, model.curve) if options.monotone else None,
        variances,
    )
    fit = to_fit(model, solution, stream.summarised + weights.sum())
    if n_over and stream.summary is None and not forgetting:
        _warn_if_sorted(scores, labels)
    if n_over:
        oldest = compact_rows(scores.take(slice(n_over)), labels[:n_over], weights[:n_over])
        summary = Summary.of(
            Sum(stream.summary, Likelihood(model, oldest, log_odds_of(oldest))), solution.mean
        )
        summarised = stream.summarised + float(weights[:n_over].sum())
        stream = replace(stream, summary=summary, summarised=summarised, separable=separable)
    values = scores.values[n_over:].copy()
    return fit, replace(
        stream, values=values, labels=labels[n_over:].copy(), weights=weights[n_over:].copy()
    )


def _follow(
    stream: Stream,
    before: Posterior,
    wanted: Model,
    blocks: list[Rows],
    log_odds: list[tuple[Floats, Floats]],
    patience: float,
) -> tuple[Model, Stream, Floats]:
    """The model to go on with, and the stream and the last parameters carried over to it."""
    old = Layout.of(before.model)
    layout = old.following(stream.layout, patience)
    model = layout.applied_to(wanted)
    if not stream.summary or (
        layout == old and np.array_equal(model.terms(), before.model.terms())
    ):
        return model, stream, before.mean
    summary = stream.summary.carried(before.model, Likelihood(model, blocks, log_odds))
    return model, replace(stream, summary=summary), translation(before.model, model) @ before.mean


def _warn_if_sorted(scores: Scores, labels: Integers) -> None:
    """A summary is only good near the fit at which it is made."""
    predicted = np.bincount(scores.values.argmax(axis=1), minlength=scores.n_classes)
    if (predicted[np.bincount(labels, minlength=scores.n_classes) == 0] >= 20).any():
        warn(
            f"The first {len(labels):,} rows lack a class that the classifier often predicts. If "
            "they are sorted by class, partial_fit will fall far short of fit: shuffle them."
        )


def _outgrown(before: Posterior, weight: float) -> bool:
    """Whether to start afresh: prior variances can stick at an optimum that suited fewer rows."""
    earlier, now = np.log([weight_behind(before) + 1, weight + 1]) // np.log(GROWTH)
    return bool(now > earlier)
