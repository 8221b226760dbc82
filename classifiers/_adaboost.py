"""AdaBoost on class probabilities, which scikit-learn no longer has."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from classifiers._base import Classifier
from classifiers._utils import Floats, check_count, draw_seed

TINY = np.finfo(float).eps


class AdaBoost(Classifier):
    """SAMME.R (Zhu, Zou, Rosset and Hastie) with `n_estimators` decision stumps.

    Its probabilities are the softmax of the stumps' mean log-probability, so they stay close to
    uniform however accurate it is.

    Parameters
    ----------
    n_estimators : int
        The largest number of stumps.
    random_state : int, NumPy generator or None
        Seeds all that is random.
    """

    def __init__(self, n_estimators: int = 100, *, random_state: Any = 0) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Boost the stumps, stopping early if one makes no error.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The features.
        y : array-like of shape (n,)
            The true labels.

        Returns
        -------
        self
            The fitted estimator.
        """
        features, y = validate_data(self, X, y, dtype=np.float32, order="F")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        rng, rows = np.random.default_rng(draw_seed(self.random_state)), np.arange(len(labels))
        weights = np.ones(len(labels))
        self.estimators_ = []
        for _ in range(check_count("n_estimators", self.n_estimators)):
            weights = np.maximum(weights / weights.sum(), TINY)
            stump = DecisionTreeClassifier(max_depth=1, random_state=draw_seed(rng))
            self.estimators_.append(stump.fit(features, labels, weights))
            logs = _log_probabilities(stump, features)
            weights *= np.exp(logs.mean(axis=1) - logs[rows, labels])
            if (logs.argmax(axis=1) == labels).all():
                break
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Predict the softmax of the stumps' mean log-probability.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n, K)
            Probabilities, in the order of `classes_`.
        """
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float32, reset=False)
        total = sum(_log_probabilities(stump, features) for stump in self.estimators_)
        return np.asarray(softmax(total / len(self.estimators_), axis=1))


def _log_probabilities(stump: DecisionTreeClassifier, features: Floats) -> Floats:
    return np.log(np.maximum(stump.predict_proba(features), TINY))
