"""A small builder of ONNX graphs."""

from typing import Any

import numpy as np

from gpcal._utils.extras import require

onnx = require("onnx", "onnx")


class Graph:
    """Nodes and constants. Calling it with an operator's name adds a node."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> "Value":
        names = [x.name if isinstance(x, Value) else self._constant(x) for x in inputs]
        output = Value(self, f"{operator}_{len(self.nodes)}")
        self.nodes.append(onnx.helper.make_node(operator, names, [output.name], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        """Numbers and arrays are float64; lists are indices or axes."""
        name = f"constant_{len(self.constants)}"
        array = np.array(value, np.int64 if isinstance(value, list) else np.float64)
        self.constants.append(onnx.numpy_helper.from_array(array, name))
        return name


class Value:
    """A tensor of a `Graph`, with the arithmetic that lets formulas read as formulas."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def to(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph(operator, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.to("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.to("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.to("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.to("Div", other)

    def max(self) -> "Value":
        return self.to("ReduceMax", axes=[-1])

    def sum(self) -> "Value":
        return self.to("ReduceSum", [-1])

    def clip(self, low: float, high: float) -> "Value":
        return self.to("Max", low).to("Min", high)

    def softmax(self) -> "Value":
        mass = (self - self.max()).to("Max", -700).to("Exp")
        return mass / mass.sum()
