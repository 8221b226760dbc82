"""Predictions for two classes, totalled by their distinct probabilities."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

from gpcal._data.events import required_event
from gpcal._utils.types import Floats
from gpcal.metrics._predictions import Predictions, check_predictions

N_RUNS = 5000


class Risks(NamedTuple):
    probabilities: Floats  # of the positive class, in ascending order
    shares: Floats  # of the rows; they are positive and sum to 1
    rates: Floats  # how often the positive class occurs at each probability

    @property
    def observed(self) -> float:
        return float(np.average(self.rates, weights=self.shares))

    @property
    def predicted(self) -> float:
        return float(self.shares @ self.probabilities)

    def has_both_classes(self) -> bool:
        return bool((self.rates > 0).any() and (self.rates < 1).any())

    def without_certain_scores(self) -> "Risks":
        probabilities, shares, rates = (column[~is_certain(self.probabilities)] for column in self)
        return Risks(probabilities, shares / shares.sum(), rates)


def is_certain(risks: Floats) -> NDArray[np.bool_]:
    """Return whether each score is exactly 0 or 1. `NoCalibration` returns 1e-300 for 0."""
    return (risks <= 1e-300) | (risks >= 1)


def check_two_classes(*arguments: Any, needs_event: bool = False) -> Predictions:
    """Take the arguments of `check_predictions`, and return the event as the second class."""
    predictions = check_predictions(*arguments)
    if (n_classes := predictions.probabilities.shape[1]) != 2:
        raise ValueError(
            f"This metric needs two classes, but y_prob has {n_classes}. For class k against the "
            "rest, pass y_true == k and y_prob[:, k]."
        )
    if needs_event and predictions.classes is not None:
        required_event(predictions.event, predictions.classes)
    return predictions.with_event_last()


def tally_risks(*arguments: Any, needs_event: bool = False) -> Risks:
    return risks_of(check_two_classes(*arguments, needs_event=needs_event))


def risks_of(predictions: Predictions) -> Risks:
    if predictions.weights.strides == (0,) and predictions.shares is None:
        labels, counted = predictions.memo.get("counted", (None, None))
        if labels is not predictions.labels:  # A test of calibration draws other labels.
            counted = _count(*next(predictions.events("positive_class")))
            predictions.memo["counted"] = predictions.labels, counted
        probabilities, cells = counted
    else:
        probabilities, place = predictions.distinct_risks()
        parts = (predictions.weights * predictions.outcomes(k) for k in (0, 1))
        cells = np.ravel([np.bincount(place, part) for part in parts], order="F")
    totals = cells[::2] + cells[1::2]
    used = np.flatnonzero(totals)
    return Risks(probabilities[used], totals[used] / totals.sum(), cells[1::2][used] / totals[used])


def _count(risks: Floats, outcomes: Floats) -> tuple[Floats, Any]:
    """Return each distinct risk, and its two counts.

    Without weights, one sort of the bits is enough.
    """
    keys = np.sort((risks + 0.0).view(np.int64) * 2 + (outcomes > 0))
    is_new = np.append(True, np.diff(bits := keys >> 1) != 0)
    cells = np.bincount(2 * np.cumsum(is_new) - 2 + (keys & 1), minlength=2 * is_new.sum())
    return bits[is_new].view(np.float64), cells


def logistic_regression(design: Floats, risks: Risks) -> Floats:
    """Return the coefficients of the rows of `design`, of which the first is constant.

    It uses Newton's method, with steps that are halved until they lower the loss. On many rows it
    starts from the fit to the means of runs of them.
    """
    coefficients = logit(risks.observed) * np.eye(len(design))[0]

    def loss(coefficients: Floats) -> float:
        latent = coefficients @ design
        return float(risks.shares @ ((1 - risks.rates) * latent - log_expit(latent)))

    if (n_risks := len(risks.shares)) > 10 * N_RUNS:
        starts = np.arange(0, n_risks, n_risks // N_RUNS)
        shares, events, sums = (
            np.add.reduceat(risks.shares * own, starts, axis=-1) for own in (1, risks.rates, design)
        )
        runs = Risks(risks.probabilities[starts], shares, events / shares)
        coefficients = min(coefficients, logistic_regression(sums / shares, runs), key=loss)
    current = loss(coefficients)
    for _ in range(200):
        p = expit(coefficients @ design)
        gradient = design @ (risks.shares * (p - risks.rates))
        hessian = design * (risks.shares * p * (1 - p)) @ design.T
        step = np.linalg.lstsq(hessian, gradient, rcond=1e-15)[0]
        if step @ gradient < 1e-12 * current:
            return coefficients - step
        while (lower := loss(coefficients - step)) > current:
            step /= 2
        coefficients, current = coefficients - step, lower
    return coefficients
