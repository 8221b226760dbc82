"""Common array types, and the base of the dataclasses that a stored calibrator may hold."""

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]


class Record:
    """A subclass is a dataclass, and its name and the names of its fields are in the file format.

    A field with `metadata={"saved": False}` is neither written to a file nor read from one.
    """

    kinds: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        Record.kinds[cls.__name__] = cls

    def __getstate__(self: Any) -> dict[str, Any]:
        """Only the fields, and nothing that was cached from them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
