"""The scores of any scikit-learn classifier, with one column per class in a given order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from gpcal._data.labels import encode_labels
from gpcal._utils.types import Floats

INNER_ESTIMATORS = ("best_estimator_", "final_estimator_", "estimator_")


def score_method(estimator: Any) -> str:
    for method in ("predict_proba", "decision_function"):
        if hasattr(estimator, method):
            return method
    raise ValueError(
        f"{type(estimator).__name__} has neither predict_proba nor decision_function, so there "
        "are no scores to calibrate. Use a classifier that has one."
    )


def class_scores(estimator: Any, method: str, X: Any, classes: NDArray[Any] | None) -> Floats:
    """One column for each of `classes`; a class that the estimator never saw is impossible.

    Without `classes`, one column for each label of multi-label data.
    """
    if classes is None:
        return _label_scores(estimator, getattr(estimator, method)(X))
    scores, known = np.asarray(getattr(estimator, method)(X)), np.asarray(estimator.classes_)
    are_probabilities = method == "predict_proba"
    if scores.size == len(scores) and len(known) > 1:  # They are for the second class.
        second = scores.reshape(-1, 1)
        scores = np.hstack([1 - second, second] if are_probabilities else [-second / 2, second / 2])
    # Three classes make three pairs, so the shape alone would not tell.
    one_vs_one = not are_probabilities and len(known) > 2 and _is_one_vs_one(estimator)
    if scores.shape[1] != len(known) or one_vs_one:
        raise ValueError(
            f"{method} must return one column for each of the {len(known)} classes. For a "
            "support vector machine, set decision_function_shape='ovr'."
        )
    if np.array_equal(known, classes):
        return scores
    aligned = np.full((len(scores), len(classes)), 0.0 if are_probabilities else -np.inf)
    aligned[:, encode_labels(known, classes)] = scores
    return aligned


def _label_scores(estimator: Any, scores: Any) -> Floats:
    """Forests give an array per label, which has no column for an outcome that they never saw."""
    if not isinstance(scores, list):
        return scores.toarray() if hasattr(scores, "toarray") else np.asarray(scores)
    pairs = zip(scores, estimator.classes_, strict=True)
    return np.column_stack([p @ (np.asarray(seen) == 1) for p, seen in pairs])


def _is_one_vs_one(estimator: Any) -> bool:
    """Whether the fitted estimator, or the one that makes its decisions, compares pairs."""
    if isinstance(estimator, Pipeline | FrozenEstimator):
        return _is_one_vs_one(
            estimator[-1] if isinstance(estimator, Pipeline) else estimator.estimator
        )
    inner = [getattr(estimator, name) for name in INNER_ESTIMATORS if hasattr(estimator, name)]
    is_itself = getattr(estimator, "decision_function_shape", None) == "ovo"
    return is_itself or any(map(_is_one_vs_one, inner))
