"""From a trained GPflow model back to a calibrator. Importing this loads TensorFlow."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import log_expit, logit

from gpcal._data.arguments import check_flag, to_numpy
from gpcal._data.dataset import Dataset
from gpcal._numerics.binned_rows import as_two_classes
from gpcal._numerics.checked_scores import ScoreBounds
from gpcal._utils.types import Floats
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.gpflow_bridge import to_posterior
from gpcal.gp.kernel import MaternCurve
from gpcal.gp.model import CURVE, TEMPERATURE, Model
from gpcal.gp.posterior import Posterior
from gpcal.gp.quadratic import QuadraticApproximation
from gpcal.gp.storage import serialise
from gpcal.gp.terms import Scaling
from gpcal.gpflow import Log, SharedSVGP
from gpcal.gpflow._additive_model import AdditiveSVGP
from gpcal.gpflow._engine import reach, tabulate
from gpcal.gpflow._feature_model import FeatureSVGP
from gpcal.gpflow._functions import ClippedMatern32, FlooredScores, LogOdds, implies_logits


def from_gpflow(kind: Any, model: Any, logits: bool | None, classes: Any) -> Any:
    """A new calibrator of this `kind`, which shares no state with the model."""
    if not isinstance(model, SharedSVGP | AdditiveSVGP | FeatureSVGP):
        raise ValueError(
            f"model is a {type(model).__name__}. Pass one that to_gpflow() made, or a SharedSVGP."
        )
    if not all(np.isfinite(parameter.numpy()).all() for parameter in model.parameters):
        raise ValueError("The model's parameters are not finite. Train it with smaller steps.")
    if model.origin is None:
        fit = _without_origin(kind, model, logits, classes)
    elif logits not in (None, model.origin._logits) or not (
        classes is None or np.array_equal(classes, model.origin.classes_)
    ):
        raise ValueError("The model's fit had other logits or classes. Leave both out.")
    else:
        fit = object.__new__(kind)
        fit.__dict__ = vars(model.origin) | {"elbo_": np.nan}
    if model.num_data is not None:
        fit._n_rows = round(
            model.num_data * (fit._discount if isinstance(model, SharedSVGP) else 1)
        )
    if isinstance(model, FeatureSVGP):
        fit._effects = _trained_effects(model, fit._effects)
        return fit
    if isinstance(model, AdditiveSVGP):
        fit.posterior_ = _trained_terms(model, fit.posterior_)
    else:
        _adopt_curve(fit, model)
    fit._increasing_map, fit._is_straight = None, False
    if len(fit.classes_) == 2:
        fit._keep_order(_typical_rows(fit))
    return fit


def _trained_terms(model: AdditiveSVGP, before: Posterior) -> Posterior:
    """GPflow holds q given β, so the uncertainty of β stays that of the fit."""
    variances = model.prior_variances.numpy()
    scales, factor = np.sqrt(variances)[model.terms], np.tril(model.q_sqrt.numpy()[0])
    cholesky, deviations = before.cholesky.copy(), before.deviations
    cholesky[CURVE:, CURVE:] = scales[: len(factor), None] * factor * np.sign(factor.diagonal())
    if model.q_deviations is not None:
        deviations = scales[len(factor) :] * model.q_deviations.numpy()
    return replace(
        before,
        mean=np.append(np.log(model.beta.numpy()), scales * model.q_mu.numpy()[:, 0]),
        cholesky=cholesky,
        deviations=deviations,
        prior_variances=np.append(before.prior_variances[TEMPERATURE], variances),
    )


def _trained_effects(model: FeatureSVGP, before: FeatureEffects) -> FeatureEffects:
    """The rows' loss becomes the quadratic that, together with the prior, gives the model's q."""
    factor, whitened = np.tril(model.q_sqrt.numpy()[0]), model.q_mu.numpy()[:, 0]
    head, tail = np.split(model.scales, [len(factor)])
    values, vectors = np.linalg.eigh(factor @ factor.T)
    vectors /= head[:, None]
    dense = (vectors * np.maximum(1 / values - 1, 0)) @ vectors.T
    diagonal = np.maximum(model.q_deviations.numpy()[:-1] ** -2 - 1, 0) / tail**2
    mode, gradient = np.append(0, model.scales * whitened), np.append(0, -whitened / model.scales)
    loss = QuadraticApproximation(mode, 0.0, gradient, block_diag(0.0, dense), diagonal, 0.0)
    evidence = replace(before.required_evidence(), loss=loss)
    weights = mode + np.append(0, model.structure.shift)
    return replace(before, weights=weights, evidence=evidence).without_rows()


def _adopt_curve(fit: Any, model: SharedSVGP) -> None:
    """Training may change the kernel and the inducing points, so the curve is tabulated anew."""
    before, transform = fit.posterior_, model.transform
    if not (transform is None or isinstance(transform, FlooredScores)):
        raise ValueError(
            "A calibrator cannot hold a transform of your own. Apply it to the scores first, and "
            "build the model without it."
        )
    if not isinstance(transform, LogOdds):
        reads, ends = (
            ("probabilities", "logits")[fit._logits],
            reach(fit._histogram[1], fit._logits),
        )
    elif isinstance(model.kernel, ClippedMatern32):  # It is constant beyond its ends.
        reads, ends = "log-odds", (model.kernel.low, model.kernel.high)
    else:
        reads, ends = "log-odds", reach(fit._histogram[1], logits=True)
    posterior = to_posterior(tabulate(model, *ends, reads), before.model, reads == "logits")
    if reads == "log-odds" and posterior.cholesky.shape == before.cholesky.shape:
        # As in `_trained_terms`. The weights are now in units of their prior.
        of_beta = before.cholesky[:, TEMPERATURE] / np.sqrt(before.prior_variances[CURVE])
        of_beta[TEMPERATURE] = before.cholesky[TEMPERATURE, TEMPERATURE]
        posterior.cholesky[:, TEMPERATURE] = of_beta
    fit.posterior_ = replace(posterior, mixture_weight=before.mixture_weight, weight=before.weight)
    if model.origin is None:  # Its temperature is that of the nearest straight line.
        edges = fit._histogram[1]
        trend = edges if reads == "logits" else log_expit(edges)
        fit.temperature_ = float(1 / np.polyfit(trend, posterior.shared_curve(edges)[0], 1)[0])
    if fit._increasing_map is not None:
        fit.increasing = True  # On GPflow's curves, "auto" would not keep the order.
    stored = copy(model)
    stored.origin = None
    fit.engine, fit._gpflow_model = "gpflow", serialise(stored)


def _without_origin(kind: Any, model: Any, logits: bool | None, classes: Any) -> Any:
    """The state of a fit, for a model that was built by hand. Its curve is only a placeholder."""
    if not isinstance(model, SharedSVGP):
        raise ValueError("An earlier release made this model. Make it anew with to_gpflow().")
    mean, n_classes = model.mean_function, model.likelihood.num_classes
    logits = implies_logits(mean) if logits is None else check_flag("logits", logits)
    fit = kind.published(logits, classes=classes, n_draws=model.likelihood.num_monte_carlo_points)
    fit.classes_ = np.arange(n_classes) if classes is None else to_numpy(classes, "classes")
    if fit.classes_.shape != (n_classes,) or len(set(fit.classes_)) < n_classes:
        raise ValueError(f"The model has {n_classes} classes. Pass one label for each as classes.")
    fit._begin()
    fit.n_features_in_, fit._logits, fit._columns = n_classes, logits, None
    fit._bounds = (
        ScoreBounds() if logits else ScoreBounds(np.log(getattr(mean, "zero", Log().zero)))
    )
    if isinstance(transform := model.transform, FlooredScores):
        fit._bounds = ScoreBounds(transform.floor, transform.soft_floor, transform.unit)
    fit.elbo_, fit.n_iter_, fit._weight_scale = np.nan, 0, None

    # The inducing points are all that says where the scores lie.
    inputs = model.inducing_variable.Z.numpy()[:, 0]
    inputs = (
        inputs if logits or isinstance(transform, LogOdds) else logit(inputs.clip(1e-6, 1 - 1e-6))
    )
    counts, edges = np.histogram(inputs, 40)
    fit._histogram = counts / counts.sum(), edges
    placeholder, empty = Model(n_classes, Scaling(), MaternCurve(0, 1, 2)), np.empty(0)
    fit.posterior_ = Posterior(placeholder, empty, empty, empty, empty)
    return fit


def _typical_rows(fit: Any) -> Dataset:
    """For two classes: rows spread as the fit's were, with both labels in the predicted shares."""
    shares, edges = fit._histogram
    log_odds: Floats = np.tile((edges[1:] + edges[:-1]) / 2, 2)
    scores, labels = as_two_classes(log_odds), np.arange(2).repeat(len(shares))
    chances = fit._calibrate(scores)[np.arange(len(labels)), labels]
    return Dataset(scores, labels, max(fit._n_rows, 1) * np.tile(shares, 2) * chances)
