"""Isotonic calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.isotonic import IsotonicRegression

from gpcal._numerics.tables import trace_interpolation
from gpcal._utils.records import Record
from gpcal._utils.types import Floats
from gpcal.baselines._one_vs_rest import BinaryMap, OneVsRest


@dataclass(frozen=True)
class Polyline(Record):
    knots: Floats
    values: Floats

    def __call__(self, probabilities: Floats) -> Floats:
        return np.interp(probabilities, self.knots, self.values)

    @staticmethod
    def trace(maps: list["Polyline"], inputs: Any) -> Any:
        return trace_interpolation([m.knots for m in maps], [m.values for m in maps], inputs)


class IsotonicCalibration(OneVsRest):
    """The best non-decreasing map of each class's probability (Zadrozny and Elkan, 2002).

    The map consists of calibration scores, so a saved file reveals some rows and their outcomes.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.
    """

    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        regression = IsotonicRegression().fit(inputs, outcomes, weights)
        return Polyline(regression.X_thresholds_, regression.y_thresholds_)
