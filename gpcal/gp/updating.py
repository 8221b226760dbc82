"""From a `GPFit` and further rows to a new one, at a cost that does not grow with the past."""

from dataclasses import replace

import numpy as np

from gpcal._data.absent_classes import refuse_sorted_stream, warn_of_absent_classes
from gpcal._data.dataset import Dataset
from gpcal._data.features import Features
from gpcal._data.inputs import FirstRows
from gpcal._shift.summary import ScoreSummary
from gpcal._utils.messages import muted
from gpcal._utils.types import Floats
from gpcal.gp.engine import Options
from gpcal.gp.features.fitting import rebased
from gpcal.gp.features.rows import LOWEST_LOG
from gpcal.gp.fit import GPFit
from gpcal.gp.fitting import assemble, with_effects, with_order
from gpcal.gp.forgetting import FEWEST_ROWS, RATES, best_rate, recent_losses
from gpcal.gp.stated_prior import as_sampled, with_ratio_of
from gpcal.gp.stream import Stream, faded_weights, recent_rows, update
from gpcal.gp.weighting import Weighting


def start_stream(first: FirstRows, options: Options, seed: int) -> GPFit:
    """Fit the first rows of a stream."""
    form, given, scale = first
    weighting, rate = Weighting(scale).with_rows(given, None), options.forgetting or 0.0
    new = weighting.discounted(given)
    rows = recent_rows(None, new, rate)
    estimate, stream = update(None, None, rows, new.weights.sum(), rate, options)
    summary, n_rows = _summary_of(new, rows), new.n_given
    form = replace(form, bounds=rows.scores.bounds)
    fit = assemble(estimate, rows, form, summary, options, seed, n_rows, weighting)
    fit = with_order(_with_stream(fit, stream, None, rows, rate), rows)
    if new.features is not None and len(new) == len(rows):
        return _with_kept_features(fit, rows, new.features)
    return with_effects(fit, new.with_weights(faded_weights(new.weights, rate)))


def add_rows(fit: GPFit, given: Dataset, options: Options) -> GPFit:
    """Add rows to the fit. Their weights are as the user gave them."""
    fit = replace(fit, options=options)
    if fit.stated_prior is not None:
        fit, given = as_sampled(fit, given, _own_logs(fit, given))
    if options.forgetting is None and fit.n_rows >= FEWEST_ROWS:
        return with_ratio_of(fit, _at_the_best_rate(fit, given))
    return with_ratio_of(fit, _at_one_rate(fit, given, options.forgetting or 0.0))


def _at_the_best_rate(fit: GPFit, given: Dataset) -> GPFit:
    """The fit at each rate predicts the rows, and then learns them. The best of late leads."""
    fits, row_losses = [], []
    for rate in RATES:
        earlier = _fit_at_rate(fit, rate)
        row_losses.append(-given.target.at_targets(_own_logs(earlier, given)))
        with muted(rate != fit.forgetting):
            fits.append(_at_one_rate(earlier, given, rate))
    weights = fits[0].weighting.scale.in_rows(given.weights) / fits[0].weighting.discount
    losses = recent_losses(fit.losses_by_rate, np.array(row_losses), weights)
    best = fits.pop(best_rate(losses))
    return replace(best, fits_at_other_rates=tuple(fits), losses_by_rate=losses)


def _fit_at_rate(fit: GPFit, rate: float) -> GPFit:
    """Return the fit that has run at this rate, or else let the leading one start it."""
    source = next((other for other in fit.fits_at_other_rates if other.forgetting == rate), fit)
    if source.forgetting < rate:  # Going on from the posterior alone limits the past's weight.
        source = replace(source, stream=None, kept_features=None)
    form = replace(fit.form, bounds=source.form.bounds)
    return replace(source, form=form, stated_prior=fit.stated_prior, options=fit.options)


def _own_logs(fit: GPFit, rows: Dataset) -> Floats:
    """Return the rows' log-probabilities at the fit's own class shares, whatever was stated."""
    codes = fit.schema.matched(rows.features).codes(fit.schema.columns) if fit.schema else []
    scores = rows.scores.with_bounds(fit.form.bounds)
    return fit.map.without_class_prior().log_probabilities(scores, codes).clip(LOWEST_LOG)


