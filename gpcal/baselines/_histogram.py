"""Histogram binning."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpcal._numerics.bins import bin_edges, fill_bins
from gpcal._numerics.scores import Scores
from gpcal._utils.types import Floats, Integers
from gpcal._validation.parameters import check_bins
from gpcal.baselines._one_vs_rest import BinaryMap, OneVsRest, Steps

EDGE_PRECISION = float(np.finfo(np.float32).eps) / 2  # so that a float32 0.6 is on the edge 0.6


class HistogramBinning(OneVsRest):
    """Replace each class's probability by its bin's frequency (Zadrozny and Elkan, 2001).

    Bins are (a, b]. An empty bin gives its class 0; with two classes, it changes nothing.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.
    n_bins : int
    binning : {"equal_width", "equal_mass"}
    """

    def __init__(
        self,
        *,
        logits: bool = False,
        classes: ArrayLike | None = None,
        n_bins: int = 15,
        binning: str = "equal_width",
        class_axis: int = -1,
        ignore_index: Any = None,
    ) -> None:
        super().__init__(
            logits=logits, classes=classes, class_axis=class_axis, ignore_index=ignore_index
        )
        self.n_bins = n_bins
        self.binning = binning

    def _fit(self, scores: Scores, labels: Integers, weights: Floats) -> None:
        check_bins(self.n_bins, self.binning)
        super()._fit(scores, labels, weights)

    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        edges = bin_edges(inputs, weights, self.n_bins, self.binning)
        precision = EDGE_PRECISION if self.binning == "equal_width" else 0.0
        bins = fill_bins(edges, inputs, outcomes, weights, precision)
        return Steps(edges, bins.frequency, precision)
