"""Fit the features' terms on top of the common map, and add further rows to such a fit."""

from collections.abc import Callable
from dataclasses import replace
from operator import add
from typing import NamedTuple, cast

import numpy as np
from scipy.special import softmax

from gpcal._data.bins import Bins
from gpcal._data.dataset import Dataset
from gpcal._data.features import Column, Features
from gpcal._data.levels import Levels
from gpcal._data.row_counts import RowCounter, are_enough
from gpcal._numerics.blocks import single_blas_thread
from gpcal._numerics.groups import are_named
from gpcal._numerics.rows import MAX_UNPOOLED, Rows
from gpcal._utils.types import Floats, Integers
from gpcal.gp.bound import Prior
from gpcal.gp.engine import Options
from gpcal.gp.features.design import TableDesign
from gpcal.gp.features.effects import FeatureEffects, FeatureEvidence, with_counts
from gpcal.gp.features.interactions import Interaction, PerRegion, find_interactions, search_cost
from gpcal.gp.features.many_classes import N_BINS, as_histograms, call_for_offsets
from gpcal.gp.features.model import FeatureModel
from gpcal.gp.features.rows import (
    CommonLogs,
    coded_rows,
    mean_logs,
    rows_under_any_map,
    spread_of_log_odds,
)
from gpcal.gp.features.terms import Gap, Shared, terms_of
from gpcal.gp.likelihood import Likelihood
from gpcal.gp.quadratic import AllRows, QuadraticApproximation
from gpcal.gp.solver import Solution, solve

# Whether the features matter little or much is itself unknown. So the fit is an average, by the
# evidence, over these factors on all terms' prior scales, and over having no terms.
STRENGTHS = (9.0, 3.0, 1.0, 0.3)
DEGREES_OF_FREEDOM = 4.0  # With heavier tails, some of a hundred idle terms would fit noise.
ROWS_FOR_INTERACTIONS = 300
MOST_WEIGHTS = 2**22


class Candidate(NamedTuple):
    design: TableDesign
    all_rows: AllRows
    strength: float
    solution: Solution
    log_evidence: float  # against having no terms


class EncodedFeatures(NamedTuple):
    """The features of a dataset as codes. They serve for fits on top of any common map."""

    features: Features
    columns: list[Column]
    codes: list[Integers]  # of each row of the dataset
    counts: list[Floats]  # of the rows with each code, the earlier ones included
    counter: RowCounter
    rows_under: Callable[[CommonLogs], Rows]


def encode_features(dataset: Dataset, earlier: FeatureEffects | None) -> EncodedFeatures:
    features, counter = cast(Features, dataset.features), dataset.row_counter()
    if earlier is None:
        columns = features.encodings(counter)
    else:
        features = earlier.schema.matched(features)
        columns = features.later_encodings(earlier.model.columns, counter)
        if any(map(_is_renewed, earlier.model.columns, columns)):
            dataset.check_features()
    pairs = zip(columns, features.codes(columns), strict=True)
    codes = [column.within_limits(x) if isinstance(column, Bins) else x for column, x in pairs]
    counts = [counter(x, column.size) for x, column in zip(codes, columns, strict=True)]
    if earlier is not None:
        before = _by_later_code(earlier.required_evidence().counts, earlier.model.columns, columns)
        counts = list(
            map(_with_later_groups if are_named(counter.origins) else add, before, counts)
        )
    columns = with_counts(columns, counts)
    rows = rows_under_any_map(dataset, codes, columns)
    return EncodedFeatures(features, columns, codes, counts, counter, rows)


