"""A calibrator's whole prediction: a common map, and the stages that follow it.

Predictions, intervals and every export read this one list. A stage takes (K, n) log-probabilities,
up to a constant in each row, and returns new ones. It gets arrays when gpcal predicts, and tensors
that record their operations when a fit is exported.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from gpcal._numerics.blocks import for_each_block
from gpcal._numerics.checked_scores import MASKED_LOGIT, Scores, TracedScores
from gpcal._numerics.graph import constant_like
from gpcal._numerics.softmax import log_normalised
from gpcal._utils.types import Floats, Integers, Traced

Codes = Sequence[Integers]  # for each column of features, the place of each row's level or bin
Cause = str | int  # a name, or the place of a column of features

SMALLEST_FLOAT = 5e-324
GAP = 1e-12  # between the logarithms of classes whose scores differ
SINGLE_PRECISION_GAP = 1e-6


class CommonMap(ABC):
    """A method's own map, which reads the scores alone."""

    @abstractmethod
    def mass(self, scores: Scores) -> Floats:
        """Return positive (K, n) multiples of the probabilities of a block of n rows."""

    def logs(self, scores: Scores) -> Floats:
        """Return the logarithm of `mass`. A map whose mass can underflow computes it directly."""
        return np.log(np.maximum(self.mass(scores), SMALLEST_FLOAT, dtype=float))

    @abstractmethod
    def trace_mass(self, scores: TracedScores) -> Traced:
        """Compute `mass` on the recording tensors of an export."""

    def trace_logs(self, scores: TracedScores) -> Traced:
        return np.log(self.trace_mass(scores))

    @property
    def needs_double(self) -> bool:
        """Whether single precision would change the traced map by more than rounding."""
        return False

    def for_single_precision(self, logits: bool) -> Self:
        """Return the map to export for scores that will be rounded to single precision."""
        return self


class Stage(ABC):
    cause: ClassVar[str] = "score"  # under which an explanation lists it

    @abstractmethod
    def __call__(self, logs: Floats, scores: Floats, codes: Codes) -> Floats:
        """Return the new logarithms. The (K, n) `scores` rank the classes as the classifier did."""

    def trace(self, logs: Traced, scores: Traced, codes: Codes) -> Traced:
        """Apply the stage to recording tensors."""
        return self(logs, scores, codes)

    def changes(self, logs: Floats, scores: Floats, codes: Codes) -> Iterator[tuple[Cause, Floats]]:
        """Yield (K, n) parts that add up to what the stage does to the logarithms."""
        yield self.cause, self(logs, scores, codes) - logs


class AffineStage(Stage):
    """slope·logs + offsets, which SQL and lookup tables can express from the coefficients alone."""

    @abstractmethod
    def coefficients(
        self, codes: Codes, constant: Callable[[Floats], Traced] = np.asarray
    ) -> tuple[Traced | float, Traced]:
        """Return the slope and the offsets. An export passes `constant` to record its tables."""

    def __call__(self, logs: Floats, scores: Floats, codes: Codes) -> Floats:
        slope, offsets = self.coefficients(codes, constant_like(logs))
        return slope * logs + offsets


@dataclass(frozen=True)
class ClassPrior(AffineStage):
    """Bayes' rule for class shares that differ from those of the calibration rows."""

    cause = "prior"

    ratio: Floats  # (K,) of the new shares to the old

    def coefficients(
        self, codes: Codes, constant: Callable[[Floats], Traced] = np.asarray
    ) -> tuple[Traced | float, Traced]:
        return 1.0, np.log(self.ratio)[:, None]


