"""XGBoost with any labels, on a GPU if there is one."""

import json
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from classifiers._base import Classifier
from classifiers._utils import Floats, draw_seed, from_extra

with from_extra("xgboost"):
    import xgboost


class XGBoost(Classifier):
    """Boosted trees, by default the shallow ones of Wenger et al.

    Parameters
    ----------
    n_estimators : int
        The number of boosting rounds.
    max_depth : int
        The depth of each tree.
    learning_rate : float
        The shrinkage of each round.
    device : {"auto", "cpu", "cuda"}
        `device_` says which one the fit really used.
    n_jobs : int, optional
        The number of threads.
    random_state : int, NumPy generator or None
        Seeds all that is random.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int = 3,
        learning_rate: float = 0.1,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Boost the trees. Features may be missing, as NaN.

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
        features, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has only one class. Pass examples of at least two.")
        device = _usable("cuda" if self.device == "auto" else self.device)
        if device == "cpu" and self.device not in ("auto", "cpu"):
            raise ValueError(f"XGBoost finds no GPU {self.device!r}. Pass device='auto'.")
        options = self.get_params() | {
            "device": device,
            "random_state": draw_seed(self.random_state),
        }
        self.model_ = xgboost.XGBClassifier(**options).fit(features, labels)
        self.classes_, self.device_ = classes, _device_of(self.model_.get_booster())
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Predict with the boosted trees.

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
        features = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        scores = self.model_.get_booster().predict(xgboost.DMatrix(features)).astype(float)
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _usable(device: str) -> str:
    """`device`, or "cpu" if a trial fit falls back to that or fails."""
    try:
        with warnings.catch_warnings(action="ignore"), xgboost.config_context(verbosity=0):
            data = xgboost.DMatrix(np.eye(2), label=[0, 1])
            return _device_of(xgboost.train({"device": device}, data, 1))
    except xgboost.core.XGBoostError:
        return "cpu"


def _device_of(booster: Any) -> str:
    return json.loads(booster.save_config())["learner"]["generic_param"]["device"]
