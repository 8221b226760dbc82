"""GPflow objects as bytes, so that a calibrator which holds one opens without TensorFlow."""

import pickle
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from gpcal._utils.types import Record


@dataclass(frozen=True)
class PickledObject(Record):
    """A serialised GPflow object. A JSON file keeps only the name of its class."""

    name: str
    pickled: bytes = field(default=b"", repr=False, metadata={"saved": False})


def is_gpflow_object(value: object) -> bool:
    return any(kind.__module__.startswith("gpflow.") for kind in type(value).__mro__)


def serialise(value: object) -> Any:
    """Return a `PickledObject` for a GPflow object; anything else is returned as it is."""
    if not is_gpflow_object(value):
        return value
    # cloudpickle, which GPflow brings along, also handles classes defined in a notebook.
    clean = import_module("gpflow").utilities.deepcopy(value)
    return PickledObject(type(value).__name__, import_module("cloudpickle").dumps(clean))


def deserialise(value: object) -> Any:
    """Return a copy of the object in a `PickledObject`; anything else is returned as it is."""
    if not isinstance(value, PickledObject):
        return value
    if not value.pickled:
        raise ValueError(
            f"This calibrator came from a JSON file, which holds its fitted curve but not its "
            f"GPflow {value.name}. Fit a new one, or use pickle to keep GPflow objects."
        )
    import_module("gpcal.gpflow")  # It starts TensorFlow safely.
    return pickle.loads(value.pickled)
