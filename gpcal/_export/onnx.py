"""GP and temperature calibrators as ONNX graphs, which compute in float64 as Python does.

Arrays are (n, K) here, and (draws, n, K) once the parameters enter; a prediction at the posterior
mean is a single draw.
"""

import json
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpcal import GPCalibration, TemperatureScaling, __version__
from gpcal._export.onnx_graph import Graph, Value, onnx
from gpcal._numerics.scores import MASKED_LOGIT
from gpcal._utils.files import PathLike, write_atomically
from gpcal._validation.parameters import check_choice
from gpcal.gp._model import X_FLOOR, Model

OPSET, IR_VERSION = 17, 8
PRECISIONS = {"float32": onnx.TensorProto.FLOAT, "float64": onnx.TensorProto.DOUBLE}
HUGE = float(np.finfo(float).max)


def export_onnx(calibrator: Any, path: PathLike, precision: str) -> None:
    """Write a graph from "scores" to "probabilities", both of `precision`."""
    check_is_fitted(calibrator)
    if not isinstance(calibrator, GPCalibration | TemperatureScaling):
        raise ValueError(
            f"{type(calibrator).__name__} cannot be exported to ONNX. Fit the GP or temperature "
            "method, or serve the JSON file with gpcal.load."
        )
    kind = PRECISIONS[check_choice("precision", precision, PRECISIONS)]
    graph = Graph()
    shifted, top, masked = _shifted_logits(
        Value(graph, "scores").to("Cast", to=PRECISIONS["float64"]), calibrator
    )
    if isinstance(calibrator, TemperatureScaling):
        mass = (shifted / calibrator.temperature_).softmax()
    else:
        mass = _gp_probabilities(shifted, top, calibrator)
    if masked is not None:
        mass = masked.to("Where", 0, mass)
    (mass / mass.sum()).to("Cast", to=kind)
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


def _shifted_logits(scores: Value, calibrator: Any) -> tuple[Value, Value, Value | None]:
    """As `Scores.shifted_logits`; also each row's largest logit, and any masked classes."""
    graph, single = scores.graph, calibrator.n_features_in_ == 1
    if calibrator._logits:
        if single:
            scores = graph("Concat", scores * -0.5, scores * 0.5, axis=1)
            scores = scores.to("Greater", HUGE).to("Where", 0, scores)
        zero, logs = scores.to("Less", -HUGE), scores
    else:
        if single:
            positive = scores.clip(0, 1)
            scores = graph("Concat", graph("Sub", 1, positive), positive, axis=1)
        scores = scores.max().to("Greater", 0).to("Where", scores, 1)  # an erased row is uniform
        zero = scores.to("Greater", 0).to("Not")
        logs = zero.to("Where", -HUGE, zero.to("Where", 1, scores).to("Log"))
    shifted = (logs - logs.max()).clip(MASKED_LOGIT, 0)
    if calibrator._logits and calibrator._floor == MASKED_LOGIT:
        return shifted, logs.max(), zero
    below_the_rest = zero.to("Where", 0, shifted).to("ReduceMin", axes=[-1]) - np.log(2)
    floored = zero.to("Where", below_the_rest.to("Min", calibrator._floor), shifted)
    return floored.clip(MASKED_LOGIT, 0), logs.max(), None


def _gp_probabilities(shifted: Value, top: Value, calibrator: GPCalibration) -> Value:
    """As `Posterior.probabilities`, summed over the draws."""
    posterior, model = calibrator.posterior_, calibrator.posterior_.model
    if calibrator.monotone and calibrator.monte_carlo:
        raise ValueError(
            "monotone=True with monte_carlo=True cannot be exported. Set monte_carlo=False."
        )
    thetas, noise = posterior.mean[None], None
    if calibrator.monte_carlo:
        thetas, noise = posterior.draw(calibrator.n_draws, calibrator._seed)

    log_odds, shift = _log_odds(shifted, model.n_classes)
    curve = model.curve
    inputs = shifted + top.clip(MASKED_LOGIT, -MASKED_LOGIT) if curve.reads_logits else log_odds
    offset = np.broadcast_to(curve.offset, curve.residual.shape)
    features = _read_table(np.vstack([curve.basis, offset, curve.residual]).T, inputs, model)
    weights = np.column_stack([thetas[:, 1 : model.n_shared], [[1, 0]] * len(thetas)])
    latent = features.to("MatMul", weights.T).to("Transpose", perm=[2, 0, 1])
    latent += shifted * (model.unit * np.exp(thetas[:, :1, None]))
    if model.classwise:
        latent += _class_terms(shifted, shift, model, thetas)
    if noise is not None:
        residual = features.to("Gather", [model.n_shared], axis=2).to("Squeeze", [2])
        latent += residual.to("Max", 0).to("Sqrt") * noise[:, None]

    cooled = (latent - latent.max()).to("Max", -80)
    mass = cooled.softmax() * (1 - posterior.hedge) + (cooled / 4).softmax() * posterior.hedge
    mass = mass.to("ReduceSum", [0], keepdims=0)
    if not calibrator.monotone:
        return mass
    # Where the curve is flat, only this keeps the predicted class ahead in float32.
    rival = shifted.to("Less", 0)
    return rival.to("Where", mass.to("Min", rival.to("Where", 0, mass).max() * (1 - 1e-6)), mass)


def _log_odds(shifted: Value, n_classes: int) -> tuple[Value, Value]:
    """As `to_log_odds`."""
    is_top = shifted.to("ArgMax", axis=-1).to("Equal", list(range(n_classes)))
    rest = is_top.to("Where", 2 * MASKED_LOGIT, shifted)
    log_rivals = rest.max() + (rest - rest.max()).to("Max", -700).to("Exp").sum().to("Log")
    total = log_rivals.to("Max", -700).to("Exp") + 1
    others = shifted - (total - rest.to("Max", -700).to("Exp")).to("Log")
    return is_top.to("Where", log_rivals * -1, others), total.to("Log")


def _read_table(table: Any, inputs: Value, model: Model) -> Value:
    """Interpolate each column of a (nodes, columns) table: an (n, K, columns) tensor."""
    curve, last = model.curve, len(table) - 1
    position = ((inputs - curve.low) * (last / (curve.high - curve.low))).clip(0, last)
    node = position.to("Min", last - 1).to("Cast", to=onnx.TensorProto.INT64)
    fraction = (position - node.to("Cast", to=PRECISIONS["float64"])).to("Unsqueeze", [2])
    values = inputs.graph("Identity", table)
    below, above = values.to("Gather", node), values.to("Gather", node + [1])  # noqa: RUF005
    return below + (above - below) * fraction


def _class_terms(shifted: Value, shift: Value, model: Model, thetas: Any) -> Value:
    by_class = thetas[:, model.n_shared :].reshape(len(thetas), model.n_classes, -1)
    terms = by_class.transpose(0, 2, 1)  # (draws, term, K)
    own = (((shifted - shift) * model.first_beta - model.centre) / model.spread).to("Max", X_FLOOR)
    total = own * terms[:, 1:2] + terms[:, :1]
    if model.n_terms > 4:
        cross = (own - own.sum() / model.n_classes) / np.sqrt(model.n_classes)
        if model.n_terms > 5:
            cross = cross.to("Concat", (shifted * model.first_beta).softmax().to("Sqrt"), axis=1)
        total += cross.to("MatMul", terms[:, 2:])
    return total
