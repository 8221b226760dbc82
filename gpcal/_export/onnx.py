"""The graph as an ONNX model, which computes in float64 as Python does."""

import json
from typing import Any

import numpy as np

from gpcal import __version__
from gpcal._data.arguments import check_choice
from gpcal._data.levels import places_of
from gpcal._export.tracing import facts, feature_inputs, trace
from gpcal._numerics.graph import Step, unsupported
from gpcal._utils.messages import require
from gpcal.base import Calibrator

onnx = require("onnx", "onnx")

OPSET, ML_OPSET, IR_VERSION = 17, 2, 8
DOUBLE, INT64 = onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64
PRECISIONS = {"float32": onnx.TensorProto.FLOAT, "float64": DOUBLE}
OPERATORS = {
    "absolute": "Abs",
    "add": "Add",
    "divide": "Div",
    "exp": "Exp",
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
    "take": "Gather",
    "take_along_axis": "GatherElements",
    "tanh": "Tanh",
    "where": "Where",
}
REDUCTIONS = {"max": "ReduceMax", "mean": "ReduceMean", "min": "ReduceMin"}


def to_onnx(calibrator: Calibrator, precision: str) -> bytes:
    """A model from "scores", and any "subgroups" and "features", to "probabilities"."""
    kind = PRECISIONS[check_choice("precision", precision, PRECISIONS)]
    steps = trace(calibrator._for_single_precision() if precision == "float32" else calibrator)
    nodes = [
        _node("Cast", ["scores"], "wide", to=DOUBLE),
        _node("Transpose", ["wide"], "columns"),
        *(node for step in steps for node in _render(step)),
        _node("Transpose", [steps[-1].name], "rows"),
        _node("Cast", ["rows"], "probabilities", to=kind),
    ]

    def port(name: str, width: int, kind: int = kind) -> Any:
        return onnx.helper.make_tensor_value_info(name, kind, ["rows", width])

    inputs, opsets = [port("scores", calibrator.n_features_in_)], {"": OPSET}
    categorical, numeric = feature_inputs(calibrator)
    if categorical:
        inputs.append(port("subgroups", len(categorical), onnx.TensorProto.STRING))
        opsets["ai.onnx.ml"] = ML_OPSET
    if numeric:  # Single precision would round a date to minutes.
        inputs.append(port("features", len(numeric), DOUBLE))
    outputs = [port("probabilities", len(calibrator.classes_))]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "calibrator", inputs, outputs),
        opset_imports=[onnx.helper.make_opsetid(*pair) for pair in opsets.items()],
        ir_version=IR_VERSION,
        producer_name="gpcal",
        producer_version=__version__,
    )
    texts = {name: json.dumps(value, default=str) for name, value in facts(calibrator).items()}
    onnx.helper.set_model_props(model, texts)
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _render(step: Step) -> list[Any]:
    name, operation, inputs, options = step
    helper = f"{name}_helper"
    if operation in OPERATORS:
        return [_node(OPERATORS[operation], inputs, name, **options)]
    if operation in REDUCTIONS:
        axes, keepdims = [options["axis"]], options["keepdims"]
        return [_node(REDUCTIONS[operation], inputs, name, axes=axes, keepdims=keepdims)]
    match operation:
        case "constant":
            return [_constant(name, options["value"])]
        case "sum":
            axes = _constant(helper, np.array([options["axis"]], np.int64))
            return [axes, _node("ReduceSum", [*inputs, helper], name, keepdims=options["keepdims"])]
        case "argsort":
            size = {"start": options["axis"], "end": options["axis"] + 1}
            outputs = [f"{name}_sorted", name]
            return [
                _node("Shape", inputs, helper, **size),
                onnx.helper.make_node("TopK", [*inputs, helper], outputs, largest=0, **options),
            ]
        case "reshape":
            shape = _constant(helper, np.array(options["shape"], np.int64))
            return [shape, _node("Reshape", [*inputs, helper], name)]
        case "integers":
            return [_node("Cast", inputs, name, to=INT64)]
        case "trunc":
            return [
                _node("Cast", inputs, helper, to=INT64),
                _node("Cast", [helper], name, to=DOUBLE),
            ]
        case "levels":
            places = places_of(options["levels"]) or {"": 0}  # The operator needs a key.
            table = {"keys_strings": list(places), "values_int64s": list(places.values())}
            other = {"default_int64": len(options["levels"]), "domain": "ai.onnx.ml"}
            return [
                _constant(f"{name}_column", np.array(options["column"], np.int64)),
                _node("LabelEncoder", inputs, helper, **table, **other),
                _node("Gather", [helper, f"{name}_column"], name, axis=1),
            ]
    raise unsupported(f"numpy.{operation}")


def _node(operator: str, inputs: list[str], output: str, **attributes: Any) -> Any:
    return onnx.helper.make_node(operator, inputs, [output], **attributes)


def _constant(name: str, value: np.ndarray) -> Any:
    return _node("Constant", [], name, value=onnx.numpy_helper.from_array(value))
