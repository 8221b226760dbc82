"""A threshold on the calibrated probability that keeps a promise of precision or of recall."""

from copy import copy
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpcal._data.arguments import check_level
from gpcal._data.dataset import check_weights
from gpcal._data.events import event_of, required_event
from gpcal._data.features import feature_arguments
from gpcal._data.positions import Positions
from gpcal._decisions.promise import Promise
from gpcal._fits.fit import BayesianFit
from gpcal._selection.calibrated_classifier import CalibratedClassifier, calibrator_input
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Arguments, Flags, Label, TableLike
from gpcal.base import Calibrator, for_predictions

N_DRAWS = 128
LEAST_GROWTH = 1.5  # of the calibration rows; fewer further ones would seldom change the answer
EXPORT_ERROR = 1e-4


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
    event : label or None
        The class that accepting a row predicts, if there are two.
    more_labels : int or None
        If there is no threshold, about how many further calibration rows might give one. It is None
        if no number would, as far as the fit can tell.
    """

    threshold: float | None
    share: float
    expected: float
    measure: str
    target: float
    level: float
    _calibrator: Calibrator | CalibratedClassifier = field(repr=False)
    event: Label | None = None
    more_labels: int | None = None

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
        calibrator, scores, further = _unwrapped(self._calibrator, X, subgroups, features)
        p, classes = calibrator.predict_proba(scores, **further), self._calibrator.classes_.tolist()
        column = 1 if self.event is None else classes.index(self.event)
        least = np.inf if self.threshold is None else self.threshold
        return calibrator.fit_.of_decided_class(p, p, column, calibrator.class_axis) >= least

    def __str__(self) -> str:
        of_event = "" if self.event is None else f" for the class {self.event!r}"
        promise = f"a {self.measure} of {100 * self.target:g}%"
        chance = f"with a probability of {100 * self.level:g}%"
        if self.threshold is None:
            remedy = (
                "More labels are unlikely to change that, so promise less."
                if self.more_labels is None
                else f"Promise less, or add about {self.more_labels:,} labels, which might do."
            )
            return (
                f"No threshold gives {promise}{of_event} {chance}, so nothing is accepted. {remedy}"
            )
        return (
            f"Accept calibrated probabilities of at least {self.threshold}{of_event}: "
            f"{self.share:.1%} of the rows. That gives {promise} or more {chance}; expect "
            f"{self.expected:.1%}."
        )


def choose_threshold(
    calibrator: Calibrator | CalibratedClassifier,
    scores: ArrayLike,
    *,
    precision: float | None = None,
    recall: float | None = None,
    level: float = 0.9,
    sample_weight: ArrayLike | None = None,
    subgroups: TableLike | None = None,
    features: TableLike | None = None,
    pos_label: Label | None = None,
) -> ThresholdChoice:
    """Find the most rows that are right often enough, or the fewest that hold enough events.

    Of two classes, accepting a row means predicting the event. Among more, it means predicting its
    top class. `level` is a posterior probability, and no distribution-free bound. The promise must
    hold both under the calibrator's model and by the plain counts of its rows.

    Parameters
    ----------
    calibrator : GPCalibration, MultilabelCalibration or CalibratedClassifier
        A fitted one.
    scores : array-like
        Those of the rows to decide on, or of many rows like them. They need no labels. A
        `CalibratedClassifier` takes the rows themselves, here and in `accepts`.
    precision : float, optional
        The share of the accepted rows that must be right.
    recall : float, optional
        Instead, the share of all events that must be accepted. It needs two classes, or labels.
    level : float
        The probability that the promise holds.
    sample_weight, subgroups, features : optional
        For each row, as in the calibrator's `fit`.
    pos_label : label, optional
        The class that is the event. It is required unless the labels or the calibrator's `classes`
        tell it.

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
    model = _frozen(calibrator)
    fitted, scores, further = _unwrapped(model, scores, subgroups, features)
    p, column, event = fitted.predict_proba(scores, **further), 1, None
    if fitted.fit_.is_binary:
        column = required_event(event_of(model, pos_label), model.classes_)
        event = model.classes_.tolist()[column]
    elif pos_label is not None:
        raise ValueError("pos_label needs two classes. Calibrate that class against the rest.")
    if recall is not None and fitted.fit_.n_outcomes > 2:
        raise ValueError("recall needs two classes. Calibrate one class against the rest.")
    chosen = fitted.fit_.of_decided_class(p, p, column, fitted.class_axis)
    weights = check_weights(
        Positions(chosen.shape).aligned(sample_weight, "sample_weight"), chosen.size
    )
    thresholds, places = np.unique(-chosen.ravel(), return_inverse=True)
    chances, rule = chosen.ravel(), Promise(target, level, recall is not None, places, weights)
    draws = fitted.fit_.posterior_draws(scores, N_DRAWS, class_axis=fitted.class_axis, **further)
    drawn = (fitted.fit_.of_decided_class(q, p, column, fitted.class_axis).ravel() for q in draws)
    support = fitted.fit_.support(scores, fitted.class_axis, column)
    doubt = rule.doubt(chances, drawn)
    holds, expected = rule.holds(chances, doubt, support), rule.expected(chances, support)
    totals, promise = rule.accepted(1.0), (measure, target, level, model, event)
    if recall is not None:
        if not holds[:-1].any():
            return ThresholdChoice(0.0, 1.0, 1.0, *promise)
        place = np.flatnonzero(holds)[0]
    else:
        n_fitted = fitted.fit_.n_independent_rows
        if not (holds := holds & (n_fitted * totals / totals[-1] >= rule.rows_to_vouch)).any():
            n_more = n_fitted * (
                max(rule.growth_needed(chances, doubt, n_fitted), LEAST_GROWTH) - 1
            )
            rounded = None if np.isinf(n_more) else max(int(float(f"{n_more:.1e}")), 1)
            return ThresholdChoice(None, 0.0, np.nan, *promise, rounded)
        place = np.flatnonzero(holds)[-1]
    threshold = _rounded_down(*np.append(-thresholds, 0)[place : place + 2].tolist())
    share = float(totals[place] / totals[-1])
    return ThresholdChoice(threshold, share, float(expected[place]), *promise)


