"""A scikit-learn classifier that calibrates another."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, assert_all_finite, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gpcal._selection.adapter import configure, predict_every_class, to_calibrator
from gpcal._selection.routing import weight_arguments
from gpcal._utils.types import Floats, Integers
from gpcal._validation.labels import check_labels
from gpcal._validation.parameters import check_count
from gpcal._validation.weights import check_weights


class CalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Train a classifier on all rows, and a calibrator on its out-of-fold scores.

    Parameters
    ----------
    estimator : scikit-learn classifier or pipeline
        Its `predict_proba` is used, or else its `decision_function`. Wrap a trained one in
        `sklearn.frozen.FrozenEstimator` and all rows go to the calibrator.
    calibrator : estimator or name, optional
        `GPCalibration()` by default, or any estimator with `fit` and `predict_proba`. Its `logits`
        and `classes`, if it has them, are set to suit the scores.
    cv : int, splitter or iterable of splits
        An integer means stratified folds, which keep `groups` together if those are given.
    n_jobs : int, optional
        How many folds to train at once.

    Attributes
    ----------
    estimator_, calibrator_ : the fitted parts; the calibrator's classes are column indices
    classes_ : ndarray of shape (K,)
    """

    def __init__(
        self,
        estimator: Any,
        calibrator: Any = None,
        cv: Any = 5,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Train the classifier and its calibrator.

        Parameters
        ----------
        X : array-like
            Whatever the estimator takes.
        y : array-like of shape (n,)
            The true labels.
        sample_weight : array-like of shape (n,), optional
            Weights, for both parts.
        groups : array-like of shape (n,), optional
            Rows with the same value stay in one fold.
        **fit_params
            Further arguments of the estimator's `fit`.

        Returns
        -------
        self
            The fitted estimator.
        """
        calibrator = to_calibrator("gp" if self.calibrator is None else self.calibrator)
        targets = column_or_1d(y, warn=True)
        assert_all_finite(targets, input_name="y")
        check_classification_targets(targets)
        X, targets, groups = indexable(X, targets, groups)
        weights = check_weights(sample_weight, len(targets))

        if isinstance(self.estimator, FrozenEstimator):
            estimator, classes = self.estimator, self.estimator.classes_
            method = _score_method(estimator)
            scores, rows = _scores(estimator, method, X, classes), np.arange(len(targets))
        else:
            params = self._route(None if sample_weight is None else weights, fit_params)
            estimator = clone(self.estimator).fit(X, targets, **params)
            classes, method = np.unique(targets), _score_method(estimator)
            if len(classes) < 2:
                raise ValueError("y holds only one class. Pass rows of at least two.")
            splits = list(self._splitter(targets, groups).split(X, targets, groups))
            folds = Parallel(self.n_jobs)(
                delayed(_fold_scores)(self.estimator, method, X, targets, params, *split)
                for split in splits
            )
            scores, rows = np.vstack(folds), np.concatenate([test for _, test in splits])

        labels, _ = check_labels(targets, (len(targets), len(classes)), classes=classes)
        configure(calibrator, logits=method != "predict_proba", classes=None)
        weighting = {} if sample_weight is None else weight_arguments(calibrator, weights[rows])
        calibrator.fit(scores, labels[rows], **weighting)
        self.calibrator_ = calibrator
        self.estimator_, self.classes_, self._method = estimator, classes, method
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Predict calibrated probabilities.

        Parameters
        ----------
        X : array-like
            Whatever the estimator takes.

        Returns
        -------
        ndarray of shape (n, K)
            Probabilities, in the order of `classes_`.
        """
        check_is_fitted(self)
        scores = _scores(self.estimator_, self._method, X, self.classes_)
        return predict_every_class(self.calibrator_, scores)

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable label of each row after calibration.

        Parameters
        ----------
        X : array-like
            Whatever the estimator takes.

        Returns
        -------
        ndarray of shape (n,)
            Labels from `classes_`.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def n_features_in_(self) -> int:
        """The number of features that the estimator was trained on."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of those features, if they had any."""
        return self.estimator_.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """For scikit-learn's metadata routing: `fit` passes on what the estimator requests.

        Returns
        -------
        MetadataRouter
            Where the arguments of `fit` go.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _route(self, weights: Floats | None, fit_params: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments of the estimator's `fit`."""
        if get_config()["enable_metadata_routing"]:
            given = fit_params if weights is None else {**fit_params, "sample_weight": weights}
            return dict(process_routing(self, "fit", **given).estimator.fit)
        if weights is None:
            return fit_params
        return weight_arguments(self.estimator, weights) | fit_params

    def _splitter(self, targets: NDArray[Any], groups: Any) -> Any:
        if not isinstance(self.cv, int | np.integer):
            return check_cv(self.cv, targets, classifier=True)
        largest_class = np.unique(targets, return_counts=True)[1].max()
        n_splits = min(check_count("cv", self.cv, minimum=2), max(largest_class, 2))
        return (StratifiedKFold if groups is None else StratifiedGroupKFold)(n_splits)


def _score_method(estimator: Any) -> str:
    for method in ("predict_proba", "decision_function"):
        if hasattr(estimator, method):
            return method
    raise ValueError(
        f"{type(estimator).__name__} has neither predict_proba nor decision_function, so there "
        "are no scores to calibrate. Use a classifier that has one."
    )


def _fold_scores(
    estimator: Any,
    method: str,
    X: Any,
    y: NDArray[Any],
    params: dict[str, Any],
    train: Integers,
    test: Integers,
) -> Floats:
    def rows_of(value: Any) -> Any:
        sized = np.shape(value)[:1] if hasattr(value, "shape") else None
        per_row = sized == (len(y),) or (isinstance(value, list) and len(value) == len(y))
        return _safe_indexing(value, train) if per_row else value

    parts = [_safe_indexing(X, rows) for rows in (train, test)]
    if get_tags(estimator).input_tags.pairwise:  # the columns are training rows too
        parts = [_safe_indexing(part, train, axis=1) for part in parts]
    fold_params = {name: rows_of(value) for name, value in params.items()}
    fitted = clone(estimator).fit(parts[0], y[train], **fold_params)
    return _scores(fitted, method, parts[1], np.unique(y))


def _scores(estimator: Any, method: str, X: Any, classes: NDArray[Any]) -> Floats:
    """One column per class; a class that the estimator never saw is impossible."""
    scores, known = np.asarray(getattr(estimator, method)(X)), estimator.classes_
    if scores.ndim == 1:
        scores = np.column_stack([-scores / 2, scores / 2])
    final = estimator  # three classes make three pairs, so the shape alone would not tell
    while isinstance(final, Pipeline | FrozenEstimator):
        final = final[-1] if isinstance(final, Pipeline) else final.estimator
    one_vs_one = method != "predict_proba" and getattr(final, "decision_function_shape", 0) == "ovo"
    if scores.shape[1] != len(known) or (one_vs_one and len(known) > 2):
        raise ValueError(
            f"{method} must return one column for each of the {len(known)} classes. For a "
            "support vector machine, set decision_function_shape='ovr'."
        )
    if len(known) == len(classes):
        return scores
    aligned = np.full((len(scores), len(classes)), 0.0 if method == "predict_proba" else -np.inf)
    aligned[:, np.searchsorted(classes, known)] = scores
    return aligned
