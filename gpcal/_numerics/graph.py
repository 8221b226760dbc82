"""Tensors that record the NumPy operations applied to them, as the steps of a graph."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from gpcal._utils.types import Arguments, Traced

REDUCTIONS = {"add": "sum", "maximum": "max", "minimum": "min"}
NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}


class Step(NamedTuple):
    name: str  # of its result
    operation: str  # NumPy's or SciPy's name for it, or "constant", "integers" or "levels"
    inputs: list[str]
    options: Arguments


class Graph:
    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self.steps: list[Step] = []

    def add(self, operation: str, *inputs: object, **options: object) -> Traced:
        names = [self.name_of(x) for x in inputs]
        self.steps.append(Step(f"v{len(self.steps)}", operation, names, options))
        return self.named(self.steps[-1].name)

    def named(self, name: str) -> Traced:
        """Return an input, or the result of a step."""
        return cast(Traced, Tensor(self, name))

    def constant(self, value: object) -> Traced:
        return self.add("constant", value=np.array(value, np.float64))

    def name_of(self, value: object) -> str:
        """Return the name of a tensor, or record anything else as a constant."""
        return value.name if isinstance(value, Tensor) else self.name_of(self.constant(value))

    def steps_to(self, *results: Traced) -> list[Step]:
        """Return the steps that the results need, in their order."""
        needed = set(map(self.name_of, results))
        for step in reversed(self.steps):
            if step.name in needed:
                needed.update(step.inputs)
        return [step for step in self.steps if step.name in needed]


class Tensor(NDArrayOperatorsMixin):
    """A value in a `Graph`. It never changes, so an operation with `out=` returns a new one."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name, self.constant = graph, name, graph.constant

    def __len__(self) -> int:
        """Return the number of classes, which run along the first axis of scores and features."""
        return self.graph.n_classes

    def __bool__(self) -> bool:
        raise unsupported("A branch on the scores")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Traced:
        name = ufunc.__name__
        if method == "reduce":
            operation = REDUCTIONS.get(name, f"{name}.reduce")
            return self._reduce(operation, options.get("axis", 0), options.get("keepdims", False))
        if method == "__call__" and name in NEUTRAL:  # Adding 0 would cost a pass over the scores.
            for kept, other in [inputs, inputs[::-1]][: 1 + (name in ("add", "multiply"))]:
                if isinstance(other, int | float) and other == NEUTRAL[name]:
                    return kept
        if name == "exp":  # The bound keeps the result a normal number in every runtime.
            return self.graph.add(name, self.graph.add("maximum", self, -700))
        return self.graph.add(name if method == "__call__" else f"{name}.{method}", *inputs)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        inputs: Sequence[object],
        options: Arguments,
    ) -> Traced:
        if function not in (np.argsort, np.take_along_axis, np.where):
            raise unsupported(f"numpy.{function.__name__}")
        return self.graph.add(function.__name__, *inputs, **options)

    def astype(self, dtype: DTypeLike) -> Traced:
        return (
            self.graph.add("integers", self)
            if np.issubdtype(dtype, np.integer)
            else cast(Traced, self)
        )

    def clip(self, low: float, high: float) -> Traced:
        return self.graph.add("minimum", self.graph.add("maximum", self, low), high)

    def take(self, indices: Traced, axis: int) -> Traced:
        return self.graph.add("take", self, indices, axis=axis)

    def reshape(self, *shape: int) -> Traced:
        return self.graph.add("reshape", self, shape=shape)

    def max(self, axis: int) -> Traced:
        return self._reduce("max", axis)

    def min(self, axis: int) -> Traced:
        return self._reduce("min", axis)

    def sum(self, axis: int) -> Traced:
        return self._reduce("sum", axis)

    def mean(self, axis: int) -> Traced:
        return self._reduce("mean", axis)

    def _reduce(self, operation: str, axis: int, keepdims: bool = False) -> Traced:
        return self.graph.add(operation, self, axis=axis, keepdims=keepdims)


def unsupported(operation: str) -> ValueError:
    return ValueError(f"{operation} cannot be exported. Serve the JSON file with gpcal.load.")


def constant_like(values: Traced) -> Callable[[ArrayLike], Traced]:
    """Return the function that turns numbers into an array, or into a tensor beside `values`."""
    return getattr(values, "constant", np.asarray)
