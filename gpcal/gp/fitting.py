"""From validated rows to a `GPFit`: the posterior, then the order, and then the features."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpcal._data.absent_classes import warn_of_absent_classes
from gpcal._data.dataset import Dataset
from gpcal._data.inputs import FirstRows, InputForm
from gpcal._numerics.binned_rows import MOST_UNBINNED, binned_rows
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.rows import Rows, compact_rows, exact_rows
from gpcal._shift.summary import ScoreSummary
from gpcal._shift.support import seen_range
from gpcal._utils.messages import warn
from gpcal.gp.engine import Estimate, Options, fit_posterior
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.features.fitting import encode_features, fit_features
from gpcal.gp.fit import GPFit, Order
from gpcal.gp.increasing import CLEAR_EVIDENCE, find_increasing_map, nearest_line
from gpcal.gp.kernel import MaternCurve
from gpcal.gp.pooled_sample import PooledSample
from gpcal.gp.uncertainty import DECISIVE
from gpcal.gp.weighting import Weighting

# It takes the place of the NumPy engine, and gets the blocks of rows with their scores.
Engine = Callable[[list[Rows], Scores, Options], Estimate]


def fit_rows(first: FirstRows, options: Options, seed: int, engine: Engine | None = None) -> GPFit:
    form, given, scale = first
    warn_of_absent_classes(given.scores, given.labels, form.classes)
    weighting = Weighting.of(scale, given)
    rows = reduced = weighting.discounted(given)
    can_bin = len(form.classes) == 2 and len(rows) > MOST_UNBINNED
    if can_bin and engine is None and not options.exact:
        reduced = Dataset.of(*binned_rows(*rows.arrays))
    blocks = (exact_rows if options.exact else compact_rows)(*reduced.arrays)
    if engine is None:
        estimate = fit_posterior(blocks, len(form.classes), options)
    else:
        estimate = engine(blocks, reduced.scores, options)

    summary = ScoreSummary.of(*given.arrays, weighting.discount, given.is_sample).blurred()
    fit = assemble(estimate, reduced, form, summary, options, seed, given.n_given, weighting)
    fit = with_effects(with_order(fit, reduced), rows)
    return replace(fit, effects=fit.effects and fit.effects.without_rows())


def fit_pooled_rows(first: FirstRows, pooled: PooledSample, options: Options, seed: int) -> GPFit:
    """Fit all rows in their pooled form. A sample of whole rows describes the scores."""
    form, whole, scale = first
    scores = pooled.entries()
    entries = Dataset.of(scores, np.zeros(len(scores), int), np.ones(len(scores)))
    weighting = Weighting.of(scale, entries).without_rows()  # Its hashes are of pooled rows.
    blocks = pooled.blocks(weighting.discounted(entries).weights)
    estimate = fit_posterior(blocks, len(form.classes), options)
    summary = ScoreSummary.of(*whole.arrays, is_sample=whole.is_sample).blurred()
    fit = assemble(estimate, whole, form, summary, options, seed, len(entries), weighting)
    return with_order(fit, whole)


def assemble(
    estimate: Estimate,
    rows: Dataset,
    form: InputForm,
    summary: ScoreSummary | None,
    options: Options,
    seed: int,
    n_rows: int,
    weighting: Weighting,
) -> GPFit:
    """Return the fit of the scores alone, for what an engine has found in `rows`."""
    if not estimate.converged:
        warn(
            f"The fit did not converge in {estimate.n_iter} steps. The probabilities are valid "
            "but may not be the best; raise max_iter if it was reached, and otherwise look for "
            "scores or weights of extreme size.",
            ConvergenceWarning,
        )
    return GPFit(
        form=form,
        summary=summary,
        stated_prior=None,
        options=options,
        seed=seed,
        n_rows=n_rows,
        weighting=weighting,
        posterior=estimate.posterior,
        temperature=form.bounds.unit / estimate.posterior.model.scaling.beta,
        elbo=estimate.elbo,
        n_iter=estimate.n_iter,
        histogram=estimate.posterior.input_histogram(rows.scores, rows.weights),
        gpflow_model=estimate.gpflow_model,
        seen_range=(-np.inf, np.inf) if summary is None else seen_range(summary),
    )


def with_order(fit: GPFit, rows: Dataset) -> GPFit:
    """Of two classes, make the map increasing, unless the rows are clearly against that."""
    model, increasing = fit.posterior.model, fit.options.increasing
    if increasing and model.n_classes > 2:
        raise ValueError("increasing=True needs two classes. Among more, see monotone=True.")
    is_default_curve = isinstance(model.curve, MaternCurve) and not fit.options.monotone
    if not (increasing or (increasing is None and model.n_classes == 2 and is_default_curve)):
        return replace(fit, order=Order())
    found, cost = find_increasing_map(fit.posterior_map().mass, model, rows, bool(increasing))
    if increasing or not cost > CLEAR_EVIDENCE:
        return replace(fit, order=Order(found))
    if not fit.order.is_decreasing:
        warn(
            f"Higher scores do not always mean a higher probability of the class "
            f"{fit.form.classes.tolist()[1]!r} here, and the fit follows that ({cost:.0f} nats of "
            "evidence). Check the classes' order, or set increasing to True or False."
        )
    return replace(fit, order=Order(is_decreasing=True))


def with_effects(fit: GPFit, rows: Dataset, earlier: FeatureEffects | None = None) -> GPFit:
    """Fit the features' terms on top of the common map, and of any `earlier` effects."""
    if rows.features is None:
        return fit
    rows, options = replace(rows, scores=rows.scores.with_bounds(fit.form.bounds)), fit.options
    encoded = encode_features(rows, earlier)
    effects = fit_features(encoded, fit.common_logs, options, earlier, fit.stream is not None)
    may_straighten = earlier is None and rows.scores.n_classes == 2 and not options.monotone
    if not may_straighten or (line := nearest_line(fit.common_logs, rows)) is None:
        return replace(fit, effects=effects)
    # Levels whose scores have unlike scales bend the common map, though their slopes are the
    # better explanation. If so, the terms fit clearly better on top of a straight line.
    on_line = fit_features(encoded, line.log_probabilities, options, None)
    if on_line.required_evidence().bound < effects.required_evidence().bound + DECISIVE:
        return replace(fit, effects=effects)
    return replace(fit, effects=on_line, order=Order(line, is_straight=True))
