"""A threshold on the calibrated probability that keeps a promise of precision or of recall."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from gpcal._data.arguments import check_level
from gpcal._data.dataset import check_weights
from gpcal._data.features import feature_arguments
from gpcal._data.positions import Positions, find_class_axis
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Flags, Floats, TableLike
from gpcal.base import Calibrator

N_DRAWS = 128


@dataclass(frozen=True, eq=False)
class ThresholdChoice(PlainPickleMixin):
    """What `choose_threshold` returns. Printing it gives a sentence.

    Attributes
    ----------
    threshold : float or None
        The least calibrated probability that is accepted; None if the promise cannot be kept.
    share : float
        The share of the given rows that it accepts.
    expected : float
        The precision or the recall to expect of those rows; NaN if there are none.
    measure : {"precision", "recall"}
    target, level : float
        What was promised, and with what probability.
    """

    threshold: float | None
    share: float
    expected: float
    measure: str
    target: float
    level: float
    _calibrator: Calibrator = field(repr=False)

    def accepts(
        self, X: ArrayLike, subgroups: TableLike | None = None, *, features: TableLike | None = None
    ) -> Flags:
        """Decide on new rows.

        Parameters
        ----------
        X, subgroups, features
            As in the calibrator's `predict_proba`.

        Returns
        -------
        boolean array
            For each row, or each label of multi-label data, whether it reaches the threshold.
        """
        p = self._calibrator.predict_proba(X, **feature_arguments(features, subgroups))
        return _of_accepted_class(self._calibrator, p, p) >= (
            np.inf if self.threshold is None else self.threshold
        )

    def __str__(self) -> str:
        promise = f"a {self.measure} of {100 * self.target:g}%"
        chance = f"with a probability of {100 * self.level:g}%"
        if self.threshold is None:
            return (
                f"No threshold gives {promise} {chance}, so nothing is accepted. Promise less, or "
                "calibrate on more rows."
            )
        return (
            f"Accept calibrated probabilities of at least {self.threshold:.6g}: {self.share:.1%} "
            f"of the rows. That gives {promise} or more {chance}; expect {self.expected:.1%}."
        )


def choose_threshold(
    calibrator: Calibrator,
    scores: ArrayLike,
    *,
    precision: float | None = None,
    recall: float | None = None,
    level: float = 0.9,
    sample_weight: ArrayLike | None = None,
    subgroups: TableLike | None = None,
    features: TableLike | None = None,
) -> ThresholdChoice:
    """Find the most rows that are right often enough, or the fewest that hold enough events.

    Of two classes, accepting a row means predicting the second. Among more, it means predicting its
    top class. `level` is a posterior probability under the calibrator's model, and no
    distribution-free bound.

    Parameters
    ----------
    calibrator : GPCalibration or MultilabelCalibration
        A fitted one.
    scores : array-like
        Those of the rows to decide on, or of many rows like them. They need no labels.
    precision : float, optional
        The share of the accepted rows that must be right.
    recall : float, optional
        Instead, the share of all events that must be accepted. It needs two classes, or labels.
    level : float
        The probability that the promise holds.
    sample_weight, subgroups, features : optional
        For each row, as in the calibrator's `fit`.

    Returns
    -------
    ThresholdChoice
        The `threshold`, the `share` of the rows that it accepts, and the method `accepts`.

    Examples
    --------
    >>> from gpcal import GPCalibration
    >>> rng = np.random.default_rng(0)
    >>> p = rng.random(5000)
    >>> choice = choose_threshold(GPCalibration().fit(p, rng.random(5000) < p), p, precision=0.9)
    >>> choice.accepts([0.5, 0.95]).tolist()
    [False, True]
    """
    if (precision is None) == (recall is None):
        raise ValueError("Promise one thing: pass either precision= or recall=.")
    measure = "recall" if precision is None else "precision"
    target = check_level(recall if precision is None else precision, measure)
    if check_level(level) <= 0.5:
        raise ValueError(f"A promise needs a level above 0.5, such as 0.9, not {level}.")
    if not (isinstance(calibrator, Calibrator) and hasattr(calibrator, "_posterior_draws")):
        raise ValueError(
            f"{type(calibrator).__name__} does not know how uncertain it is, so it can promise "
            "nothing. Fit a GPCalibration."
        )
    fitted: Any = calibrator._for_predictions()
    further = feature_arguments(features, subgroups)
    p = fitted.predict_proba(scores, **further)
    if recall is not None and len(fitted.classes_) > 2 and not fitted._is_multilabel:
        raise ValueError("recall needs two classes. Calibrate one class against the rest.")
    chosen = _of_accepted_class(fitted, p, p)
    weights = check_weights(
        Positions(chosen.shape).aligned(sample_weight, "sample_weight"), chosen.size
    )
    thresholds, places = np.unique(-chosen.ravel(), return_inverse=True)

    def accepted(values: Floats) -> Floats:
        """The weighted sums over the rows that each threshold accepts, from the highest down."""
        return np.cumsum(np.bincount(places, weights * values.ravel()))

    def surplus(values: Floats) -> Floats:
        """By how many right rows each threshold exceeds the promise, at these probabilities."""
        right = accepted(values)
        return right - target * (totals if recall is None else right[-1])

    totals, events = accepted(chosen**0), accepted(chosen)
    mean, noise = surplus(chosen), accepted(weights * (chosen * (1 - chosen)).ravel())
    drawn = (
        _of_accepted_class(fitted, p, q)
        for q in fitted._posterior_draws(scores, N_DRAWS, **further)
    )
    variance = sum((surplus(values) - mean) ** 2 for values in drawn) / N_DRAWS
    variance += (
        noise if recall is None else (1 - target) ** 2 * noise + target**2 * (noise[-1] - noise)
    )
    holds, promise = mean >= ndtri(level) * np.sqrt(variance), (measure, target, level, fitted)
    if recall is not None:
        if not holds[:-1].any():
            return ThresholdChoice(0.0, 1.0, 1.0, *promise)
        place, expected = np.flatnonzero(holds)[0], events / events[-1]
    else:
        # With fewer calibration rows than could vouch for it if all were right, it is a guess.
        n_seen = fitted._n_independent_rows() * totals / totals[-1]
        if not (holds := holds & (n_seen >= np.log1p(-level) / np.log(target))).any():
            return ThresholdChoice(None, 0.0, np.nan, *promise)
        place, expected = np.flatnonzero(holds)[-1], events / np.maximum(totals, 1e-300)
    figures = -thresholds[place], totals[place] / totals[-1], expected[place]
    return ThresholdChoice(float(figures[0]), float(figures[1]), float(figures[2]), *promise)


def _of_accepted_class(calibrator: Calibrator, p: Floats, values: Floats) -> Floats:
    """From `values` shaped like the probabilities `p`: those of the class that a row would get."""
    if calibrator._is_multilabel:
        return values
    axis = find_class_axis(p.ndim, calibrator.class_axis)
    if p.shape[axis] == 2:
        return np.moveaxis(values, axis, 0)[1]
    return np.take_along_axis(values, p.argmax(axis, keepdims=True), axis).squeeze(axis)
