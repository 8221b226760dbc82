"""The smooth calibration curve, and its distance from the diagonal (Austin and Steyerberg, 2019).

It is a logistic regression on a restricted cubic spline of the log-odds, with Harrell's four knots.
It has no penalty, so nothing draws it towards the diagonal.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtri

from gpcal._data.arguments import check_level
from gpcal._utils.types import Floats, IgnoreIndex, Label
from gpcal.metrics._by_subgroup import Events
from gpcal.metrics._per_label import averages_labels
from gpcal.metrics._risks import Risks, check_two_classes, is_certain, logistic_regression, risks_of

KNOTS = (0.05, 0.35, 0.65, 0.95)  # quantiles of the probabilities


@dataclass(frozen=True)
class Spline:
    knots: Floats  # in log-odds
    ends: tuple[float, float]  # the log-odds that stand for probabilities of exactly 0 and 1

    @classmethod
    def of(cls, risks: Risks) -> Self:
        others = logit(risks.probabilities[~is_certain(risks.probabilities)])
        ends = others.min(initial=0) - 1, others.max(initial=0) + 1
        log_odds = logit(risks.probabilities).clip(*ends)
        return cls(np.unique(quantiles(log_odds, risks.shares, KNOTS)), ends)

    def design(self, probabilities: Floats) -> Floats:
        """Return a constant, the log-odds, and cubic terms that are straight beyond the knots."""
        x, knots = logit(probabilities).clip(*self.ends), self.knots
        cubes = np.maximum(x - knots[:, None], 0) ** 3
        bends = (cubes[:-1] - cubes[-1]) / ((knots[-1] - knots[:-1]) * np.ptp(knots))[:, None]
        return np.vstack([np.ones_like(x), x - knots.mean(), bends[:-1] - bends[-1:]])


@dataclass(frozen=True)
class SmoothCurve:
    spline: Spline
    coefficients: Floats

    @classmethod
    def of(cls, risks: Risks) -> Self:
        spline = Spline.of(risks)
        return cls(spline, logistic_regression(spline.design(risks.probabilities), risks))

    def __call__(self, probabilities: Floats) -> Floats:
        return expit(self.coefficients @ self.spline.design(probabilities))

    def band(self, probabilities: Floats, events: Events, level: float) -> tuple[Floats, Floats]:
        """Return pointwise Wald intervals, by the model's variance or the sandwich's if larger."""
        rows, points = map(self.spline.design, (events.forecasts, probabilities))
        p = expit(self.coefficients @ rows)
        information = rows * (events.weights * p * (1 - p)) @ rows.T
        levers = np.linalg.pinv(information, 1e-15, hermitian=True) @ points
        variances = [
            np.sum(levers * (rows * (events.weights * events.sizes * noise) @ rows.T @ levers), 0)
            for noise in (p * (1 - p), (events.outcomes - p) ** 2)
        ]
        margin = ndtri((1 + level) / 2) * np.sqrt(np.max(variances, axis=0).clip(0))
        centre = self.coefficients @ points
        return expit(centre - margin), expit(centre + margin)


def quantiles(values: Floats, weights: Floats, levels: ArrayLike) -> Floats:
    """Return the least value that has at least each share of the weight at or below it."""
    order = np.argsort(values)
    below = np.cumsum(weights[order]) / weights.sum()
    return np.asarray(values[order[np.searchsorted(below, np.asarray(levels) - 1e-9)]])


@averages_labels
def integrated_calibration_index(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    quantile: float | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    class_axis: int = -1,
    ignore_index: IgnoreIndex = None,
    pos_label: Label | None = None,
) -> float:
    """The mean distance of the probabilities from the smooth calibration curve, for two classes.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_prob : array-like of shape (n,) for the positive class, or (n, 2)
        The predicted probabilities.
    quantile : float, optional
        Return this quantile of the distances instead: 0.5 for E50, and 0.9 for E90.
    sample_weight : array-like of shape (n,), optional
        The weight of each row.
    classes : array-like of shape (2,), optional
        The negative and the positive label.
    class_axis, ignore_index
        For dense outputs and padding, as in the calibrators.
    pos_label : label, optional
        The class that is the event. A single column of probabilities is taken for it.

    Returns
    -------
    float
        0 if calibrated, plus noise. NaN if a class never occurs.
    """
    data = y_true, y_prob, sample_weight, classes, class_axis, ignore_index, pos_label
    predictions = check_two_classes(*data)
    if not (risks := risks_of(predictions)).has_both_classes():
        return np.nan
    distinct, places = predictions.distinct_risks()
    distances = np.abs(SmoothCurve.of(risks)(distinct) - distinct)
    weights = np.bincount(places, predictions.row_weights).astype(float)
    if quantile is None:
        return float(np.average(distances, weights=weights))
    return float(quantiles(distances, weights, check_level(quantile, "quantile")))
