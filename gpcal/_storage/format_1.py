"""The migration from release 0.1.0: its JSON format 1, and the objects in its pickles."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpcal._fits.binary_maps import BetaMap, Polyline, Sigmoid, Steps
from gpcal._utils.types import Json
from gpcal.gp.kernel import Curve, MaternCurve, TabulatedCurve
from gpcal.gp.model import Model
from gpcal.gp.optional_terms import Confusion, Offsets, Slopes, TopConfusion
from gpcal.gp.pickled_objects import PickledObject
from gpcal.gp.posterior import Posterior
from gpcal.gp.quadratic import QuadraticApproximation
from gpcal.gp.stream import Placement, Stream
from gpcal.gp.terms import Scaling, Temperature

# The attribute for each key of "learned".
ATTRIBUTES = {
    "elbo": "elbo_",
    "gpflow_model": "_gpflow_model",
    "histogram": "_histogram",
    "maps": "_maps",
    "n_iter": "n_iter_",
    "n_rows": "_n_rows",
    "posterior": "posterior_",
    "seed": "_seed",
    "stream": "_stream",
    "temperature": "temperature_",
}


def migrate(content: Json) -> Json:
    """Return the content with today's keys. Its values are still for `decode` to read."""
    learned = {
        ATTRIBUTES[key]: {"kind": "arrays", "value": value}
        for key, value in content["learned"].items()
    }
    return content | {"learned": learned}


def decode(data: Any) -> Any:
    """Lists are arrays in what was learned, and stay lists among the parameters and inputs."""
    if not isinstance(data, dict):
        return data
    parts = {name: _with_arrays(part) for name, part in data.items() if name != "kind"}
    return KINDS[data["kind"]](**parts)


def _with_arrays(data: ArrayLike) -> Any:
    if not isinstance(data, list):
        return decode(data)
    first = data[0] if data else None
    if isinstance(first, dict) or (isinstance(first, list) and len(first) != len(data[-1])):
        return [_with_arrays(item) for item in data]
    return np.array(data, dtype=float)


def _curve(low: float, high: float, basis: Any, offset: Any, **rest: Any) -> Curve:
    if np.ndim(offset):  # Only the GPflow engine has a mean function.
        return TabulatedCurve(low, high, basis, offset=offset, **rest)
    return MaternCurve(low, high, len(basis))


def _model(
    curve: Curve, n_classes: int, n_terms: int, first_beta: float, unit: float, **scaling: float
) -> Model:
    optional = (Offsets(), Slopes(), Confusion(), TopConfusion())[: n_terms - 2]
    return Model(n_classes, Scaling(first_beta, **scaling), curve, optional, Temperature(unit))


def _posterior(root: Any, hedge: float, **rest: Any) -> Posterior:
    return Posterior(cholesky=root, mixture_weight=hedge, **rest)


def _stream(layout: Placement, summary: Any, summarised: float, **rest: Any) -> Stream:
    return Stream(placement=layout, approximation=summary, past_weight=summarised, **rest)


# For each kind of object, a function from its fields in 0.1.0 to the object of today.
KINDS: dict[str, Callable[..., Any]] = {
    "arrays": lambda value: value,
    "beta": BetaMap,
    "curve": _curve,
    "gpflow_object": lambda name: PickledObject(name),
    "layout": Placement,
    "model": _model,
    "polyline": Polyline,
    "posterior": _posterior,
    "sigmoid": Sigmoid,
    "steps": Steps,
    "stream": _stream,
    "summary": QuadraticApproximation,
}
