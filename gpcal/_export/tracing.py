"""A calibrator's whole prediction, on tensors that record their operations."""

from typing import Any

import numpy as np

from gpcal._numerics.graph import Graph, Step, Tensor
from gpcal._numerics.scores import TracedScores
from gpcal._numerics.softmax import trace_expit
from gpcal._numerics.traced_scores import trace_scores


def trace(calibrator: Any) -> list[Step]:
    """From the "columns" of scores and any "subgroups" to (K, n) probabilities, the last step.

    The scores are on the scale of the fit's file, and one that is NaN gives NaN.
    """
    graph = Graph(len(calibrator.classes_))
    given: Any = Tensor(graph, "columns")
    columns = np.where(given > 0, given, np.where(given < 1, given, 0.5))  # Only NaN is neither.
    gaps = np.where(given > 0, 0, np.where(given < 1, 0, np.nan))
    if (scale := calibrator._file_scale) is not None:
        columns = columns / (100 if scale == "percentages" else columns.sum(axis=0))
    p = _probabilities(calibrator, graph, columns)
    return graph.steps_to(p + (gaps if calibrator._is_multilabel else gaps.sum(axis=0)))


def trace_logs(calibrator: Any) -> list[Step]:
    """From scores as Python takes them to the logarithms of the probabilities."""
    graph = Graph(len(calibrator.classes_))
    if calibrator._is_multilabel:
        log_odds = calibrator._trace_log_odds(Tensor(graph, "columns"))
        return graph.steps_to(graph.add("log_expit", log_odds))
    scores, is_masked = _read(calibrator, Tensor(graph, "columns"))
    logs = calibrator._trace_logs(scores)
    if calibrator._subgroups is not None:
        logs = graph.add("log_softmax", logs, axis=0)
        slope, offsets = calibrator._subgroups.coefficients(
            _codes(calibrator, graph), graph.constant
        )
        logs = slope * logs + offsets
    if calibrator._prior_ratio is not None:
        logs += np.log(calibrator._prior_ratio)[:, None]
    if is_masked is not None:
        logs = np.where(is_masked, -np.inf, logs)
    return graph.steps_to(graph.add("log_softmax", logs, axis=0))


def facts(calibrator: Any) -> dict[str, Any]:
    """What a user of the export must know of its input and output."""
    known = {
        "classes": calibrator.classes_.tolist(),
        "columns": calibrator._columns,
        "logits": calibrator._logits,
        "scale": calibrator._file_scale,
    }
    return known | ({"subgroups": calibrator._subgroups.names} if calibrator._subgroups else {})


def _probabilities(calibrator: Any, graph: Graph, columns: Any) -> Any:
    if calibrator._is_multilabel:
        return trace_expit(calibrator._trace_log_odds(columns))
    scores, is_masked = _read(calibrator, columns)
    mass = calibrator._trace(scores)
    if is_masked is not None:
        mass = np.where(is_masked, 0, mass)
    p = mass / mass.sum(axis=0)
    if calibrator._subgroups is not None:
        p = calibrator._subgroups.apply(p, _codes(calibrator, graph))
    if calibrator._prior_ratio is not None:
        p *= calibrator._prior_ratio[:, None]
        p /= p.sum(axis=0)
    return p


def _codes(calibrator: Any, graph: Graph) -> list[Tensor]:
    given, columns = Tensor(graph, "subgroups"), enumerate(calibrator._subgroups.levels)
    return [graph.add("levels", given, column=i, levels=own) for i, own in columns]


def _read(calibrator: Any, scores: Tensor) -> tuple[TracedScores, Any]:
    return trace_scores(scores, calibrator._logits, calibrator.n_features_in_, calibrator._reading)