class OrderRepair(Stage):
    """Raise each class to the level of the most probable class that has no higher score.

    Afterwards the classes of a row rank as their scores do. This stage comes last, so that no
    other can undo it. A rising curve alone is not enough: it may be flat, and sampling, subgroups
    and a changed prior can all swap classes.
    """

    def __call__(self, logs: Floats, scores: Floats, codes: Codes) -> Floats:
        order = np.argsort(scores.T, axis=1)
        ascending = np.take_along_axis(scores.T, order, axis=1)
        starts = np.ones(order.shape, dtype=bool)  # where a run of equal scores begins
        starts[:, 1:] = ascending[:, 1:] != ascending[:, :-1]
        values = np.take_along_axis(logs.T, order, axis=1)
        if not starts.all():
            highest = np.maximum.reduceat(values.ravel(), np.flatnonzero(starts))
            values = highest[np.cumsum(starts) - 1].reshape(order.shape)
        gaps, repaired = GAP * np.cumsum(starts, axis=1), np.empty(order.shape)
        np.put_along_axis(repaired, order, np.maximum.accumulate(values - gaps, axis=1) + gaps, 1)
        return repaired.T

    def trace(self, logs: Traced, scores: Traced, codes: Codes) -> Traced:
        """Not every runtime has a running maximum, so this takes it in log₂ K steps."""
        order, places = np.argsort(scores, axis=0), np.arange(len(scores))
        ascending = np.take_along_axis(scores, order, axis=0)
        values = np.take_along_axis(logs, order, axis=0)
        distances = 2 ** np.arange((len(places) - 1).bit_length())
        for distance in distances:
            values = np.maximum(values, _classes_at(values, places - distance))
        for distance in distances:  # Equal scores all take the value of the last among them.
            is_last = _classes_at(ascending, places + distance) > ascending
            values = np.where(is_last, values, _classes_at(values, places + distance))
        values = np.take_along_axis(values, np.argsort(order, axis=0), axis=0)
        values = values - values.max(axis=0)
        is_rival = scores < scores.max(axis=0)
        return np.where(is_rival, np.minimum(values, -SINGLE_PRECISION_GAP), values)


def _classes_at(tensor: Traced, places: Integers) -> Traced:
    return tensor.take(constant_like(tensor)(places.clip(0, len(places) - 1)).astype(int), axis=0)


MANY_CLASSES = 64
LOWEST_LOG = -700.0  # Its exponential is still a normal number.


@dataclass(frozen=True)
class CalibrationMap:
    """The common map of a method, followed by stages."""

    common: CommonMap
    stages: tuple[Stage, ...] = ()

    @property
    def keeps_order(self) -> bool:
        return any(isinstance(stage, OrderRepair) for stage in self.stages)

    def without_stages(self) -> Self:
        return replace(self, stages=())

    def without_class_prior(self) -> Self:
        stages = (stage for stage in self.stages if not isinstance(stage, ClassPrior))
        return replace(self, stages=tuple(stages))

    def probabilities(self, scores: Scores, codes: Codes = ()) -> Floats:
        """Return new (n, K) probabilities."""
        probabilities = np.empty(scores.values.shape)

        def write(rows: slice) -> None:
            block, out = scores.take(rows), probabilities[rows]
            if self.stages:
                logs = self._staged(block, [column[rows] for column in codes])
                np.exp(np.maximum(logs - logs.max(axis=0), LOWEST_LOG).T, out=out)
            else:
                out[...] = self.common.mass(block).T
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

    def traced_probabilities(
        self, scores: TracedScores, is_masked: Traced | None, codes: Codes
    ) -> Traced:
        """Return a (K, n) tensor. `is_masked` is None if no class can be masked."""
        if self.stages:
            logs = self.traced_logs(scores, is_masked, codes)
            mass = np.exp(logs - logs.max(axis=0))
        else:
            mass = self.common.trace_mass(scores)
        mass = mass if is_masked is None else np.where(is_masked, 0, mass)
        return mass / mass.sum(axis=0)

    def traced_logs(self, scores: TracedScores, is_masked: Traced | None, codes: Codes) -> Traced:
        """Return the traced log-probabilities, up to a constant in each row."""
        logs = self.common.trace_logs(scores)
        if self.stages and is_masked is not None:  # -inf would make the stages' gradients NaN.
            logs = np.where(is_masked, MASKED_LOGIT, logs)
        for stage in self.stages:
            logs = stage.trace(logs, scores.shifted, codes)
        return logs if is_masked is None else np.where(is_masked, -np.inf, logs)

    def line(self, codes: Sequence[int] = ()) -> tuple[float, float]:
        """Return the affine stages' slope and offset in log-odds, for two classes and one row's
        levels.
        """
        slope, offset = 1.0, 0.0
        for stage in self.stages:
            if isinstance(stage, AffineStage):
                factor, offsets = stage.coefficients([np.array([code]) for code in codes])
                factor = np.asarray(factor).item()
                slope, offset = factor * slope, factor * offset + np.diff(np.ravel(offsets)).item()
        return slope, offset

    def _staged(self, block: Scores, codes: Codes) -> Floats:
        logs = self.common.logs(block)
        if block.has_masks:
            logs = np.where(np.isneginf(block.values).T, -np.inf, logs)
        for stage in self.stages:
            logs = stage(logs, block.values.T, codes)
        return logs
