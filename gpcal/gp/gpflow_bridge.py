"""Fits on GPflow, and any fit as a GPflow model. Importing this loads TensorFlow."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from gpcal._numerics.blocks import single_blas_thread
from gpcal._numerics.checked_scores import MASKED_LOGIT, ScoreBounds, Scores, trace_scores
from gpcal._numerics.graph import Graph
from gpcal._numerics.rows import Rows
from gpcal._numerics.temperature import FIXED_PRIOR, is_separable
from gpcal._utils.types import Floats, TableLike, Traced
from gpcal.gp.design import ScoreDesign
from gpcal.gp.engine import Estimate, Options, first_model, to_estimate, total_weight
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.features.rows import LOWEST_LOG
from gpcal.gp.features.terms import Key
from gpcal.gp.fit import GPFit
from gpcal.gp.kernel import LENGTH_SCALE, TabulatedCurve, trace_tables
from gpcal.gp.likelihood import Likelihood
from gpcal.gp.model import CURVE, TEMPERATURE, Model
from gpcal.gp.optional_terms import choose_terms
from gpcal.gp.pickled_objects import deserialise, serialise
from gpcal.gp.posterior import Posterior
from gpcal.gp.score_prior import ScorePrior
from gpcal.gp.solver import solve
from gpcal.gp.terms import Inputs, RowTerm, Temperature
from gpcal.gpflow import SharedSVGP, SoftmaxCategorical
from gpcal.gpflow._additive_model import AdditiveSVGP, Prediction
from gpcal.gpflow._engine import CurveTable, train
from gpcal.gpflow._features import FeatureGraph
from gpcal.gpflow._functions import ClippedMatern32, FlooredScores, LogOdds, TemperedLogSigmoid
from gpcal.gpflow._model import free_covariance
from gpcal.gpflow._tables import FeatureTables, TermTables


class Origin(Protocol):
    """The estimator that a GPflow model came from. The model keeps it, for the way back."""

    class_axis: int

    @property
    def fit_(self) -> GPFit: ...


def fit_gpflow(blocks: list[Rows], scores: Scores, options: Options, **parts: Any) -> Estimate:
    """Fit `blocks`, which hold the rows of `scores`. `parts` are the kernel, mean and seed."""
    if scores.logits:
        starts = np.cumsum([len(rows.labels) for rows in blocks])[:-1]
        tops = np.split(scores.tops().astype(float), starts)
        blocks = [replace(rows, tops=top) for rows, top in zip(blocks, tops, strict=True)]
    trained = train(
        blocks, scores, n_inducing=options.n_inducing, max_iter=options.max_iter, **parts
    )
    start = first_model(blocks, scores.n_classes, options.n_inducing)
    posterior = to_posterior(trained.table, start, scores.logits)
    posterior = replace(posterior, curve_evidence=trained.evidence)
    estimate = Estimate(posterior, trained.elbo, trained.n_iter, trained.converged)
    if options.classwise:
        return _add_optional_terms(estimate, blocks, options.max_iter)
    return estimate._replace(gpflow_model=serialise(trained.model))


def to_gpflow(fit: GPFit, origin_of: Callable[[GPFit], Origin]) -> SharedSVGP | AdditiveSVGP:
    """Return the simplest model that holds the whole fit."""
    fit = fit.for_predictions()
    form, discount = fit.form, fit.weighting.discount
    is_plain = not fit.posterior.model.optional_terms and fit.stated_prior is None
    if fit.effects is not None:
        model: SharedSVGP | AdditiveSVGP = to_feature_svgp(fit, fit.effects, origin_of)
    elif is_plain and fit.gpflow_model is None:
        model = to_svgp(fit.posterior, form.logits, form.bounds, fit.seed)
    elif is_plain and fit.gpflow_model and fit.gpflow_model.pickled:
        model = _for_training(deserialise(fit.gpflow_model), form.logits, form.bounds)
    else:
        reading = form.logits, form.n_columns, form.bounds
        model = to_additive_svgp(fit.posterior, reading, discount, fit.prior_ratio)
    # The other models apply the discount themselves.
    n_rows = (
        fit.n_rows / discount if isinstance(model, SharedSVGP) and discount != 1 else fit.n_rows
    )
    model.num_data = n_rows or None  # A model that was built by hand may not have said.
    model.origin = origin_of(fit)
    return model


def _for_training(model: SharedSVGP, logits: bool, bounds: ScoreBounds) -> SharedSVGP:
    """Return a stored model that reads scores as its fit did, with a q(u) that natural gradients
    take.
    """
    if not isinstance(model.transform, LogOdds):
        model.transform = FlooredScores(logits, *bounds)
    free_covariance(model)
    return model


def to_svgp(posterior: Posterior, logits: bool, bounds: ScoreBounds, seed: int) -> SharedSVGP:
    """Return a NumPy fit without optional terms, given β, which GPflow holds in the
    mean function.
    """
    curve, variance = posterior.model.curve, posterior.prior_variances[CURVE]
    weights = posterior.model.layout.shared[curve.name]
    return SharedSVGP(
        ClippedMatern32(curve.low, curve.high, variance, LENGTH_SCALE * (curve.high - curve.low)),
        SoftmaxCategorical(posterior.model.n_classes, covariance="full", seed=seed),
        np.linspace(curve.low, curve.high, len(curve.basis))[:, None],
        transform=LogOdds(logits, *bounds),
        mean_function=TemperedLogSigmoid(posterior.centre[TEMPERATURE]),
        q_mu=posterior.centre[weights, None] / np.sqrt(variance),
        # The factor is triangular and β comes first, so this block is conditional on β.
        q_sqrt=posterior.cholesky[None, weights, weights] / np.sqrt(variance),
    )


def to_additive_svgp(
    posterior: Posterior,
    form: tuple[bool, int, ScoreBounds],
    discount: float,
    prior_ratio: Floats | None,
) -> AdditiveSVGP:
    """Return a model of any fit, given β. `form` says how scores are read, as for
    `trace_scores`.
    """
    model, mean, centre = posterior.model, posterior.mode, posterior.centre
    prediction = Prediction(
        posterior.shrinkage,
        centre - (1 - posterior.shrinkage) * mean,
        posterior.mixture_weight,
        np.ones(model.n_classes) if prior_ratio is None else prior_ratio,
    )
    # The factor is triangular and β comes first, so the rest of it is conditional on β.
    moments = mean[CURVE:], posterior.cholesky[CURVE:, CURVE:], posterior.deviations
    terms, variances = (
        model.layout.term_numbers()[CURVE:] - CURVE,
        posterior.prior_variances[CURVE:],
    )
    return AdditiveSVGP(
        _trace_features(model, form),
        terms,
        variances,
        moments,
        mean[TEMPERATURE],
        prediction,
        discount,
    )


def to_feature_svgp(
    fit: GPFit, effects: FeatureEffects, origin_of: Callable[[GPFit], Origin]
) -> AdditiveSVGP:
    """Return the model of the second pass."""
    model, evidence = effects.model, effects.required_evidence()
    keys, n_classes = list(effects.slopes | effects.offsets), len(model.centre)
    terms = [
        TermTables(
            block.term.on_slope,
            block.place,
            block.shape[1],
            {n_classes + keys.index(key): csr_array(b).toarray() for key, b in block.bases.items()},
        )
        for block in model.blocks
    ]
    mode, ratio = evidence.loss.anchor, fit.prior_ratio
    ratio = np.ones(n_classes) if ratio is None else ratio
    svgp = AdditiveSVGP(
        FeatureTables(terms, model.centre, LOWEST_LOG, effects.least_slope),
        model.term_numbers(),
        evidence.variances,
        (mode, *effects.covariance(evidence.variances)),
        1.0,
        Prediction(0.0, np.append(0, effects.weights - mode), 0.0, ratio),
        fit.weighting.discount,
    )
    common = to_gpflow(replace(fit, effects=None, stated_prior=None), origin_of)
    svgp.correct(common, partial(_feature_inputs, origin_of(fit), keys))
    return svgp


def _feature_inputs(
    origin: Origin,
    keys: list[Key],
    scores: ArrayLike,
    subgroups: TableLike | None = None,
    *,
    features: TableLike | None = None,
) -> Floats:
    """Return the rows that a model of features reads. Its pickles call this function by name."""
    fit = origin.fit_
    checked, codes, _ = fit.check_new_rows(scores, subgroups, features, origin.class_axis)
    logs, model = fit.common_logs(checked).clip(MASKED_LOGIT), fit.required_effects().model
    return np.column_stack([logs, *(model.joint_codes(key, codes) for key in keys)])


def _trace_features(model: Model, form: tuple[bool, int, ScoreBounds]) -> FeatureGraph:
    graph, curve = Graph(model.n_classes), model.curve
    scores, _ = trace_scores(graph.named("columns"), *form)
    features = model.features(Inputs(*scores[:4], model.scaling))

    def read(table: Floats | float) -> Traced:
        rows = np.broadcast_to(
            table, np.broadcast_shapes(np.shape(table), (1, len(curve.residual)))
        )
        return trace_tables(np.eye(len(rows)), rows, features[curve.name])

    def name(feature: object) -> str:
        results.append(graph.named(found := graph.name_of(feature)))
        return found

    results: list[Traced] = []
    fixed = [
        name(tensor)
        for tensor in (
            features[model.temperature.name][0],
            read(curve.offset),
            read(curve.residual),
        )
    ]
    shared = [(name(read(curve.basis)), len(curve.basis))]
    shared += [
        (name(tensor), 1)
        for term in model.shared_terms[CURVE + 1 :]
        for tensor in features[term.name]
    ]
    per_class = [
        (name(features[term.name]), term.size(model.n_classes) if isinstance(term, RowTerm) else 0)
        for term in model.class_terms
    ]
    return FeatureGraph(graph.steps_to(*results), fixed[0], fixed[1], fixed[2], shared, per_class)


def to_posterior(table: CurveTable, start: Model, logits: bool) -> Posterior:
    curve = TabulatedCurve(table.low, table.high, table.basis, table.residual, table.offset, logits)
    fixed = FIXED_PRIOR.variance(0)
    return Posterior(
        replace(start, curve=curve, temperature=Temperature(table.slope)),
        mean=np.append(0.0, table.weights),
        cholesky=block_diag(np.sqrt(fixed), table.cholesky),
        deviations=np.empty(0),
        prior_variances=np.array([fixed, 1.0]),
    )


@single_blas_thread()
def _add_optional_terms(estimate: Estimate, blocks: list[Rows], max_iter: int) -> Estimate:
    """Refit the curve's weights together with the optional terms."""
    model, weight = estimate.posterior.model, total_weight(blocks)
    model = model.with_terms(*choose_terms(model.n_classes, weight))
    prior = ScorePrior.of(model, is_separable(blocks))
    solution = solve(
        Likelihood(ScoreDesign(model, blocks)), prior, estimate.posterior.mode, max_iter, None
    )
    converged = estimate.converged and solution.converged
    return to_estimate(model, solution, weight)._replace(
        n_iter=estimate.n_iter, converged=converged
    )
