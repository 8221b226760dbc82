"""A saved calibrator's JSON: its values, its format version and its checksum.

    format, format_version   "gpcal-calibrator" and 4
    written_by               the version of gpcal
    method, module           the class, and where it is defined
    parameters               its constructor's arguments
    fit                      the `Fit`, packed. Its "form" has the classes and the columns.
    learned                  what `_get_state` returns, which is nothing for a built-in method
    checksum                 SHA-256 of the other keys as compact ASCII JSON, with sorted keys and
                             whole numbers as integers, so that indenting it anew is harmless

Each object among the values names its "kind": an array, a tuple, a dict, a number that is not
finite, or a `Record`.
"""

import hashlib
import json
import math
import os
from dataclasses import fields
from typing import Any

import numpy as np

from gpcal import __version__
from gpcal._utils.files import PathLike, write_atomically
from gpcal._utils.pickles import FORMAT_VERSION
from gpcal._utils.types import Json, Record

LARGEST_TEXT_ARRAY = 2**26  # bytes; a file can declare any width for its strings


class MissingClassError(ValueError):
    """A file names a class that the program has not imported."""


def encode(value: object) -> Any:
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


FORMAT = "gpcal-calibrator"
LARGEST_FILE = 2**30
REMEDY = "Restore the original file, or fit and save again."


def write_file(path: PathLike, description: Json) -> None:
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
    content |= description
    content["checksum"] = _checksum(content)
    compact = json.JSONEncoder(allow_nan=False, separators=(",", ": ")).encode
    lines = (f'"{key}": {compact(value)}' for key, value in content.items())
    with write_atomically(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read_file(name: str) -> Json:
    """Return the content of an intact file, in a format that this version knows."""
    content = _read_json(name)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{name} is not a saved calibrator. Pass a file that save() wrote.")
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{name} has format version {version}, which is newer than the {FORMAT_VERSION} that "
            f"gpcal {__version__} reads. Upgrade gpcal from a newer clone."
        )
    rest = {key: value for key, value in content.items() if key != "checksum"}
    if content.get("checksum") != _checksum(rest):
        raise ValueError(f"{name} was edited or damaged: its checksum does not match. {REMEDY}")
    return content


def _read_json(name: str) -> Any:
    if os.path.getsize(name) > LARGEST_FILE:
        raise ValueError(f"{name} is over 1 GiB, which no saved calibrator is. Check the name.")
    with open(name, "rb") as file:
        text = file.read()
    try:
        return json.loads(text)
    except (RecursionError, ValueError) as error:
        if FORMAT.encode() in text[:100] or not text:
            raise ValueError(f"{name} is truncated or damaged ({error}). {REMEDY}") from None
    return None


def _checksum(content: Json) -> str:
    """Hash the values and not the text, so that indenting or changing line ends does no harm."""
    text = json.dumps(_by_value(content), sort_keys=True, separators=(",", ":"))
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def _by_value(value: object) -> Any:
    """Return whole floats as integers: JSON has one kind of number, and other tools
    write 1.0 as 1.
    """
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, list):
        return [_by_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _by_value(item) for key, item in value.items()}
    return value
