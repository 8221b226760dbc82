"""After deployment: the decision curve, and a monitor's rates and evidence over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from gpcal._data.dense import USUAL_LAYOUT
from gpcal._data.events import class_name, event_of, required_event
from gpcal._data.features import feature_arguments
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Floats, TableLike
from gpcal.metrics._net_benefit import benefit_of
from gpcal.metrics._predictions import options_of
from gpcal.metrics._risks import check_two_classes, risks_of
from gpcal.plots._style import (
    BLUE,
    GREEN,
    GREY,
    RED,
    axes_or_new,
    legend_below,
    new_figure,
    panels_or_new,
)

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_POINTS = 60  # of the rates


@dataclass(frozen=True, eq=False)
class DecisionCurveDisplay(PlainPickleMixin):
    """The net benefit of acting on the probabilities, beside acting on all rows or on none.

    Attributes
    ----------
    thresholds, net_benefit, treat_all : ndarray
        At each threshold: the model's net benefit, and that of acting on every row.
    subject : str or None
        The words for the class that is the event.
    """

    thresholds: Floats
    net_benefit: Floats
    treat_all: Floats
    subject: str | None = None

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_prob: ArrayLike,
        *,
        thresholds: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Compute the curve of probabilities for two classes.

        Parameters
        ----------
        y_true, y_prob
            As in `metrics.net_benefit`.
        thresholds : array-like, optional
            By default, a hundred from 0 to where the probabilities end.
        **options
            `sample_weight`, `classes`, `class_axis`, `ignore_index` and `pos_label`, as there.

        Returns
        -------
        DecisionCurveDisplay
            The numbers, which `plot` draws.
        """
        data = {"sample_weight": None, "classes": None, **USUAL_LAYOUT, "pos_label": None}
        predictions = check_two_classes(
            y_true, y_prob, *(data | options).values(), needs_event=True
        )
        risks = risks_of(predictions)
        usual = np.linspace(0, min(risks.probabilities[-1], 0.99), 100)
        given = usual if thresholds is None else np.ravel(thresholds)
        benefit, t = benefit_of(predictions, given), given.astype(float)
        treat_all = risks.observed - (1 - risks.observed) * t / (1 - t)
        return cls(t, benefit, treat_all, predictions.subject)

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
        """Compute the curve of a fitted calibrator or classifier.

        Parameters
        ----------
        estimator, X, y
            It predicts X, whose true labels are y.
        subgroups, features : optional
            The columns that its fit was given, if any.
        **options
            Further arguments of `from_predictions`.

        Returns
        -------
        DecisionCurveDisplay
            The numbers, which `plot` draws.
        """
        p = estimator.predict_proba(X, **feature_arguments(features, subgroups))
        if len(classes := estimator.classes_) == 2:
            event = required_event(event_of(estimator, options.get("pos_label")), classes)
            options["pos_label"] = classes.tolist()[event]
        return cls.from_predictions(y, p, **options_of(estimator) | options)

    def plot(self, ax: "Axes | None" = None, *, name: str | None = None) -> "Axes":
        """Draw the curve. Several can share one pair of axes.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default, on a new figure.
        name : str, optional
            What the legend calls the model.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        ax, top = axes_or_new(ax, 5.5, 4.6), max(self.treat_all.max(), self.net_benefit.max(), 1e-9)
        if not ax.lines:
            ax.plot(self.thresholds, self.treat_all, "--", color=GREY, label="Act on all")
            ax.axhline(0, color="black", linewidth=0.8, label="Act on none")
        ax.plot(self.thresholds, self.net_benefit, label=name or "Model")
        of_class = f" for {self.subject}" if self.subject else ""
        ax.set_xlabel(f"Threshold{of_class}", parse_math=False)
        ax.set(ylabel="Net benefit", ylim=(-0.15 * top, 1.05 * top))
        legend_below(ax)
        return ax


@dataclass(frozen=True, eq=False)
class MonitorDisplay(PlainPickleMixin):
    """The predicted and the observed rate over time, above the evidence of drift.

    Attributes
    ----------
    history : DataFrame
        The monitor's `history_`.
    alpha : float
    alarm, since : int or None
        The rows at which the alarm was raised, and at which the change most likely began.
    restarts, earlier_alarms : sequence of int
        The rows after which the calibrator changed, and those of the alarms before that.
    subject : str or None
        The words for what the rates are those of.
    """

    history: "pd.DataFrame"
    alpha: float
    alarm: int | None
    since: int | None
    restarts: Sequence[int] = ()
    earlier_alarms: Sequence[int] = ()
    subject: str | None = None

    @classmethod
    def from_monitor(cls, monitor: Any) -> Self:
        """Take the history of a monitor.

        Parameters
        ----------
        monitor : CalibrationMonitor
            One that has had some rows.

        Returns
        -------
        MonitorDisplay
            The numbers, which `plot` draws.
        """
        if not monitor.n_rows_:
            raise ValueError("The monitor has had no rows. Call its update first.")
        earlier = [restart.alarm.row for restart in monitor.state_.restarts if restart.alarm]
        classes, subject = monitor.calibrator.classes_, "all labels"
        if not monitor.calibrator.fit_.is_multilabel:
            subject = class_name(classes, 1) if len(classes) == 2 else "a right top class"
        marks = monitor.alarm_, monitor.since_, monitor.restarts_, earlier
        return cls(monitor.history_, monitor.alpha, *marks, subject)

    def plot(self, ax: "Sequence[Axes] | None" = None) -> "np.ndarray":
        """Draw both panels: against time if every period has one, and else against the rows.

        Parameters
        ----------
        ax : pair of Axes, optional
            Where to draw; by default, on a new figure.

        Returns
        -------
        ndarray of two Axes
            The axes that were drawn on.
        """
        given = new_figure(8, 5.5).subplots(2, sharex=True) if ax is None else ax
        rates, evidence = panels = panels_or_new(given, 2, 0, 0)
        table = self.history
        is_dated = table["time"].notna().all() and table["time"].is_monotonic_increasing
        axis = "time" if is_dated and table["time"].nunique() > 1 else "row"
        # Short periods would show mostly noise, so neighbouring ones are pooled.
        places, distinct = table[axis].factorize()
        pools = places // -(-len(distinct) // MOST_POINTS)
        sums = table[["predicted", "observed"]].mul(table["weight"], axis=0).groupby(pools).sum()
        means = sums.div(table["weight"].groupby(pools).sum(), axis=0)
        x, peaks = table[axis].groupby(pools).last(), table["evidence"].groupby(places).max()
        rates.plot(x, means["predicted"], color=GREY, label="Predicted")
        rates.plot(x, means["observed"], ".-", color=BLUE, label="Observed")
        evidence.plot(distinct, np.log10(peaks), color=BLUE)
        evidence.axhline(-np.log10(self.alpha), linestyle="--", color=GREY, label="Alarm level")
        marks = [
            ("Calibrator changed", self.restarts, "-.", GREEN),
            ("Change began", [self.since], ":", RED),
            ("Alarm", [*self.earlier_alarms, self.alarm], "-", RED),
        ]
        for label, rows, style, colour in marks:
            for i, row in enumerate(filter(None, rows)):
                place = row if axis == "row" else table["time"][table["row"] >= row].iloc[0]
                line = {
                    "linestyle": style,
                    "color": colour,
                    "linewidth": 3 if colour == GREEN else 1,
                }
                rates.axvline(place, **line)
                evidence.axvline(place, label=None if i else label, **line)
        if table[axis].dtype.kind == "M":
            from matplotlib.dates import ConciseDateFormatter

            for panel in panels:
                panel.xaxis.set_major_formatter(
                    ConciseDateFormatter(panel.xaxis.get_major_locator())
                )
        rates.set_ylabel(f"Rate of {self.subject}" if self.subject else "Rate", parse_math=False)
        if peaks.max() > 1e10:  # The alarm level would otherwise vanish at the bottom.
            evidence.set_yscale("symlog", linthresh=2)
        evidence.set(xlabel=axis.capitalize(), ylabel="Evidence of drift (log10)")
        for panel in panels:
            panel.legend(
                frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5)
            )
            panel.spines[["top", "right"]].set_visible(False)
        return panels
