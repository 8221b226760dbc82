"""Tensors that turn the NumPy operations applied to them into the nodes of an ONNX graph."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gpcal._utils.extras import require

onnx = require("onnx", "onnx")

DOUBLE, INT64 = onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64
OPERATORS = {
    "absolute": "Abs",
    "add": "Add",
    "divide": "Div",
    "greater": "Greater",
    "invert": "Not",
    "less": "Less",
    "log": "Log",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tanh": "Tanh",
}
REDUCTIONS = {"maximum": "ReduceMax", "minimum": "ReduceMin"}


class Graph:
    """Nodes and constants."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        names = [(x if isinstance(x, Tensor) else self.constant(x)).name for x in inputs]
        output = Tensor(self, f"{operator}_{len(self.nodes)}")
        self.nodes.append(onnx.helper.make_node(operator, names, [output.name], **attributes))
        return output

    def constant(self, value: Any, dtype: Any = np.float64) -> "Tensor":
        name = f"constant_{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(np.array(value, dtype), name))
        return Tensor(self, name)


class Tensor(NDArrayOperatorsMixin):
    """A value in a `Graph`. It never changes, so an operation with `out=` returns a new one."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.add_node(operator, self, *others, **attributes)

    def constant(self, value: Any) -> "Tensor":
        return self.graph.constant(value)

    def __len__(self) -> int:
        """The number of classes, which run along the first axis of scores and features."""
        return self.graph.n_classes

    def __bool__(self) -> bool:
        raise _unsupported("A branch on the scores")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "Tensor":
        name, axis = ufunc.__name__, [options.get("axis", 0)]
        if method == "reduce" and name == "add":
            axes = self.graph.constant(axis, np.int64)
            return self.apply("ReduceSum", axes, keepdims=options.get("keepdims", False))
        if method == "reduce" and name in REDUCTIONS:
            return self.apply(REDUCTIONS[name], axes=axis, keepdims=options.get("keepdims", False))
        if method == "__call__" and name in OPERATORS:
            return self.graph.add_node(OPERATORS[name], *inputs)
        if name == "exp":  # The bound keeps the result a normal number in every runtime.
            return self.apply("Max", -700).apply("Exp")
        if name == "trunc":
            return self.astype(np.intp).astype(float)
        raise _unsupported(f"numpy.{name}")

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> "Tensor":
        if function is not np.where:
            raise _unsupported(f"numpy.{function.__name__}")
        return self.graph.add_node("Where", *inputs)

    def astype(self, dtype: Any) -> "Tensor":
        return self.apply("Cast", to=INT64 if np.issubdtype(dtype, np.integer) else DOUBLE)

    def clip(self, low: float, high: float) -> "Tensor":
        return self.apply("Max", low).apply("Min", high)

    def take(self, indices: "Tensor", axis: int) -> "Tensor":
        return self.apply("Gather", indices, axis=axis)

    def max(self, axis: int) -> Any:
        return self.__array_ufunc__(np.maximum, "reduce", axis=axis)

    def min(self, axis: int) -> Any:
        return self.__array_ufunc__(np.minimum, "reduce", axis=axis)

    def sum(self, axis: int) -> Any:
        return self.__array_ufunc__(np.add, "reduce", axis=axis)

    def mean(self, axis: int) -> Any:
        return self.apply("ReduceMean", axes=[axis], keepdims=False)


def _unsupported(operation: str) -> ValueError:
    return ValueError(f"{operation} cannot be exported. Serve the JSON file with gpcal.load.")
