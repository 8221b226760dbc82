"""The envelope of a saved calibrator: its format version and its checksum."""

import hashlib
import json
import os
from typing import Any

from gpcal import __version__
from gpcal._utils.files import PathLike, write_atomically
from gpcal._utils.pickles import FORMAT_VERSION

FORMAT = "gpcal-calibrator"
LARGEST_FILE = 2**30
REMEDY = "Restore the original file, or fit and save again."


def write_file(path: PathLike, description: dict[str, Any]) -> None:
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
    content |= description
    content["checksum"] = _checksum(content)
    compact = json.JSONEncoder(allow_nan=False, separators=(",", ": ")).encode
    lines = (f'"{key}": {compact(value)}' for key, value in content.items())
    with write_atomically(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read_file(name: str) -> dict[str, Any]:
    """The content of an intact file, in a format that this version knows."""
    content = _read_json(name)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{name} is not a saved calibrator. Pass a file that save() wrote.")
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{name} has format version {version}, which is newer than the {FORMAT_VERSION} that "
            f"gpcal {__version__} reads. Upgrade gpcal from a newer clone."
        )
    if content.pop("checksum", None) != _checksum(content):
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


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, not the text, so that indenting or changing line ends does no harm."""
    text = json.dumps(_by_value(content), sort_keys=True, separators=(",", ":"))
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def _by_value(value: Any) -> Any:
    """Whole floats as integers: JSON has one kind of number, and other tools write 1.0 as 1."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, list):
        return [_by_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _by_value(item) for key, item in value.items()}
    return value
