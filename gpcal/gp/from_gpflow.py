"""From a trained GPflow model back to a fit. Importing this loads TensorFlow."""

from copy import copy
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, logit

from gpcal._data.arguments import check_flag, to_numpy
from gpcal._data.dataset import Dataset, WeightScale
from gpcal._data.inputs import InputForm
from gpcal._numerics.binned_rows import as_two_classes
from gpcal._numerics.checked_scores import ScoreBounds
from gpcal._utils.types import Floats
from gpcal.gp.bound import Covariance
from gpcal.gp.engine import Options
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.fit import GPFit, Order
from gpcal.gp.fitting import with_order
from gpcal.gp.gpflow_bridge import to_posterior
from gpcal.gp.kernel import MaternCurve
from gpcal.gp.model import CURVE, TEMPERATURE, Model
from gpcal.gp.pickled_objects import serialise
from gpcal.gp.posterior import Posterior
from gpcal.gp.quadratic import QuadraticApproximation
from gpcal.gp.terms import Scaling
from gpcal.gp.weighting import Weighting
from gpcal.gpflow import Log, SharedSVGP
from gpcal.gpflow._additive_model import AdditiveSVGP
from gpcal.gpflow._engine import reach, tabulate
from gpcal.gpflow._functions import ClippedMatern32, FlooredScores, LogOdds, implies_logits


def check_model(model: object) -> None:
    if not isinstance(model, SharedSVGP | AdditiveSVGP):
        raise ValueError(
            f"model is a {type(model).__name__}. Pass one that to_gpflow() made, or a SharedSVGP."
        )
    if not all(np.isfinite(parameter.numpy()).all() for parameter in model.parameters):
        raise ValueError("The model's parameters are not finite. Train it with smaller steps.")
    if model.origin is None and not isinstance(model, SharedSVGP):
        raise ValueError("An earlier release made this model. Make it anew with to_gpflow().")


def trained_fit(before: GPFit, model: SharedSVGP | AdditiveSVGP) -> GPFit:
    """Return the fit with the model's parameters as they are now. The two share no state."""
    fit = replace(before, elbo=np.nan)
    if model.num_data is not None:
        discount = fit.weighting.discount if isinstance(model, SharedSVGP) else 1
        fit = replace(fit, n_rows=round(model.num_data * discount))
    if isinstance(model, AdditiveSVGP) and model.common is not None:
        return replace(fit, effects=_trained_effects(model, fit.required_effects()))
    if isinstance(model, AdditiveSVGP):
        fit = replace(fit, posterior=_trained_terms(model, fit.posterior))
    else:
        fit = _with_curve_of(model, fit)
    fit = replace(fit, order=Order(is_decreasing=fit.order.is_decreasing))
    return with_order(fit, _typical_rows(fit)) if len(fit.form.classes) == 2 else fit


def _trained_terms(model: AdditiveSVGP, before: Posterior) -> Posterior:
    """GPflow holds q given β, so the uncertainty of β stays that of the fit."""
    (mean, factor, deviations), cholesky = model.moments(), before.cholesky.copy()
    cholesky[CURVE:, CURVE:] = factor
    variances = np.append(before.prior_variances[TEMPERATURE], model.prior_variances.numpy())
    return replace(
        before,
        mean=np.append(np.log(model.beta.numpy()), mean),
        cholesky=cholesky,
        deviations=deviations,
        prior_variances=variances,
    )


def _trained_effects(model: AdditiveSVGP, before: FeatureEffects) -> FeatureEffects:
    """The rows' loss becomes the quadratic that, together with the prior, gives the model's q."""
    (mode, cholesky, deviations), variances = model.moments(), model.prior_variances.numpy()
    precisions = 1 / variances[model.terms]
    loss = QuadraticApproximation.without_prior(mode, Covariance(cholesky, deviations), precisions)
    evidence = replace(before.required_evidence(), loss=loss)
    weights = mode + model.prediction.shift[1:]
    return replace(before, weights=weights, evidence=evidence).without_rows()


