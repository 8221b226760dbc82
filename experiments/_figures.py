"""Plots of the experiments on calibrators."""

import warnings
from contextlib import suppress
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments._run import ScoreFile
from experiments._tables import by_method
from gpcal import plots


def draw_errors(splits: pd.DataFrame, metric: str, title: str, published: pd.DataFrame) -> Figure:
    """One panel per classifier: each method's mean and deviation, and the published figure."""
    means, deviations = by_method(splits, metric), by_method(splits, metric, "std").fillna(0)
    published = published.reindex(index=means.index, columns=means.columns)
    figure, panels = _grid(len(means), 3.6, 3.2)
    for ax, name in zip(panels, means.index, strict=True):
        places = np.arange(means.shape[1])
        ax.barh(places, means.loc[name], xerr=deviations.loc[name], color="C0", label="measured")
        ax.plot(published.loc[name], places, "D", color="C1", markersize=4, label="published")
        ax.set_yticks(places, means.columns)
        ax.set(xlabel=title, ylim=(len(places) - 0.4, -0.6))
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(fill(name, 30), fontsize="medium", parse_math=False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def draw_reliability(data: ScoreFile, mask: Any, calibrators: dict[str, Any]) -> Figure:
    """Each method's reliability diagram, fitted on the rows of `mask` and drawn for the others."""
    predictions = {}
    for name, calibrator in calibrators.items():
        # The tables have this fit's warnings, or the reason why it cannot run.
        with warnings.catch_warnings(action="ignore"), suppress(ImportError):
            calibrator.set_params(logits=data.logits).fit(data.scores[mask], data.labels[mask])
            predictions[name] = calibrator.predict_proba(data.scores[~mask])
    figure, panels = _grid(len(predictions), 3.7, 4.7)
    plots.compare_reliability(
        data.labels[~mask], predictions, ax=panels, emphasis=False, target="top_label"
    )
    return figure


def _grid(n_panels: int, width: float, height: float) -> tuple[Figure, list[Any]]:
    n_rows = -(-n_panels // 5)
    n_columns = -(-n_panels // n_rows)
    figure = Figure((width * n_columns, height * n_rows + 0.3), layout="constrained")
    return figure, [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n_panels)]