@single_blas_thread()
def fit_features(
    encoded: EncodedFeatures,
    common: CommonLogs,
    options: Options,
    earlier: FeatureEffects | None,
    is_stream: bool = False,
) -> FeatureEffects:
    """Return the effects after these rows and those behind any `earlier` ones."""
    features, columns, codes, counts, counter, rows_under = encoded
    rows = rows_under(common)
    had_offsets = earlier is not None and earlier.model.has_offsets
    has_offsets = not options.monotone
    # A stream's first rows are too few for a test, and its later ones may come singly.
    if (
        has_offsets
        and len(rows.shifted) > MAX_UNPOOLED
        and not had_offsets
        and (earlier or not is_stream)
    ):
        has_offsets = call_for_offsets(terms_of(columns, rows, True), columns, rows)
    if earlier is None:
        centre = mean_logs(rows) if has_offsets else np.zeros(len(rows.shifted))
        terms = terms_of(columns, rows, has_offsets)
        model = FeatureModel(columns, terms, centre, spread_of_log_odds(rows))
    else:
        model = _with_columns(earlier.model, columns, rows, had_offsets)
        if has_offsets and not had_offsets:
            offsets = [term for term in terms_of(columns, rows, True) if not term.on_slope]
            model = replace(model, terms=model.terms + offsets)
    if len(rows.shifted) > 2 * N_BINS and not model.has_offsets:
        rows = as_histograms(rows)
    if model.size > MOST_WEIGHTS:
        raise ValueError(
            f"{features.argument} would need {model.size:,} weights, one per level and class, and "
            f"the limit is {MOST_WEIGHTS:,}. Merge rare levels, and leave out ids."
        )

    design, all_rows = _all_rows(model, rows, earlier)
    start = all_rows.approximation.anchor if all_rows.approximation else np.zeros(model.size)
    candidates = []
    for strength in STRENGTHS:
        candidates.append(_solve(design, all_rows, strength, start, options))
        start = candidates[-1].solution.mean
    best = max(candidates, key=lambda candidate: candidate.log_evidence)
    if (richer := _with_interactions(best, earlier, options, codes, counter)) is not best:
        candidates = [best := richer]
    model, all_rows = best.design.model, best.all_rows

    loss = replace(QuadraticApproximation.of(all_rows, best.solution.mean), loss=0.0)
    shares = softmax([candidate.log_evidence for candidate in candidates])
    mean_variances = shares @ np.array([candidate.solution.variances for candidate in candidates])
    variances, bound = best.solution.variances, best.solution.elbo
    sums = [np.bincount(x, rows.weights, c.size) for x, c in zip(rows.codes, columns, strict=True)]
    totals = [of_column.astype(float) for of_column in sums]
    if earlier is not None:
        before = _by_later_code(earlier.required_evidence().totals, earlier.model.columns, columns)
        totals = list(map(add, before, totals))
    evidence = FeatureEvidence(loss, variances, mean_variances, totals, bound, counts)
    weights = _predictive_weights(candidates, best, evidence)
    source = (
        (earlier.argument, earlier.by_name) if earlier else (features.argument, features.by_name)
    )
    return FeatureEffects(*source, model, weights, evidence)


def rebased(
    effects: FeatureEffects, old_map: Floats, new_logs: Floats, weights: Floats
) -> FeatureEffects:
    """Carry effects over to a new common map, given old probabilities and new logs of some rows.

    What the earlier rows said of the whole map still holds, so the shared terms must make up for
    the change.
    """
    model, evidence = effects.model, effects.required_evidence()
    shared = [block for block in model.blocks if isinstance(block.term, Shared)]
    terms = [replace(block.term, columns=(0,)) for block in shared]
    line = FeatureModel([Levels("", [""])], terms, model.centre)
    rows = coded_rows([np.zeros(len(weights), np.int32)], new_logs, old_map, weights)
    wide, adapts = np.full(len(terms), 10.0), np.zeros(len(terms), bool)
    prior = Prior(line.term_numbers(), wide, adapts, DEGREES_OF_FREEDOM)
    change = solve(Likelihood(TableDesign(line, rows)), prior, np.zeros(line.size), 100, None).mean
    anchor = evidence.loss.anchor.copy()
    for ours, theirs in zip(shared, line.blocks, strict=True):
        anchor[ours.place] += change[theirs.place]
    return replace(effects, evidence=replace(evidence, loss=replace(evidence.loss, anchor=anchor)))


def _with_interactions(
    additive: Candidate,
    earlier: FeatureEffects | None,
    options: Options,
    codes: list[Integers],
    counter: RowCounter,
) -> Candidate:
    """Add all promising pairs, the first alone or none: whichever has most evidence."""
    model, rows, mode = additive.design.model, additive.design.rows, additive.solution.mean
    # Earlier rows have no say on a new term, so they may not outweigh these.
    of_earlier = earlier.required_evidence().totals[0].sum() if earlier else 0
    if rows.weights.sum() < max(ROWS_FOR_INTERACTIONS, of_earlier):
        return additive
    pairs, best = find_interactions(additive.design, mode, codes, counter), additive
    for count in sorted({len(pairs), min(len(pairs), 1)} - {0}):
        larger = replace(model, terms=[*model.terms, *pairs[:count], PerRegion(**vars(pairs[0]))])
        start = np.zeros(larger.size)
        start[larger.places_of(model)] = mode
        trial = _solve(*_all_rows(larger, rows, earlier), additive.strength, start, options)
        nats = trial.log_evidence - search_cost(len(model.columns), count)
        best = trial._replace(log_evidence=nats) if nats > best.log_evidence else best
    return best


