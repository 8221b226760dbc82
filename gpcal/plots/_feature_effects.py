"""What each feature does to the calibrated probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import BaseEstimator

from gpcal._data.arguments import check_level
from gpcal._data.levels import MISSING
from gpcal._utils.pickles import PlainPickleMixin
from gpcal.gp.features.report import effect_curves
from gpcal.plots._style import BLUE, GREY, SKY, panels_or_new, set_name

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_PANELS, MOST_LEVELS, N_TICKS = 8, 15, 5


@dataclass(frozen=True, eq=False)
class FeatureEffectDisplay(PlainPickleMixin):
    """The effect of each feature on its own, against that of an average row.

    Attributes
    ----------
    curves : DataFrame
        A row for each `value` of each `feature`, which is a level or a range, with its `share` of
        the rows and its `effect` between `lower` and `upper`. The `quantity` is the "shift" of the
        log-odds of the `class` that the feature moves most or, if that matters more, the
        "sharpness": a factor on all log-odds.
    level : float
        The probability that an interval holds.
    """

    curves: "pd.DataFrame"
    level: float

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, *, features: Sequence[str] | None = None, level: float = 0.9
    ) -> Self:
        """Compute the effects of a calibrator that was fitted with features or subgroups.

        Parameters
        ----------
        estimator : GPCalibration, MultilabelCalibration or CalibratedClassifier
            The fitted estimator.
        features : list of str, optional
            Those to show; by default, the eight with the largest effects.
        level : float
            The probability that an interval holds, such as 0.9.

        Returns
        -------
        FeatureEffectDisplay
            The numbers, which `plot` draws.
        """
        calibrator = getattr(estimator, "calibrator_", estimator)
        if not hasattr(calibrator, "feature_effects"):
            raise ValueError(
                f"{type(calibrator).__name__} reads no features. Pass a GPCalibration."
            )
        known = calibrator.feature_effects()["feature"].tolist()
        features = [features] if isinstance(features, str) else features
        shown = known[:MOST_PANELS] if features is None else list(features)
        if unknown := [name for name in shown if name not in known]:
            raise ValueError(f"The fit had no feature {unknown[0]!r}. Choose from {known}.")
        curves = effect_curves(
            calibrator.fit_.required_effects(), shown, check_level(level), seed=0
        )
        names = [None, "a label"] if calibrator.fit_.is_multilabel else estimator.classes_.tolist()
        curves["class"] = np.array([*names, None], object)[curves["class"]]
        return cls(curves, level)

    def plot(self, ax: "Axes | Sequence[Axes] | None" = None) -> "np.ndarray":
        """Draw a panel for each feature. Numbers lie along their ranks.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            One for each feature; by default, on a new figure.

        Returns
        -------
        ndarray of Axes
            The axes that were drawn on.
        """
        features = list(self.curves.groupby("feature", sort=False))
        panels = panels_or_new(ax, len(features), 3.6, 3.6)
        for panel, (name, rows) in zip(panels, features, strict=True):
            first = rows.iloc[0]
            is_shift = first["quantity"] == "shift"
            panel.axhline(0 if is_shift else 1, color=GREY, linewidth=0.8)
            places, values = (_draw_levels if first["kind"] == "category" else _draw_bins)(
                panel, rows
            )
            texts = [
                shorten(value, 26, placeholder="...") if " " in value else value[:26]
                for value in values
            ]
            panel.set_xticks(places, texts, rotation=45, ha="right", size="small", parse_math=False)
            label = f"Shift in log-odds ({first['class']})" if is_shift else "Sharpness"
            panel.set_ylabel(label, parse_math=False)
            panel.spines[["top", "right"]].set_visible(False)
            set_name(panel, str(name))
        return panels


def _draw_levels(
    ax: "Axes", rows: "pd.DataFrame", start: float = 0
) -> tuple[list[float], list[str]]:
    """Draw the commonest levels by their effect, and return the places and texts of the ticks."""
    rows = rows.nlargest(MOST_LEVELS, "share").sort_values("effect")
    places = start + np.arange(len(rows))
    ax.errorbar(places, rows["effect"], rows["upper"] - rows["effect"], fmt="o", color=BLUE)
    return places.tolist(), rows["value"].tolist()


def _draw_bins(ax: "Axes", rows: "pd.DataFrame") -> tuple[list[float], list[str]]:
    """Draw a curve with its band, and beside it a point for the gaps."""
    gaps, rows = rows[rows["value"] == MISSING], rows[rows["value"] != MISSING]
    ranks = ((rows["share"].cumsum() - rows["share"] / 2) / rows["share"].sum()).to_numpy()
    ax.fill_between(ranks, rows["lower"], rows["upper"], color=SKY, alpha=0.4, linewidth=0)
    ax.plot(ranks, rows["effect"], color=BLUE)
    ticks = np.unique(np.searchsorted(ranks, np.linspace(0, 1, N_TICKS)).clip(max=len(ranks) - 1))
    ticks = ticks[ticks >= 0]
    places, values = _draw_levels(ax, gaps, start=1.2)
    return [*ranks[ticks], *places], [*rows["value"].iloc[ticks], *values]
