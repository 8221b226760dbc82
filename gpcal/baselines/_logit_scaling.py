"""Temperature scaling, no calibration at all, and the base of all methods that scale logits."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from gpcal._numerics.binned_rows import MOST_EXACT, binned_rows
from gpcal._numerics.checked_scores import ScoreBounds, Scores, TracedScores
from gpcal._numerics.repeats import discount
from gpcal._numerics.rows import exact_rows
from gpcal._numerics.temperature import FLAT_PRIOR, SEPARABLE_PRIOR, fit_log_beta, is_separable
from gpcal._utils.types import Floats, Integers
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


class TemperatureScaling(LogitScaling):
    """Divide the logits, or log-probabilities, by one temperature (Guo et al., 2017).

    The temperature maximises the likelihood. If every calibration row is classified correctly
    that maximum is at 0, so a prior then holds it near 1 until the rows outweigh it.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.

    Attributes
    ----------
    temperature_ : float
        Above 1 if the classifier was overconfident.
    classes_ : ndarray of shape (K,)
    """

    def _fit(self, scores: Scores, labels: Integers, weights: Floats) -> None:
        is_binned = scores.n_classes == 2 and len(scores) > MOST_EXACT
        rows = binned_rows(scores, labels, weights) if is_binned else (scores, labels, weights)
        blocks = exact_rows(*rows)
        prior = SEPARABLE_PRIOR if is_separable(blocks) else FLAT_PRIOR
        if prior is SEPARABLE_PRIOR:  # Only against a prior does the weights' scale matter.
            blocks = exact_rows(scores, labels, weights / discount(scores, labels, weights))
        log_beta = fit_log_beta(blocks, prior, tolerance=1e-9)
        self.temperature_ = scores.bounds.unit * float(np.exp(-log_beta))

    def _scale(self, shifted: Any) -> Any:
        return shifted / (self.temperature_ / self._bounds.unit)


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
        return lambda scores: scores.with_bounds(ScoreBounds()).shifted_logits().astype(float)

    def _trace_logs(self, scores: TracedScores) -> Any:
        is_as_given = self._logits and self._bounds == ScoreBounds()
        return scores.shifted if is_as_given else super()._trace_logs(scores)
