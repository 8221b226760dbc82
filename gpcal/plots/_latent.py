"""The latent function of GP calibration."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpcal._data.arguments import check_level
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Floats
from gpcal.gp.fit import GPFit
from gpcal.plots._style import BLUE, GREY, RED, axes_or_new, legend_below, set_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class LatentDisplay(PlainPickleMixin):
    """The curve that all classes share, over the range of the calibration scores.

    Attributes
    ----------
    inputs : a class's log-odds, or its raw logit if `reads_logits`
    mean, low, high : the posterior mean and its credible band at `level`
    prior_mean : the GP's mean function
    edges, shares : a histogram of the calibration scores
    """

    inputs: Floats
    mean: Floats
    low: Floats
    high: Floats
    prior_mean: Floats
    edges: Floats
    shares: Floats
    level: float
    reads_logits: bool

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, *, level: float = 0.9) -> Self:
        """Compute the curve of a fitted `GPCalibration`.

        Parameters
        ----------
        estimator : GPCalibration
            The fitted calibrator.
        level : float
            The probability of the credible band.

        Returns
        -------
        LatentDisplay
            The numbers, which `plot` draws.
        """
        check_is_fitted(estimator)
        if not isinstance(fit := getattr(estimator, "fit_", None), GPFit):
            raise ValueError(f"{type(estimator).__name__} has no curve. Pass a GPCalibration.")
        posterior, (shares, edges) = fit.posterior, fit.histogram
        inputs = np.linspace(edges[0], edges[-1], 300)
        mean, variance = posterior.shared_curve(inputs)
        margin = ndtri((1 + check_level(level)) / 2) * np.sqrt(variance)
        band = mean - margin, mean + margin
        reads_logits = posterior.model.curve.reads_logits
        prior, unit = posterior.prior_curve(inputs), fit.form.bounds.unit
        return cls(unit * inputs, mean, *band, prior, unit * edges, shares, level, reads_logits)

    def plot(self, ax: "Axes | None" = None, *, name: str | None = None) -> "Axes":
        """Draw the curve, with the histogram of scores along the bottom.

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
        ax = axes_or_new(ax, 4.8, 4.2)
        ax.plot(self.inputs, self.mean, color=BLUE, label="Posterior mean")
        band = f"{100 * self.level:g}% credible band"
        ax.fill_between(self.inputs, self.low, self.high, color=BLUE, alpha=0.2, lw=0, label=band)
        ax.plot(self.inputs, self.prior_mean, "--", color=RED, label="Prior mean")

        bottom, top = ax.get_ylim()
        strip = 0.15 * (top - bottom)
        base = bottom - strip
        heights = base + strip * self.shares / self.shares.max()
        ax.stairs(
            heights,
            self.edges,
            baseline=base,
            fill=True,
            color=GREY,
            alpha=0.6,
            label="Calibration scores",
        )
        ax.set(xlim=self.edges[[0, -1]], ylim=(base, top), ylabel="Latent function")
        ax.set_xlabel("Logit of a class" if self.reads_logits else "Log-odds of a class")
        legend_below(ax)
        set_name(ax, name)
        return ax
