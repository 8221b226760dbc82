"""A fitted calibrator as plain data, and back. Nothing here knows a particular calibrator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpcal._numerics.scores import Reading
from gpcal._persistence.encoding import encode, to_array
from gpcal._utils.types import Floats


def describe(calibrator: Any) -> dict[str, Any]:
    kind = type(calibrator)
    stated_prior = None if calibrator._prior_ratio is None else calibrator.class_prior_
    summary = calibrator._summary and calibrator._summary.blurred()
    return {
        "method": kind.__qualname__,
        "module": "gpcal" if kind.__module__.startswith("gpcal.") else kind.__module__,
        "parameters": _each(encode, calibrator._get_saved_parameters()),
        "inputs": {
            "classes": encode(calibrator.classes_.tolist()),
            "class_type": calibrator.classes_.dtype.str,
            "columns": encode(calibrator._columns),
            "n_columns": calibrator.n_features_in_,
            "logits": calibrator._logits,
            "score_name": calibrator._score_name,
            "scale": calibrator._file_scale,
            **calibrator._reading._asdict(),
        },
        "class_shares": _each(encode, {"summary": summary, "prior": stated_prior}),
        "learned": _each(encode, calibrator._get_state()),
    }


def rebuild(kind: Any, content: dict[str, Any], decode: Callable[[Any], Any]) -> Any:
    """The calibrator of class `kind` that `content` describes; `decode` reads its values."""
    calibrator, inputs = kind(**_each(decode, content["parameters"])), content["inputs"]
    calibrator.classes_ = to_array(inputs["classes"], inputs["class_type"])
    if inputs["n_columns"] not in (1, len(calibrator.classes_)):
        raise ValueError(f"it declares {inputs['n_columns']} columns")
    calibrator.n_features_in_ = inputs["n_columns"]
    calibrator._columns = columns = decode(inputs["columns"])
    if columns is not None and all(isinstance(name, str) for name in columns):
        calibrator.feature_names_in_ = np.array(columns, dtype=object)
    calibrator._logits = inputs["logits"]
    calibrator._score_name, calibrator._file_scale = inputs.get("score_name"), inputs.get("scale")
    calibrator._reading = Reading(**{key: inputs[key] for key in Reading._fields if key in inputs})
    if (shares := _each(decode, content.get("class_shares", {}))).get("summary"):
        calibrator._assume(**shares)
    calibrator._set_state(_each(decode, content["learned"]))
    return calibrator


def trial_predictions(calibrator: Any) -> Floats:
    """Its probabilities for a few fixed rows, which show whether its state is complete."""
    rows = np.random.default_rng(0).dirichlet(np.ones(len(calibrator.classes_)), size=3)
    rows = rows[:, -calibrator.n_features_in_ :]
    with np.errstate(all="ignore"):
        return calibrator._on_rows(common=True).predict_proba(
            np.log(rows) if calibrator._logits else rows
        )


def _each(convert: Callable[[Any], Any], values: dict[str, Any]) -> dict[str, Any]:
    return {name: convert(value) for name, value in values.items()}
