"""The benchmark's plots: each classifier's result, and cost against size."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from experiments._benchmark._contenders import OURS
from experiments._benchmark._ratios import COST, paired
from experiments._figures import column_figure, legend_above
from experiments._output import Output
from experiments._tables import column_title
from gpcal.plots import compare_curves


def draw_quality(results: pd.DataFrame, output: Output) -> Figure:
    """A dot for each classifier and peer."""
    ratios = paired(results)
    ratios = ratios[ratios["method"] != OURS]
    peers, sizes = list(ratios["method"].unique()), ratios["rows"].unique()
    figure, panels = column_figure(max(len(sizes), 1), 0.6 + 0.14 * len(peers))
    for ax, (size, rows) in zip(panels, ratios.groupby("rows"), strict=False):
        ax.axvline(1, color="black", linewidth=0.8)
        ax.semilogx(rows["log_loss"], rows["method"].map(peers.index), "ko", alpha=0.35, ms=3)
        ax.set_yticks(range(len(peers)), list(map(output.name, peers)), parse_math=False)
        ax.set_ylim(len(peers) - 0.5, -0.5)
        ax.tick_params(labelsize="small")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("")
        ax.set_title(f"{size:,} calibration rows", fontsize="medium")
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Held-out log-loss, gpcal / peer", fontsize="medium")
    return figure


def draw_scaling(results: pd.DataFrame, output: Output) -> Figure:
    figure, grid = column_figure(2 * len(COST), 1.8, 2)
    for panels, series in zip((grid[::2], grid[1::2]), ("rows", "classes"), strict=True):
        rows = results[results["series"] == series].set_index(series)
        for ax, metric in zip(panels, COST, strict=True):
            values = rows[metric].clip(lower=1 if metric == "memory" else 0)
            curves = {
                output.name(method): pd.DataFrame({"mean": values[rows["method"] == method]})
                for method in results["method"].unique()
            }
            label = "Rows of 10 classes" if series == "rows" else "Classes"
            compare_curves(curves, ax=ax, xlabel=label, ylabel=column_title(metric), legend=False)
            ax.set(xscale="log", yscale="log")
            ax.xaxis.set_minor_formatter("")
    legend_above(figure, list(grid[0].lines), list(curves))
    return figure
