"""A classifier and its calibrator, with the labels queried so far."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing

from gpcal._data.arguments import to_numpy
from gpcal._data.labels import check_labels
from gpcal._selection.adapter import configure, expects_logits, predict_every_class, to_calibrator
from gpcal._utils.types import Floats, Integers
from gpcal.base import Calibrator


class Learner:
    """The only code that reads a label. `y` is an array, or a function of row positions."""

    def __init__(
        self, classifier: BaseEstimator, calibrator: BaseEstimator, X: Any, y: Any, classes: Any
    ) -> None:
        self.classifier, self.calibrator = clone(classifier), None
        self.X, self.y, self.classes = X, y, classes
        self._template = None if calibrator is None else to_calibrator(calibrator)
        if self._template is not None and expects_logits(self._template):
            raise ValueError("The calibrator gets probabilities here. Pass it logits=False.")
        self.trained = self.held_out = self.calibrated_on = np.empty(0, dtype=int)
        self.calibration_scores = np.empty((0, len(classes)))
        self.labels = np.full(n_rows_of(X), -1)  # column indices, where known

    @property
    def n_labels(self) -> int:
        return len(self.trained) + len(self.held_out)

    @property
    def has_intervals(self) -> bool:
        return hasattr(self._template, "predict_interval")

    def scores(self, X: Any) -> Floats:
        """Return the classifier's probabilities, with a column for every class."""
        of_seen = self.classifier.predict_proba(X)
        scores = np.zeros((len(of_seen), len(self.classes)))
        scores[:, self.to_indices(self.classifier.classes_, "the classifier's classes")] = of_seen
        return scores / scores.sum(axis=1, keepdims=True)  # Naive Bayes can round a tie to 1 and 1.

    def scores_of(self, rows: Integers) -> Floats:
        return self.scores(_safe_indexing(self.X, rows))

    def calibrated(self, scores: Floats) -> Floats:
        return scores if self.calibrator is None else predict_every_class(self.calibrator, scores)

    def to_indices(self, labels: Any, name: str) -> Integers:
        shape = len(labels), len(self.classes)
        return check_labels(labels, shape, classes=self.classes, name=name)[0]

    def learn(self, to_train: Integers, to_calibrate: Integers) -> None:
        """Return query these rows' labels, train, and calibrate on the new classifier's scores."""
        rows = np.concatenate([to_train, to_calibrate])
        if not len(rows):
            return
        queried = self.y(rows) if callable(self.y) else _safe_indexing(self.y, rows)
        self.labels[rows] = self.to_indices(to_numpy(queried, "y"), "the queried labels")
        self.trained = np.concatenate([self.trained, to_train])
        self.held_out = np.concatenate([self.held_out, to_calibrate])
        if len(to_train) and hasattr(self.classifier, "partial_fit"):
            self.classifier.partial_fit(*self._examples(to_train), classes=np.sort(self.classes))
        elif len(to_train):
            self.classifier.fit(*self._examples(self.trained))
        if self._template is not None and len(self.held_out):
            self._recalibrate(self.held_out, self.scores_of(self.held_out))

    def learn_from_earlier_scores(self, rows: Integers, scores: Floats, window: int) -> None:
        """Train on all these rows, and calibrate on the scores that the last ones had before."""
        if len(rows):
            self.learn(rows, rows[:0])
            scores = np.vstack([self.calibration_scores, scores])[-window:]
            self._recalibrate(self.trained[-len(scores) :], scores)

    def _recalibrate(self, rows: Integers, scores: Floats) -> None:
        """Our calibrators are told all the classes. Other estimators get column indices."""
        self.calibrated_on, self.calibration_scores = rows, scores
        calibrator, labels = clone(self._template), self.labels[rows]
        if isinstance(calibrator, Calibrator) and "classes" in calibrator.get_params(deep=False):
            calibrator.set_params(classes=self.classes)
            labels = self.classes[labels]
        elif len(np.unique(labels)) < 2:  # Most classifiers refuse one class, so wait for another.
            return
        else:
            configure(calibrator, classes=None)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The classes .* are absent")  # They may yet come.
            calibrator.fit(scores, labels)
        self.calibrator = calibrator

    def _examples(self, rows: Integers) -> tuple[Any, Any]:
        return _safe_indexing(self.X, rows), self.classes[self.labels[rows]]


def n_rows_of(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)
