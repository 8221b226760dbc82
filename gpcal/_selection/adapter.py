"""Use any scikit-learn estimator with `fit` and `predict_proba` as a calibrator."""

from typing import Any

import numpy as np
from sklearn.base import clone

from gpcal._registry import make_calibrator
from gpcal._utils.types import Floats


def to_calibrator(given: Any) -> Any:
    """A new, unfitted estimator from a method's name or from another estimator."""
    if isinstance(given, str):
        return make_calibrator(given)
    if isinstance(given, type) or not (hasattr(given, "fit") and hasattr(given, "predict_proba")):
        raise ValueError(
            f"{given!r} is no calibrator. Pass an estimator with fit and predict_proba, such as "
            "GPCalibration()."
        )
    return clone(given)


def expects_logits(calibrator: Any) -> bool:
    return bool(calibrator.get_params(deep=False).get("logits"))


def configure(calibrator: Any, **parameters: Any) -> Any:
    """Set those of the `parameters` that the calibrator has, and return it."""
    own = calibrator.get_params(deep=False)
    return calibrator.set_params(**{k: v for k, v in parameters.items() if k in own})


def predict_every_class(calibrator: Any, scores: Floats) -> Floats:
    """Probabilities with a column per class, from a calibrator fitted on column indices.

    An ordinary classifier has columns only for the classes that it saw.
    """
    own, n_classes = np.asarray(calibrator.predict_proba(scores)), max(2, scores.shape[1])
    if own.ndim == 1:
        return np.column_stack([1 - own, own])
    if own.shape[1] == n_classes:
        return own
    probabilities = np.zeros((len(scores), n_classes))
    probabilities[:, calibrator.classes_] = own
    return probabilities
