"""What the plots share. Nothing here changes a global setting of matplotlib."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# From Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, SKY, RED, GREY = "#0072B2", "#56B4E9", "#D55E00", "#666666"


def new_figure(width: float, height: float) -> "Figure":
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def axes_or_new(ax: "Axes | None", width: float, height: float) -> "Axes":
    return new_figure(width, height).add_subplot() if ax is None else ax