def _all_rows(
    model: FeatureModel, rows: Rows, earlier: FeatureEffects | None
) -> tuple[TableDesign, AllRows]:
    """Rows in a pair's sparse cells are left out, since they alone would decide those cells."""
    for term in model.terms:
        if isinstance(term, Interaction):
            rows = replace(rows, weights=rows.weights * ~term.is_sparse(model.columns, rows.codes))
    design = TableDesign(model, rows)
    return design, AllRows(_carried(earlier, model), Likelihood(design))


def _solve(
    design: TableDesign, rows: AllRows, strength: float, start: Floats, options: Options
) -> Candidate:
    model = design.model
    scales = strength * model.prior_scales()
    prior = Prior(model.term_numbers(), scales, np.ones(len(scales), bool), DEGREES_OF_FREEDOM)
    solution = solve(rows, prior, start, options.max_iter, None)
    unchanged = -rows.loss_and_gradient(np.zeros(model.size))[0]
    log_evidence = solution.elbo - prior.cost(solution.variances) - unchanged
    return Candidate(design, rows, strength, solution, log_evidence)


def _predictive_weights(
    candidates: list[Candidate],
    best: Candidate,
    evidence: FeatureEvidence,
) -> Floats:
    """Return the average of the candidates, with the whole map flattened for what remains
    uncertain.

    If the log-odds have the posterior variance v, the mean probability is close to that at
    1 / √(1 + πv/8) times their mean (MacKay, 1992). One v, the mean over the rows, serves for all.
    """
    model, rows, (mode, covariance, variances, *_) = (
        best.design.model,
        best.design.rows,
        best.solution,
    )
    *shares, share_of_none = softmax([*(c.log_evidence for c in candidates), 0])
    theta = shares @ np.array([candidate.solution.mean for candidate in candidates])

    determined = np.sum(1 - covariance.marginals() / variances[model.term_numbers()])
    p = Likelihood(best.design).probabilities(mode)
    information = np.average((p * (1 - p)).sum(axis=0) / 2, weights=rows.weights + 1e-300)
    information *= evidence.totals[0].sum() * model.n_offsets
    variance = (1 - share_of_none) * max(determined, 0) / (information + 1)
    factor = 1 / np.sqrt(1 + np.pi * variance / 8)
    theta *= factor * evidence.has_enough_rows(model)
    centre = np.diff(model.centre) if len(model.centre) == 2 else model.centre
    for block in (block for block in model.blocks if isinstance(block.term, Shared)):
        theta[block.place] -= (1 - factor) * (1 if block.term.on_slope else centre)
    return theta


def _carried(earlier: FeatureEffects | None, model: FeatureModel) -> QuadraticApproximation | None:
    """Return the earlier rows' loss, in the parameters of a model with further levels or terms."""
    if earlier is None:
        return None
    loss, places = earlier.required_evidence().loss, model.places_of(earlier.model)
    return loss.rearranged(places, model.size, model.n_dense)


def _with_later_groups(earlier: Floats, later: Floats) -> Floats:
    """The same few groups may return in every batch, so counts add up only once they are enough."""
    most = np.maximum(earlier, later)
    return np.where(are_enough(most), earlier + later, most)


def _is_renewed(old: Column, new: Column) -> bool:
    if isinstance(old, Bins) and isinstance(new, Bins):
        return len(old.edges) != len(new.edges)
    return type(old) is not type(new)


def _with_columns(
    model: FeatureModel, columns: list[Column], rows: Rows, has_offsets: bool
) -> FeatureModel:
    """A column that starts anew gets new terms. Only what its gaps have taught still holds."""
    renewed = [
        (i,)
        for i, pair in enumerate(zip(model.columns, columns, strict=True))
        if _is_renewed(*pair)
    ]
    if not renewed:
        return replace(model, columns=columns)
    fresh = [term for term in terms_of(columns, rows, has_offsets) if term.columns in renewed]
    stay = [term for term in fresh if isinstance(term, Gap | Shared) and term in model.terms]
    kept = [term for term in model.terms if term.columns not in renewed or term in stay]
    return replace(model, columns=columns, terms=kept + [t for t in fresh if t not in stay])


def _by_later_code(sums: list[Floats], earlier: list[Column], later: list[Column]) -> list[Floats]:
    """Move each column's sums to its later codes. The last code stays the last."""
    moved = [np.zeros(column.size) for column in later]
    for total, of_codes, old, new in zip(moved, sums, earlier, later, strict=True):
        if _is_renewed(old, new):  # The earlier rows say nothing of its values.
            total[-1] = of_codes.sum()
            continue
        start = (new.size - old.size) // 2 if isinstance(new, Bins) else 0  # after any new limits
        total[start : start + old.size - 1], total[-1] = of_codes[:-1], of_codes[-1]
    return moved
