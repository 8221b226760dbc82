"""The migration from release 0.3.0, through which those from the earlier releases also pass.

Until then, what a calibrator had learned lay in its attributes. They become one `Fit` here. What is
left over belongs to a user's own subclass.
"""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np

from gpcal._data.dataset import WeightScale
from gpcal._data.inputs import InputForm
from gpcal._fits.fit import BaselineFit, Fit
from gpcal._fits.map import CommonMap
from gpcal._fits.one_vs_rest import OneVsRestMap
from gpcal._fits.scalings import HookedMap, TemperatureMap, UnchangedMap
from gpcal._numerics.checked_scores import ScoreBounds
from gpcal._numerics.groups import Clustering
from gpcal._numerics.repeats import Tally
from gpcal._storage import format_1, format_2
from gpcal._storage.file import to_array
from gpcal._utils.types import Attributes, Json
from gpcal.gp.engine import Options
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.fit import GPFit, Order
from gpcal.gp.multilabel_fit import MultilabelFit
from gpcal.gp.packing import with_unpacked_hessian
from gpcal.gp.stream import Stream
from gpcal.gp.weighting import Weighting

NO_LONGER_NEEDED = ("feature_names_in_", "_is_common", "_sizes", "_weight_scale")


def read_content(
    kind: type, content: Json, version: int, decode: Callable[[Any], Any]
) -> tuple[Attributes, Fit, Attributes]:
    """Return the parameters, the fit and a subclass's own state from the content of a file."""
    if version == 1:
        content, decode = format_1.migrate(content), format_1.decode
    parameters, shares, learned = (
        {name: decode(value) for name, value in content.get(key, {}).items()}
        for key in ("parameters", "class_shares", "learned")
    )
    inputs = content["inputs"]
    form = InputForm(
        kind.__name__,
        to_array(inputs["classes"], inputs["class_type"]),
        inputs["n_columns"],
        inputs["logits"],
        ScoreBounds(**{key: inputs[key] for key in ScoreBounds._fields if key in inputs}),
        decode(inputs["columns"]),
        inputs.get("score_name"),
        parameters.get("classes") is not None,
        inputs.get("scale"),
        inputs.get("label"),
    )
    learned = _migrated(learned)
    fit = _take_fit(kind, form, _defaults(kind) | parameters, learned)
    return (
        parameters,
        replace(fit, summary=shares.get("summary"), stated_prior=shares.get("prior")),
        learned,
    )


def upgraded_pickle(kind: type, attributes: Attributes) -> Attributes:
    """Return a calibrator's attributes of today."""
    attributes = _defaults(kind) | _migrated(attributes)
    if "classes_" not in attributes:
        return attributes
    take = attributes.pop
    if "_floor" in attributes:  # Release 0.1.0
        bounds = ScoreBounds(take("_floor"))
    else:
        bounds = take("_reading", None) or ScoreBounds(**take("_bounds", {}))
    form = InputForm(
        kind.__name__,
        take("classes_"),
        take("n_features_in_"),
        take("_logits"),
        bounds,
        take("_columns"),
        take("_score_name", None),
        attributes.get("classes") is not None,
        take("_file_scale", None),
        take("_file_label", None),
    )
    fit, prior = _take_fit(kind, form, attributes, attributes), take("class_prior_", None)
    stated_prior = None if take("_prior_ratio", None) is None else prior
    fit = replace(fit, summary=take("_summary", None), stated_prior=stated_prior)
    return attributes | {"_fitted": fit}


def _migrated(attributes: Attributes) -> Attributes:
    """Until format 4, the first parameter of a stream and of the features' terms was log β."""
    attributes = dict(attributes)
    if isinstance(stream := attributes.get("_stream"), Stream) and stream.approximation:
        attributes["_stream"] = replace(stream, approximation=stream.approximation.from_log_beta())
    if isinstance(tally := attributes.get("_tally"), Tally):  # Its rows are taken to weigh 1.
        attributes["_tally"] = replace(tally, squares=np.column_stack([tally.right, tally.wrong]))
    if isinstance(effects := attributes.get("_effects"), FeatureEffects):
        attributes["_effects"] = _without_first_parameter(effects)
    return format_2.migrate(attributes)


