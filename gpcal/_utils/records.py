"""The base of the dataclasses that a saved calibrator may hold."""

from typing import Any, ClassVar


class Record:
    """A subclass is a dataclass, and its name and the names of its fields are in the file format.

    A field with `metadata={"saved": False}` is neither written to a file nor read from one.
    """

    kinds: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        Record.kinds[cls.__name__] = cls
