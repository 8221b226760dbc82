"""Vector scaling."""

import numpy as np

from gpcal._numerics.scores import Scores
from gpcal._utils.types import Floats, Integers
from gpcal.baselines._affine_scaling import AffineMap, AffineScaling, Tempered


class VectorScaling(AffineScaling):
    """softmax(a·log p + b), with a slope and an offset for each class (Guo et al., 2017).

    It maximises the likelihood, but for a slight pull towards temperature scaling that keeps the
    parameters finite. It reads log-probabilities, so shifting a row's logits changes nothing.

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
        rows = Tempered.of(scores, labels, weights)
        self._map = AffineMap(rows.beta, rows.fit(np.zeros((scores.n_classes, 2))))
