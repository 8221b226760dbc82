"""The common map that applies a binary map to each class, and normalises each row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpcal._fits.binary_maps import BinaryMap
from gpcal._fits.map import CommonMap
from gpcal._numerics.checked_scores import Scores, TracedScores
from gpcal._numerics.graph import constant_like
from gpcal._numerics.softmax import softmax, to_log_odds
from gpcal._utils.types import Floats, Record, Traced

SMALLEST = 1e-15  # so that no class becomes impossible
SINGLE_ROUNDING = 6e-8  # the largest relative error of a float32


@dataclass(frozen=True)
class OneVsRestMap(Record, CommonMap):
    """Two classes have a single map. A row to which no map gives anything keeps its own scores."""

    maps: list[BinaryMap]
    reads_log_odds: bool  # and otherwise probabilities
    typical_margin: float | None  # by which logits are compressed, if their probabilities saturate

    @property
    def needs_double(self) -> bool:
        return not self.reads_log_odds  # Its maps tell probabilities near 1 apart.

    def inputs(self, scores: Scores) -> Floats:
        """Return the (K, n) values that the maps read."""
        if self.reads_log_odds:
            return to_log_odds(scores.shifted_logits().astype(float, copy=False))[0]
        if self.typical_margin is None:
            return scores.probabilities()
        with np.errstate(over="ignore"):
            ratios = np.divide(scores.shifted_logits(), self.typical_margin, dtype=float)
        return softmax(1.5 * np.arcsinh(ratios))[0]

    def mass(self, scores: Scores) -> Floats:
        inputs = self.inputs(scores)
        if scores.n_classes == 2:
            positive = self.maps[0](inputs[1])
            mapped = np.stack([1 - positive, positive])
        else:
            mapped = np.stack([map_(row) for map_, row in zip(self.maps, inputs, strict=True)])
        mapped = np.nan_to_num(mapped)
        if (empty := ~mapped.any(axis=0)).any():
            mapped[:, empty] = scores.take(empty).probabilities()
        return np.maximum(mapped, SMALLEST)

    def trace_mass(self, scores: TracedScores) -> Traced:
        inputs, maps = self._traced_inputs(scores), self.maps
        mapped: Traced | int = 0
        if len(maps) == 1:
            inputs = inputs.take(constant_like(inputs)([1]).astype(np.intp), axis=0)
        for kind in dict.fromkeys(
            type(curve) for curve in maps
        ):  # Some classes may have a constant.
            is_own = np.array([[type(curve) is kind] for curve in maps], float)
            alike = [curve if type(curve) is kind else maps[is_own.argmax()] for curve in maps]
            mapped = mapped + is_own * kind.trace(alike, inputs)
        if len(maps) == 1:
            mapped = np.where(mapped < 0, 0, mapped * np.array([[-1], [1]]) + np.array([[1], [0]]))
        mapped = np.maximum(mapped, 0)
        return np.maximum(np.where(mapped.max(axis=0) > 0, mapped, scores.probabilities), SMALLEST)

    def for_single_precision(self, logits: bool) -> Self:
        def rounding_error(p: Floats) -> Floats:
            if not logits:
                return SINGLE_ROUNDING * p
            p = p.clip(1e-300, 1 - 1e-16)  # The logits are rounded, and each moves p by p·(1 − p).
            return 4 * SINGLE_ROUNDING * p * (1 - p) * (1 + np.abs(np.log(p / (1 - p))))

        return replace(self, maps=[curve.with_slack(rounding_error) for curve in self.maps])

    def _traced_inputs(self, scores: TracedScores) -> Traced:
        if self.reads_log_odds:
            return scores.log_odds
        if self.typical_margin is None:
            return scores.probabilities
        ratios = np.minimum(scores.shifted / -self.typical_margin, 1e100)
        mass = (ratios + np.sqrt(ratios * ratios + 1)) ** -1.5
        return mass / mass.sum(axis=0)
