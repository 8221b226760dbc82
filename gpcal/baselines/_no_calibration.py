"""The baseline that changes nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpcal._numerics.scores import Reading, Scores, TracedScores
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

    def _common_map(self) -> Callable[[Scores], Floats]:
        return lambda scores: np.maximum(scores.probabilities(), 1e-300)

    def _trace(self, scores: TracedScores) -> Any:
        return np.maximum(scores.probabilities, 1e-300)

    def _common_log_map(self) -> Callable[[Scores], Floats]:
        if not self._logits:
            return super()._common_log_map()
        return lambda scores: scores.read_as(Reading()).shifted_logits().astype(float)

    def _trace_logs(self, scores: TracedScores) -> Any:
        is_as_given = self._logits and self._reading == Reading()
        return scores.shifted if is_as_given else super()._trace_logs(scores)
