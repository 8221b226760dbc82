"""A calibrator's whole prediction. Its methods, its intervals and every export read this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpcal._map.stages import AffineStage, Codes, OrderRepair, Stage
from gpcal._numerics.blocks import for_each_block
from gpcal._numerics.checked_scores import MASKED_LOGIT, Scores, TracedScores
from gpcal._numerics.softmax import log_normalised
from gpcal._utils.types import Floats

MANY_CLASSES = 64
LOWEST_LOG = -700.0  # Its exponential is still a normal number.


@dataclass(frozen=True)
class CalibrationMap:
    """The common map of a method, followed by stages.

    The common map takes a block of n rows to positive (K, n) multiples of their probabilities.
    """

    mass: Callable[[Scores], Floats]
    logs: Callable[[Scores], Floats]  # the logarithm of `mass`, accurate also where that is tiny
    trace_mass: Callable[[TracedScores], Any]  # the same two on the recording tensors of an export
    trace_logs: Callable[[TracedScores], Any]
    stages: tuple[Stage, ...] = ()

    @property
    def keeps_order(self) -> bool:
        return any(isinstance(stage, OrderRepair) for stage in self.stages)

    def common(self) -> Self:
        return replace(self, stages=())

    def probabilities(self, scores: Scores, codes: Codes = ()) -> Floats:
        """New (n, K) probabilities."""
        probabilities = np.empty(scores.values.shape)

        def write(rows: slice) -> None:
            block, out = scores.take(rows), probabilities[rows]
            if self.stages:
                logs = self._staged(block, [column[rows] for column in codes])
                np.exp(np.maximum(logs - logs.max(axis=0), LOWEST_LOG).T, out=out)
            else:
                out[...] = self.mass(block).T
            if block.has_masks:
                out[np.isneginf(block.values)] = 0
            totals = np.einsum("nk->n", out)[:, None]
            if block.has_masks or block.n_classes < MANY_CLASSES:
                out /= totals
            else:  # This is faster, but could miss the 1 of a class that is alone.
                out *= 1 / totals

        for_each_block(write, len(scores), scores.n_classes)
        return probabilities

    def log_probabilities(self, scores: Scores, codes: Codes = ()) -> Floats:
        logs = np.empty(scores.values.shape)

        def write(rows: slice) -> None:
            staged = self._staged(scores.take(rows), [column[rows] for column in codes])
            logs[rows] = log_normalised(staged.T)

        for_each_block(write, len(scores), scores.n_classes)
        return logs

    def traced_probabilities(self, scores: TracedScores, is_masked: Any, codes: Codes) -> Any:
        """A (K, n) tensor. `is_masked` is None if no class can be masked."""
        if self.stages:
            logs = self.traced_logs(scores, is_masked, codes)
            mass = np.exp(logs - logs.max(axis=0))
        else:
            mass = self.trace_mass(scores)
        mass = mass if is_masked is None else np.where(is_masked, 0, mass)
        return mass / mass.sum(axis=0)

    def traced_logs(self, scores: TracedScores, is_masked: Any, codes: Codes) -> Any:
        """The logarithms of the same, up to a constant in each row."""
        logs = self.trace_logs(scores)
        if self.stages and is_masked is not None:  # -inf would make the stages' gradients NaN.
            logs = np.where(is_masked, MASKED_LOGIT, logs)
        for stage in self.stages:
            logs = stage.trace(logs, scores.shifted, codes)
        return logs if is_masked is None else np.where(is_masked, -np.inf, logs)

    def line(self, codes: Codes = ()) -> tuple[float, float]:
        """For two classes and one row's levels: the affine stages' slope and offset in log-odds."""
        slope, offset = 1.0, 0.0
        for stage in self.stages:
            if isinstance(stage, AffineStage):
                factor, offsets = stage.coefficients([np.array([code]) for code in codes])
                factor = np.asarray(factor).item()
                slope, offset = factor * slope, factor * offset + np.diff(np.ravel(offsets)).item()
        return slope, offset

    def _staged(self, block: Scores, codes: Codes) -> Floats:
        logs = self.logs(block)
        if block.has_masks:
            logs = np.where(np.isneginf(block.values).T, -np.inf, logs)
        for stage in self.stages:
            logs = stage(logs, block.values.T, codes)
        return logs
