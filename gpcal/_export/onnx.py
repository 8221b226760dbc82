"""Calibrators as ONNX graphs, which compute in float64 as Python does."""

import json
from typing import Any

from sklearn.utils.validation import check_is_fitted

from gpcal import __version__
from gpcal._export.onnx_graph import DOUBLE, Graph, Tensor, onnx
from gpcal._export.tracing import trace_probabilities
from gpcal._utils.files import PathLike, write_atomically
from gpcal._validation.parameters import check_choice

OPSET, IR_VERSION = 17, 8
PRECISIONS = {"float32": onnx.TensorProto.FLOAT, "float64": DOUBLE}


def export_onnx(calibrator: Any, path: PathLike, precision: str) -> None:
    """Write a graph from "scores" to "probabilities", both of `precision`."""
    check_is_fitted(calibrator)
    kind = PRECISIONS[check_choice("precision", precision, PRECISIONS)]
    graph = Graph(len(calibrator.classes_))
    scores = Tensor(graph, "scores").apply("Cast", to=DOUBLE).apply("Transpose")
    trace_probabilities(calibrator, scores).apply("Transpose").apply("Cast", to=kind)
    graph.nodes[-1].output[0] = "probabilities"

    def port(name: str, width: int) -> list[Any]:
        return [onnx.helper.make_tensor_value_info(name, kind, ["rows", width])]

    ports = (
        port("scores", calibrator.n_features_in_),
        port("probabilities", len(calibrator.classes_)),
    )
    model = onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, "calibrator", *ports, graph.constants),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="gpcal",
        producer_version=__version__,
    )
    facts = {
        "classes": calibrator.classes_.tolist(),
        "columns": calibrator._columns,
        "logits": calibrator._logits,
    }
    onnx.helper.set_model_props(model, {k: json.dumps(v, default=str) for k, v in facts.items()})
    onnx.checker.check_model(model)
    with write_atomically(path) as file:
        file.write(model.SerializeToString())
