"""gpcal and its peers at their defaults, each as a function that fits and returns a predictor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from experiments._types import Floats, Integers
from gpcal import GPCalibration

Predictor = Callable[[Floats], Floats]
OURS, BINARY_ONLY, PLAIN = "gpcal", "probmetrics quadratic", "plain GPflow SVGP"


class Probabilities(ClassifierMixin, BaseEstimator):
    """A classifier whose scores are its input, since scikit-learn calibrates only classifiers."""

    def fit(self, X: Floats, y: Any = None) -> "Probabilities":
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict(self, X: Floats) -> Integers:
        return X.argmax(axis=1)

    def predict_proba(self, X: Floats) -> Floats:
        return X


class Logits(Probabilities):
    def decision_function(self, X: Floats) -> Floats:
        return X[:, 1] - X[:, 0] if X.shape[1] == 2 else X


def _gpcal(make: Any, scores: Floats, labels: Integers, logits: bool) -> Predictor:
    return make(logits=logits).fit(scores, labels).predict_proba


def _scikit_learn(method: str, scores: Floats, labels: Integers, logits: bool) -> Predictor:
    """One pass over all rows.

    It needs every class, so absent ones get a row of weight 0. With more classes than rows, those
    rows are most of its cost.
    """
    absent, weights = np.setdiff1d(np.arange(scores.shape[1]), labels), None
    if len(absent):
        weights = np.append(np.ones(len(labels)), np.zeros(len(absent))).astype(scores.dtype)
        scores, labels = np.vstack([scores, scores[absent * 0]]), np.append(labels, absent)
    source, rows = (Logits if logits else Probabilities)().fit(scores), np.arange(len(labels))
    peer = CalibratedClassifierCV(
        FrozenEstimator(source), method=method, cv=[(rows, rows)], ensemble=True
    )
    return peer.fit(scores, labels, weights).predict_proba


def _probmetrics(method: str, scores: Floats, labels: Integers, logits: bool) -> Predictor:
    from probmetrics.calibrators import get_calibrator
    from probmetrics.distributions import CategoricalLogits
    from torch import as_tensor

    peer = get_calibrator(method)
    if not logits:
        return peer.fit(scores, labels).predict_proba
    peer.fit_torch(CategoricalLogits(as_tensor(scores)), as_tensor(labels).long())

    def predict(new: Floats) -> Floats:
        distribution = peer.predict_proba_torch(CategoricalLogits(as_tensor(new)))
        return distribution.get_probs().detach().numpy()

    return predict


CONTENDERS: dict[str, Callable[[Floats, Integers, bool], Predictor]] = {
    OURS: partial(_gpcal, GPCalibration),
    "scikit-learn temperature": partial(_scikit_learn, "temperature"),
    "scikit-learn sigmoid": partial(_scikit_learn, "sigmoid"),
    "scikit-learn isotonic": partial(_scikit_learn, "isotonic"),
    "probmetrics temperature": partial(_probmetrics, "ts-mix"),
    "probmetrics SVS": partial(_probmetrics, "svs"),
    "probmetrics SMS": partial(_probmetrics, "sms"),
    BINARY_ONLY: partial(_probmetrics, "quadratic-scaling"),
    PLAIN: partial(_gpcal, partial(GPCalibration.published, exact=True)),
}
