"""Common array types, and the base of the dataclasses that a stored calibrator may hold."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]  # of a type that the user chose, as labels and columns of features are
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Precision = type[np.floating[Any]]
RowIndex = slice | Integers | Flags

# An export runs NumPy code on tensors that record it. That code may treat them as arrays.
Traced = NDArray[Any]

Arguments = dict[str, Any]  # the keyword arguments of a call
Attributes = dict[str, Any]  # of an object, as a pickle holds them
Json = dict[str, Any]  # an object, as the module json reads and writes it

Label = str | float | np.generic
IgnoreIndex = Label | Collection[Label] | None
RandomState = int | np.random.Generator | np.random.RandomState | None


class DataFrameLike(Protocol):
    """A table of pandas, Polars or Arrow."""

    @property
    def columns(self) -> Iterable[Any]: ...

    def __getitem__(self, name: str, /) -> ArrayLike: ...


TableLike = DataFrameLike | Mapping[str, ArrayLike] | ArrayLike


class Record:
    """A subclass is a dataclass, and its name and the names of its fields are in the file format.

    A field with `metadata={"saved": False}` is neither written to a file nor read from one.
    """

    kinds: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Record.kinds[cls.__name__] = cls

    def __getstate__(self: Any) -> dict[str, Any]:
        """Return the fields, and nothing that was cached from them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
