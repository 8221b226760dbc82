"""A scikit-learn classifier that calibrates another."""

from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import Tags, assert_all_finite, get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gpcal._data.arguments import check_count, to_numpy
from gpcal._data.dataset import check_weights
from gpcal._data.dense import FlatRows
from gpcal._data.features import Features, check_features, feature_arguments
from gpcal._data.labels import encode_labels
from gpcal._data.multilabel import plain_labels
from gpcal._estimators.multilabel import MultilabelCalibration
from gpcal._selection.adapter import (
    Columns,
    PerLabel,
    columns_of,
    configure,
    fit_rows,
    predict_every_class,
    takes_features,
    to_calibrator,
)
from gpcal._selection.folds import (
    Fold,
    class_scores,
    fold_scores,
    score_method,
    unfitted_copy,
    units_of,
    usable_folds,
    with_copies_together,
    with_units_together,
)
from gpcal._selection.routing import group_arguments, takes_weights, weight_arguments
from gpcal._utils.pickles import PlainPickleMixin, is_from_earlier_release
from gpcal._utils.types import Arguments, Array, Attributes, Floats, Integers, TableLike
from gpcal.base import Calibrator


class CalibratedClassifier(PlainPickleMixin, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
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
    features : list or "all", optional
        Columns of X, by name or position, which the calibrator reads as its `features`.

    Attributes
    ----------
    estimator_, calibrator_ : the fitted parts; the calibrator's classes are column indices
    classes_ : ndarray of shape (K,)

    Notes
    -----
    Weights reach a pipeline's last step, a search, a vote or a stack, or wherever scikit-learn's
    metadata routing sends them.

    - Copies of a row and its label, as from oversampling, stay in one fold. Rows that are equal by
      nature are split as usual: if there are at most 50 different rows, over 20 copies of each on
      average, or copies whose labels often differ.
    - If a training fold lacks a class, its test rows of that class do not calibrate. XGBoost needs
      every class in every fold. If no fold both trains and tests on a class, that class's rows are
      spread over the folds, with a warning.
    - A row that several folds test divides its weight among its scores.
    - A row with the label −1 trains a semi-supervised estimator, and does not calibrate.
    - One-vs-one margins are refused. Set `decision_function_shape="ovr"`.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimator: BaseEstimator,
        calibrator: BaseEstimator = None,
        cv: Any = 5,
        *,
        n_jobs: int | None = None,
        features: Columns = None,
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.cv = cv
        self.n_jobs = n_jobs
        self.features = features

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Train the classifier and its calibrator.

        Parameters
        ----------
        X : array-like
            Whatever the estimator takes.
        y : array-like of shape (n,), or (n, L) of 0 and 1
            The true labels. Several labels per row get a `MultilabelCalibration` by default, and
            otherwise a copy of the calibrator each.
        sample_weight : array-like of shape (n,), optional
            Weights, for both parts.
        groups : array-like of shape (n,), optional
            Rows with the same value stay in one fold, also in an inner search that splits by group.
            The calibrator counts them as a group. Without it, copies of a row stay in one fold, and
            so do rows that agree in two fine-grained numeric columns of X.
        subgroups : optional
            For the calibrator, as in `GPCalibration.fit`. Predictions then need them too.
        **fit_params
            Further arguments of the estimator's `fit`.

        Returns
        -------
        self
            The fitted estimator.
        """
        shape = () if y is None else to_numpy(plain_labels(y), "y").shape
        is_multilabel = len(shape) == 2 and shape[1] > 1
        unfitted = self._new_calibrator(False, is_multilabel)  # A mistake shows before training.
        for name in feature_arguments(cast(Any, self.features), subgroups):
            if not takes_features(unfitted):
                raise ValueError(
                    f"This calibrator takes no {name}. Use GPCalibration, or omit them."
                )
        targets = _label_matrix(y) if is_multilabel else column_or_1d(y, warn=True)
        assert_all_finite(targets, input_name="y")
        if targets.dtype != object or -1 not in targets.tolist():  # Text may stand beside -1.
            check_classification_targets(targets)
        X, targets, groups = indexable(X, targets, groups)
        weights = check_weights(sample_weight, len(targets))
        features = check_features(len(targets), columns_of(X, self.features), subgroups)

        units = units_of(X) if groups is None else None
        classes: Any = None  # as it stays for several labels
        if isinstance(self.estimator, FrozenEstimator):
            estimator, rows = self.estimator, np.arange(len(targets))
            if not is_multilabel:
                classes = np.asarray(estimator.classes_)
                rows = rows[_is_labelled(targets, classes)]
            method = score_method(estimator)
            scores = class_scores(estimator, method, X, classes)[rows]
        else:
            params = self._route(None if sample_weight is None else weights, groups, fit_params)
            estimator = unfitted_copy(self.estimator).fit(X, targets, **params)
            method = score_method(estimator)
            classes = None if is_multilabel else _sorted_classes(estimator, targets)
            folds = self._folds(X, targets, groups, units, classes)
            parts = Parallel(self.n_jobs)(
                delayed(fold_scores)(self.estimator, method, X, targets, classes, params, fold)
                for fold in folds
            )
            scores, rows = np.vstack(parts), np.concatenate([test for _, test in folds])

        calibrator = self._new_calibrator(method != "predict_proba", is_multilabel)
        labels = targets[rows] if is_multilabel else encode_labels(targets[rows], classes)
        weighting = None if sample_weight is None else weights
        _fit_calibrator(
            calibrator,
            scores,
            labels,
            rows,
            weighting,
            features,
            groups if units is None else units,
        )
        self._in_own_order, self._is_multilabel, self._features = (
            False,
            is_multilabel,
            self.features,
        )
        self.estimator_, self.calibrator_, self._method = estimator, calibrator, method
        self.classes_ = np.arange(targets.shape[1]) if is_multilabel else classes
        return self

    def predict_proba(self, X: Any, subgroups: TableLike | None = None) -> Floats:
        """Predict calibrated probabilities.

        Parameters
        ----------
        X : array-like
            Whatever the estimator takes.
        subgroups : optional
            The columns that `fit` was given, if any.

        Returns
        -------
        ndarray of shape (n, K)
            Probabilities, in the order of `classes_`.
        """
        scores = self._scores(X)
        return predict_every_class(self.calibrator_, scores, **self._further(X, subgroups))

    def predict_log_proba(self, X: Any, subgroups: TableLike | None = None) -> Floats:
        """Predict the logarithms of the calibrated probabilities.

        Parameters
        ----------
        X : array-like
            Whatever the estimator takes.
        subgroups : optional
            The columns that `fit` was given, if any.

        Returns
        -------
        ndarray of shape (n, K)
            Logarithms, in the order of `classes_`.
        """
        scores = self._scores(X)
        if isinstance(self.calibrator_, Calibrator):
            return self.calibrator_.predict_log_proba(scores, **self._further(X, subgroups))
        with np.errstate(divide="ignore"):
            return np.log(
                predict_every_class(self.calibrator_, scores, **self._further(X, subgroups))
            )

    def predict(self, X: Any, subgroups: TableLike | None = None) -> Array:
        """The most probable label of each row after calibration.

        Parameters
        ----------
        X : array-like
            Whatever the estimator takes.
        subgroups : optional
            The columns that `fit` was given, if any.

        Returns
        -------
        ndarray of shape (n,)
            Labels from `classes_`; for several labels, (n, L) of 0 and 1.
        """
        p = self.predict_proba(X, subgroups)
        return (p > 0.5).astype(int) if self._is_multilabel else self.classes_[p.argmax(axis=1)]

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
    ) -> float:
        """The accuracy after calibration.

        Parameters
        ----------
        X, y, sample_weight, subgroups
            As in `fit`.

        Returns
        -------
        float
            The share of the rows that `predict` gets right.
        """
        return float(accuracy_score(y, self.predict(X, subgroups), sample_weight=sample_weight))

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of the calibrator can be set also if it is the default or a name.

        Parameters
        ----------
        **params
            Such as `cv=3` or `calibrator__monotone=True`.

        Returns
        -------
        self
            This estimator.
        """
        given = params.get("calibrator", self.calibrator)
        if isinstance(given, str | None) and any(key.startswith("calibrator__") for key in params):
            params["calibrator"] = to_calibrator(given or "gp")
        return super().set_params(**params)

    @property
    def n_features_in_(self) -> int:
        """The number of features that the estimator was trained on."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The names of those features, if they had any."""
        return self.estimator_.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """For scikit-learn's metadata routing: `fit` passes on what its parts request.

        Returns
        -------
        MetadataRouter
            Where the arguments of `fit` go.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def __setstate__(self, state: Attributes) -> None:
        # Release 0.1.0 fitted on the estimator's own columns, and 0.2.0 read no features.
        earlier = {
            "_in_own_order": True,
            "_is_multilabel": False,
            "features": None,
            "_features": None,
        }
        super().__setstate__(earlier | state if is_from_earlier_release(state) else state)

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        if self._is_multilabel:
            return class_scores(self.estimator_, self._method, X, None)
        columns = self.estimator_.classes_ if self._in_own_order else self.classes_
        return class_scores(self.estimator_, self._method, X, np.asarray(columns))

    def _further(self, X: Any, subgroups: TableLike | None) -> Arguments:
        return feature_arguments(columns_of(X, self._features), subgroups)

    def _new_calibrator(self, logits: bool, is_multilabel: bool) -> BaseEstimator:
        given = "gp" if self.calibrator is None else self.calibrator
        is_default = is_multilabel and isinstance(given, str) and given == "gp"
        calibrator = MultilabelCalibration() if is_default else to_calibrator(given)
        configure(calibrator, logits=logits, classes=None, class_axis=-1)
        is_apart = is_multilabel and not isinstance(calibrator, MultilabelCalibration)
        return PerLabel(calibrator) if is_apart else calibrator

    def _route(
        self, weights: Floats | None, groups: ArrayLike | None, fit_params: Arguments
    ) -> Arguments:
        """Return the keyword arguments of the estimator's `fit`."""
        if not get_config()["enable_metadata_routing"]:
            weighting = {} if weights is None else weight_arguments(self.estimator, weights)
            grouping = {} if groups is None else group_arguments(self.estimator, groups)
            return weighting | grouping | fit_params
        given = fit_params if weights is None else {**fit_params, "sample_weight": weights}
        if groups is not None and get_routing_for_object(self.estimator).consumes(
            "fit", ["groups"]
        ):
            given = {**given, "groups": groups}
        return dict(process_routing(self, "fit", **given).estimator.fit)

    def _folds(
        self,
        X: Any,
        targets: Array,
        groups: ArrayLike | None,
        units: Integers | None,
        classes: Array | None,
    ) -> list[Fold]:
        if classes is None:
            splits = check_cv(
                self.cv if groups is None or not _is_count(self.cv) else GroupKFold(self.cv)
            )
            return _as_folds(splits.split(X, targets, groups), X, targets, groups, units)
        labelled, labels = _is_labelled(targets, classes), np.full(len(targets), -1)
        labels[labelled] = encode_labels(targets[labelled], classes)
        if len(np.unique(labels[labelled])) < 2:
            raise ValueError("y holds only one class. Pass rows of at least two.")
        splits = self._splitter(labels, groups).split(
            X, targets if labelled.all() else labels, groups
        )
        return usable_folds(_as_folds(splits, X, labels, groups, units), labels, classes)

    def _splitter(self, targets: Array, groups: ArrayLike | None) -> Any:
        if not _is_count(self.cv):
            return check_cv(self.cv, targets, classifier=True)
        largest_class = np.unique(targets, return_counts=True)[1].max()
        n_splits = min(check_count("cv", self.cv, minimum=2), max(largest_class, 2))
        return (StratifiedKFold if groups is None else StratifiedGroupKFold)(n_splits)


def _is_count(cv: object) -> bool:
    return isinstance(cv, int | np.integer)


def _label_matrix(y: ArrayLike) -> Array:
    labels = to_numpy(plain_labels(y), "y")
    if not np.isin(labels, (0, 1)).all():
        raise ValueError(
            f"y has {labels.shape[1]} columns, so each must be a label of 0 or 1. For several "
            "targets with more classes, wrap this in sklearn.multioutput.MultiOutputClassifier."
        )
    return labels.astype(int)


def _as_folds(
    splits: Any, X: Any, labels: Array, groups: ArrayLike | None, units: Integers | None
) -> list[Fold]:
    rows = np.arange(len(labels))
    folds = [(rows[train], rows[test]) for train, test in splits]
    if units is not None:
        return with_units_together(folds, units)
    return with_copies_together(folds, X, labels) if groups is None else folds


def _is_labelled(targets: Array, classes: Array) -> NDArray[np.bool_]:
    """Semi-supervised estimators take -1 for a row without a label."""
    if -1 in classes.tolist():
        return np.ones(len(targets), bool)
    return np.array([label != -1 for label in targets.tolist()])


def _sorted_classes(estimator: BaseEstimator, targets: Array) -> Array:
    """Return the estimator's classes, of the labels' own type unless it knows others than they
    hold.
    """
    known = np.unique(estimator.classes_)
    seen = np.unique(targets[_is_labelled(targets, known)])
    return seen if len(seen) == len(known) else known


def _fit_calibrator(
    calibrator: BaseEstimator,
    scores: Floats,
    labels: Integers,
    rows: Integers,
    weights: Floats | None,
    features: Features | None,
    groups: ArrayLike | None,
) -> None:
    """`rows` says whose scores these are. A row that several folds scored counts only once."""
    if not isinstance(calibrator, Calibrator) and np.isneginf(scores).any():
        scores = np.maximum(scores, scores[np.isfinite(scores)].min())
    repeats = np.bincount(rows)[rows]
    inner = calibrator.calibrator if isinstance(calibrator, PerLabel) else calibrator
    if repeats.max() > 1 and not takes_weights(inner):
        once = np.unique(rows, return_index=True)[1]
        scores, labels, rows, repeats = scores[once], labels[once], rows[once], np.ones_like(once)
    if repeats.max() == 1:
        flat = FlatRows.of(scores, labels, None if weights is None else weights[rows], None)
    else:
        shares = (1 if weights is None else weights[rows]) / repeats
        flat = FlatRows.of(scores, labels, shares, groups=rows)
    if groups is not None:
        flat = flat.with_groups(to_numpy(groups, "groups")[rows])
    fit_rows(calibrator, flat, **feature_arguments(features and features.take(rows)))


def calibrator_input(
    model: CalibratedClassifier, X: ArrayLike, subgroups: TableLike | None
) -> tuple[Floats, Arguments]:
    """Return the scores and the further arguments that the model gives its calibrator."""
    return model._scores(X), model._further(X, subgroups)  # noqa: SLF001  The class is just above.
