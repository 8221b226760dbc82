"""The figures that say which method is best, and whether its lead is real."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import studentized_range

from experiments._comparison import PAIRED, metric_table, paired_table
from experiments._figures import column_figure, cut_outliers, draw_errors, method_panels
from experiments._output import Output
from experiments._run import Run
from experiments._tables import by_method

LEVEL = 0.95


def write_comparison(run: Run, splits: pd.DataFrame) -> None:
    """Write the tables and figures of the log-loss, of its paired differences and of the ECE.

    Parameters
    ----------
    run : Run
        It says where to write.
    splits : DataFrame
        The results of `compare_methods`, for one classifier or joined for several.
    """
    splits = splits.reset_index(drop=True)
    tables = [metric_table(splits, "log_loss"), paired_table(splits, "Log-loss")]
    run.output.write_results(splits, [*tables, metric_table(splits, "ece")], n_shown=3)
    write_figures(run.output, splits)


def write_figures(
    output: Output, splits: pd.DataFrame, published: pd.DataFrame | None = None
) -> None:
    """The first figure shows the log-loss, by which the tables rank. `published` are ECEs."""
    output.write_figure("log-loss", draw_differences(splits, output))
    write_ranks(output, by_method(splits, "log_loss"), "classifiers")
    output.write_figure("ece", draw_errors(splits, "ece", "ECE, 15 bins", output, published))


def write_ranks(output: Output, losses: pd.DataFrame, kind: str) -> None:
    """`losses` has a column for each method, and a row for each of several of a `kind`."""
    complete = losses.dropna(axis=1).rename(columns=output.name)
    if min(complete.shape) > 1:
        output.write_figure("ranks", draw_ranks(complete, kind))


def draw_differences(splits: pd.DataFrame, output: Output) -> Figure:
    differences, low, high = (by_method(splits, name) for name in PAIRED.values())
    figure, panels = method_panels(differences, "Log-loss above the best (95% interval)", output)
    for ax, name in zip(panels, differences.index, strict=True):
        places, middle = np.arange(differences.shape[1]), differences.loc[name].to_numpy()
        ax.hlines(places, low.loc[name], high.loc[name], color="black")
        ax.plot(middle, places, "o", color="black", markersize=3)
        ax.axvline(0, color="0.6", linewidth=0.6, zorder=0)
        cut_outliers(ax, middle, -0.3)
    return figure


def critical_difference(n_methods: int, n_cases: int) -> float:
    """Return the gap between mean ranks that Nemenyi's test calls real (Demšar, 2006)."""
    quantile = studentized_range.ppf(LEVEL, n_methods, np.inf) / np.sqrt(2)
    return float(quantile * np.sqrt(n_methods * (n_methods + 1) / (6 * n_cases)))


def draw_ranks(losses: pd.DataFrame, kind: str) -> Figure:
    """Each bar is one critical difference long, so two methods differ if their bars do not meet."""
    ranks = losses.rank(axis=1).mean().sort_values()
    gap, places = critical_difference(len(ranks), len(losses)), np.arange(len(ranks))
    figure, (ax,) = column_figure(1, 0.5 + 0.15 * len(ranks))
    ax.axvspan(ranks.iloc[0] - gap / 2, ranks.iloc[0] + gap / 2, color="0.9")
    ax.errorbar(ranks, places, xerr=gap / 2, fmt="o", color="black", markersize=3)
    ax.set_yticks(places, ranks.index, parse_math=False)
    ax.set(ylim=(len(ranks) - 0.4, -0.6), xlim=(0.5, len(ranks) + 0.5))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    rule = "Two methods differ if their bars do not overlap (Nemenyi, 5%)."
    figure.supxlabel(f"Mean rank by log-loss over {len(losses)} {kind}.\n{rule}", fontsize="small")
    return figure