def _at_one_rate(earlier: GPFit, given: Dataset, rate: float) -> GPFit:
    rescaled = earlier.weighting.rescaled(given.weight_scale())
    given = replace(given, scores=given.scores.with_bounds(earlier.form.bounds))
    given = given.with_weights(rescaled.scale.in_rows(given.weights)).with_hard_labels()
    if earlier.schema is not None:
        given = replace(given, features=earlier.schema.matched(given.features))
    # A fit on one image alone would hide the error that its pixels share.
    has_groups = given.scores.groups is not None
    predicted = earlier.probabilities_at_own_shares(given.scores) if has_groups else None
    weighting = rescaled.with_rows(given, predicted)
    new, reweighting = weighting.discounted(given), rescaled.discount / weighting.discount
    fit, recent = _with_new_posterior(earlier, new, weighting, reweighting, rate)

    if earlier.kept_features is not None and new.features is not None:
        kept = earlier.kept_features.followed_by(new.features)
        if len(kept) == len(recent):
            return _with_kept_features(fit, recent, kept)
    if (effects := earlier.effects) is not None:
        evidence = effects.required_evidence()
        fading = reweighting * (1 - rate) ** new.weights.sum()
        # A batch fit may hold more rows than the stream would remember.
        fading /= max(1, rate * evidence.totals[0].sum())
        before = earlier.probabilities_at_own_shares(recent.scores.with_bounds(earlier.form.bounds))
        effects = replace(effects, evidence=evidence.weighted(fading))
        effects = rebased(effects, before, fit.common_logs(recent.scores), recent.weights)
    return with_effects(fit, new.with_weights(faded_weights(new.weights, rate)), effects)


def _with_new_posterior(
    earlier: GPFit, new: Dataset, weighting: Weighting, reweighting: float, rate: float
) -> tuple[GPFit, Dataset]:
    """Return the fit of the scores alone, and the rows that it read: the kept and the new ones."""
    options, summary, weight = earlier.options, earlier.summary, new.weights.sum()
    totals = None if summary is None else summary.totals
    past = earlier.stream or Stream.after(earlier.posterior, earlier.elbo, rate, totals)
    past = past.reweighted(reweighting)
    rows = recent_rows(past, new, rate)
    if past.approximation is not None and not rate:
        classes, may_drift = earlier.form.classes, options.forgetting is None
        refuse_sorted_stream(
            past.past_totals, rows.labels, rows.weights, len(new), classes, may_drift
        )
    estimate, stream = update(past, earlier.posterior, rows, weight, rate, options)
    summary = summary and summary.joined(_summary_of(new, rows), (1 - rate) ** weight)
    n_rows = earlier.n_rows + new.n_given
    form = replace(earlier.form, bounds=rows.scores.bounds)  # The first zeros may set a floor.
    fit = assemble(estimate, rows, form, summary, options, earlier.seed, n_rows, weighting)
    fit = replace(
        _with_stream(fit, stream, past, rows, rate),
        stated_prior=earlier.stated_prior,
        order=earlier.order,
        elbo=np.nan if np.isnan(earlier.elbo) else fit.elbo,
    )
    # A line stays once the features' terms can no longer be fitted anew on top of another map.
    is_settled = earlier.order.is_straight and earlier.kept_features is None
    return fit if is_settled else with_order(fit, rows), rows


def _with_stream(
    fit: GPFit, stream: Stream, past: Stream | None, rows: Dataset, rate: float
) -> GPFit:
    if stream.approximation and not (rate or (past and past.approximation)):
        # The first approximation is only good near the fit at which it is made.
        warn_of_absent_classes(rows.scores, rows.labels, fit.form.classes)
    temperature = fit.form.bounds.unit * float(np.exp(-stream.placement.log_beta))
    return replace(fit, stream=stream, forgetting=rate, temperature=temperature)


def _with_kept_features(fit: GPFit, rows: Dataset, features: Features) -> GPFit:
    """While a stream keeps all its rows, the features' bins and terms are chosen anew from them."""
    fit = with_effects(fit, replace(rows, features=features))
    return fit if fit.stream and fit.stream.approximation else replace(fit, kept_features=features)


def _summary_of(new: Dataset, recent: Dataset) -> ScoreSummary:
    """Summarise the new rows, within the bounds that the recent ones have set."""
    scores = new.scores.with_bounds(recent.scores.bounds)
    return ScoreSummary.of(scores, new.labels, new.weights, is_sample=new.is_sample)
