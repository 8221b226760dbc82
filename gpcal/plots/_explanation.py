"""One row's way from its raw to its calibrated probability, as a waterfall."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator

from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Floats, Label, TableLike
from gpcal.plots._style import BLUE, GREY, RED, axes_or_new, set_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PARTS = 10


@dataclass(frozen=True)
class ExplanationDisplay(PlainPickleMixin):
    """A row of a calibrator's `explain`.

    Attributes
    ----------
    raw : the log-odds before calibration
    names, parts : what changes them and by how much, the largest first
    subject : the words for the class that is explained
    """

    raw: float
    names: list[str]
    parts: Floats
    subject: str

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: ArrayLike,
        *,
        row: int = 0,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        label: Label | None = None,
    ) -> Self:
        """Explain one row.

        Parameters
        ----------
        estimator : Calibrator
            A fitted one.
        X, subgroups, features, label
            As in its `explain`.
        row : int
            The row's position in X.

        Returns
        -------
        ExplanationDisplay
            The numbers, which `plot` draws.
        """
        table = estimator.explain(X, subgroups, features=features, label=label)
        if not -len(table) <= row < len(table):
            raise ValueError(f"row is {row}. Pass a position below {len(table)}.")
        values = table.iloc[row]
        if not np.isfinite(raw := float(values.iloc[0])):
            raise ValueError("A mask fixes this row's probability at 0 or 1. Choose another row.")
        parts = values.iloc[1:-1].sort_values(key=np.abs, ascending=False)
        names, sizes = parts.index.tolist(), parts.to_numpy(float)
        if len(parts) > MOST_PARTS:
            names = [*names[: MOST_PARTS - 1], "all the others"]
            sizes = np.add.reduceat(sizes, np.arange(MOST_PARTS))
        if not estimator.fit_.is_binary:
            label = table.index.get_level_values(-1).tolist()[row]
        elif label is None:
            label = estimator.classes_.tolist()[estimator.fit_.form.event != 0]
        return cls(raw, names, sizes, f"class {label!r}")

    def plot(self, ax: "Axes | None" = None, *, name: str | None = None) -> "Axes":
        """Draw a bar for each part, from the raw log-odds at the top to the calibrated ones.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default, on a new figure.
        name : str, optional
            The title.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        ax = axes_or_new(ax, 6, 1.7 + 0.35 * len(self.parts))
        stops, places = (
            self.raw + np.append(0, np.cumsum(self.parts)),
            np.arange(len(self.parts) + 2),
        )
        colours = [RED if part > 0 else BLUE for part in self.parts]
        bars = ax.barh(places[1:-1], self.parts, 0.6, stops[:-1], color=colours)
        ax.bar_label(bars, [f"{part:+.2f}" for part in self.parts], padding=3, fontsize="small")
        ax.vlines(stops, places[:-1], places[1:], color=GREY, linewidth=0.8)
        ax.plot(stops[[0, -1]], places[[0, -1]], "o", color="black")
        before, after = (f"{100 * p:.3g}%" for p in expit(stops[[0, -1]]))
        names = (text if len(text) <= 40 else f"{text[:39]}…" for text in self.names)
        ax.set_yticks(places, [f"Raw: {before}", *names, f"Calibrated: {after}"], parse_math=False)
        ax.set_xlabel(f"Log-odds of {self.subject}", parse_math=False)
        margin = 0.18 * np.ptp(stops) + 0.01
        ax.set(xlim=(stops.min() - margin, stops.max() + margin), ylim=(places[-1] + 0.5, -0.5))
        ax.spines[["top", "right"]].set_visible(False)
        set_name(ax, name)
        return ax
