"""Calibration errors: how far probabilities lie from the frequencies that they promise."""

from collections.abc import Iterator
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import dct, idct
from scipy.optimize import brentq
from scipy.special import gamma, hyp1f1

from gpcal._data.arguments import check_bins, check_choice
from gpcal._numerics.polylines import FilledBins, bin_edges, fill_bins
from gpcal._utils.types import Floats, IgnoreIndex
from gpcal.metrics._per_label import averages_labels
from gpcal.metrics._predictions import Predictions, check_predictions

FORMS = ("plain", "debiased", "bin_centre")
SMOOTH_CELLS = 2**13
NARROWEST_KERNEL = 1e-3


@averages_labels
def expected_calibration_error(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    n_bins: int = 15,
    p: float = 1,
    binning: str = "equal_width",
    target: str = "auto",
    form: str = "plain",
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """ECE_p = (Σ_b w_b·|frequency_b − mean probability_b|^p)^(1/p), w_b being bin b's share.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    n_bins : int
        Bins are (a, b]; a probability of 0 falls in the first.
    p : float
        At least 1; `inf` gives the maximum calibration error.
    binning : {"equal_width", "equal_mass"}
    target : {"auto", "top_label", "classwise", "positive_class"}
        Judge each row's largest probability; every class, averaging their ECE_p^p; or the second
        class of two. "auto" is the positive class for two classes and for multi-label data, and
        otherwise the top label.
    form : {"plain", "debiased", "bin_centre"}
        "debiased" takes off what sampling noise adds to each bin. "bin_centre" is the estimator
        of Wenger et al., who use `n_bins=100`: top-label bins cover [1/K, 1], and a bin's centre
        stands for its mean probability. Use it only to compare with that paper, for which "auto"
        is always the top label.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.

    Returns
    -------
    float
        The error, from 0 to 1.

    Examples
    --------
    >>> round(expected_calibration_error([1, 0], [0.95, 1.0]), 3)
    0.475
    """
    if not isinstance(p, Real) or not p >= 1:
        raise ValueError(f"p must be a number of at least 1, not {p!r}.")
    if check_choice("form", form, FORMS) == "debiased" and p > 20:
        raise ValueError(f"form='debiased' needs p of at most 20, not {p}. Use form='plain'.")
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    if form == "debiased":
        predictions.refuse_soft_labels("form='debiased'", "Use form='plain'.")
    start = 0.0
    if form == "bin_centre" and target in ("auto", "top_label"):
        target, start = "top_label", 1 / predictions.probabilities.shape[1]

    sizes = predictions.observations().sizes(predictions.weights) if form == "debiased" else None
    columns = []
    for bins in binned_events(predictions, target, n_bins, binning, start):
        promised = (bins.edges[:-1] + bins.edges[1:]) / 2 if form == "bin_centre" else bins.forecast
        n_rows = bins.weight if sizes is None else bins.effective_rows(predictions.weights, sizes)
        table = np.stack([bins.weight, n_rows, bins.frequency, np.abs(bins.frequency - promised)])
        columns.append(table[:, bins.weight > 0])
    weight, n_rows, frequency, gap = np.hstack(columns)

    if form == "debiased":
        powers = _debiased_powers(gap, frequency, n_rows, float(p))
        return float(max(np.average(powers, weights=weight), 0) ** (1 / p))
    largest = gap.max()  # factored out, so that a large p does not underflow
    return float(largest and largest * np.average((gap / largest) ** p, weights=weight) ** (1 / p))


@averages_labels
def maximum_calibration_error(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    n_bins: int = 15,
    binning: str = "equal_width",
    target: str = "auto",
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """The largest gap between frequency and mean probability in any occupied bin.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    n_bins : int
        The number of bins.
    binning : {"equal_width", "equal_mass"}
        How the bins are placed.
    target : {"auto", "top_label", "classwise", "positive_class"}
        As in `expected_calibration_error`.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.

    Returns
    -------
    float
        The gap, from 0 to 1.
    """
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    events = binned_events(predictions, target, n_bins, binning)
    return float(max(np.nanmax(np.abs(bins.frequency - bins.forecast)) for bins in events))


@averages_labels
def smooth_calibration_error(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    target: str = "auto",
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> float:
    """The bin-free smooth ECE of Błasiok and Nakkiran; for "classwise", its mean over classes.

    Residuals are smoothed by a Gaussian kernel reflected at 0 and 1, and their absolute value is
    integrated. The kernel's width is the one that equals the result.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    target : {"auto", "top_label", "classwise", "positive_class"}
        As in `expected_calibration_error`.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.

    Returns
    -------
    float
        The error, from 0 to 1.
    """
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    shares = predictions.weights / predictions.weights.sum()
    events = predictions.events(target)
    return float(np.mean([_smooth_error(q, shares * (outcome - q)) for q, outcome in events]))


def binned_events(
    predictions: Predictions, target: str, n_bins: int, binning: str, start: float = 0.0
) -> Iterator[FilledBins]:
    check_bins(n_bins, binning)
    # Equal-mass edges are data values, so there is no rounding to allow for.
    precision = predictions.precision if binning == "equal_width" else 0.0
    for forecasts, outcomes in predictions.events(target):
        edges = bin_edges(forecasts, predictions.weights, n_bins, binning, start)
        yield fill_bins(edges, forecasts, outcomes, predictions.weights, precision)


def _debiased_powers(gap: Floats, frequency: Floats, n_rows: Floats, p: float) -> Floats:
    """Return 2·gap^p − E|gap + noise|^p with Gaussian noise; for p = 2, gap² less its variance.

    A bin of one row has no estimate of its noise and counts as 0.
    """
    variance = frequency * (1 - frequency) / np.maximum(n_rows - 1, 1)
    noisy = variance > 1e-8 * gap**2
    inflated = gap**p
    scale = (2 * variance[noisy]) ** (p / 2) * gamma((p + 1) / 2) / np.sqrt(np.pi)
    inflated[noisy] = scale * hyp1f1(-p / 2, 0.5, -(gap[noisy] ** 2) / (2 * variance[noisy]))
    return np.where(n_rows > 1 + 1e-9, 2 * gap**p - inflated, 0)


def _smooth_error(forecasts: Floats, residuals: Floats) -> float:
    cells = np.minimum((forecasts * SMOOTH_CELLS).astype(int), SMOOTH_CELLS - 1)
    spectrum = dct(np.bincount(cells, residuals, SMOOTH_CELLS))  # cosines reflect at both ends
    frequencies = np.pi * np.arange(SMOOTH_CELLS)

    def error(width: float) -> float:
        return float(np.abs(idct(spectrum * np.exp(-((frequencies * width) ** 2) / 2))).sum())

    if error(NARROWEST_KERNEL) <= NARROWEST_KERNEL:
        return error(NARROWEST_KERNEL)
    return error(brentq(lambda width: error(width) - width, NARROWEST_KERNEL, 1.01))
