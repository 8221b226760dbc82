"""Use any scikit-learn estimator with `fit` and `predict_proba` as a calibrator."""

from collections.abc import Hashable, Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from gpcal._data.arguments import preview
from gpcal._data.dense import FlatRows
from gpcal._data.features import Features
from gpcal._data.labels import column_names
from gpcal._data.targets import SoftLabels
from gpcal._estimators.multilabel import MultilabelCalibration
from gpcal._registry import make_calibrator
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Floats, Integers
from gpcal.base import Calibrator

Columns = Sequence[Hashable] | str | None


def to_calibrator(given: object) -> BaseEstimator:
    """Return a new, unfitted estimator from a method's name or from another estimator."""
    if isinstance(given, str):
        return make_calibrator(given)
    if isinstance(given, type) or not (hasattr(given, "fit") and hasattr(given, "predict_proba")):
        raise ValueError(
            f"{given!r} is no calibrator. Pass an estimator with fit and predict_proba, such as "
            "GPCalibration()."
        )
    return clone(given)


def expects_logits(calibrator: BaseEstimator) -> bool:
    return bool(calibrator.get_params(deep=False).get("logits"))


def configure(calibrator: BaseEstimator, **parameters: Any) -> BaseEstimator:
    """Set those of the `parameters` that the calibrator has, and return it."""
    known = calibrator.get_params(deep=False)
    return calibrator.set_params(**{k: v for k, v in parameters.items() if k in known})


def predict_every_class(calibrator: BaseEstimator, scores: Floats, **arguments: Any) -> Floats:
    """Return probabilities with a column per class, from a calibrator fitted on column indices.

    An ordinary classifier has columns only for the classes that it saw.
    """
    given = np.asarray(calibrator.predict_proba(scores, **arguments))
    n_classes = max(2, scores.shape[1])
    if given.ndim == 1:
        return np.column_stack([1 - given, given])
    if given.shape[1] == n_classes:
        return given
    probabilities = np.zeros((len(scores), n_classes))
    probabilities[:, calibrator.classes_] = given
    return probabilities


def is_multilabel(calibrator: BaseEstimator) -> bool:
    return isinstance(calibrator, MultilabelCalibration)


def takes_features(calibrator: BaseEstimator) -> bool:
    return has_fit_parameter(calibrator, "features")


def columns_of(X: Any, wanted: Columns) -> dict[str, ArrayLike] | None:
    """Return some of a classifier's inputs, by their names or, if they have none, as x0, x1 and so
    on.
    """
    if wanted is None:
        return None
    names = getattr(X, "column_names", None) or column_names(X)
    X = X if hasattr(X, "shape") else np.array(X, object)
    if len(X.shape) != 2:
        raise ValueError(f"features names columns of X, but X has shape {X.shape}. Pass a table.")
    known = list(range(X.shape[1])) if names is None else names
    if isinstance(wanted, str):
        wanted = known if wanted == "all" else [wanted]
    columns = {}
    for column in wanted:
        if column not in known and column not in range(len(known)):
            raise ValueError(
                f"X has no column {column!r} among {preview(np.array(known))}. In a pipeline, "
                "set_output(transform='pandas') keeps the names."
            )
        name = column if column in known else known[int(cast(int, column))]
        if names is not None:
            columns[str(name)] = X[name]
        else:
            columns[f"x{name}"] = (
                cast(csr_array, X).tocsc()[:, [cast(int, name)]].toarray()[:, 0]
                if issparse(X)
                else X[:, name]
            )
    return columns


def features_for(
    calibrator: object, features: Features | None, rows: Integers, seen: Integers | None = None
) -> dict[str, Features]:
    """Return the argument for these rows.

    After a fit on those `seen`, they may all have new levels.
    """
    if features is None or not takes_features(calibrator):
        return {}
    taken = features.take(rows)
    return {"features": taken if seen is None else taken.with_one_new_level(features.take(seen))}


def fit_rows(calibrator: BaseEstimator, rows: FlatRows, **arguments: Any) -> BaseEstimator:
    """Our own calibrators also learn which rows belong together."""
    if isinstance(calibrator, PerLabel):
        return calibrator.fit(rows)
    if (
        rows.groups is not None
        and isinstance(calibrator, Calibrator)
        and has_fit_parameter(calibrator, "groups")
    ):
        return calibrator.fit(cast(Any, rows), rows.y, **arguments)
    from gpcal._selection.routing import weight_arguments  # which imports scikit-learn's ensembles

    if np.ndim(rows.y) == 2 and not isinstance(calibrator, Calibrator):  # Others lack soft labels.
        items, labels, shares = SoftLabels.of(rows.y).parts(rows.X)
        weights = shares if rows.sample_weight is None else shares * rows.sample_weight[items]
        rows = FlatRows.of(rows.X[items], labels, weights, None)
    if rows.sample_weight is not None:
        arguments |= weight_arguments(calibrator, rows.sample_weight)
    return calibrator.fit(rows.X, rows.y, **arguments)


class PerLabel(PlainPickleMixin, BaseEstimator):
    """One copy of a calibrator for each label of multi-label data."""

    def __init__(self, calibrator: BaseEstimator) -> None:
        self.calibrator = calibrator

    def fit(self, rows: FlatRows) -> Self:
        self.calibrators_ = []
        for scores, labels in zip(rows.X.T, rows.y.T, strict=True):
            known = ~np.isnan(labels)
            further = (
                None if column is None else column[known]
                for column in (rows.sample_weight, rows.groups)
            )
            cells = FlatRows.of(scores[known, None], labels[known].astype(int), *further)
            self.calibrators_.append(
                fit_rows(clone(self.calibrator), cells) if known.any() else None
            )
        return self

    def predict_proba(self, scores: Floats) -> Floats:
        """A label that was always missing keeps its own probabilities."""
        probabilities = np.array(
            expit(scores) if expects_logits(self.calibrator) else scores, float
        )
        for label, fitted in enumerate(self.calibrators_):
            if fitted is not None:
                probabilities[:, label] = predict_every_class(fitted, scores[:, [label]])[:, 1]
        return probabilities
