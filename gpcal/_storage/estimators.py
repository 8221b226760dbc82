"""Save and load a fitted calibrator as plain data. Nothing here knows a particular one."""

import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpcal._decisions.monitor import CalibrationMonitor
from gpcal._numerics.checked_scores import ScoreBounds
from gpcal._registry import find_class
from gpcal._storage.file import (
    REMEDY,
    MissingClassError,
    decode,
    encode,
    read_file,
    to_array,
    write_file,
)
from gpcal._utils.files import PathLike
from gpcal._utils.pickles import FORMAT_VERSION
from gpcal._utils.types import Floats
from gpcal.base import Calibrator

INNER = "calibrator"  # the kind of one that is part of another


def load(path: PathLike) -> Any:
    """Read a calibrator that `save` wrote. It runs no code from the file and needs no TensorFlow.

    Parameters
    ----------
    path : str or path
        The JSON file. If it holds a calibrator of your own, import that class first.

    Returns
    -------
    Calibrator or CalibrationMonitor
        What was saved.

    Raises
    ------
    ValueError
        If the file is incomplete, edited or of a newer format, or its class is not imported.
    """
    name = os.fspath(path)
    content = read_file(name)
    try:
        is_monitor = content["method"] == CalibrationMonitor.__name__
        calibrator = (
            _rebuild_any_format(content) if not is_monitor else _decode_part(content["calibrator"])
        )
        loaded = _rebuild_monitor(content, calibrator) if is_monitor else calibrator
        if not np.isfinite(trial_predictions(calibrator)).all():
            raise ValueError("it predicts no probabilities")
    except MissingClassError as error:
        raise ValueError(f"{name} {error}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{name} holds an inconsistent calibrator ({error!r}). {REMEDY}") from None
    return loaded


def save_monitor(monitor: CalibrationMonitor, path: PathLike) -> None:
    state = {name: getattr(monitor, name) for name in monitor._private_state}
    state["_history"] = monitor._history.without_single_rows()
    description = {"method": CalibrationMonitor.__name__, "alpha": monitor.alpha}
    parts = {"calibrator": _encode_part(monitor.calibrator), "learned": _each(encode, state)}
    write_file(path, description | parts)


def _rebuild_monitor(content: dict[str, Any], calibrator: Calibrator) -> CalibrationMonitor:
    monitor = CalibrationMonitor(calibrator, content["alpha"])
    monitor._restore(_each(decode, content["learned"]))
    return monitor


def _rebuild_any_format(content: dict[str, Any]) -> Any:
    module, method = content.get("module", "gpcal"), content["method"]
    if (kind := find_class(module, method)) is None:
        raise MissingClassError(
            f"holds a {method!r} from the module {module!r}, and loading imports nothing. Import "
            "that class first; on the command line, pass --import MODULE."
        )
    if content["format_version"] == 1:
        from gpcal._storage import format_1  # which imports every calibrator of that format

        return rebuild(kind, format_1.migrate(content), format_1.decode)
    if content["format_version"] == 2:
        from gpcal._storage import format_2

        return rebuild(kind, content, decode, format_2.migrate)
    return rebuild(kind, content, _decode_part)


def save(calibrator: Calibrator, path: PathLike) -> None:
    """Write the file, unless the calibrator read from it would predict differently."""
    check_is_fitted(calibrator)
    description, expected = describe(calibrator), trial_predictions(calibrator)
    incomplete = ValueError(
        f"{type(calibrator).__name__} would predict differently after loading, so it was not "
        "saved. Keep all that it learns in attributes whose names end in an underscore, or "
        "override _get_state and _set_state."
    )
    try:
        restored = trial_predictions(rebuild(type(calibrator), description, _decode_part))
    except (AttributeError, LookupError, TypeError) as error:
        raise incomplete from error
    if not np.allclose(restored, expected, rtol=1e-9, atol=1e-12):
        raise incomplete
    write_file(path, description)


def unshipped_state(calibrator: Calibrator) -> str | None:
    """Return as JSON what a saved file leaves out and updates can use, if there is any."""
    return json.dumps(encode(state)) if (state := calibrator._get_unshipped_state()) else None


def restore_unshipped(calibrator: Calibrator, text: str | None) -> None:
    if text is not None:
        calibrator._set_unshipped_state(decode(json.loads(text)))


def describe(calibrator: Calibrator) -> dict[str, Any]:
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
            "label": calibrator._file_label,
            "event": calibrator._file_event,
            **calibrator._bounds._asdict(),
        },
        "class_shares": _each(encode, {"summary": summary, "prior": stated_prior}),
        "learned": _each(_encode_part, calibrator._get_state()),
    }


def rebuild(
    kind: Any,
    content: dict[str, Any],
    decode: Callable[[Any], Any],
    migrate: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> Any:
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
    calibrator._file_label, calibrator._file_event = inputs.get("label"), inputs.get("event")
    calibrator._bounds = ScoreBounds(
        **{key: inputs[key] for key in ScoreBounds._fields if key in inputs}
    )
    if (shares := _each(decode, content.get("class_shares", {}))).get("summary"):
        calibrator._set_class_prior(**shares)
    calibrator._set_state(migrate(_each(decode, content["learned"])))
    return calibrator


def trial_predictions(calibrator: Calibrator) -> Floats:
    """Its probabilities for a few fixed rows, which show whether its state is complete."""
    rows = np.random.default_rng(0).dirichlet(np.ones(len(calibrator.classes_)), size=3)
    rows = rows[:, -calibrator.n_features_in_ :]
    with np.errstate(all="ignore"):
        return calibrator._on_rows(common=True).predict_proba(
            np.log(rows) if calibrator._logits else rows
        )


def _encode_part(value: Any) -> Any:
    """A calibrator may have learned others."""
    if isinstance(value, list):
        return list(map(_encode_part, value))
    return {"kind": INNER, **describe(value)} if isinstance(value, Calibrator) else encode(value)


def _decode_part(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(_decode_part, data))
    if isinstance(data, dict) and data["kind"] == INNER:
        return _rebuild_any_format(data | {"format_version": FORMAT_VERSION})
    return decode(data)


def _each(convert: Callable[[Any], Any], values: dict[str, Any]) -> dict[str, Any]:
    return {name: convert(value) for name, value in values.items()}
