"""Reliability diagrams."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom
from sklearn.base import BaseEstimator

from gpcal._data.arguments import check_choice, check_level
from gpcal._data.features import feature_arguments
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Floats, IgnoreIndex, TableLike
from gpcal.metrics._calibration_error import binned_events
from gpcal.metrics._predictions import check_predictions, options_of
from gpcal.plots._style import GREY, RED, SKY, axes_or_new, panels_or_new, set_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AXIS_LABELS = {
    "top_label": ("Confidence", "Accuracy"),
    "positive_class": ("Probability of the positive class", "Share of positives"),
}
PANEL_WIDTH, PANEL_HEIGHT = 3.7, 4.9
STRIP_BOTTOM, STRIP_HEIGHT = -0.3, 0.22  # the histogram's place, below the diagram
LEGEND_TOP = 1.2  # the legend's place, above it
HALF_SEEN = 40  # the rows at which a bin is drawn at half strength


@dataclass(frozen=True)
class ReliabilityDisplay(PlainPickleMixin):
    """The numbers of a reliability diagram, one per bin and NaN where it is empty.

    Attributes
    ----------
    edges : the n_bins + 1 bin edges
    share : each bin's share of the rows
    confidence, accuracy : its mean probability, and how often that came true
    chance_low, chance_high : the range in which a calibrated model's accuracy falls with
        probability `level`, given `n_rows`
    n_rows : each bin's effective number of independent rows
    subject : the words for the class that is judged, if that is one of two
    """

    edges: Floats
    share: Floats
    confidence: Floats
    accuracy: Floats
    chance_low: Floats
    chance_high: Floats
    level: float
    target: str
    n_rows: Floats | None = None
    subject: str | None = None

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_prob: ArrayLike,
        *,
        n_bins: int = 15,
        binning: str = "equal_width",
        target: str = "auto",
        level: float = 0.9,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        class_axis: int = -1,
        ignore_index: IgnoreIndex = None,
    ) -> Self:
        """Compute the diagram from labels and probabilities.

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
        target : {"auto", "top_label", "positive_class"}
            Judge each row's largest probability, or the second class of two, as "auto" does where
            there are two. Of multi-label data, all cells are judged together.
        level : float
            The probability of the range that chance alone explains.
        sample_weight : array-like of shape (n,), optional
            The weight of each row.
        classes : array-like of shape (K,), optional
            The label of each column of probabilities.
        class_axis, ignore_index
            For dense outputs and padding, as in the calibrators.

        Returns
        -------
        ReliabilityDisplay
            The numbers, which `plot` draws.
        """
        check_choice("target", target, ("auto", *AXIS_LABELS))
        tail = (1 - check_level(level)) / 2
        predictions = check_predictions(
            y_true, y_prob, sample_weight, classes, class_axis, ignore_index
        )
        target = predictions.resolve_target(target)
        (bins,) = binned_events(predictions, target, n_bins, binning)
        sizes = predictions.observations().sizes(predictions.weights)
        n_rows = np.maximum(np.rint(bins.effective_rows(predictions.weights, sizes)), 1)
        low, high = (binom.ppf(q, n_rows, bins.forecast) / n_rows for q in (tail, 1 - tail))
        share = bins.weight / bins.weight.sum()
        subject = predictions.subject if target == "positive_class" else None
        return cls(
            bins.edges,
            share,
            bins.forecast,
            bins.frequency,
            low,
            high,
            level,
            target,
            n_rows,
            subject,
        )

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        **options: Any,
    ) -> Self:
        """Compute the diagram of a fitted classifier or calibrator on held-out rows.

        Parameters
        ----------
        estimator : fitted estimator
            Any with `predict_proba` and `classes_`.
        X : array-like
            Held-out rows for it.
        y : array-like of shape (n,)
            The true labels.
        subgroups, features : optional
            The columns that the estimator's `fit` was given, if any.
        **options
            As in `from_predictions`.

        Returns
        -------
        ReliabilityDisplay
            The numbers, which `plot` draws.
        """
        p = estimator.predict_proba(X, **feature_arguments(features, subgroups))
        return cls.from_predictions(y, p, **options_of(estimator) | options)

    @property
    def ece(self) -> float:
        """The expected calibration error of these bins."""
        return float(np.nansum(self.share * np.abs(self.accuracy - self.confidence)))

    def plot(
        self, ax: "Axes | None" = None, *, name: str | None = None, emphasis: bool = True
    ) -> "Axes":
        """Draw the diagram, with the histogram of confidences beneath it.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default, on a new figure.
        name : str, optional
            The title.
        emphasis : bool
            Whether bins of few rows fade. Without it, this is the diagram of the papers.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        ax = axes_or_new(ax, PANEL_WIDTH, PANEL_HEIGHT)
        used = self.share > 0
        left, width = self.edges[:-1][used], np.diff(self.edges)[used]
        accuracy, confidence = self.accuracy[used], self.confidence[used]
        x_label, y_label = AXIS_LABELS[self.target]

        def bars(bottom: Any, top: Floats, **style: Any) -> Any:
            return ax.bar(left, top - bottom, width, bottom, align="edge", linewidth=0.6, **style)

        chance = f"Chance alone ({100 * self.level:g}%)"
        low, high = self.chance_low[used], self.chance_high[used]
        handles: list[Any] = [
            bars(0, accuracy, color=SKY, edgecolor="white", label=y_label),
            bars(accuracy, confidence, fill=False, edgecolor=RED, hatch="////", label="Gap"),
            *ax.plot([0, 1], [0, 1], "--", color="black", linewidth=1, label="Calibrated"),
            bars(low, high, color="black", alpha=0.18, label=chance),
        ]
        tallest = self.share.max()
        heights = STRIP_HEIGHT * self.share[used] / tallest
        bars(STRIP_BOTTOM, STRIP_BOTTOM + heights, color=GREY, edgecolor="white")
        ax.axhline(0, color="black", linewidth=0.8)

        ticks = np.linspace(0, 1, 6)
        ax.set_yticks(
            [STRIP_BOTTOM, STRIP_BOTTOM + STRIP_HEIGHT, *ticks],
            ["0%", f"{tallest:.0%}", *(f"{tick:.1f}" for tick in ticks)],
        )
        ax.set(xlim=(0, 1), ylim=(STRIP_BOTTOM, LEGEND_TOP), ylabel=y_label)
        ax.set_xlabel(
            f"Probability of {self.subject}" if self.subject else x_label, parse_math=False
        )
        middle = (STRIP_BOTTOM + STRIP_HEIGHT / 2 - STRIP_BOTTOM) / (LEGEND_TOP - STRIP_BOTTOM)
        ax.annotate(
            "Rows", (0.5, middle), xycoords=(ax.yaxis.label, "axes fraction"), rotation=90,
            ha="center", va="center",
        )  # fmt: skip
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines["left"].set_bounds(STRIP_BOTTOM, 1)
        ax.legend(
            handles=handles, loc="upper center", ncols=2, frameon=False, fontsize="small",
            borderaxespad=0, columnspacing=1, handlelength=1.5,
        )  # fmt: skip
        if emphasis and self.n_rows is not None:  # after the legend, which keeps full colours
            strengths = np.maximum(self.n_rows / (self.n_rows + HALF_SEEN), 0.12)[used]
            for patches in (handles[0], handles[1], handles[3]):
                for patch, strength in zip(patches, strengths, strict=True):
                    patch.set_alpha(strength * (patch.get_alpha() or 1))
        set_name(ax, name, f"ECE {self.ece:.3f}")
        return ax


def compare_reliability(
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    *,
    ax: "Sequence[Axes] | None" = None,
    emphasis: bool = True,
    **options: Any,
) -> "Figure":
    """Draw one reliability diagram for each named set of probabilities, side by side.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    predictions : dict
        The probabilities of each method, by its name.
    ax : sequence of Axes, optional
        One for each method; by default, on a new figure.
    emphasis : bool
        As in `ReliabilityDisplay.plot`.
    **options
        As in `ReliabilityDisplay.from_predictions`.

    Returns
    -------
    Figure
        The figure that holds the diagrams.
    """
    displays = {
        name: ReliabilityDisplay.from_predictions(y_true, y_prob, **options)
        for name, y_prob in predictions.items()
    }
    panels = panels_or_new(ax, len(displays), PANEL_WIDTH, PANEL_HEIGHT)
    for panel, (name, display) in zip(panels, displays.items(), strict=True):
        display.plot(panel, name=name, emphasis=emphasis)
    return panels[0].figure
