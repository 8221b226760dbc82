"""One method on one split."""

import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.base import clone

from gpcal._numerics.blocks import single_blas_thread
from gpcal._selection.adapter import predict_every_class
from gpcal._selection.routing import weight_arguments
from gpcal._selection.splits import Splits
from gpcal._utils.types import Floats, Integers
from gpcal.metrics import Metric
from gpcal.metrics._predictions import check_predictions, fastest_form

Outcome = dict[str, Any]

TIMES = {"fit_time": "Fit time (s)", "predict_time": "Predict time (s)"}  # with their titles
ON_HALF = "on half"  # an outcome's key for the metrics on half of the test rows
MOSTLY_TEST = 1.5  # test rows per calibration row, beyond which those are computed


class Trial(NamedTuple):
    method: str
    calibration_size: int
    split: int


@dataclass(frozen=True)
class Study:
    """All that a worker needs to run any trial."""

    scores: Floats
    labels: Integers  # column indices
    calibrators: dict[str, Any]
    splits: Splits
    metrics: dict[str, Metric]
    weights: Floats | None


def run_trial(study: Study, trial: Trial) -> tuple[Trial, Outcome]:
    """The metrics, or the reason why there are none, and the first warning if any."""
    # One BLAS thread, because the order of its sums would otherwise depend on n_jobs.
    with warnings.catch_warnings(record=True) as caught, single_blas_thread():
        warnings.simplefilter("always", UserWarning)
        try:
            outcome = _fit_and_score(study, trial)
        except Exception as error:
            outcome = failure(error)
    notes = [str(item.message) for item in caught if issubclass(item.category, UserWarning)]
    return trial, outcome | {"warning": notes[0] if notes else ""}


def failure(error: BaseException) -> Outcome:
    reason = " ".join(f"{type(error).__name__}: {error}".split())
    return {"failed": True, "reason": reason, "warning": ""}


def _fit_and_score(study: Study, trial: Trial) -> Outcome:
    fit, test = study.splits.rows(trial.split, trial.calibration_size)
    calibrator = clone(study.calibrators[trial.method])
    scores, new_scores = study.scores[fit], study.scores[test]
    weighting, scoring = {}, {}
    if study.weights is not None:
        weighting = weight_arguments(calibrator, study.weights[fit])
        scoring = {"sample_weight": study.weights[test]}
    start = time.perf_counter()
    calibrator.fit(scores, study.labels[fit], **weighting)
    fitted = time.perf_counter()
    probabilities = predict_every_class(calibrator, new_scores)
    times = fitted - start, time.perf_counter() - fitted

    checked = check_predictions(study.labels[test], probabilities, None, None)
    values = {
        name: float(metric(checked.labels, fastest_form(checked, metric), **scoring))
        for name, metric in study.metrics.items()
    }
    outcome = values | dict(zip(TIMES, times, strict=True)) | {"failed": False, "reason": ""}
    if study.splits.n_splits > 1 and len(test) > MOSTLY_TEST * len(fit):
        outcome[ON_HALF] = _score_half(study, test, probabilities)
    return outcome


def _score_half(study: Study, test: Integers, probabilities: Floats) -> dict[str, float]:
    """The metrics on a random half of the test rows, which shows how much those rows matter."""
    rows, values = test[: len(test) // 2], {}
    scoring = {} if study.weights is None else {"sample_weight": study.weights[rows]}
    checked = check_predictions(study.labels[rows], probabilities[: len(rows)], None, None)
    for name, metric in study.metrics.items():
        # A user's metric may be undefined on the half. Its interval is then the wider one.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            values[name] = float(metric(checked.labels, fastest_form(checked, metric), **scoring))
    return values
