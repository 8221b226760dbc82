"""Simulate active learning on a stream or a pool."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from gpcal._data.arguments import check_choice, check_count, check_flag, draw_seed, to_numpy
from gpcal._utils.messages import warn
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Integers, RandomState
from gpcal.active._learner import Learner, n_rows_of
from gpcal.active._querying import (
    UNCERTAINTIES,
    BeforeTraining,
    FixedSchedule,
    QueryStrategy,
    Rule,
    Switch,
)
from gpcal.metrics._predictions import check_predictions
from gpcal.metrics._registry import METRICS, STANDARD_METRICS

PAPER_THRESHOLD = 0.25
BEFORE_TRAINING = BeforeTraining()
RECORDED = {**STANDARD_METRICS, "confidence_ratio": METRICS["confidence_ratio"]}


@dataclass(frozen=True, eq=False)
class Simulation(PlainPickleMixin):
    """What `simulate` returns.

    Attributes
    ----------
    history : DataFrame
        After the initial training and after each batch: `n_labels` queried, `n_calibration` of
        them that the calibrator is fitted to, and the metrics on the test rows.
    training_rows, calibration_rows : ndarray
        Positions in X, in the order in which they were queried. Under `BeforeTraining`, the
        calibration rows are the last training rows.
    classifier, calibrator
        As they ended; the calibrator is None if none was fitted.
    """

    history: pd.DataFrame = field(repr=False)
    training_rows: Integers = field(repr=False)
    calibration_rows: Integers = field(repr=False)
    classifier: BaseEstimator
    calibrator: BaseEstimator


def simulate(
    classifier: BaseEstimator,
    X: Any,
    y: ArrayLike,
    X_test: Any,
    y_test: ArrayLike,
    *,
    classes: ArrayLike,
    calibrator: BaseEstimator = None,
    mode: str = "stream",
    query: str = "auto",
    threshold: float | None = None,
    budget: int | None = None,
    n_initial: int = 500,
    batch_size: int = 250,
    calibrate_when: Rule = BEFORE_TRAINING,
    calibrate_on: str = "random",
    shuffle: bool = True,
    test_every: int = 1,
    measures: Mapping[str, Callable[..., float]] | None = None,
    random_state: RandomState = 0,
) -> Simulation:
    """Query labels where a classifier is unsure, and follow it on test rows, which steer nothing.

    Parameters
    ----------
    classifier
        Any with `predict_proba`. A copy learns by `partial_fit`, or else by `fit` on all its rows.
    X, y
        The candidates. `y` is read only where a row is queried, and may be a function from
        row positions to their labels.
    X_test : array-like
        The rows on which the metrics are measured.
    y_test : array-like
        Their labels.
    classes : array-like
        All the labels that can occur.
    calibrator : estimator or name, optional
        Any with `fit` and `predict_proba`. It is refitted after each batch, and guides the queries.
        "gp-monotone" gave the lowest error in the experiments, and "gp" the lowest log-loss.
    mode : {"stream", "pool"}
        See each row once, `batch_size` at a time; or query the `batch_size` most uncertain of all.
    query : {"auto", "entropy", "least_confidence", "margin", "interval", "random"}
        A measure of `uncertainty`, or the width of a row's widest credible interval. "auto" is
        "interval" with a GP calibrator and a budget but no threshold, and otherwise "entropy".
    threshold : float, optional
        Query only above this uncertainty; 0.25 if there is no budget either.
    budget : int, optional
        The most labels to query, initial and calibration labels included. A stream without a
        threshold spreads them evenly.
    n_initial : int
        Rows to train on first.
    batch_size : int
        The rows seen, or the labels queried from a pool, between updates.
    calibrate_when : BeforeTraining, FixedSchedule or WhenMiscalibrated
        By default every label calibrates and then trains. The other two rules set labels aside,
        and score their rows anew whenever the classifier changes.
    calibrate_on : {"random", "informative", "queried"}
        Which rows get the labels that the rule spends on calibration: candidates picked as in
        `choose_rows`; or the queried ones themselves, as in the paper.
    shuffle : bool
        False keeps the order of X.
    test_every : int
        Batches between measurements; the last is always measured.
    measures : dict, optional
        Further columns of the history: functions of (column indices, probabilities).
    random_state : int, NumPy generator or None

    Returns
    -------
    Simulation
        The history, the rows queried, and the final classifier and calibrator.
    """
    n_rows, seed = n_rows_of(X), draw_seed(random_state)
    if not callable(y) and n_rows_of(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {n_rows_of(y)}. Pass one label per row.")
    limit = n_rows if budget is None else min(n_rows, check_count("budget", budget))
    if check_count("n_initial", n_initial) > limit:
        raise ValueError(f"n_initial is {n_initial}, but {limit} labels can be had. Lower it.")
    if not isinstance(calibrate_when, Rule):
        raise ValueError(
            "calibrate_when must be a BeforeTraining(), a FixedSchedule() or a WhenMiscalibrated()."
        )
    check_count("batch_size", batch_size)
    check_count("test_every", test_every)
    streams = check_choice("mode", mode, ("stream", "pool")) == "stream"
    threshold = _check_threshold(
        PAPER_THRESHOLD if threshold is None and budget is None else threshold
    )
    rng = np.random.default_rng(seed)
    strategy = QueryStrategy(
        learner := Learner(classifier, calibrator, X, y, to_numpy(classes, "classes")),
        Switch(None if calibrator is None else calibrate_when, seed),
        _check_query(query, learner.has_intervals, threshold),
        threshold,
        check_choice("calibrate_on", calibrate_on, ("queried", "informative", "random")),
        rng,
    )
    test = X_test, learner.to_indices(y_test, "y_test"), measures or {}

    order = rng.permutation(n_rows) if check_flag("shuffle", shuffle) else np.arange(n_rows)
    learner.learn(order[:n_initial], order[:0])
    history, waiting, n_batches = [_evaluate(learner, *test)], order[n_initial:], 0
    while len(waiting) and (left := limit - learner.n_labels):
        if streams:
            share = left * min(batch_size, len(waiting)) / len(waiting)
            strategy.query(
                waiting[:batch_size], round(share) if strategy.threshold is None else left
            )
            waiting = waiting[batch_size:]
        elif strategy.query(waiting, min(batch_size, left)):
            waiting = waiting[learner.labels[waiting] < 0]
        else:
            break
        if (n_batches := n_batches + 1) % test_every == 0:
            history.append(_evaluate(learner, *test))
    if n_batches % test_every:
        history.append(_evaluate(learner, *test))
    if isinstance(strategy.switch.rule, FixedSchedule) and learner.calibrator is None:
        warn(f"The {learner.n_labels} labels ran out before calibration began. Start it earlier.")
    rows = learner.trained, learner.calibrated_on
    return Simulation(pd.DataFrame(history), *rows, learner.classifier, learner.calibrator)


def _check_query(query: str, has_intervals: bool, threshold: float | None) -> str:
    if check_choice("query", query, ("auto", *UNCERTAINTIES, "interval", "random")) == "auto":
        return "interval" if has_intervals and threshold is None else "entropy"
    if query == "interval" and not has_intervals:
        raise ValueError(
            'query="interval" needs a calibrator with intervals. Pass calibrator="gp".'
        )
    return query


def _check_threshold(threshold: float | None) -> float | None:
    if threshold is not None and not 0 <= threshold < 1:
        raise ValueError(f"threshold is an uncertainty from 0 to 1, so it cannot be {threshold}.")
    return threshold


def _evaluate(
    learner: Learner, X_test: Any, labels: Integers, measures: Mapping[str, Callable[..., float]]
) -> dict[str, float]:
    probabilities = learner.calibrated(learner.scores(X_test))
    checked = check_predictions(labels, probabilities, None, None)
    counts = {"n_labels": learner.n_labels, "n_calibration": len(learner.calibrated_on)}
    standard = {name: metric(labels, checked) for name, metric in RECORDED.items()}
    return counts | standard | {name: own(labels, probabilities) for name, own in measures.items()}
