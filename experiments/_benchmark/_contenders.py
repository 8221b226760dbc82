"""gpcal and its peers at their defaults, each as a function that fits and returns a predictor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from experiments._components import build_calibrator, for_scores
from experiments._types import Floats, Integers
from gpcal import GPCalibration

Predictor = Callable[[Floats], Floats]
Contender = Callable[[Floats, Integers, bool], Predictor]
OURS, UNCALIBRATED, PLAIN = "gpcal", "uncalibrated", "plain GPflow SVGP"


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


def _venn_abers(scores: Floats, labels: Integers, logits: bool) -> Predictor:
    from venn_abers import VennAbers

    peer = VennAbers()
    peer.fit(scores, labels)
    return lambda new: peer.predict_proba(new)[0]


def _splinecalib(scores: Floats, labels: Integers, logits: bool) -> Predictor:
    from splinecalib import SplineCalib

    peer = SplineCalib()
    peer.fit(scores[:, 1], labels)
    return lambda new: peer.calibrate(new[:, 1])


def _uncalibrated(scores: Floats, labels: Integers, logits: bool) -> Predictor:
    return np.asarray


def _on_probabilities(peer: Contender, scores: Floats, labels: Integers, logits: bool) -> Predictor:
    def convert(X: Floats) -> Floats:
        return softmax(X.astype(float), axis=1) if logits else X.astype(float)

    predict = peer(convert(scores), labels, False)
    return lambda new: predict(convert(new))


def _on_logits(peer: Contender, scores: Floats, labels: Integers, logits: bool) -> Predictor:
    def convert(X: Floats) -> Floats:
        return X if logits else np.log(X.clip(1e-15))

    predict = peer(convert(scores), labels, True)
    return lambda new: predict(convert(new))


BINARY_ONLY: dict[str, Contender] = {
    "probmetrics quadratic": partial(_probmetrics, "quadratic-scaling"),
    "probmetrics beta": partial(_probmetrics, "beta"),
    "Venn-Abers": partial(_on_probabilities, _venn_abers),
    "SplineCalib": partial(_on_probabilities, _splinecalib),
}
CONTENDERS: dict[str, Contender] = {
    OURS: partial(_gpcal, GPCalibration),
    UNCALIBRATED: partial(_on_probabilities, _uncalibrated),
    "scikit-learn temperature": partial(_scikit_learn, "temperature"),
    "scikit-learn sigmoid": partial(_on_logits, partial(_scikit_learn, "sigmoid")),
    "scikit-learn sigmoid on probabilities": partial(
        _on_probabilities, partial(_scikit_learn, "sigmoid")
    ),
    "scikit-learn isotonic": partial(_scikit_learn, "isotonic"),
    "probmetrics temperature": partial(_probmetrics, "ts-mix"),
    "probmetrics SVS": partial(_probmetrics, "svs"),
    "probmetrics SMS": partial(_probmetrics, "sms"),
    **BINARY_ONLY,
    PLAIN: partial(_gpcal, partial(GPCalibration.published, exact=True)),
}


def contender(name: str) -> Contender:
    """A peer by its name here, or any calibrator that the other experiments take."""
    if name in CONTENDERS:
        return CONTENDERS[name]
    return partial(_gpcal, partial(for_scores, build_calibrator(name)))
