"""A calibrator's whole prediction, on tensors that record their operations."""

from typing import Any

import numpy as np

from gpcal._numerics.checked_scores import TracedScores, trace_scores
from gpcal._numerics.graph import Graph, Step, Tensor
from gpcal._numerics.softmax import trace_expit
from gpcal.base import Calibrator


def trace(calibrator: Calibrator) -> list[Step]:
    """From the "columns" of scores and any "subgroups" to (K, n) probabilities, the last step.

    The scores are on the scale of the fit's file, and one that is NaN gives NaN.
    """
    graph = Graph(len(calibrator.classes_))
    given: Any = Tensor(graph, "columns")
    columns = np.where(given > 0, given, np.where(given < 1, given, 0.5))  # Only NaN is neither.
    gaps = np.where(given > 0, 0, np.where(given < 1, 0, np.nan))
    if (scale := calibrator._file_scale) is not None:
        columns = columns / (100 if scale == "percentages" else columns.sum(axis=0))
    p = _probabilities(calibrator, columns)
    return graph.steps_to(p + (gaps if calibrator._is_multilabel else gaps.sum(axis=0)))


def trace_logs(calibrator: Calibrator) -> list[Step]:
    """From scores as Python takes them to the logarithms of the probabilities."""
    graph = Graph(len(calibrator.classes_))
    if calibrator._is_multilabel:
        log_odds = calibrator._trace_log_odds(Tensor(graph, "columns"))
        return graph.steps_to(graph.add("log_expit", log_odds))
    logs = calibrator._calibration_map().traced_logs(*_read(calibrator, Tensor(graph, "columns")))
    return graph.steps_to(graph.add("log_softmax", logs, axis=0))


def facts(calibrator: Calibrator) -> dict[str, Any]:
    """What a user of the export must know of its input and output."""
    known = {
        "classes": calibrator.classes_.tolist(),
        "columns": calibrator._columns,
        "logits": calibrator._logits,
        "scale": calibrator._file_scale,
    }
    return known | ({"subgroups": calibrator._subgroups.names} if calibrator._subgroups else {})


def _probabilities(calibrator: Calibrator, columns: Any) -> Any:
    if calibrator._is_multilabel:
        return trace_expit(calibrator._trace_log_odds(columns))
    return calibrator._calibration_map().traced_probabilities(*_read(calibrator, columns))


def _read(calibrator: Calibrator, columns: Tensor) -> tuple[TracedScores, Any, list[Tensor]]:
    """The scores, which classes are masked if any can be, and the codes of any subgroups."""
    form = calibrator._logits, calibrator.n_features_in_, calibrator._bounds
    graph, levels = columns.graph, calibrator._subgroups.levels if calibrator._subgroups else []
    given = Tensor(graph, "subgroups")
    codes = [graph.add("levels", given, column=i, levels=known) for i, known in enumerate(levels)]
    return *trace_scores(columns, *form), codes
