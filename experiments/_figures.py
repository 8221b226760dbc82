"""Plots of the experiments on calibrators."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments._components import for_scores
from experiments._scores import ScoreFile
from experiments._tables import by_method
from gpcal.plots import ReliabilityDisplay

Displays = dict[str, ReliabilityDisplay]


def draw_errors(splits: pd.DataFrame, metric: str, title: str, published: pd.DataFrame) -> Figure:
    """A panel per classifier: each method's mean, deviation, floor and published figure."""
    means, deviations = by_method(splits, metric), by_method(splits, metric, "std").fillna(0)
    floors = by_method(splits, f"{metric}_floor")
    published = published.reindex(index=means.index, columns=means.columns)
    figure, panels = _grid(len(means), 3.6, 3.2)
    for ax, name in zip(panels, means.index, strict=True):
        places = np.arange(means.shape[1])
        ax.barh(places, means.loc[name], xerr=deviations.loc[name], color="C0", label="measured")
        ax.plot(
            floors.loc[name], places, "|", color="C3", markersize=11, mew=2, label="noise floor"
        )
        if published.notna().any(axis=None):
            ax.plot(published.loc[name], places, "D", color="C1", markersize=4, label="published")
        ax.set_yticks(places, [fill(own, 25) for own in means.columns], parse_math=False)
        ax.set(xlabel=title, ylim=(len(places) - 0.4, -0.6))
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(fill(name, 30), fontsize="medium", parse_math=False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


def reliability_of(
    data: ScoreFile, calibrators: dict[str, Any], views: Sequence[tuple[bool, int]]
) -> list[Displays]:
    """Each method's diagram in each view: of the calibration rows or not, with a number of bins."""
    found: list[Displays] = [{} for _ in views]
    for name, given in calibrators.items():
        # The tables have this fit's warnings, or the reason why it cannot run.
        with warnings.catch_warnings(action="ignore"), suppress(ImportError, ValueError):
            calibrator = for_scores(given, data.logits)
            calibrator.fit(data.scores[data.is_calibration], data.labels[data.is_calibration])
            for displays, (is_calibration, n_bins) in zip(found, views, strict=True):
                rows = data.is_calibration == is_calibration
                displays[name] = ReliabilityDisplay.from_estimator(
                    calibrator,
                    data.scores[rows],
                    data.labels[rows],
                    n_bins=n_bins,
                    target="top_label",
                )
    return found


def draw_diagrams(displays: Displays) -> Figure:
    figure, panels = _grid(len(displays), 3.7, 4.7)
    for ax, (name, display) in zip(panels, displays.items(), strict=True):
        display.plot(ax, name=name, emphasis=False)
    return figure


def draw_distributions(displays: Displays) -> Figure:
    """The rows in each bin of confidence, with the accuracy and the mean confidence."""
    figure, panels = _grid(len(displays), 3.4, 2.9)
    for ax, (name, display) in zip(panels, displays.items(), strict=True):
        ax.bar(display.edges[:-1], display.share, np.diff(display.edges), align="edge", ec="white")
        for values, label, style in [
            (display.accuracy, "Accuracy", "k-"),
            (display.confidence, "Mean confidence", "C3--"),
        ]:
            ax.plot([np.nansum(display.share * values)] * 2, [0, 1], style, lw=1, label=label)
        ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Share of rows")
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(fill(name, 30), fontsize="medium", parse_math=False)
    panels[0].legend(frameon=False, loc="upper left")
    return figure


def _grid(n_panels: int, width: float, height: float) -> tuple[Figure, list[Any]]:
    n_rows = -(-n_panels // 5)
    n_columns = -(-n_panels // n_rows)
    figure = Figure((width * n_columns, height * n_rows + 0.3), layout="constrained")
    return figure, [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n_panels)]