def _without_first_parameter(effects: FeatureEffects) -> FeatureEffects:
    effects = with_unpacked_hessian(replace(effects, weights=effects.weights[1:]))
    if (evidence := effects.evidence) is None:
        return effects
    old = evidence.loss
    loss = replace(old, anchor=old.anchor[1:], gradient=old.gradient[1:], dense=old.dense[1:, 1:])
    variances, means = evidence.variances[1:], evidence.mean_variances[1:]
    evidence = replace(evidence, loss=loss, variances=variances, mean_variances=means)
    return replace(effects, evidence=evidence)


def _defaults(kind: type) -> Attributes:
    """Return the defaults of gpcal's parameters, since an earlier release may have lacked some."""
    ours = next(base for base in kind.__mro__ if base.__module__.startswith("gpcal."))
    return {name: parameter.default for name, parameter in signature(ours).parameters.items()}


def _take_fit(kind: type, form: InputForm, parameters: Attributes, learned: Attributes) -> Fit:
    """Remove from `learned` what goes into the fit. The class shares are left to the caller."""
    family = {base.__name__ for base in kind.__mro__ if base.__module__.startswith("gpcal.")}
    fit: Fit
    if "GPCalibration" in family:
        fit = _take_gp_fit(form, parameters, learned)
    elif "MultilabelCalibration" in family:
        cells = learned.pop("_cells")
        fit = MultilabelFit(form, None, None, cells if isinstance(cells, GPFit) else cells.fit_)
    else:
        fit = BaselineFit(form, None, None, _take_common_map(family, form, learned))
    for name in NO_LONGER_NEEDED:
        learned.pop(name, None)
    return fit


def _take_common_map(family: set[str], form: InputForm, learned: Attributes) -> CommonMap:
    common: CommonMap = HookedMap(form.estimator_name)
    if "NoCalibration" in family:
        common = UnchangedMap(form.logits, form.bounds != ScoreBounds())
    elif "TemperatureScaling" in family:
        common = TemperatureMap(learned.pop("temperature_"), form.bounds.unit)
    elif family & {"VectorScaling", "DirichletCalibration"}:
        common = replace(learned.pop("_map"), penalty=learned.pop("penalty_", 0.0))
    elif "OneVsRest" in family:
        maps, margin = learned.pop("_maps"), learned.pop("_typical_margin", None)
        common = OneVsRestMap(maps, "PlattScaling" in family, margin)
    return common


def _take_gp_fit(form: InputForm, parameters: Attributes, learned: Attributes) -> GPFit:
    take = learned.pop
    increasing, forgetting = (
        None if parameters[name] == "auto" else parameters[name]
        for name in ("increasing", "forgetting")
    )
    options = Options(
        classwise=parameters["classwise"] and not parameters["monotone"],
        monotone=parameters["monotone"],
        n_inducing=parameters["n_inducing_points"],
        max_iter=parameters["max_iter"],
        exact=parameters["exact"],
        increasing=increasing,
        forgetting=forgetting,
        n_draws=parameters["n_draws"] if parameters["monte_carlo"] else None,
    )
    n_rows = take("_n_rows")
    weighting = Weighting(
        take("_weight_scale", None) or WeightScale(n_rows, n_rows),
        take("_discount", 1.0),
        take("_clustering", Clustering()),
        take("_tally", None),
        take("_untallied", (1.0, 0.0)),
    )
    return GPFit(
        form=form,
        summary=None,
        stated_prior=None,
        options=options,
        seed=take("_seed"),
        n_rows=n_rows,
        weighting=weighting,
        posterior=take("posterior_"),
        temperature=take("temperature_"),
        elbo=take("elbo_"),
        n_iter=take("n_iter_"),
        histogram=tuple(take("_histogram")),
        gpflow_model=take("_gpflow_model", None),
        order=Order(
            take("_increasing_map", None), take("_is_straight", False), take("_falls", False)
        ),
        effects=take("_effects", None),
        stream=take("_stream", None),
        kept_features=take("_kept_features", None),
        forgetting=take("_rate", 0.0),
        fits_at_other_rates=tuple(rival.fit_ for rival in take("_rivals", ())),
        losses_by_rate=take("_losses", None),
    )
