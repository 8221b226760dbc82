"""Curves with bands, one per method."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING

from gpcal.plots._style import MARKERS, PALETTE, axes_or_new

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def draw_curves(
    curves: "Mapping[str, pd.DataFrame]",
    ax: "Axes | None",
    x_label: str,
    y_label: str,
    *,
    legend: bool = True,
) -> "Axes":
    """Draw each frame's `mean` ± `std` against its index."""
    ax = axes_or_new(ax, 6.6, 4.2)
    lines = []
    for curve, colour, marker in zip(curves.values(), cycle(PALETTE), cycle(MARKERS)):
        x, mean, spread = curve.index, curve["mean"], curve["std"].fillna(0)
        every = max(1, len(curve) // 8)
        lines += ax.plot(x, mean, color=colour, marker=marker, markersize=4, markevery=every)
        ax.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.12, linewidth=0)
    ax.set_xlabel(x_label)
    ax.set_ylabel(y_label, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    if legend:
        box = ax.legend(lines, curves, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        for text in box.get_texts():
            text.set_parse_math(False)
    return ax
