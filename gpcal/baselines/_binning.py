"""Histogram binning, and Bayesian binning into quantiles."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, softmax

from gpcal._data.arguments import check_bins, check_count
from gpcal._data.dataset import Dataset
from gpcal._fits.binary_maps import BinaryMap, Steps
from gpcal._fits.one_vs_rest import OneVsRestMap
from gpcal._numerics.polylines import bin_edges, fill_bins
from gpcal._numerics.repeats import discount
from gpcal._utils.types import Floats, IgnoreIndex, Integers
from gpcal.baselines._one_vs_rest import OneVsRest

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
        ignore_index: IgnoreIndex = None,
    ) -> None:
        super().__init__(
            logits=logits, classes=classes, class_axis=class_axis, ignore_index=ignore_index
        )
        self.n_bins = n_bins
        self.binning = binning

    def _fit_common_map(self, rows: Dataset) -> OneVsRestMap:
        check_bins(self.n_bins, self.binning)
        return super()._fit_common_map(rows)

    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        edges = bin_edges(inputs, weights, self.n_bins, self.binning)
        precision = EDGE_PRECISION if self.binning == "equal_width" else 0.0
        bins = fill_bins(edges, inputs, outcomes, weights, precision)
        return Steps(edges, bins.frequency, precision)


PRIOR_ROWS = 2  # the strength of the prior, shared among a binning's bins
NEGLIGIBLE_SHARE = 1e-6  # Binnings with less would only add their edges to the saved map.
MOST_BINS = 1000  # by default; a million rows reach it


class BayesianBinning(OneVsRest):
    """BBQ: equal-mass binnings, averaged by their marginal likelihood (Naeini et al., 2015).

    In a binning of B bins, each bin's frequency has a beta prior worth 2/B rows with its mean at
    the bin's midpoint. Edges lie halfway between neighbouring scores, and ties stay together.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.
    min_bins, max_bins : int, optional
        The range of B. For n rows it defaults to a tenth of ∛n up to ten times ∛n.
    """

    def __init__(
        self,
        *,
        logits: bool = False,
        classes: ArrayLike | None = None,
        min_bins: int | None = None,
        max_bins: int | None = None,
        class_axis: int = -1,
        ignore_index: IgnoreIndex = None,
    ) -> None:
        super().__init__(
            logits=logits, classes=classes, class_axis=class_axis, ignore_index=ignore_index
        )
        self.min_bins = min_bins
        self.max_bins = max_bins

    def _fit_common_map(self, rows: Dataset) -> OneVsRestMap:
        rows = rows.with_weights(rows.weights / discount(*rows.arrays))
        return self._fit_each_class(
            rows, partial(_average_binnings, self._sizes(rows.weights.sum()))
        )

    def _sizes(self, n_rows: float) -> Integers:
        """Return the number of bins in each binning."""
        root = min(np.cbrt(n_rows), MOST_BINS / 10)
        fewest, most = max(1, int(root / 10)), max(1, int(min(10 * root, n_rows)))
        if self.min_bins is not None:
            fewest = check_count("min_bins", self.min_bins)
        if self.max_bins is not None:
            most = check_count("max_bins", self.max_bins, minimum=self.min_bins or 1)
            fewest = min(fewest, most)
        return np.arange(fewest, max(fewest, most) + 1)


def _average_binnings(sizes: Integers, inputs: Floats, outcomes: Floats, weights: Floats) -> Steps:
    lasts = np.flatnonzero(np.diff(inputs, append=np.inf))  # of each run of equal inputs
    values = inputs[lasts]
    edges = np.concatenate([[0], (values[:-1] + values[1:]) / 2, [1]])
    rows_below, positives_below = (
        np.append(0, np.cumsum(part)[lasts]) for part in (weights, weights * outcomes)
    )
    # All bins of all binnings side by side; each reaches from edge `low` to edge `high`.
    binning = np.repeat(np.arange(len(sizes)), sizes)
    size = sizes[binning]
    position = np.arange(len(binning)) - np.searchsorted(binning, binning)
    quantile = (position + 1) / size * rows_below[-1] * (1 - 1e-12)
    high = np.where(position + 1 == size, len(values), np.searchsorted(rows_below, quantile))
    low = np.where(position == 0, 0, np.roll(high, 1))

    midpoint = ((edges[low] + edges[high]) / 2).clip(1e-12, 1 - 1e-12)
    alpha, beta = PRIOR_ROWS / size * midpoint, PRIOR_ROWS / size * (1 - midpoint)
    rows = rows_below[high] - rows_below[low]
    positives = positives_below[high] - positives_below[low]
    negatives = np.maximum(rows - positives, 0)
    evidence = betaln(alpha + positives, beta + negatives) - betaln(alpha, beta)
    shares = softmax(np.bincount(binning, evidence))
    shares[shares < NEGLIGIBLE_SHARE] = 0
    share = (shares / shares.sum())[binning]
    parts = share * (alpha + positives) / (alpha + beta + rows)

    jumps = np.bincount(low, parts, len(edges)) - np.bincount(high, parts, len(edges))
    starts = np.unique(low[(low < len(values)) & (share > 0)])
    return Steps(np.append(edges[starts], 1), np.cumsum(jumps)[starts].clip(0, 1))
