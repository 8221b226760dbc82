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
from experiments._output import Output
from experiments._scores import ScoreFile
from experiments._tables import by_method
from gpcal.plots import ReliabilityDisplay

COLUMN_WIDTH = 3.4  # inches

Displays = dict[str, ReliabilityDisplay]


def method_panels(values: pd.DataFrame, title: str, output: Output) -> tuple[Figure, list[Any]]:
    """Return a panel for each row of `values`, with a line for each of its columns."""
    labels = [fill(output.name(method), 22) for method in values.columns]
    line = 0.125 * max(label.count("\n") + 1 for label in labels)
    figure, panels = column_figure(len(values), 0.5 + line * len(labels), min(len(values), 2))
    for place, (ax, name) in enumerate(zip(panels, values.index, strict=True)):
        ax.set_yticks(range(len(labels)), labels, parse_math=False)
        ax.tick_params(labelleft=place % 2 == 0, labelsize="small")
        ax.set_ylim(len(labels) - 0.4, -0.6)
        ax.locator_params(axis="x", nbins=3)
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(fill(output.name(name), 18), fontsize="medium", parse_math=False)
    figure.supxlabel(title, fontsize="medium")
    return figure, panels


def cut_outliers(ax: Any, values: Any, start: float) -> None:
    """Give a number to each method so far behind that it would crowd all the others onto 0.

    The axis then begins at `start` times its end.
    """
    end = 5 * np.median(values[values > 0]) if (values > 0).any() else np.inf
    box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    for place in np.flatnonzero(values > end):
        ax.set_xlim(start * end, end)
        ax.text(
            end, place, f"{values[place]:.2g} →", ha="right", va="center", size="small", bbox=box
        )


def draw_errors(
    splits: pd.DataFrame, metric: str, title: str, output: Output, published: pd.DataFrame | None
) -> Figure:
    """A panel per classifier: each method's mean, deviation, floor and published figure."""
    means, deviations = by_method(splits, metric), by_method(splits, metric, "std").fillna(0)
    floors = by_method(splits, f"{metric}_floor")
    published = pd.DataFrame(published).reindex(index=means.index, columns=means.columns)
    figure, panels = method_panels(means, title, output)
    for ax, name in zip(panels, means.index, strict=True):
        places = np.arange(means.shape[1])
        ax.barh(places, means.loc[name], xerr=deviations.loc[name], color="0.75", label="measured")
        ax.plot(floors.loc[name], places, "|", color="C3", markersize=7, mew=1.5, label="floor")
        if published.notna().any(axis=None):
            ax.plot(published.loc[name], places, "kD", markersize=3, mfc="white", label="published")
        cut_outliers(ax, means.loc[name].to_numpy(), 0)
    legend_above(figure)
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


def draw_diagrams(displays: Displays, output: Output) -> Figure:
    figure, panels = column_figure(len(displays), 3.0)
    for ax, (name, display) in zip(panels, displays.items(), strict=True):
        display.plot(ax, name=output.name(name), emphasis=False)
    return figure


def draw_distributions(displays: Displays, output: Output) -> Figure:
    """The rows in each bin of confidence, with the accuracy and the mean confidence."""
    figure, panels = column_figure(len(displays), 1.6)
    for ax, (name, display) in zip(panels, displays.items(), strict=True):
        ax.bar(
            display.edges[:-1],
            display.share,
            np.diff(display.edges),
            align="edge",
            ec="white",
            color="0.7",
        )
        for values, label, style in [
            (display.accuracy, "Accuracy", "k-"),
            (display.confidence, "Mean confidence", "C3--"),
        ]:
            ax.plot([np.nansum(display.share * values)] * 2, [0, 1], style, lw=1, label=label)
        ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Share of rows")
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(fill(output.name(name), 30), fontsize="medium", parse_math=False)
    panels[0].legend(frameon=False, loc="upper left")
    return figure


def column_figure(n_panels: int, height: float, n_columns: int = 1) -> tuple[Figure, list[Any]]:
    """Return a figure as wide as a paper's column, with panels of this height in inches."""
    n_rows = -(-n_panels // n_columns)
    figure = Figure((COLUMN_WIDTH, height * n_rows + 0.4), layout="constrained")
    return figure, [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n_panels)]


def legend_above(figure: Figure, *entries: Any) -> None:
    """`entries` are handles and labels; by default, those of the first panel."""
    handles, labels = entries or figure.axes[0].get_legend_handles_labels()
    n_columns = 3 if max(map(len, labels), default=0) < 14 else 2
    options: dict[str, Any] = {"frameon": False, "fontsize": "small", "ncols": n_columns}
    for text in figure.legend(handles, labels, loc="outside upper center", **options).get_texts():
        text.set_parse_math(False)
