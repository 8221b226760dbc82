"""The benchmark's plots: quality against time, and cost against size."""

from itertools import cycle

import pandas as pd
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from experiments._benchmark._contenders import UNCALIBRATED
from experiments._benchmark._ratios import COST, geometric_means, paired
from experiments._tables import column_title
from gpcal.plots import compare_curves


def draw_quality(results: pd.DataFrame) -> Figure:
    real = paired(results[results["method"] != UNCALIBRATED])
    sizes = real["rows"].unique()
    figure = Figure((3 + 4 * len(sizes), 4.2), layout="constrained")
    styles = dict(
        zip(real["method"].unique(), zip(cycle(TABLEAU_COLORS), cycle("os^vDPX*<")), strict=False)
    )
    for ax, size in zip(figure.subplots(1, len(sizes), squeeze=False)[0], sizes, strict=True):
        for method, row in (1 / geometric_means(real[real["rows"] == size])).iterrows():
            colour, marker = styles[method]
            ax.plot(
                row["fit_time"], row["log_loss"], marker, color=colour, markersize=9, label=method
            )
        ax.set(xscale="log", xlabel="Fit time / gpcal's", ylabel="Held-out log-loss / gpcal's")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_minor_formatter("")
        ax.set_title(f"{size:,} calibration rows", fontsize="medium")
        ax.spines[["top", "right"]].set_visible(False)
    handles = {line.get_label(): line for ax in figure.axes for line in ax.lines}
    figure.legend(handles=list(handles.values()), loc="outside right center", frameon=False)
    return figure


def draw_scaling(results: pd.DataFrame) -> Figure:
    figure = Figure((15, 7.5), layout="constrained")
    for panels, series in zip(figure.subplots(2, 3), ("rows", "classes"), strict=True):
        rows = results[results["series"] == series].set_index(series)
        for ax, metric in zip(panels, COST, strict=True):
            values = rows[metric].clip(lower=1 if metric == "memory" else 0)
            curves = {
                method: pd.DataFrame({"mean": values[rows["method"] == method]})
                for method in results["method"].unique()
            }
            label = "Rows of 10 classes" if series == "rows" else "Classes, on 1,000 rows"
            title, legend = column_title(metric), ax is figure.axes[2]
            compare_curves(curves, ax=ax, xlabel=label, ylabel=title, legend=legend)
            ax.set(xscale="log", yscale="log")
    return figure
