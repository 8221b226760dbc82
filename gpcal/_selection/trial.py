"""One method on one split."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

from gpcal._data.dataset import Dataset
from gpcal._data.dense import FlatRows
from gpcal._data.features import Features
from gpcal._data.targets import Cells, Target
from gpcal._numerics.blocks import single_blas_thread
from gpcal._selection.adapter import features_for, fit_rows, predict_every_class
from gpcal._selection.splits import ForwardSplits, Splits
from gpcal._utils.types import Arguments, Array, Floats, Integers
from gpcal.baselines._one_vs_rest import OneVsRest
from gpcal.metrics import Metric
from gpcal.metrics._per_label import evaluate
from gpcal.metrics._predictions import check_multilabel, check_predictions

Outcome = dict[str, Any]

TIMES = {"fit_time": "Fit time (s)", "predict_time": "Predict time (s)"}  # with their titles
ON_HALF = "on half"  # an outcome's key for the metrics on half of the test rows
MOSTLY_TEST = 1.5  # test rows per calibration row, beyond which those are computed
UPDATED = ", updated"  # ends the name of a method that goes on learning in a forward split


class Trial(NamedTuple):
    method: str
    calibration_size: int
    split: int


@dataclass(frozen=True)
class Study:
    """All that a worker needs to run any trial."""

    scores: Floats  # in the columns that they came in
    target: Target
    weights: Floats | None  # None if they are all 1
    groups: Integers | None
    features: Features | None
    calibrators: dict[str, BaseEstimator]
    splits: Splits
    metrics: dict[str, Metric]
    ignored: tuple[int, ...] = ()  # the columns of classes whose rows were left out
    order: Integers | None = None  # of the rows by their score, if `rows` is to sort them
    classes: Array | None = None
    event: int | None = 1  # its column among two classes
    streams: dict[Trial, BaseEstimator] = field(
        default_factory=dict
    )  # updated fits, as a trial left them
    _sorted: dict[tuple[int, int], list[Integers]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        scores: Floats,
        calibrators: dict[str, BaseEstimator],
        splits: Splits,
        metrics: dict[str, Metric],
    ) -> Self:
        """It leaves out the dataset's checked scores, which would double what a worker gets."""
        weights = None if (dataset.weights == 1).all() else dataset.weights
        rows = scores, dataset.target, weights, dataset.scores.groups, dataset.features
        return cls(*rows, calibrators, splits, metrics)

    def rows(self, trial: Trial) -> tuple[Integers, Integers]:
        """Return the rows that calibrate, and those that test.

        Many rows of two classes come sorted by their score where the order cannot matter, which
        makes sorting, binning and searching them several times faster.
        """
        fit, test = self.splits.rows(trial.split, trial.calibration_size)
        if self.order is None:
            return fit, test
        if (key := (trial.split, trial.calibration_size)) not in self._sorted:
            sides = np.zeros(len(self.order), np.int8)
            sides[fit], sides[test] = 1, 2
            sides = sides[self.order]
            self._sorted.clear()
            self._sorted[key] = [self.order[sides == side] for side in (1, 2)]
        sorted_fit, sorted_test = self._sorted[key]
        return (
            sorted_fit if isinstance(self.calibrators[trial.method], OneVsRest) else fit,
            test if len(test) > MOSTLY_TEST * len(fit) else sorted_test,  # Half must be random.
        )

    def targets(self, rows: Integers) -> Array:
        return self.target.take(rows).as_y


def run_trial(study: Study, trial: Trial) -> tuple[Trial, Outcome]:
    """Return the metrics, or the reason why there are none, and a warning if there was any.

    That is the first of a fit that did not converge, or else the first of all.
    """
    # One BLAS thread, because the order of its sums would otherwise depend on n_jobs.
    with warnings.catch_warnings(record=True) as caught, single_blas_thread():
        warnings.simplefilter("always", UserWarning)
        try:
            outcome = _fit_and_score(study, trial)
        except Exception as error:
            outcome = failure(error)
    caught.sort(key=lambda item: not issubclass(item.category, ConvergenceWarning))
    notes = [str(item.message) for item in caught if issubclass(item.category, UserWarning)]
    return trial, outcome | {"warning": notes[0] if notes else ""}


def failure(error: BaseException) -> Outcome:
    reason = " ".join(f"{type(error).__name__}: {error}".split())
    return {"failed": True, "reason": reason, "warning": ""}


