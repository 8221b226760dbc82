"""Calibration curves: how often one class occurs, against its predicted probability."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv
from sklearn.base import BaseEstimator

from gpcal._data.arguments import check_count, check_level
from gpcal._data.features import feature_arguments
from gpcal._numerics.polylines import bin_edges, fill_bins
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Floats, IgnoreIndex, Label, TableLike
from gpcal.metrics._by_subgroup import Events
from gpcal.metrics._predictions import Predictions, check_predictions, options_of
from gpcal.plots._style import (
    BLUE,
    GREY,
    RARE,
    RED,
    axes_or_new,
    panels_or_new,
    set_name,
    set_probability_axis,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH, HEIGHT = 4.0, 4.9
MOST_BINS, HISTOGRAM_BINS = 15, 30


@dataclass(frozen=True)
class CalibrationCurveDisplay(PlainPickleMixin):
    """The numbers of a calibration curve, one per bin.

    Attributes
    ----------
    predicted, observed : each bin's mean probability, and how often the class occurred
    low, high : the Clopper-Pearson interval for that rate, at `level`
    n_rows : each bin's effective number of independent rows
    lowest : the end of logarithmic axes, where smaller values are drawn; 0 for linear ones
    edges, negatives, positives : each outcome's histogram of probabilities, with a peak of 1
    subject : the words for the class that the curve is about, or None
    """

    predicted: Floats
    observed: Floats
    low: Floats
    high: Floats
    n_rows: Floats
    level: float
    lowest: float
    edges: Floats
    negatives: Floats
    positives: Floats
    subject: str | None = None

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_prob: ArrayLike,
        *,
        n_bins: int | None = None,
        log: bool | None = None,
        level: float = 0.9,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        class_axis: int = -1,
        ignore_index: IgnoreIndex = None,
        pos_label: Label | None = None,
    ) -> Self:
        """Compute the curve of the positive class of two.

        Parameters
        ----------
        y_true : array-like of shape (n,)
            The true labels.
        y_prob : array-like of shape (n,) for the positive class, or (n, 2)
            The predicted probabilities.
        n_bins : int, optional
            By default up to 15, as the rows of the rarer class allow.
        log : bool, optional
            Whether the axes are logarithmic; by default, if under 5% of the rows are positive.
        level : float
            The probability that the band holds each bin's true rate.
        sample_weight : array-like of shape (n,), optional
            The weight of each row.
        classes : array-like of shape (2,), optional
            The negative and the positive label.
        class_axis, ignore_index
            For dense outputs and padding, as in the calibrators.
        pos_label : label, optional
            The class to draw; by default, the event if the labels tell it, and else the second.

        Returns
        -------
        CalibrationCurveDisplay
            The numbers, which `plot` draws.
        """
        predictions = check_predictions(
            y_true, y_prob, sample_weight, classes, class_axis, ignore_index, pos_label
        ).with_event_last()
        if (n_classes := predictions.probabilities.shape[1]) != 2:
            raise ValueError(f"y_prob has {n_classes} classes, not two. Use plots.compare_classes.")
        display = _curve_of(cls, Events.of(predictions), n_bins, log, level)
        return replace(display, subject=predictions.subject)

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
        """Compute the curve of a fitted classifier or calibrator on held-out rows.

        Parameters
        ----------
        estimator : fitted estimator
            Any of two classes with `predict_proba` and `classes_`.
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
        CalibrationCurveDisplay
            The numbers, which `plot` draws.
        """
        p = estimator.predict_proba(X, **feature_arguments(features, subgroups))
        return cls.from_predictions(y, p, **options_of(estimator) | options)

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
        ax, start = axes_or_new(ax, WIDTH, HEIGHT), self.lowest
        x, y, low, high = np.maximum([self.predicted, self.observed, self.low, self.high], start)
        ax.plot([start, 1], [start, 1], "--", color="black", linewidth=1, label="Calibrated")
        band = f"{100 * self.level:g}% band"
        ax.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0, label=band)
        ax.vlines(x, low, high, color=BLUE, alpha=0.4, linewidth=1)
        shown = self.observed >= start  # A logarithmic axis has no place for a rate of 0.
        ax.plot(
            x, np.where(shown, y, np.nan), "o-", color=BLUE, ms=4, clip_on=False, label="Observed"
        )
        if not shown.all():
            ax.plot(x[~shown], y[~shown], "v", color=BLUE, clip_on=False, label="None observed")
        ax.legend(frameon=False, fontsize="small")
        add_histograms(ax, self.edges, self.negatives, self.positives, start, self.subject)
        set_name(ax, name)
        return ax


def compare_calibration_curves(
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    *,
    ax: "Sequence[Axes] | None" = None,
    **options: Any,
) -> "Figure":
    """Draw the calibration curves of several models side by side, on the same scales.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels, of two classes.
    predictions : dict
        The probabilities of each model, by its name.
    ax : sequence of Axes, optional
        One for each model; by default, on a new figure.
    **options
        As in `CalibrationCurveDisplay.from_predictions`.

    Returns
    -------
    Figure
        The figure that holds the curves.
    """
    compute = CalibrationCurveDisplay.from_predictions
    displays = {name: compute(y_true, y_prob, **options) for name, y_prob in predictions.items()}
    panels = panels_or_new(ax, len(displays), WIDTH, HEIGHT)
    lowest = min(display.lowest for display in displays.values())
    for panel, (name, display) in zip(panels, displays.items(), strict=True):
        replace(display, lowest=lowest).plot(panel, name=name)
    return panels[0].figure


def compare_classes(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    max_classes: int = 12,
    n_bins: int | None = None,
    log: bool | None = None,
    level: float = 0.9,
    ax: "Sequence[Axes] | None" = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
) -> "Figure":
    """Draw a calibration curve for each class against the rest, or for each of several labels.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n, K)
        The predicted probabilities.
    max_classes : int
        With more classes, only this many are drawn: those most clearly miscalibrated.
    n_bins, log, level
        As in `CalibrationCurveDisplay.from_predictions`.
    ax : sequence of Axes, optional
        One for each class that is drawn; by default, on a new figure.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (K,), optional
        The label of each column of probabilities.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.

    Returns
    -------
    Figure
        The figure that holds the curves.
    """
    predictions = check_predictions(
        y_true, y_prob, sample_weight, classes, class_axis, ignore_index
    )
    curves = []
    for name, events in _events_by_name(predictions):
        everyone = np.zeros(len(events.weights), int)
        (p_value,), _ = events.test_halves(everyone, events.test_rates(everyone, 1))
        curves.append(
            (p_value, name, _curve_of(CalibrationCurveDisplay, events, n_bins, log, level))
        )
    if len(curves) > check_count("max_classes", max_classes):
        curves = sorted(curves, key=lambda curve: curve[0])[:max_classes]
    panels = panels_or_new(ax, len(curves), WIDTH, HEIGHT - 0.8)
    for panel, (_, name, display) in zip(panels, curves, strict=True):
        display.plot(panel, name=name)
    return panels[0].figure


def _events_by_name(predictions: Predictions) -> Iterator[tuple[str, Events]]:
    if predictions.label_names is not None:
        labels = zip(predictions.label_names, predictions.of_each_label(), strict=True)
        yield from (
            (f"Label {name}", Events.of(label)) for name, label in labels if label.weights.any()
        )
        return
    weights, names = predictions.weights, cast(Any, predictions.classes)
    sizes = predictions.observations().sizes(weights)
    for name, event in zip(
        names[predictions.judged_columns()], predictions.events("classwise"), strict=True
    ):
        yield f"Class {name}", Events(*event, weights, sizes)


Display = TypeVar("Display", bound=CalibrationCurveDisplay)


def _curve_of(
    kind: type[Display], events: Events, n_bins: int | None, log: bool | None, level: float
) -> Display:
    forecasts, outcomes, weights, sizes = events
    tail, total = (1 - check_level(level)) / 2, weights.sum()
    rate, n_all = weights @ outcomes / total, total**2 / (weights @ sizes)
    if n_bins is None:
        n_bins = int(np.clip(np.sqrt(n_all * min(rate, 1 - rate) / 2), 3, MOST_BINS))
    # Bins of equal rows would leave most without an event, so variance counts as much as rows.
    variance = weights * forecasts * (1 - forecasts)
    mass = weights / total + variance / (variance.sum() or 1)
    edges = bin_edges(forecasts, mass, check_count("n_bins", n_bins), "equal_mass")
    bins = fill_bins(edges, forecasts, outcomes, weights)
    used = bins.weight > 0
    predicted, observed = bins.forecast[used], bins.frequency[used]
    n_rows = bins.effective_rows(weights, sizes)[used]
    hits, misses = n_rows * observed, n_rows * (1 - observed)
    low = np.nan_to_num(betaincinv(hits, misses + 1, tail), nan=0)
    high = np.nan_to_num(betaincinv(hits + 1, misses, 1 - tail), nan=1)

    start = 0.0
    if rate < RARE if log is None else log:
        # Far below one event in all the rows, probabilities cannot be told apart.
        smallest = min(predicted.min(), observed[observed > 0].min(initial=1)) / 1.5
        start = float(10 ** np.floor(np.log10(max(smallest, 0.3 / n_all))))
    return kind(predicted, observed, low, high, n_rows, level, start, *histograms(events, start))


def histograms(events: Events, start: float) -> tuple[Floats, Floats, Floats]:
    """Return the edges, and each outcome's histogram of the probabilities with a peak of 1."""
    forecasts, outcomes, weights, _ = events
    edges = (np.geomspace if start else np.linspace)(start, 1, HISTOGRAM_BINS + 1)
    negatives, positives = (
        np.histogram(forecasts.clip(start), edges, weights=weights * (outcomes == outcome))[0]
        for outcome in (0, 1)
    )
    return edges, negatives / (negatives.max() or 1), positives / (positives.max() or 1)


def add_histograms(
    ax: "Axes",
    edges: Floats,
    negatives: Floats,
    positives: Floats,
    start: float,
    subject: str | None,
) -> None:
    """Draw those beneath a calibration curve, and label its axes."""
    of_class = f" of {subject}" if subject else ""
    ax.set_ylabel(f"Observed rate{of_class}", parse_math=False)
    ax.tick_params(labelbottom=False)

    strip = ax.inset_axes((0, -0.26, 1, 0.22), sharex=ax)
    strip.stairs(positives, edges, fill=True, color=RED, alpha=0.8)
    strip.stairs(-negatives, edges, fill=True, color=GREY, alpha=0.8)
    strip.set_yticks([-0.5, 0.5], ["Negative", "Positive"], fontsize="small")
    strip.set(ylim=(-1.05, 1.05), xlabel="Predicted probability")
    strip.tick_params(left=False)
    for axes in (ax, strip):
        axes.spines[["top", "right"]].set_visible(False)
    set_probability_axis(ax, "x", start)
    set_probability_axis(ax, "y", start)