def _with_curve_of(model: SharedSVGP, fit: GPFit) -> GPFit:
    """Training may change the kernel and the inducing points, so the curve is tabulated anew."""
    before, transform, edges = fit.posterior, model.transform, fit.histogram[1]
    if not (transform is None or isinstance(transform, FlooredScores)):
        raise ValueError(
            "A calibrator cannot hold a transform of your own. Apply it to the scores first, and "
            "build the model without it."
        )
    if not isinstance(transform, LogOdds):
        reads = "logits" if fit.form.logits else "probabilities"
        ends = reach(edges, fit.form.logits)
    elif isinstance(model.kernel, ClippedMatern32):  # It is constant beyond its ends.
        reads, ends = "log-odds", (model.kernel.low, model.kernel.high)
    else:
        reads, ends = "log-odds", reach(edges, logits=True)
    posterior = to_posterior(tabulate(model, *ends, reads), before.model, reads == "logits")
    if reads == "log-odds" and posterior.cholesky.shape == before.cholesky.shape:
        # As in `_trained_terms`. The weights are now in units of their prior.
        of_beta = before.cholesky[:, TEMPERATURE] / np.sqrt(before.prior_variances[CURVE])
        of_beta[TEMPERATURE] = before.cholesky[TEMPERATURE, TEMPERATURE]
        posterior.cholesky[:, TEMPERATURE] = of_beta
    posterior = replace(posterior, mixture_weight=before.mixture_weight, weight=before.weight)
    if model.origin is None:  # Its temperature is that of the nearest straight line.
        trend = edges if reads == "logits" else log_expit(edges)
        slope = np.polyfit(trend, posterior.shared_curve(edges)[0], 1)[0]
        fit = replace(fit, temperature=float(1 / slope))
    if fit.order.increasing_map is not None:  # On GPflow's curves, "auto" would not keep the order.
        fit = replace(fit, options=replace(fit.options, increasing=True))
    stored = copy(model)
    stored.origin = None
    return replace(fit, posterior=posterior, gpflow_model=serialise(stored))


def form_of(
    model: SharedSVGP, estimator_name: str, logits: bool | None, classes: ArrayLike | None
) -> InputForm:
    """Return the input that a model reads which was built by hand."""
    mean, n_classes = model.mean_function, model.likelihood.num_classes
    logits = implies_logits(mean) if logits is None else check_flag("logits", logits)
    labels = np.arange(n_classes) if classes is None else to_numpy(classes, "classes")
    if labels.shape != (n_classes,) or len(set(labels)) < n_classes:
        raise ValueError(f"The model has {n_classes} classes. Pass one label for each as classes.")
    bounds = ScoreBounds() if logits else ScoreBounds(np.log(getattr(mean, "zero", Log().zero)))
    if isinstance(transform := model.transform, FlooredScores):
        bounds = ScoreBounds(transform.floor, transform.soft_floor, transform.unit)
    form = InputForm(estimator_name, labels, n_classes, logits, bounds)
    return replace(form, are_classes_listed=classes is not None)


def blank_fit(model: SharedSVGP, form: InputForm, options: Options, seed: int) -> GPFit:
    """Return a fit for a model that was built by hand. Its curve is only a placeholder."""
    # The inducing points are all that says where the scores lie.
    inputs = model.inducing_variable.Z.numpy()[:, 0]
    if not (form.logits or isinstance(model.transform, LogOdds)):
        inputs = logit(inputs.clip(1e-6, 1 - 1e-6))
    counts, edges = np.histogram(inputs, 40)
    placeholder, empty = Model(len(form.classes), Scaling(), MaternCurve(0, 1, 2)), np.empty(0)
    return GPFit(
        form=form,
        summary=None,
        stated_prior=None,
        options=options,
        seed=seed,
        n_rows=0,
        weighting=Weighting(WeightScale(0, 0)),
        posterior=Posterior(placeholder, empty, empty, empty, empty),
        temperature=1.0,
        elbo=np.nan,
        n_iter=0,
        histogram=(counts / counts.sum(), edges),
    )


def _typical_rows(fit: GPFit) -> Dataset:
    """Return rows of two classes, spread as the fit's were, with labels in the predicted shares."""
    shares, edges = fit.histogram
    log_odds: Floats = np.tile((edges[1:] + edges[:-1]) / 2, 2)
    scores, labels = as_two_classes(log_odds), np.arange(2).repeat(len(shares))
    chances = fit.probabilities_at_own_shares(scores)[np.arange(len(labels)), labels]
    return Dataset.of(scores, labels, max(fit.n_rows, 1) * np.tile(shares, 2) * chances)
