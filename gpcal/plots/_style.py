"""What the plots share, such as curves with bands. No global setting of matplotlib changes."""

from collections.abc import Mapping
from itertools import cycle
from textwrap import wrap
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# From Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, SKY, RED, GREY = "#0072B2", "#56B4E9", "#D55E00", "#666666"
GREEN = "#009E73"
PALETTE = (GREY, RED, GREEN, "#E69F00", "#CC79A7", SKY, "#000000", BLUE, "#882255")
MARKERS = "os^vDPX*<>pdh"  # They tell curves apart in grey.
RARE = 0.05  # the rate below which axes are logarithmic


def new_figure(width: float, height: float) -> "Figure":
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def axes_or_new(ax: "Axes | None", width: float, height: float) -> "Axes":
    return new_figure(width, height).add_subplot() if ax is None else ax


def panels_or_new(ax: Any, n_panels: int, width: float, height: float) -> Any:
    """Return the user's axes, or rows of up to four new ones."""
    if not n_panels:
        raise ValueError("predictions is empty. Pass {name: probabilities} for each method.")
    if ax is None:
        n_rows = -(-n_panels // 4)
        n_columns = -(-n_panels // n_rows)
        figure = new_figure(width * n_columns, height * n_rows)
        ax = [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n_panels)]
    panels = np.ravel(np.asarray(ax, dtype=object))
    if len(panels) != n_panels:
        raise ValueError(f"ax holds {len(panels)} axes for {n_panels} panels. Pass one each.")
    return panels


def set_probability_axis(ax: "Axes", which: str, lowest: float) -> None:
    """Label an axis in percentages up to 100, on a logarithmic scale if `lowest` is positive."""
    ax.set(**{f"{which}scale": "log" if lowest else "linear", f"{which}lim": (lowest, 1)})
    powers = np.arange(0, np.log10(lowest or 1) - 0.5, -1)
    ticks = 10 ** powers[:: 1 + len(powers) // 6] if lowest else np.linspace(0, 1, 5)
    texts = [f"{np.format_float_positional(100 * tick, 10, trim='-')}%" for tick in ticks]
    axis = getattr(ax, f"{which}axis")
    axis.set_ticks(ticks, texts)
    axis.set_ticks([], minor=True)


def legend_below(ax: "Axes") -> None:
    """Put a legend under the x label, where it cannot cover data."""
    from matplotlib.transforms import offset_copy

    below = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-34, units="points")
    legend = ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=2,
        frameon=False,
        fontsize="small",
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.spines[["top", "right"]].set_visible(False)


def set_name(ax: "Axes", name: str | None, suffix: str = "") -> None:
    """Title the axes with the user's text, which stays text: a $ starts no formula."""
    lines = [*wrap(str(name), 30), suffix] if name is not None else [suffix]
    ax.set_title("\n".join(filter(None, lines)), fontsize="medium", parse_math=False)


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
