"""The benchmark's plots: each classifier's result, and cost against size."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from experiments._benchmark._contenders import OURS
from experiments._benchmark._ratios import COST, paired
from experiments._tables import column_title
from gpcal.plots import compare_curves


def draw_quality(results: pd.DataFrame) -> Figure:
    """A dot for each classifier and peer."""
    ratios = paired(results)
    ratios = ratios[ratios["method"] != OURS]
    peers, sizes = list(ratios["method"].unique()), ratios["rows"].unique()
    figure = Figure((3 + 4 * len(sizes), 1.5 + 0.3 * len(peers)), layout="constrained")
    panels = figure.subplots(1, max(len(sizes), 1), squeeze=False, sharex=True, sharey=True)[0]
    for ax, (size, rows) in zip(panels, ratios.groupby("rows"), strict=False):
        ax.axvline(1, color="black", linewidth=0.8)
        ax.semilogx(rows["log_loss"], rows["method"].map(peers.index), "o", alpha=0.4, ms=4)
        ax.set_yticks(range(len(peers)), peers, parse_math=False)
        ax.set(xlabel="Held-out log-loss, gpcal / peer", ylim=(len(peers) - 0.5, -0.5))
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("")
        ax.set_title(f"{size:,} calibration rows", fontsize="medium")
        ax.spines[["top", "right"]].set_visible(False)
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