def _fit_and_score(study: Study, trial: Trial) -> Outcome:
    fit, test = study.rows(trial)
    start = time.perf_counter()
    if isinstance(study.splits, ForwardSplits) and trial.method.endswith(UPDATED):
        probabilities, fitted = _predict_in_turn(study, study.splits, trial), time.perf_counter()
    else:
        calibrator, fitted = _fit(study, trial.method, fit), time.perf_counter()
        probabilities = _predict(study, calibrator, fit, test)
    times = fitted - start, time.perf_counter() - fitted

    score = _scorer(study, test, probabilities)
    values = {name: score(metric) for name, metric in study.metrics.items()}
    outcome = values | dict(zip(TIMES, times, strict=True)) | {"failed": False, "reason": ""}
    if study.splits.n_splits > 1 and len(test) > MOSTLY_TEST * len(fit):
        outcome[ON_HALF] = _score_half(study, test, probabilities)
    return outcome


def _flat(study: Study, rows: Integers) -> FlatRows:
    weights = None if study.weights is None else study.weights[rows]
    groups = None if study.groups is None else study.groups[rows]
    return FlatRows.of(study.scores.take(rows, axis=0), study.targets(rows), weights, groups)


def _fit(study: Study, method: str, rows: Integers) -> BaseEstimator:
    calibrator = clone(study.calibrators[method])
    fit_rows(calibrator, _flat(study, rows), **features_for(calibrator, study.features, rows))
    return calibrator


def _predict(study: Study, calibrator: BaseEstimator, seen: Integers, rows: Integers) -> Floats:
    features = features_for(calibrator, study.features, rows, seen)
    if isinstance(study.target, Cells):
        return calibrator.predict_proba(study.scores[rows], **features)
    return predict_every_class(calibrator, study.scores[rows], **features)


def _predict_in_turn(study: Study, splits: ForwardSplits, trial: Trial) -> Floats:
    """Each batch is predicted and then learned. A period goes on from the last, if it can."""
    method, size, split = trial
    first, seen = split, splits.rows(0, size)[0]
    if (calibrator := study.streams.pop(Trial(method, size, split - 1), None)) is None:
        first, calibrator = 0, _fit(study, method, seen)
    seen = np.concatenate([seen, *(splits.rows(period, size)[1] for period in range(first))])
    for period in range(first, split + 1):
        parts = []
        for rows in splits.batches(period):
            parts.append(_predict(study, calibrator, seen, rows))
            flat, seen = _flat(study, rows), np.append(seen, rows)
            calibrator.partial_fit(flat, flat.y, **features_for(calibrator, study.features, rows))
    study.streams[trial] = calibrator
    return np.vstack(parts)


def predictions_of(study: Study, trial: Trial) -> tuple[BaseEstimator, Floats]:
    """Return the calibrator as it ends, and its probabilities for the test rows."""
    if isinstance(study.splits, ForwardSplits) and trial.method.endswith(UPDATED):
        probabilities = _predict_in_turn(study, study.splits, trial)
        return study.streams[trial], probabilities
    fit, test = study.splits.rows(trial.split, trial.calibration_size)
    calibrator = _fit(study, trial.method, fit)
    return calibrator, _predict(study, calibrator, fit, test)


def _scorer(study: Study, rows: Integers, probabilities: Floats) -> Callable[[Metric], float]:
    labels, weights = study.targets(rows), None if study.weights is None else study.weights[rows]
    if isinstance(study.target, Cells):
        return partial(
            evaluate, predictions=check_multilabel(labels, probabilities, weights, None, -1, None)
        )
    weighting: Arguments = {} if weights is None else {"sample_weight": weights}
    predictions = check_predictions(labels, probabilities, None, np.arange(probabilities.shape[1]))
    predictions = replace(
        predictions, ignored=study.ignored, classes=study.classes, event=study.event
    )
    return partial(evaluate, predictions=predictions, **weighting)


def _score_half(study: Study, test: Integers, probabilities: Floats) -> dict[str, float]:
    """Return the metrics on a random half of the test rows, which shows how much
    those rows matter.
    """
    half, values = slice(len(test) // 2), {}
    score = _scorer(study, test[half], probabilities[half])
    for name, metric in study.metrics.items():
        # A user's metric may be undefined on the half. Its interval is then the wider one.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            values[name] = score(metric)
    return values
