"""A fitted calibrator as plain data, and back.

The field names of the dataclasses that pass through here are part of the file format.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import gpcal
from gpcal._registry import CLASS_NAMES
from gpcal.base import Calibrator
from gpcal.baselines._beta import BetaMap
from gpcal.baselines._isotonic import Polyline
from gpcal.baselines._one_vs_rest import OneVsRest, Steps
from gpcal.baselines._platt import Sigmoid
from gpcal.gp._curve import Curve
from gpcal.gp._dormant import Dormant, is_gpflow_object, not_saved
from gpcal.gp._layout import Layout
from gpcal.gp._model import Model
from gpcal.gp._posterior import Posterior
from gpcal.gp._stream import Stream
from gpcal.gp._summary import Summary

KINDS = {
    "beta": BetaMap,
    "curve": Curve,
    "model": Model,
    "polyline": Polyline,
    "posterior": Posterior,
    "sigmoid": Sigmoid,
    "steps": Steps,
    "stream": Stream,
    "layout": Layout,
    "summary": Summary,
}
KIND_NAMES = {kind: name for name, kind in KINDS.items()}
# The key in the file, and the attribute, of what each family of calibrators learns.
LEARNED: dict[type, dict[str, str]] = {
    gpcal.NoCalibration: {},
    gpcal.TemperatureScaling: {"temperature": "temperature_"},
    OneVsRest: {"maps": "_maps"},
    gpcal.GPCalibration: {
        "temperature": "temperature_",
        "elbo": "elbo_",
        "n_iter": "n_iter_",
        "n_rows": "_n_rows",
        "seed": "_seed",
        "histogram": "_histogram",
        "gpflow_model": "_gpflow_model",
        "posterior": "posterior_",
        "stream": "_stream",
    },
}


def describe(calibrator: Calibrator) -> dict[str, Any]:
    check_is_fitted(calibrator)
    method = type(calibrator).__name__
    if method not in CLASS_NAMES.values() or getattr(gpcal, method) is not type(calibrator):
        raise TypeError(f"{method} is not one of gpcal's own calibrators. Pickle it instead.")
    parameters = calibrator.get_params(deep=False)
    if parameters["classes"] is not None:
        parameters["classes"] = np.asarray(parameters["classes"]).tolist()
    if isinstance(parameters.get("random_state"), np.random.Generator | np.random.RandomState):
        parameters["random_state"] = calibrator._seed
    columns = calibrator._columns
    return {
        "method": method,
        "parameters": {name: _to_parameter(value) for name, value in parameters.items()},
        "inputs": {
            "classes": _to_parameter(calibrator.classes_.tolist()),
            "class_type": calibrator.classes_.dtype.str,
            "columns": None if columns is None else _to_parameter(columns),
            "n_columns": calibrator.n_features_in_,
            "logits": calibrator._logits,
            "floor": calibrator._floor,
        },
        "learned": {
            key: _to_plain(getattr(calibrator, name)) for key, name in _learned(calibrator).items()
        },
    }


def rebuild(content: dict[str, Any]) -> Calibrator:
    if content["method"] not in CLASS_NAMES.values():
        raise KeyError(content["method"])
    parameters = {
        name: _from_plain(value) if isinstance(value, dict) else value
        for name, value in content["parameters"].items()
    }
    calibrator = getattr(gpcal, content["method"])(**parameters)
    inputs = content["inputs"]
    calibrator.classes_ = np.array(inputs["classes"], dtype=inputs["class_type"])
    calibrator.n_features_in_ = inputs["n_columns"]
    calibrator._columns = columns = inputs["columns"]
    if columns is not None and all(isinstance(name, str) for name in columns):
        calibrator.feature_names_in_ = np.array(columns, dtype=object)
    calibrator._logits, calibrator._floor = inputs["logits"], inputs["floor"]
    for key, name in _learned(calibrator).items():
        setattr(calibrator, name, _from_plain(content["learned"][key]))

    n_classes = len(calibrator.classes_)
    uniform = np.full((1, inputs["n_columns"]), -1.0 if inputs["logits"] else 1 / n_classes)
    with np.errstate(all="ignore"):
        trial = calibrator.predict_proba(uniform)
    if trial.shape != (1, n_classes) or not np.isfinite(trial).all():
        raise ValueError("it predicts no probabilities")
    return calibrator


def _learned(calibrator: Calibrator) -> dict[str, str]:
    return next(names for family, names in LEARNED.items() if isinstance(calibrator, family))


def _to_parameter(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_to_parameter(item) for item in value]
    if isinstance(value, Dormant):
        return _to_plain(value)
    if is_gpflow_object(value):
        return _to_plain(not_saved(type(value).__name__))
    raise ValueError(
        f"{value!r} cannot be saved as JSON. Name classes and columns by strings, numbers or "
        "booleans, and fit again."
    )


def _to_plain(value: Any) -> Any:
    """Arrays become nested lists, with "nan" and "-inf" as text; dataclasses get a "kind"."""
    if isinstance(value, Dormant):
        return {"kind": "gpflow_object", "name": value.name}
    if is_dataclass(value):
        parts = {field.name: _to_plain(getattr(value, field.name)) for field in fields(value)}
        return {"kind": KIND_NAMES[type(value)], **parts}
    if isinstance(value, np.ndarray):
        cells, odd = value.astype(object), ~np.isfinite(value)
        cells[odd] = [str(number) for number in value[odd]]
        return cells.tolist()
    if isinstance(value, list | tuple):
        return [_to_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _from_plain(value: Any) -> Any:
    if isinstance(value, dict):
        parts = {name: _from_plain(part) for name, part in value.items() if name != "kind"}
        return (not_saved if value["kind"] == "gpflow_object" else KINDS[value["kind"]])(**parts)
    if not isinstance(value, list):
        return value
    first = value[0] if value else None
    if isinstance(first, dict) or (isinstance(first, list) and len(first) != len(value[-1])):
        return [_from_plain(item) for item in value]
    return np.array(value, dtype=float)
