"""The one extension of binary calibration methods to K classes."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self, cast

import numpy as np

from gpcal._numerics.binned_rows import MOST_EXACT, Block
from gpcal._numerics.checked_scores import MASKED_LOGIT, ScoreBounds, Scores, TracedScores
from gpcal._numerics.polylines import find_bin, trace_steps
from gpcal._numerics.repeats import discount
from gpcal._numerics.softmax import softmax
from gpcal._utils.messages import if_slow
from gpcal._utils.types import Floats, Integers, Record
from gpcal.base import Calibrator

SMALLEST = 1e-15  # so that no class becomes impossible
SINGLE_ROUNDING = 6e-8  # the largest relative error of a float32
SATURATED = 36.0  # the margin beyond which a probability rounds to 1

# From one class's inputs to its calibrated probability, or to NaN where it has no opinion.
BinaryMap = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Steps(Record):
    """A map that is constant on each bin (a, b]."""

    edges: Floats
    values: Floats
    precision: float = 0.0

    def __call__(self, inputs: Floats) -> Floats:
        return self.values[find_bin(self.edges, inputs, self.precision)]

    def with_slack(self, slack: Callable[[Floats], Floats]) -> "Steps":
        """With each edge moved by `slack` of it, so that an input on it stays on its side."""
        return replace(self, edges=self.edges + slack(self.edges))

    @staticmethod
    def trace(maps: list["Steps"], inputs: Any) -> Any:
        """Each map on its row of traced inputs, with -1 for NaN."""
        # An input on an edge must stay there, though a runtime may round a softmax differently.
        edges = [(steps.edges[1:-1] + steps.precision) * (1 + 2e-15) for steps in maps]
        return trace_steps(edges, inputs, [np.nan_to_num(steps.values, nan=-1) for steps in maps])[
            0
        ]


def constant(value: float) -> Steps:
    return Steps(np.array([0.0, 1.0]), np.array([value]))


class OneVsRest(Calibrator):
    """Fits one binary map per class and normalises each row; for two classes, a single map.

    A class with no example, or nothing else, gets the constant of Laplace's rule of succession.
    A row to which no map gives anything keeps the classifier's own probabilities.
    """

    _private_state = ("_maps", "_typical_margin")
    _typical_margin: float | None = None  # by which logits are compressed, if they saturate
    _needs_both_outcomes = True

    @abstractmethod
    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        """Fit to distinct (input, outcome) pairs in ascending order."""

    def _reduced(self, inputs: Floats, outcomes: Any, weights: Floats) -> Block:
        """In place of very many rows, fewer that would give the same map."""
        return inputs, outcomes, weights

    def _inputs(self, scores: Scores) -> Floats:
        """The (K, n) values that the maps read."""
        if self._typical_margin is None:
            return scores.probabilities()
        with np.errstate(over="ignore"):
            ratios = np.divide(scores.shifted_logits(), self._typical_margin, dtype=float)
        return softmax(1.5 * np.arcsinh(ratios))[0]

    def _fit(self, scores: Scores, labels: Integers, weights: Floats) -> None:
        self._typical_margin = _margin_if_saturated(scores, labels, weights)
        inputs, maps = self._inputs(scores), []
        effect = cache(partial(discount, scores, labels, weights))
        fitted = [1] if scores.n_classes == 2 else range(scores.n_classes)
        for k in if_slow(fitted, "Classes", len(fitted)):
            used = np.abs(inputs[k]) < -MASKED_LOGIT / 2  # the log-odds of a mask say nothing
            rows = slice(None) if used.all() else used
            seen, is_class, mass = inputs[k, rows], labels[rows] == k, weights[rows]
            if len(seen) > MOST_EXACT:
                seen, is_class, mass = self._reduced(seen, is_class, mass)
            # Merging equal rows makes even loosely converged solvers ignore order and repetition.
            values, place = np.unique(seen, return_inverse=True)
            totals = np.bincount(2 * place + is_class, mass).astype(float)
            pairs = np.flatnonzero(totals)
            outcomes, merged = (pairs % 2).astype(float), totals[pairs]
            if np.count_nonzero(np.diff(outcomes)) < 2:  # Only the rows' number restrains the map.
                merged /= effect()
            if 0 < outcomes.sum() < len(pairs) or not self._needs_both_outcomes:
                maps.append(self._fit_binary(values[pairs // 2], outcomes, merged))
            else:
                maps.append(constant((merged @ outcomes + 1) / (merged.sum() + 2)))
        self._maps = maps

    def _common_map(self) -> Callable[[Scores], Floats]:
        return self._map_each_class

    def _needs_double(self) -> bool:
        return True  # Its maps tell probabilities near 1 apart, and some have steps.

    def _for_single_precision(self) -> Self:
        def rounding_error(p: Floats) -> Floats:
            if not self._logits:
                return SINGLE_ROUNDING * p
            p = p.clip(1e-300, 1 - 1e-16)  # The logits are rounded, and each moves p by p·(1 − p).
            return 4 * SINGLE_ROUNDING * p * (1 - p) * (1 + np.abs(np.log(p / (1 - p))))

        view = self._on_rows()
        maps: Any = self._maps
        view._maps = [m.with_slack(rounding_error) if hasattr(m, "with_slack") else m for m in maps]
        return view

    def _traced_inputs(self, scores: TracedScores) -> Any:
        if self._typical_margin is None:
            return scores.probabilities
        ratios = np.minimum(scores.shifted / -self._typical_margin, 1e100)
        mass = (ratios + np.sqrt(ratios * ratios + 1)) ** -1.5
        return mass / mass.sum(axis=0)

    def _trace(self, scores: TracedScores) -> Any:
        inputs, maps = self._traced_inputs(scores), self._maps
        mapped: Any = 0
        if len(maps) == 1:
            inputs = inputs.take(inputs.constant([1]).astype(np.intp), axis=0)
        for kind in dict.fromkeys(map(type, maps)):  # Some classes may have a constant.
            is_own = np.array([[type(curve) is kind] for curve in maps], float)
            alike = [curve if type(curve) is kind else maps[is_own.argmax()] for curve in maps]
            mapped = mapped + is_own * cast(Any, kind).trace(alike, inputs)
        if len(maps) == 1:
            mapped = np.where(mapped < 0, 0, mapped * np.array([[-1], [1]]) + np.array([[1], [0]]))
        mapped = np.maximum(mapped, 0)
        return np.maximum(np.where(mapped.max(axis=0) > 0, mapped, scores.probabilities), SMALLEST)

    def _map_each_class(self, scores: Scores) -> Floats:
        inputs = self._inputs(scores)
        if scores.n_classes == 2:
            positive = self._maps[0](inputs[1])
            mapped = np.stack([1 - positive, positive])
        else:
            mapped = np.stack([map_(row) for map_, row in zip(self._maps, inputs, strict=True)])
        mapped = np.nan_to_num(mapped)
        if (empty := ~mapped.any(axis=0)).any():
            mapped[:, empty] = scores.take(empty).probabilities()
        return np.maximum(mapped, SMALLEST)


def _margin_if_saturated(scores: Scores, labels: Integers, weights: Floats) -> float | None:
    """The median margin of the top class, if probabilities would lose differences that matter.

    They do if the logits are of extreme size, or if 5% of the errors have a probability of 1.
    """
    _, margins, is_right = scores.with_bounds(ScoreBounds(unit=scores.bounds.unit)).leads(labels)
    largest = -scores.bounds.floor if scores.bounds.soft_floor else -MASKED_LOGIT / 2
    used = (margins > 0) & (margins < largest)  # Neither ties nor zeros and markers count.
    margins, errors, weights = margins[used], (weights * ~is_right)[used], weights[used]
    is_saturated = errors[margins > SATURATED].sum() > 0.05 * errors.sum()
    if not used.any() or not (is_saturated or scores.bounds.unit != 1):
        return None
    order = np.argsort(margins)
    below = np.cumsum(weights[order])
    return float(margins[order[np.searchsorted(below, below[-1] / 2)]])
