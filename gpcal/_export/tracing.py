"""A calibrator's whole prediction, on tensors that record the NumPy operations applied to them.

This is the handling of zeros, masks and single columns that `Scores` does on arrays, written
without a branch on any value. Classes run along the first axis.
"""

from typing import Any

import numpy as np

from gpcal._export.graph import Graph, Step, Tensor
from gpcal._numerics.scores import MASKED_LOGIT, TracedScores
from gpcal._numerics.softmax import trace_expit

HUGE = float(np.finfo(float).max)


def trace(calibrator: Any) -> list[Step]:
    """From the "columns" of scores and any "subgroups" to (K, n) probabilities, the last step."""
    graph = Graph(len(calibrator.classes_))
    return graph.steps_to(_probabilities(calibrator, graph))


def trace_logs(calibrator: Any) -> list[Step]:
    """The same for the logarithms of the probabilities."""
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
    }
    return known | ({"subgroups": calibrator._subgroups.names} if calibrator._subgroups else {})


def _probabilities(calibrator: Any, graph: Graph) -> Any:
    if calibrator._is_multilabel:
        return trace_expit(calibrator._trace_log_odds(Tensor(graph, "columns")))
    scores, is_masked = _read(calibrator, Tensor(graph, "columns"))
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


def _read(calibrator: Any, scores: Any) -> tuple[TracedScores, Any]:
    """The forms that a map reads, and which classes are masked if any can be."""
    logits, is_zero, own = _to_logits(scores, calibrator._logits, calibrator.n_features_in_ == 1)
    (floor, soft_floor, unit), tops = calibrator._reading, logits.max(axis=0)
    shifted, tops = ((logits - tops) / unit).clip(MASKED_LOGIT, 0), tops / unit
    has_masks = calibrator._logits and floor == MASKED_LOGIT
    if soft_floor:
        knee = floor + np.log(2)
        raised = floor + np.log(1 + np.exp(np.minimum(shifted, knee) - knee))
        shifted = np.where(shifted < knee, raised, shifted)
    elif not has_masks:
        below_the_rest = np.where(is_zero, 0, shifted).min(axis=0) - np.log(2)
        shifted = np.where(is_zero, np.minimum(below_the_rest, floor), shifted)
        shifted = shifted.clip(MASKED_LOGIT, 0)
    traced = TracedScores(
        shifted, *_to_log_odds(shifted), tops.clip(MASKED_LOGIT, -MASKED_LOGIT), own
    )
    return traced, is_zero if has_masks else None


def _to_logits(scores: Any, are_logits: bool, is_one_column: bool) -> tuple[Any, Any, Any]:
    """For each class a logit, whether its probability is 0, and that probability."""
    signs = np.array([[-1.0], [1.0]])
    if are_logits:
        if is_one_column:
            scores = scores * signs / 2
            scores = np.where(scores > HUGE, 0, scores)  # Its partner is -inf, which says it all.
        mass = np.where(scores < -HUGE, 0, np.exp(scores - scores.max(axis=0)))
        return scores, scores < -HUGE, mass / mass.sum(axis=0)
    if is_one_column:
        scores = scores.clip(0, 1) * signs + (signs < 0)
    # A row that rounding has erased is uniform.
    scores = np.where(scores.max(axis=0) > 0, scores, 1 / len(scores))
    is_zero = ~(scores > 0)
    return (
        np.where(is_zero, -HUGE, np.log(np.where(is_zero, 1, scores))),
        is_zero,
        scores.clip(0, 1),
    )


def _to_log_odds(shifted: Any) -> tuple[Any, Any]:
    is_rival = shifted < 0
    n_tied = np.where(is_rival, 0, 1).sum(axis=0) - 1  # A tie for the top is a rival too.
    rest = np.where(is_rival, shifted, 2 * MASKED_LOGIT)
    peak = np.where(n_tied > 0, 0, rest.max(axis=0))
    log_rivals = peak + np.log(np.exp(rest - peak).sum(axis=0) + n_tied)
    total = np.exp(log_rivals) + 1
    return np.where(is_rival, shifted - np.log(total - np.exp(rest)), -log_rivals), np.log(total)
