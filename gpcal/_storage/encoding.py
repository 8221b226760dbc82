"""Values as JSON data, and back. Each object in that data names its "kind"."""

import math
from dataclasses import fields
from typing import Any

import numpy as np

from gpcal._utils.types import Record

LARGEST_TEXT_ARRAY = 2**26  # bytes; a file can declare any width for its strings


class MissingClassError(ValueError):
    """A file names a class that the program has not imported."""


def encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"kind": "number", "value": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"kind": "tuple", "items": encode(list(value))}
    if isinstance(value, dict):
        return {"kind": "dict", "items": encode([list(pair) for pair in value.items()])}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufUO":
        layout = {"dtype": value.dtype.str, "shape": list(value.shape)}
        return {"kind": "array", **layout, "items": encode(value.ravel().tolist())}
    if isinstance(value, Record):
        parts = {name: encode(getattr(value, name)) for name in _saved_fields(type(value))}
        return {"kind": type(value).__name__, **parts}
    raise ValueError(
        f"{value!r:.80} cannot be saved as JSON. Name classes and columns by strings, numbers or "
        "booleans, and keep what a calibrator learns in numbers and arrays; or use pickle."
    )


def decode(data: Any) -> Any:
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    match data["kind"]:
        case "number":
            return float(data["value"])
        case "tuple":
            return tuple(decode(data["items"]))
        case "dict":
            return dict(decode(data["items"]))
        case "array":
            return to_array(decode(data["items"]), data["dtype"]).reshape(data["shape"])
        case kind if kind in Record.kinds:
            record = Record.kinds[kind]
            names = [name for name in _saved_fields(record) if name in data]
            return record(**{name: decode(data[name]) for name in names})
    raise MissingClassError(f"holds a {data['kind']!r}. Import the module that defines it first.")


def to_array(items: list[Any], declared_type: str) -> np.ndarray:
    dtype = np.dtype(declared_type)
    if dtype.kind in "SUV" and dtype.itemsize * len(items) > LARGEST_TEXT_ARRAY:
        raise ValueError(f"it declares {len(items)} values of {dtype.itemsize:,} bytes each")
    return np.array(items, dtype)


def _saved_fields(record: Any) -> list[str]:
    return [field.name for field in fields(record) if field.metadata.get("saved", True)]
