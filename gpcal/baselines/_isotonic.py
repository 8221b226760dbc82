"""Isotonic calibration, and the Venn-Abers predictors that are built from it."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.isotonic import IsotonicRegression

from gpcal._data.dataset import Dataset
from gpcal._fits.binary_maps import BinaryMap, Polyline, Steps, VennSteps
from gpcal._fits.one_vs_rest import OneVsRestMap
from gpcal._numerics.repeats import discount
from gpcal._utils.types import Floats
from gpcal.baselines._one_vs_rest import OneVsRest


class IsotonicCalibration(OneVsRest):
    """The best non-decreasing map of each class's probability (Zadrozny and Elkan, 2002).

    The map consists of calibration scores, so a saved file reveals some rows and their outcomes.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.
    """

    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        regression = IsotonicRegression().fit(inputs, outcomes, weights)
        return Polyline(regression.X_thresholds_, regression.y_thresholds_)


TIE = 1e-14  # the relative distance within which a score ties with one of the calibration rows

Point = list[float]


class VennAbers(OneVsRest):
    """Two isotonic fits for each new row, one for each label it may have (Vovk et al., 2015).

    They give an interval (p₀, p₁), and the probability p₁ / (1 − p₀ + p₁). A fit takes O(n log n).
    Beyond two classes it is one-vs-rest. The map consists of calibration scores, so a saved file
    reveals rows and their outcomes.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.
    """

    _needs_both_outcomes = False

    def predict_interval(self, X: ArrayLike) -> tuple[Floats, Floats]:
        """Compute each class's Venn-Abers interval.

        Parameters
        ----------
        X : array-like
            Scores in the form that `fit` was given.

        Returns
        -------
        lower, upper : ndarray
            p₀ and p₁, shaped like the probabilities. Beyond two classes they are those of each
            class against the rest, and the normalised probability may lie outside.
        """
        scores, positions = (fit := self.fit_).form.check_scores(X, self.class_axis)
        if fit.stated_prior is not None:
            raise ValueError(
                "The intervals hold for the calibration rows' class shares. Use that fit."
            )
        common = cast(OneVsRestMap, fit.map.common)
        maps, inputs = (
            cast(list[VennSteps], common.maps),
            common.inputs(scores)[-len(common.maps) :],
        )
        ends = [(pair.lower(row), pair.upper(row)) for pair, row in zip(maps, inputs, strict=True)]
        lower, upper = np.stack(ends, axis=2)
        if scores.n_classes == 2:
            lower, upper = np.hstack([1 - upper, lower]), np.hstack([1 - lower, upper])
        return positions.restore(lower), positions.restore(upper)

    def _fit_common_map(self, rows: Dataset) -> OneVsRestMap:
        return super()._fit_common_map(rows.with_weights(rows.weights / discount(*rows.arrays)))

    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        values, place = np.unique(inputs, return_inverse=True)
        totals, positives = (
            np.bincount(place, w).astype(float) for w in (weights, weights * outcomes)
        )
        upper = _fits_with_a_positive(totals, positives)
        lower = 1 - _fits_with_a_positive(totals[::-1], (totals - positives)[::-1])[::-1]
        return VennSteps(
            _steps(values * (1 - TIE) - 1e-300, lower), _steps(values * (1 + TIE), upper)
        )


def _fits_with_a_positive(totals: Floats, positives: Floats) -> Floats:
    """Return the isotonic fit at a further positive row: before each distinct score, and after the
    last.

    It is a slope of the greatest convex minorant of the cumulative sums. As the row moves past a
    score, that score's point moves by (−1, −1), so one stack of corners serves all places.
    """
    points = np.cumsum([np.append(0, totals), np.append(0, positives)], axis=1).T.tolist()
    corners: list[Point] = []  # from right to left

    def push(point: Point) -> None:
        while len(corners) > 1 and not _is_below(corners[-1], point, corners[-2]):
            corners.pop()
        corners.append(point)

    for point in [*reversed(points), [-1.0, -1.0]]:
        push(point)
    slopes = []
    for x, y in points[1:]:
        first, second = corners[-1], corners[-2]
        slopes.append((second[1] - first[1]) / (second[0] - first[0]))
        if _is_below(moved := [x - 1, y - 1], first, second):
            corners.pop()
            push(moved)
    return np.append(slopes, 1).clip(0, 1)


def _is_below(point: Point, left: Point, right: Point) -> bool:
    """Return whether a point lies below the line through the other two."""
    return (point[1] - left[1]) * (right[0] - left[0]) < (right[1] - left[1]) * (point[0] - left[0])


def _steps(edges: Floats, values: Floats) -> Steps:
    changes = np.flatnonzero(np.diff(values))
    return Steps(np.concatenate([[0], edges[changes], [1]]), values[np.append(0, changes + 1)])
