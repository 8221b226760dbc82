"""The map from score to probability of any fitted calibrator."""

from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpcal._fits.fit import Fit
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Array, Floats
from gpcal.plots._style import (
    BLUE,
    PALETTE,
    RARE,
    axes_or_new,
    legend_below,
    set_name,
    set_probability_axis,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOG_ODDS = np.linspace(-12, 12, 601)
LOWEST, MOST_CLASSES = 1e-5, len(PALETTE)


@dataclass(frozen=True)
class MapDisplay(PlainPickleMixin):
    """What a calibrator makes of a class's score, while the other classes' scores are equal.

    Attributes
    ----------
    scores : the class's probability or, if `logits`, its log-odds
    probabilities : its calibrated probability, with one column for each of the `classes`
    classes : the positive class of two, or else up to nine
    log : whether probabilities are drawn on logarithmic axes
    """

    scores: Floats
    probabilities: Floats
    classes: Array
    logits: bool
    log: bool

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, *, log: bool | None = None) -> Self:
        """Compute the map of a fitted calibrator, for log-odds from −12 to 12.

        Parameters
        ----------
        estimator : Calibrator
            Any fitted calibrator. With subgroups, this is their common map.
        log : bool, optional
            Whether the axes are logarithmic; by default, if a positive class has under 5%.

        Returns
        -------
        MapDisplay
            The numbers, which `plot` draws.
        """
        check_is_fitted(estimator)
        if not isinstance(getattr(estimator, "fit_", None), Fit):
            raise ValueError(
                f"{type(estimator).__name__} is no gpcal calibrator. Pass one, such as the "
                "calibrator_ of a CalibratedClassifier."
            )
        fit = estimator.fit_.without_features()
        n_classes, logits = len(fit.form.classes), fit.form.logits
        is_binary = fit.is_binary
        shown = [1] if is_binary else list(range(min(n_classes, MOST_CLASSES)))
        grid = LOG_ODDS if logits else expit(LOG_ODDS)
        others = 0 * grid - np.log(n_classes - 1) if logits else (1 - grid) / (n_classes - 1)
        columns = []
        for k in shown:
            scores = np.where(np.arange(n_classes) == k, grid[:, None], others[:, None])
            columns.append(fit.predict_proba(scores[:, -fit.form.n_columns :])[:, k])
        if log is None:
            log = is_binary and fit.summary is not None and fit.class_prior[1] < RARE
        return cls(grid, np.column_stack(columns), fit.form.classes[shown], logits, bool(log))

    def plot(self, ax: "Axes | None" = None, *, name: str | None = None) -> "Axes":
        """Draw the map, beside the one that changes nothing.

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
        ax, start = axes_or_new(ax, 4.8, 4.6), LOWEST * self.log
        unchanged = expit(self.scores) if self.logits else self.scores
        ax.plot(self.scores, unchanged, "--", color="black", linewidth=1, label="Uncalibrated")
        colours = cycle([BLUE] if len(self.classes) == 1 else PALETTE)
        for label, p, colour in zip(self.classes, self.probabilities.T, colours, strict=False):
            ax.plot(self.scores, p.clip(start), color=colour, label=f"Class {label}")
        ax.set(xlabel="Score, as log-odds" if self.logits else "Score")
        ax.set(ylabel="Calibrated probability")
        set_probability_axis(ax, "y", start)
        if not self.logits:
            set_probability_axis(ax, "x", start)
        legend_below(ax)
        set_name(ax, name)
        return ax
