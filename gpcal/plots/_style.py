"""What the plots share. Nothing here changes a global setting of matplotlib."""

from textwrap import wrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# From Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, SKY, RED, GREY = "#0072B2", "#56B4E9", "#D55E00", "#666666"
PALETTE = (GREY, RED, "#009E73", "#E69F00", "#CC79A7", SKY, "#000000", BLUE, "#882255")
MARKERS = "os^vDPX*<"


def new_figure(width: float, height: float) -> "Figure":
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def axes_or_new(ax: "Axes | None", width: float, height: float) -> "Axes":
    return new_figure(width, height).add_subplot() if ax is None else ax


def legend_below(ax: "Axes") -> None:
    """A legend under the x label, where it cannot cover data."""
    from matplotlib.transforms import offset_copy

    below = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-34, units="points")
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=2,
        frameon=False,
        fontsize="small",
    )
    ax.spines[["top", "right"]].set_visible(False)


def set_name(ax: "Axes", name: str | None, suffix: str = "") -> None:
    """Title the axes with the user's text, which stays text: a $ starts no formula."""
    lines = [*wrap(str(name), 30), suffix] if name is not None else [suffix]
    ax.set_title("\n".join(filter(None, lines)), fontsize="medium", parse_math=False)
