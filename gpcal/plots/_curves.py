"""Curves with bands, one per method."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING

from gpcal.plots._style import MARKERS, PALETTE, axes_or_new

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def compare_curves(
    curves: "Mapping[str, pd.DataFrame]",
    *,
    ax: "Axes | None" = None,
    xlabel: str = "",
    ylabel: str = "",
    legend: bool = True,
) -> "Axes":
    """Draw one curve per method with a band of one standard deviation, as for learning curves.

    Parameters
    ----------
    curves : dict of DataFrame
        For each name, a frame whose index is x, with a column `mean` and optionally `std`. That is
        what `history.groupby("n_labels")["error"].agg(["mean", "std"])` gives.
    ax : Axes, optional
        Where to draw; by default, on a new figure.
    xlabel, ylabel : str
    legend : bool

    Returns
    -------
    Axes
    """
    if lacking := [name for name, curve in curves.items() if "mean" not in curve]:
        raise ValueError(f"The curve {lacking[0]!r} has no column 'mean'. Name its values so.")
    ax = axes_or_new(ax, 6.6, 4.2)
    lines = []
    for curve, colour, marker in zip(curves.values(), cycle(PALETTE), cycle(MARKERS)):
        x, mean = curve.index, curve["mean"]
        spread = curve["std"].fillna(0) if "std" in curve else 0
        every = max(1, len(curve) // 8)
        lines += ax.plot(x, mean, color=colour, marker=marker, markersize=4, markevery=every)
        ax.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.12, linewidth=0)
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    if legend:
        box = ax.legend(lines, curves, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        for text in box.get_texts():
            text.set_parse_math(False)
    return ax
