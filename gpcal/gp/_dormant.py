"""GPflow objects held as bytes, so that a calibrator unpickles without TensorFlow."""

import pickle
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Dormant:
    """A pickled GPflow object; `wake` brings back a copy."""

    name: str
    pickled: bytes = field(repr=False)


def put_to_sleep(value: Any) -> Any:
    """A `Dormant` for a GPflow object; anything else is returned as it is."""
    if not any(kind.__module__.startswith("gpflow.") for kind in type(value).__mro__):
        return value
    # cloudpickle, which GPflow brings along, also handles classes defined in a notebook.
    clean = import_module("gpflow").utilities.deepcopy(value)
    return Dormant(type(value).__name__, import_module("cloudpickle").dumps(clean))


def wake(value: Any) -> Any:
    if not isinstance(value, Dormant):
        return value
    import_module("gpcal.gpflow")
    return pickle.loads(value.pickled)
