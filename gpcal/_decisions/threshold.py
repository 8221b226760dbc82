"""A threshold on the calibrated probability: for a precision, a recall, costs or a capacity."""

from collections.abc import Iterator
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from gpcal._data.arguments import check_level
from gpcal._data.dataset import check_weights
from gpcal._data.events import event_of, required_event
from gpcal._data.positions import Positions
from gpcal._decisions.choice import ThresholdChoice, frozen, unwrapped
from gpcal._decisions.costs import Costs
from gpcal._decisions.promise import Promise
from gpcal._fits.fit import BayesianFit
from gpcal._selection.calibrated_classifier import CalibratedClassifier
from gpcal._shift.support import Support
from gpcal._utils.types import Floats, Label, TableLike
from gpcal.base import Calibrator

N_DRAWS = 128
LEAST_GROWTH = 1.5  # of the calibration rows; fewer further ones would seldom change the answer
EXPORT_ERROR = 1e-4


def choose_threshold(
    calibrator: Calibrator | CalibratedClassifier,
    scores: ArrayLike,
    *,
    precision: float | None = None,
    recall: float | None = None,
    costs: tuple[ArrayLike, ArrayLike] | None = None,
    capacity: float | None = None,
    level: float = 0.9,
    sample_weight: ArrayLike | None = None,
    subgroups: TableLike | None = None,
    features: TableLike | None = None,
    pos_label: Label | None = None,
) -> ThresholdChoice:
    """Find the rows to accept: for a promise of precision or recall, by cost, or by capacity.

    Of two classes, accepting a row means predicting the event. Among more, it means predicting its
    top class. `level` is a posterior probability, and no distribution-free bound. The promise must
    hold both under the calibrator's model and by the plain counts of its rows.

    Parameters
    ----------
    calibrator : Calibrator or CalibratedClassifier
        A fitted one. A promise needs `GPCalibration` or `MultilabelCalibration`.
    scores : array-like
        Those of the rows to decide on, or of many rows like them. They need no labels. A
        `CalibratedClassifier` takes the rows themselves, here and in `accepts`.
    precision : float, optional
        The share of the accepted rows that must be right.
    recall : float, optional
        Instead, the share of all events that must be accepted. It needs two classes, or labels.
    costs : pair, optional
        Instead, the costs of a false alarm and of a miss. Each is a number, or one for each row.
    capacity : float, optional
        The most cases that can be accepted among these rows, alone or together with `costs`.
    level : float
        The probability that the promise holds, or each interval of what to expect.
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
    is_promise = costs is None and capacity is None
    if (precision is not None) + (recall is not None) + (not is_promise) != 1:
        raise ValueError("Ask for one thing: either precision= or recall=, or costs= or capacity=.")
    if check_level(level) <= 0.5 and is_promise:
        raise ValueError(f"A promise needs a level above 0.5, such as 0.9, not {level}.")
    model = frozen(calibrator, is_promise)
    fitted, scores, further = unwrapped(model, scores, subgroups, features)
    fit, axis = fitted.fit_, fitted.class_axis
    p, column, event = fitted.predict_proba(scores, **further), 1, None
    if fit.is_binary:
        column = required_event(event_of(model, pos_label), model.classes_)
        event = model.classes_.tolist()[column]
    elif pos_label is not None:
        raise ValueError("pos_label needs two classes. Calibrate that class against the rest.")
    if recall is not None and fit.n_outcomes > 2:
        raise ValueError("recall needs two classes. Calibrate one class against the rest.")
    chosen = fit.of_decided_class(p, p, column, axis)
    weights = check_weights(
        Positions(chosen.shape).aligned(sample_weight, "sample_weight"), chosen.size
    )
    draws = (
        fit.posterior_draws(scores, N_DRAWS, class_axis=axis, **further)
        if isinstance(fit, BayesianFit)
        else ()
    )
    drawn = (fit.of_decided_class(q, p, column, axis).ravel() for q in draws)
    cases = Cases(chosen, weights, drawn, model, event, level)
    if not is_promise:
        return _by_cost(cases, costs, capacity)
    measure = "recall" if precision is None else "precision"
    target = check_level(recall if precision is None else precision, measure)
    support = fit.support(scores, axis, column)
    return _by_promise(cases, measure, target, support, fit.n_independent_rows)


class Cases(NamedTuple):
    """The rows to decide on."""

    chances: Floats  # of a hit, in the rows' own shape
    weights: Floats
    draws: Iterator[Floats]  # of the flat chances from the posterior, if there is one
    model: BaseEstimator
    event: Label | None
    level: float


def _by_cost(cases: Cases, given: object, capacity: float | None) -> ThresholdChoice:
    """Without costs, only misses count, so the most probable rows fill the capacity."""
    chances, weights = cases.chances.ravel(), cases.weights
    costs = Costs.of((0, 1) if given is None else given, cases.chances.shape)
    if capacity is not None and not (isinstance(capacity, Real) and capacity >= 1):
        raise ValueError(f"capacity is {capacity!r}. Pass a number of cases of at least 1.")
    least = 0.0 if capacity is None else costs.least_saving(chances, weights, capacity)
    thresholds = costs.thresholds(least)
    is_accepted = chances >= thresholds
    outlook = costs.outlook(chances, is_accepted, weights, cases.draws, cases.level)
    if given is None:
        del outlook["cost"]
    return ThresholdChoice(
        thresholds.reshape(cases.chances.shape) if costs.differ_by_row else float(thresholds),
        float(np.average(is_accepted, weights=weights)),
        outlook.get("cost", outlook["hits"])[0],
        "capacity" if given is None else "cost",
        np.nan if capacity is None else capacity,
        cases.level,
        cases.model,
        cases.event,
        outlook=outlook,
        _least_saving=least,
    )


def _by_promise(
    cases: Cases, measure: str, target: float, support: Support, n_fitted: float
) -> ThresholdChoice:
    chosen, weights, drawn, model, event, level = cases
    thresholds, places = np.unique(-chosen.ravel(), return_inverse=True)
    chances, rule = chosen.ravel(), Promise(target, level, measure == "recall", places, weights)
    doubt = rule.doubt(chances, drawn)
    holds, expected = rule.holds(chances, doubt, support), rule.expected(chances, support)
    totals, promise = rule.accepted(1.0), (measure, target, level, model, event)
    if rule.is_recall:
        if not holds[:-1].any():
            return ThresholdChoice(0.0, 1.0, 1.0, *promise)
        place = np.flatnonzero(holds)[0]
    else:
        if not (holds := holds & (n_fitted * totals / totals[-1] >= rule.rows_to_vouch)).any():
            growth = max(rule.growth_needed(chances, doubt, n_fitted), LEAST_GROWTH)
            n_more = n_fitted * (growth - 1)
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
