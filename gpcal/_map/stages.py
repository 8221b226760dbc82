"""The steps that change predictions after the common map.

A stage takes (K, n) log-probabilities, up to a constant in each row, and returns new ones. It gets
arrays when gpcal predicts, and tensors that record their operations when a fit is exported.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpcal._utils.types import Floats, Integers

Codes = Sequence[Any]  # for each column of features, the place of each row's level or bin

GAP = 1e-12  # between the logarithms of classes whose scores differ
SINGLE_PRECISION_GAP = 1e-6


class Stage(ABC):
    @abstractmethod
    def __call__(self, logs: Floats, scores: Floats, codes: Codes) -> Floats:
        """The new logarithms. The (K, n) `scores` rank the classes as the classifier did."""

    def trace(self, logs: Any, scores: Any, codes: Codes) -> Any:
        """The same on recording tensors."""
        return self(logs, scores, codes)


class AffineStage(Stage):
    """slope·logs + offsets, which SQL and lookup tables can express from the coefficients alone."""

    @abstractmethod
    def coefficients(
        self, codes: Codes, constant: Callable[[Floats], Any] = np.asarray
    ) -> tuple[Any, Any]:
        """The slope and the offsets. An export passes `constant` to record its tables."""

    def __call__(self, logs: Floats, scores: Floats, codes: Codes) -> Floats:
        slope, offsets = self.coefficients(codes, getattr(logs, "constant", np.asarray))
        return slope * logs + offsets


@dataclass(frozen=True)
class ClassPrior(AffineStage):
    """Bayes' rule for class shares that differ from those of the calibration rows."""

    ratio: Floats  # (K,) of the new shares to the old

    def coefficients(
        self, codes: Codes, constant: Callable[[Floats], Any] = np.asarray
    ) -> tuple[Any, Any]:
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

    def trace(self, logs: Any, scores: Any, codes: Codes) -> Any:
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


def _classes_at(tensor: Any, places: Integers) -> Any:
    return tensor.take(tensor.constant(places.clip(0, len(places) - 1)).astype(int), axis=0)
