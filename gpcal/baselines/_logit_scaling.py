"""What the methods share that take the softmax of new logits."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from gpcal._numerics.scores import Scores, TracedScores
from gpcal._utils.types import Floats
from gpcal.base import Calibrator


class LogitScaling(Calibrator):
    @abstractmethod
    def _scale(self, shifted: Any) -> Any:
        """New (K, n) logits, with 0 as each row's largest. `shifted` may be traced."""

    def _common_log_map(self) -> Callable[[Scores], Floats]:
        return lambda scores: self._scale(scores.shifted_logits().astype(float, copy=False))

    def _common_map(self) -> Callable[[Scores], Floats]:
        return self._exponentiate

    def _exponentiate(self, scores: Scores) -> Floats:
        latent = self._common_log_map()(scores)
        return np.exp(np.maximum(latent, -700, out=latent), out=latent)  # never quite 0

    def _trace_logs(self, scores: TracedScores) -> Any:
        return self._scale(scores.shifted)

    def _trace(self, scores: TracedScores) -> Any:
        return np.exp(self._trace_logs(scores))
