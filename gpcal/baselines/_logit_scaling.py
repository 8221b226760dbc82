"""Temperature scaling, and no calibration at all."""

from typing import cast

import numpy as np

from gpcal._data.dataset import Dataset
from gpcal._fits.scalings import TemperatureMap, UnchangedMap
from gpcal._numerics.binned_rows import MOST_EXACT, binned_rows
from gpcal._numerics.checked_scores import ScoreBounds
from gpcal._numerics.repeats import discount
from gpcal._numerics.rows import exact_rows
from gpcal._numerics.temperature import FLAT_PRIOR, SEPARABLE_PRIOR, fit_log_beta, is_separable
from gpcal.baselines._base import Baseline


class TemperatureScaling(Baseline):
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

    @property
    def temperature_(self) -> float:
        """The number by which the logits are divided."""
        return cast(TemperatureMap, self.fit_.map.common).temperature

    def _fit_common_map(self, rows: Dataset) -> TemperatureMap:
        scores, labels, weights = rows.arrays
        is_binned = scores.n_classes == 2 and len(scores) > MOST_EXACT
        blocks = exact_rows(*(binned_rows(*rows.arrays) if is_binned else rows.arrays))
        prior = SEPARABLE_PRIOR if is_separable(blocks) else FLAT_PRIOR
        if prior is SEPARABLE_PRIOR:  # Only against a prior does the weights' scale matter.
            blocks = exact_rows(scores, labels, weights / discount(scores, labels, weights))
        log_beta = fit_log_beta(blocks, prior, tolerance=1e-9)
        return TemperatureMap(scores.bounds.unit * float(np.exp(-log_beta)), scores.bounds.unit)


class NoCalibration(Baseline):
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

    def _fit_common_map(self, rows: Dataset) -> UnchangedMap:
        return UnchangedMap(rows.scores.logits, rows.scores.bounds != ScoreBounds())
