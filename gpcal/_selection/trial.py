"""One method on one split."""

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.base import clone

from gpcal import metrics
from gpcal._numerics.blocks import single_blas_thread
from gpcal._selection.adapter import predict_every_class
from gpcal._selection.splits import Splits
from gpcal._utils.types import Floats, Integers
from gpcal.metrics._predictions import check_predictions, fastest_form

Measures = Mapping[str, Callable[..., float]]
Outcome = dict[str, Any]

MEASURES: Measures = {
    "ece": metrics.expected_calibration_error,
    "mce": metrics.maximum_calibration_error,
    "overconfidence": metrics.overconfidence,
    "underconfidence": metrics.underconfidence,
    "sharpness": metrics.sharpness,
    "error": metrics.error_rate,
    "log_loss": metrics.log_loss,
    "brier": metrics.brier_score,
}
TIMES = ("fit_time", "predict_time")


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
    measures: Measures


def run_trial(study: Study, trial: Trial) -> tuple[Trial, Outcome]:
    """The measures, or the reason why there are none, and the first warning if any."""
    # One BLAS thread, because the order of its sums would otherwise depend on n_jobs.
    with warnings.catch_warnings(record=True) as caught, single_blas_thread():
        warnings.simplefilter("always", UserWarning)
        try:
            outcome = _measure(study, trial)
        except Exception as error:
            outcome = failure(error)
    notes = [str(item.message) for item in caught if issubclass(item.category, UserWarning)]
    return trial, outcome | {"warning": notes[0] if notes else ""}


def failure(error: BaseException) -> Outcome:
    reason = " ".join(f"{type(error).__name__}: {error}".split())
    return {"failed": True, "reason": reason, "warning": ""}


def _measure(study: Study, trial: Trial) -> Outcome:
    fit, test = study.splits.rows(trial.split, trial.calibration_size)
    calibrator = clone(study.calibrators[trial.method])
    scores, new_scores = study.scores[fit], study.scores[test]
    start = time.perf_counter()
    calibrator.fit(scores, study.labels[fit])
    fitted = time.perf_counter()
    probabilities = predict_every_class(calibrator, new_scores)
    times = fitted - start, time.perf_counter() - fitted

    checked = check_predictions(study.labels[test], probabilities, None, None)
    values = {
        name: float(measure(checked.labels, fastest_form(checked, measure)))
        for name, measure in study.measures.items()
    }
    return values | dict(zip(TIMES, times, strict=True)) | {"failed": False, "reason": ""}
