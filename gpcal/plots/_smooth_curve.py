"""The smooth calibration curve that a validation of a risk model shows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import check_level
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Floats, Label
from gpcal.metrics._by_subgroup import Events
from gpcal.metrics._risks import check_two_classes, risks_of
from gpcal.metrics._smooth_curve import SmoothCurve, quantiles
from gpcal.plots._calibration_curve import HEIGHT, WIDTH, add_histograms, histograms
from gpcal.plots._style import BLUE, RARE, axes_or_new, set_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DRAWN = (0.005, 0.995)  # the quantiles of the probabilities between which the curve is drawn


@dataclass(frozen=True)
class SmoothCurveDisplay(PlainPickleMixin):
    """The curve of `metrics.integrated_calibration_index`: a spline in the log-odds, without bins.

    Attributes
    ----------
    predicted, observed : probabilities, and how often the event occurs at each
    low, high : the pointwise band of that rate, at `level`
    lowest, edges, negatives, positives, subject : as in `CalibrationCurveDisplay`
    """

    predicted: Floats
    observed: Floats
    low: Floats
    high: Floats
    level: float
    lowest: float
    edges: Floats
    negatives: Floats
    positives: Floats
    subject: str | None

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_prob: ArrayLike,
        *,
        level: float = 0.9,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        pos_label: Label | None = None,
    ) -> Self:
        """Compute the curve of the event among two classes.

        Parameters
        ----------
        y_true, y_prob, sample_weight, classes, pos_label
            As in `metrics.integrated_calibration_index`.
        level : float
            The probability that the band holds the curve at any one point.
        groups : array-like of shape (n,), optional
            Rows with the same value belong together, as the visits of a patient do.

        Returns
        -------
        SmoothCurveDisplay
            The numbers, which `plot` draws.
        """
        data = y_true, y_prob, sample_weight, classes, -1, None, pos_label
        predictions = check_two_classes(*data, groups)
        if not (risks := risks_of(predictions)).has_both_classes():
            raise ValueError("Only one class occurs, so there is no curve. Pass rows of both.")
        curve, events = SmoothCurve.of(risks), Events.of(predictions)
        first, last = quantiles(risks.probabilities, risks.shares, DRAWN)
        start = 0.0
        if risks.observed < RARE:
            start = float(10 ** np.floor(np.log10(max(first, risks.observed / 100))))
        x = (np.geomspace if start else np.linspace)(max(first, start), max(last, start), 200)
        band, counts = curve.band(x, events, check_level(level)), histograms(events, start)
        return cls(x, curve(x), *band, level, start, *counts, predictions.subject)

    def plot(self, ax: "Axes | None" = None, *, name: str | None = None) -> "Axes":
        """Draw the curve and its band, with the distribution of the probabilities beneath.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default, on a new figure.
        name : str, optional
            The title.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        ax, start, band = axes_or_new(ax, WIDTH, HEIGHT), self.lowest, f"{100 * self.level:g}% band"
        ax.plot([start, 1], [start, 1], "--", color="black", linewidth=1, label="Calibrated")
        low, high = np.maximum([self.low, self.high], start)
        ax.fill_between(self.predicted, low, high, color=BLUE, alpha=0.18, linewidth=0, label=band)
        ax.plot(self.predicted, self.observed, color=BLUE, label="Observed")
        ax.legend(frameon=False, fontsize="small")
        add_histograms(ax, self.edges, self.negatives, self.positives, start, self.subject)
        set_name(ax, name)
        return ax
