"""The graph as an ONNX model, which computes in float64 as Python does."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gpcal import __version__
from gpcal._data.arguments import check_choice
from gpcal._data.cells import NUMERAL
from gpcal._export.spellings import PADDING, Spellings
from gpcal._export.tracing import facts, feature_inputs, trace
from gpcal._fits.fit import Fit
from gpcal._numerics.graph import Step, unsupported
from gpcal._utils.messages import require

if TYPE_CHECKING:
    from onnx import NodeProto, ValueInfoProto

onnx = require("onnx", "onnx")

OPSET, OPSET_FOR_TEXT, ML_OPSET = 17, 20, 2  # Regular expressions came with opset 20.
ML = "ai.onnx.ml"
IR_VERSIONS = {OPSET: 8, OPSET_FOR_TEXT: 9}
LEVELS_PER_GROUP = 255  # RE2 limits the size of a pattern.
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
REDUCTIONS = {"max": "ReduceMax", "mean": "ReduceMean", "min": "ReduceMin", "sum": "ReduceSum"}


def to_onnx(fit: Fit, precision: str) -> bytes:
    """Return a model from "scores", and any "subgroups" and "features", to "probabilities"."""
    kind = PRECISIONS[check_choice("precision", precision, PRECISIONS)]
    steps = trace(fit.for_single_precision() if precision == "float32" else fit)
    categorical, numeric = feature_inputs(fit)
    opset = OPSET_FOR_TEXT if categorical else OPSET
    nodes = [
        _node("Cast", ["scores"], "wide", to=DOUBLE),
        _node("Transpose", ["wide"], "columns"),
        *(node for step in steps for node in _render(step, opset)),
    ]
    doubts = [f"{step.name}_doubt" for step in steps if step.operation == "levels"]
    nodes += [
        _node("Sum", [steps[-1].name, *doubts], "checked"),
        _node("Transpose", ["checked"], "rows"),
        _node("Cast", ["rows"], "probabilities", to=kind),
    ]

    def port(name: str, width: int, kind: int = kind) -> "ValueInfoProto":
        return onnx.helper.make_tensor_value_info(name, kind, ["rows", width])

    inputs, opsets = [port("scores", fit.form.n_columns)], {"": opset}
    if categorical:
        inputs.append(port("subgroups", len(categorical), onnx.TensorProto.STRING))
        opsets[ML] = ML_OPSET
    if numeric:  # Single precision would round a date to minutes.
        inputs.append(port("features", len(numeric), DOUBLE))
    outputs = [port("probabilities", len(fit.form.classes))]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "calibrator", inputs, outputs),
        opset_imports=[onnx.helper.make_opsetid(*pair) for pair in opsets.items()],
        ir_version=IR_VERSIONS[opset],
        producer_name="gpcal",
        producer_version=__version__,
    )
    texts = {name: json.dumps(value, default=str) for name, value in facts(fit).items()}
    onnx.helper.set_model_props(model, texts)
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _render(step: Step, opset: int) -> list["NodeProto"]:
    name, operation, inputs, options = step
    helper = f"{name}_helper"
    if operation in OPERATORS:
        return [_node(OPERATORS[operation], inputs, name, **options)]
    if operation in REDUCTIONS:
        axes, keepdims = [options["axis"]], options["keepdims"]
        if opset == OPSET and operation != "sum":  # It still takes the axes as an attribute.
            return [_node(REDUCTIONS[operation], inputs, name, axes=axes, keepdims=keepdims)]
        reduction = _node(REDUCTIONS[operation], [*inputs, helper], name, keepdims=keepdims)
        return [_constant(helper, np.array(axes, np.int64)), reduction]
    match operation:
        case "constant":
            return [_constant(name, options["value"])]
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
            return list(_find_levels(name, inputs[0], options["column"], options["levels"]))
    raise unsupported(f"numpy.{operation}")


def _find_levels(name: str, table: str, column: int, levels: list[str]) -> Iterator["NodeProto"]:
    """Yield the nodes for each row's code, and for its doubt, which is NaN for a doubtful text.

    A pattern can only say yes or no, so each gives one bit of a level's number within its group.
    """
    spellings, text = Spellings.of(levels, folds_every_case=True), f"{name}_text"
    yield _constant(f"{name}_column", np.array(column, np.int64))
    yield _node("Gather", [table, f"{name}_column"], text, axis=1)

    def matches(pattern: str, output: str, value: float) -> Iterator["NodeProto"]:
        """Yield the nodes for an output that is `value` where the pattern matches, and else 0."""
        padded = f"(?s)[{PADDING}]*(?:{pattern})[{PADDING}]*"
        yield _node("RegexFullMatch", [text], f"{output}_matches", pattern=padded)
        yield _constant(f"{output}_value", np.array(float(value)))
        yield _node("Where", [f"{output}_matches", f"{output}_value", f"{name}_zero"], output)

    yield _constant(f"{name}_zero", np.array(0.0))
    patterns: list[list[str]] = [[] for _ in levels]
    for spelling, place in spellings.usual.items():
        patterns[place].append(_pattern(spelling))
    # The parts add up to the level's place plus 1, or to 0 for any other text.
    exact = {level: place + 1.0 for level, place in spellings.exact.items()} or {"": 0.0}
    encoding = {"keys_strings": list(exact), "values_floats": list(exact.values())}
    yield _node("LabelEncoder", [text], f"{name}_exact", **encoding, default_float=0.0, domain=ML)
    yield _node("Cast", [f"{name}_exact"], f"{name}_part", to=DOUBLE)
    parts = [f"{name}_part"]
    for start in range(0, len(levels), LEVELS_PER_GROUP):
        group = list(enumerate(patterns[start : start + LEVELS_PER_GROUP], 1))
        bits = [2**power for power in range(len(group).bit_length())]
        choices = [(bit, [p for i, some in group if i & bit for p in some]) for bit in bits]
        for value, chosen in [*choices, (start, [p for _, some in group for p in some])]:
            if value and chosen:
                parts.append(f"{name}_part_{len(parts)}")
                yield from matches(f"(?i:{'|'.join(chosen)})", parts[-1], value)
    yield _node("Sum", parts, f"{name}_number")
    yield _node("Greater", [f"{name}_number", f"{name}_zero"], f"{name}_is_known")
    yield _node("Cast", [f"{name}_number"], f"{name}_index", to=INT64)
    yield _constant(f"{name}_codes", np.roll(np.arange(len(levels) + 1, dtype=np.int64), 1))
    yield _node("Gather", [f"{name}_codes", f"{name}_index"], name)
    yield from matches(spellings.doubtful_regex(), f"{name}_if_new", np.nan if levels else 0)
    yield _node("Where", [f"{name}_is_known", f"{name}_zero", f"{name}_if_new"], f"{name}_doubt")


def _pattern(spelling: str) -> str:
    """A numeral may have any number of zeros before and after it."""
    if NUMERAL.fullmatch(spelling) and "e" not in spelling.lower():
        whole, _, fraction = spelling.lstrip("+-").partition(".")
        sign, whole, fraction = (
            "-" * spelling.startswith("-"),
            whole.lstrip("0"),
            fraction.rstrip("0"),
        )
        if fraction:
            return f"{sign}0*{whole}[.]{fraction}0*"
        return f"{sign}0*{whole}(?:[.]0*)?" if whole else "0+(?:[.]0*)?|[.]0+"
    return re.sub(r"[^\w]", lambda match: f"\\x{{{ord(match[0]):x}}}", spelling)


def _node(operator: str, inputs: list[str], output: str, **attributes: Any) -> "NodeProto":
    return onnx.helper.make_node(operator, inputs, [output], **attributes)


def _constant(name: str, value: np.ndarray) -> "NodeProto":
    return _node("Constant", [], name, value=onnx.numpy_helper.from_array(value))
