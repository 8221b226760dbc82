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


def not_saved(name: str) -> Dormant:
    """What a JSON file keeps of a GPflow object: only the fact that there was one."""
    return Dormant(name, b"")


def is_gpflow_object(value: Any) -> bool:
    return any(kind.__module__.startswith("gpflow.") for kind in type(value).__mro__)


def put_to_sleep(value: Any) -> Any:
    """A `Dormant` for a GPflow object; anything else is returned as it is."""
    if not is_gpflow_object(value):
        return value
    # cloudpickle, which GPflow brings along, also handles classes defined in a notebook.
    clean = import_module("gpflow").utilities.deepcopy(value)
    return Dormant(type(value).__name__, import_module("cloudpickle").dumps(clean))


def wake(value: Any) -> Any:
    if not isinstance(value, Dormant):
        return value
    if not value.pickled:
        raise ValueError(
            f"This calibrator came from a JSON file, which holds its fitted curve but not its "
            f"GPflow {value.name}. Fit a new one, or use pickle to keep GPflow objects."
        )
    import_module("gpcal.gpflow")
    return pickle.loads(value.pickled)
