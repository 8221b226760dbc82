"""Over- and underconfidence."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from gpcal._data.arguments import check_bins
from gpcal._data.features import feature_arguments
from gpcal._numerics.polylines import bin_edges, fill_bins
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Floats, IgnoreIndex, TableLike
from gpcal.metrics._confidence import over_and_under
from gpcal.metrics._predictions import check_predictions, options_of
from gpcal.plots._style import BLUE, RED, axes_or_new, legend_below, set_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class ConfidenceDisplay(PlainPickleMixin):
    """The confidence of right and of wrong predictions.

    Attributes
    ----------
    edges : the n_bins + 1 bin edges
    right, wrong : each bin's share of the right, and of the wrong, predictions
    overconfidence, underconfidence : as in `gpcal.metrics`
    """

    edges: Floats
    right: Floats
    wrong: Floats
    overconfidence: float
    underconfidence: float

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_prob: ArrayLike,
        *,
        n_bins: int = 20,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        class_axis: int = -1,
        ignore_index: IgnoreIndex = None,
    ) -> Self:
        """Compute the two histograms and their means.

        Parameters
        ----------
        y_true : array-like of shape (n,)
            The true labels.
        y_prob : array-like of shape (n, K), or (n,) for the positive class of two
            The predicted probabilities.
        n_bins : int
            The number of bins.
        sample_weight : array-like of shape (n,), optional
            The weight of each row.
        classes : array-like of shape (K,), optional
            The label of each column of probabilities.
        class_axis, ignore_index
            For dense outputs and padding, as in the calibrators.

        Returns
        -------
        ConfidenceDisplay
            The numbers, which `plot` draws.
        """
        check_bins(n_bins)
        predictions = check_predictions(
            y_true, y_prob, sample_weight, classes, class_axis, ignore_index
        )
        confidence, is_right = predictions.top_label()
        edges = bin_edges(confidence, predictions.weights, n_bins, "equal_width")
        right, wrong = (
            fill_bins(edges, confidence, is_right, weights, predictions.precision).weight
            / (weights.sum() or 1)
            for weights in predictions.weights * np.stack([is_right, 1 - is_right])
        )
        return cls(edges, right, wrong, *over_and_under(predictions))

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        **options: Any,
    ) -> Self:
        """Compute the histograms of a fitted classifier or calibrator on held-out rows.

        Parameters
        ----------
        estimator : fitted estimator
            Any with `predict_proba` and `classes_`.
        X : array-like
            Held-out rows for it.
        y : array-like of shape (n,)
            The true labels.
        subgroups, features : optional
            The columns that the estimator's `fit` was given, if any.
        **options
            As in `from_predictions`.

        Returns
        -------
        ConfidenceDisplay
            The numbers, which `plot` draws.
        """
        p = estimator.predict_proba(X, **feature_arguments(features, subgroups))
        return cls.from_predictions(y, p, **options_of(estimator) | options)

    def plot(self, ax: "Axes | None" = None, *, name: str | None = None) -> "Axes":
        """Draw right predictions upwards and wrong ones downwards, each with its metric.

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
        over, under = self.overconfidence, self.underconfidence
        reach = 1.3 * max(self.right.max(), self.wrong.max())
        for shares, sign, colour, group, metric, value, span in [
            (self.right, 1, BLUE, "Right", "Underconfidence", under, (1 - under, 1)),
            (self.wrong, -1, RED, "Wrong", "Overconfidence", over, (0, over)),
        ]:
            label = f"{group} predictions"
            ax.stairs(sign * shares, self.edges, fill=True, color=colour, alpha=0.55, label=label)
            label = f"{metric} {'undefined' if np.isnan(value) else format(value, '.3f')}"
            ax.plot(span, [0.9 * sign * reach] * 2, "|-", color=colour, clip_on=False, label=label)
        ax.axhline(0, color="black", linewidth=0.8)
        ax.yaxis.set_major_formatter(lambda share, _: f"{abs(100 * share):.3g}%")
        ax.set(xlim=(0, 1), ylim=(-reach, reach), xlabel="Confidence", ylabel="Share of the group")
        legend_below(ax)
        set_name(ax, name)
        return ax