def _rounded_down(least_accepted: float, next_lower: float) -> float:
    """Return a short number just below the least accepted probability, which accepts the same rows.

    Tied rows then stay accepted when the threshold is typed elsewhere, or an export rounds them.
    """
    slack = min(EXPORT_ERROR, (least_accepted - next_lower) / 4, least_accepted / 100)
    candidates = (float(f"{least_accepted - 2 * slack:.{n}e}") for n in range(17))
    low, high = least_accepted - 3 * slack, least_accepted - slack
    return next((t for t in candidates if low <= t <= high and t > next_lower), least_accepted)


def _frozen(model: BaseEstimator) -> BaseEstimator:
    """Return a copy that later fits leave alone."""
    calibrator = model
    if isinstance(model, CalibratedClassifier):
        check_is_fitted(model)
        calibrator = model.calibrator_
    if not (isinstance(calibrator, Calibrator) and isinstance(calibrator.fit_, BayesianFit)):
        raise ValueError(
            f"{type(calibrator).__name__} does not know how uncertain it is, so it can promise "
            "nothing. Fit a GPCalibration."
        )
    if model is calibrator:
        return for_predictions(calibrator)
    model = copy(model)
    model.calibrator_ = for_predictions(calibrator)
    return model


def _unwrapped(
    model: object, X: ArrayLike, subgroups: TableLike | None, features: TableLike | None
) -> tuple[BaseEstimator, ArrayLike, Arguments]:
    """Return the calibrator, its scores and the further arguments of its predictions."""
    if not isinstance(model, CalibratedClassifier):
        return model, X, feature_arguments(features, subgroups)
    if features is not None:
        raise ValueError("A CalibratedClassifier reads its features from X. Leave features= out.")
    return model.calibrator_, *calibrator_input(model, X, subgroups)
