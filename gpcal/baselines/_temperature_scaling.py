"""Temperature scaling."""

from typing import Any

import numpy as np

from gpcal._numerics.repeats import discount
from gpcal._numerics.rows import exact_rows
from gpcal._numerics.scores import Scores
from gpcal._numerics.temperature import FLAT_PRIOR, SEPARABLE_PRIOR, fit_log_beta, is_separable
from gpcal._utils.types import Floats, Integers
from gpcal.baselines._logit_scaling import LogitScaling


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
        blocks = exact_rows(scores, labels, weights)
        prior = SEPARABLE_PRIOR if is_separable(blocks) else FLAT_PRIOR
        if prior is SEPARABLE_PRIOR:  # Only against a prior does the weights' scale matter.
            blocks = exact_rows(scores, labels, weights / discount(scores, labels, weights))
        log_beta = fit_log_beta(blocks, prior, tolerance=1e-9)
        self.temperature_ = scores.reading.unit * float(np.exp(-log_beta))

    def _scale(self, shifted: Any) -> Any:
        return shifted / (self.temperature_ / self._reading.unit)
