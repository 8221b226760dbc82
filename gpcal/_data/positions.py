"""Scores of any rank as rows: one for each position, such as a pixel or a token."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import to_numpy
from gpcal._utils.types import Array, Integers


class Positions(NamedTuple):
    """Where rows lie in an array. Beside the class axis, its first axis runs over the examples."""

    shape: tuple[int, ...]  # without the class axis
    axis: int = 1  # the class axis
    kept: Integers | None = None  # the flat numbers of the positions that are rows, if not all

    @classmethod
    def of(cls, shape: tuple[int, ...], class_axis: int) -> "Positions":
        axis = find_class_axis(len(shape), class_axis)
        return cls(shape if len(shape) < 2 else shape[:axis] + shape[axis + 1 :], axis)

    @property
    def is_dense(self) -> bool:
        return len(self.shape) > 1

    def rows(self, array: Any) -> Array:
        """Return the (n, K) rows of an array with a class axis.

        Only these leave a tensor's device.
        """
        if self.kept is None or len(array.shape) == 1:
            values = to_numpy(array, "X")
            values = values[:, None] if values.ndim == 1 else np.moveaxis(values, self.axis, -1)
            values = values.reshape(math.prod(self.shape), values.shape[-1])
            return values if self.kept is None else values[self.kept]
        index = np.unravel_index(self.kept, self.shape)
        values = to_numpy(array[*index[: self.axis], :, *index[self.axis :]], "X")
        return values.T if self.axis == 0 else values

    def restore(self, rows: Array) -> Array:
        """Return (n, K) rows in the shape of the array."""
        if self.axis == 1 and not self.is_dense:
            return rows
        return np.moveaxis(rows.reshape(*self.shape, -1), -1, self.axis)

    def numbers(self) -> Integers:
        return np.arange(math.prod(self.shape)) if self.kept is None else self.kept

    def owners(self) -> Integers:
        """Return each row's place along the first axis."""
        return self.numbers() // math.prod(self.shape[1:])

    def examples(self) -> Integers | None:
        """Return the image or text of each row, if the scores are dense."""
        return self.owners() if self.is_dense else None

    def aligned(self, given: Any, name: str) -> Any:
        """Return a value for each row, from one for each position or for each example."""
        if given is None or (self.kept is None and not self.is_dense):
            return given
        values = to_numpy(given, name)
        if values.shape == self.shape:
            return values.ravel()[self.numbers()]
        if values.shape != self.shape[:1]:
            raise ValueError(
                f"{name} has shape {values.shape}. Pass one value for each of the "
                f"{self.shape[0]} examples, or for each position: shape {self.shape}."
            )
        return values[self.owners()]

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Make an error name a row by its place in the caller's array."""
        try:
            yield
        except ValueError as error:
            self.explain(error)
            raise

    def explain(self, error: ValueError) -> None:
        if self.kept is not None or self.is_dense:
            error.args = (re.sub(r"\b([Rr])ow (\d+)", self._place, str(error), count=1),)

    def _place(self, row: re.Match[str]) -> str:
        place = np.unravel_index(self.numbers()[int(row[2])], self.shape)
        if not self.is_dense:
            return f"{row[1]}ow {place[0]}"
        return f"{'P' if row[1] == 'R' else 'p'}osition {tuple(map(int, place))}"


def find_class_axis(n_axes: int, class_axis: int) -> int:
    """Return the axis, counted from 0. Two axes are rows and classes, unless `class_axis` is 0."""
    if type(class_axis) is not int and (
        isinstance(class_axis, bool) or not isinstance(class_axis, Integral)
    ):
        raise ValueError(f"class_axis must be an integer, such as 1 or -1, not {class_axis!r}.")
    axis = int(class_axis)
    if n_axes <= 2:
        return 0 if axis in (0, -2) else 1
    if not -n_axes <= axis < n_axes:
        raise ValueError(
            f"class_axis is {axis}, but the scores have {n_axes} axes. Choose one from 0 to "
            f"{n_axes - 1}."
        )
    return axis % n_axes


def with_shape(data: ArrayLike, name: str) -> Any:
    """Return an array, frame or tensor as it is, and anything else as an array."""
    return data if hasattr(data, "shape") else to_numpy(data, name)


def flatten_scores(X: ArrayLike, class_axis: int, name: str = "X") -> tuple[Any, Positions]:
    """Return rows of scores, and where they lie. Scores that are rows already stay as they are."""
    if type(X) is np.ndarray and X.ndim == 2 and type(class_axis) is int and class_axis == -1:
        return X, Positions((len(X),))
    X = with_shape(X, name)
    positions = Positions.of(tuple(X.shape), class_axis)
    is_rows = positions.axis == 1 and not positions.is_dense
    return X if is_rows or not X.shape else positions.rows(X), positions
