"""The baseline that changes nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpcal._numerics.scores import Scores, TracedScores
from gpcal._utils.types import Floats, Integers
from gpcal.base import Calibrator


class NoCalibration(Calibrator):
    """Return the classifier's own probabilities, or the softmax of its logits.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.
    """

    def _fit(self, scores: Scores, labels: Integers, weights: Floats) -> None:
        """There is nothing to learn."""

    def _calibration_map(self) -> Callable[[Scores], Floats]:
        return lambda scores: np.maximum(scores.probabilities(), 1e-300)

    def _trace(self, scores: TracedScores) -> Any:
        return np.maximum(scores.probabilities, 1e-300)
