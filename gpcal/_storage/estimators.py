"""A fitted calibrator as plain data, and back. Nothing here knows a particular one."""

import json
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from gpcal._fits.fit import BayesianFit, Fit
from gpcal._registry import find_class
from gpcal._storage.file import MissingClassError, decode, encode, write_file
from gpcal._utils.files import PathLike
from gpcal._utils.pickles import FORMAT_VERSION
from gpcal._utils.types import Floats, Json
from gpcal.gp.pickled_objects import PickledObject, is_gpflow_object

INNER = "calibrator"  # the kind of a calibrator that is part of something else


@runtime_checkable
class Storable(Protocol):
    """What storage needs of a calibrator."""

    def get_params(self, deep: bool) -> dict[str, object]: ...

    def _get_state(self) -> dict[str, object]: ...

    def _set_state(self, state: dict[str, object]) -> None: ...


def save(calibrator: Storable, fit: Fit, path: PathLike) -> None:
    """Write the file, unless the calibrator read from it would predict differently."""
    content, expected = describe(calibrator, fit), trial_predictions(fit)
    incomplete = ValueError(
        f"{type(calibrator).__name__} would predict differently after loading, so it was not "
        "saved. Keep all that it learns in attributes whose names end in an underscore, or "
        "override _get_state and _set_state."
    )
    try:
        restored = trial_predictions(_rebuild(type(calibrator), content, FORMAT_VERSION).fit_)
    except (AttributeError, LookupError, TypeError) as error:
        raise incomplete from error
    if not np.allclose(restored, expected, rtol=1e-9, atol=1e-12):
        raise incomplete
    write_file(path, content)


def describe(calibrator: Storable, fit: Fit) -> Json:
    kind, parameters = type(calibrator), calibrator.get_params(deep=False)
    if parameters.get("classes") is not None:
        parameters["classes"] = np.asarray(parameters["classes"]).tolist()
    return {
        "method": kind.__qualname__,
        "module": "gpcal" if kind.__module__.startswith("gpcal.") else kind.__module__,
        "parameters": _each(lambda value: encode(_plain_parameter(value, fit)), parameters),
        "fit": encode(fit.packed()),
        "learned": _each(encode_part, calibrator._get_state()),
    }


def rebuild(content: Json, version: int) -> Any:
    """Return the calibrator that `describe` gave this content, in any release."""
    module, method = content.get("module", "gpcal"), content["method"]
    if (kind := find_class(module, method)) is None:
        raise MissingClassError(
            f"holds a {method!r} from the module {module!r}, and loading imports nothing. Import "
            "that class first; on the command line, pass --import MODULE."
        )
    return _rebuild(kind, content, version)


def encode_part(value: object) -> object:
    """Encode a value that may be a calibrator, or a list of them."""
    if isinstance(value, list):
        return list(map(encode_part, value))
    if isinstance(value, Storable):
        return {"kind": INNER, **describe(value, value.fit_)}  # type: ignore[attr-defined]
    return encode(value)


def trial_predictions(fit: Fit) -> Floats:
    """Predict a few fixed rows, which show whether the fit is complete."""
    form = fit.form
    rows = np.random.default_rng(0).dirichlet(np.ones(len(form.classes)), 3)[:, -form.n_columns :]
    with np.errstate(all="ignore"):
        return fit.without_features().predict_proba(np.log(rows) if form.logits else rows)


def unshipped_state(fit: BayesianFit) -> str | None:
    """Return as JSON what a saved file leaves out and updates can use, if there is any."""
    return json.dumps(encode(state)) if (state := fit.unshipped()) else None


def with_unshipped_state(fit: BayesianFit, text: str | None) -> BayesianFit:
    return fit if text is None else fit.with_unshipped(decode(json.loads(text)))


def _rebuild(kind: type, content: Json, version: int) -> Any:
    def decode_part(data: Any) -> Any:
        if isinstance(data, list):
            return list(map(decode_part, data))
        is_inner = isinstance(data, dict) and data["kind"] == INNER
        return rebuild(data, version) if is_inner else decode(data)

    if version < FORMAT_VERSION:
        from gpcal._storage.format_3 import read_content  # which imports every kind of fit

        parameters, fit, state = read_content(kind, content, version, decode_part)
    else:
        parameters, state = (_each(decode_part, content[key]) for key in ("parameters", "learned"))
        fit = decode(content["fit"])
    calibrator = kind(**parameters)
    calibrator.fit_ = fit
    calibrator.fit_ = calibrator.fit_.unpacked()  # Its checks include the parameters, by now.
    calibrator._set_state(state)
    return calibrator


def _plain_parameter(value: object, fit: Fit) -> object:
    if is_gpflow_object(value):
        return PickledObject(type(value).__name__)
    is_generator = isinstance(value, np.random.Generator | np.random.RandomState)
    return fit.random_seed if is_generator and isinstance(fit, BayesianFit) else value


def _each(convert: Callable[[Any], object], values: Json) -> Json:
    return {name: convert(value) for name, value in values.items()}
