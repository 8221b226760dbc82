"""A calibrator's input: the first rows decide what later ones must look like."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted, validate_data

from gpcal._data.arguments import check_flag, preview
from gpcal._data.dataset import Dataset, WeightScale, check_weights
from gpcal._data.dense import FlatRows, flatten, labelled_positions
from gpcal._data.events import find_event
from gpcal._data.features import Column, FeatureSchema
from gpcal._data.labels import column_names
from gpcal._data.positions import Positions, flatten_scores
from gpcal._data.scores import as_float_matrix, check_scores
from gpcal._data.segments import Segment, segments_of
from gpcal._data.soft_labels import match_targets
from gpcal._numerics.checked_scores import ScoreBounds, Scores
from gpcal._numerics.score_bounds import with_fitted_bounds
from gpcal._utils.types import Floats, IgnoreIndex, Integers


class InputMixin:
    logits: bool
    class_axis: int = -1  # Pickles of release 0.1.0 lack these two, and so may a subclass.
    ignore_index: IgnoreIndex = None
    classes_: NDArray[Any]
    _bounds: ScoreBounds
    _weight_scale: WeightScale | None = None  # Fits before release 0.3.0 lack it.
    _is_common = False
    _score_name: str | None = None  # of a series of scores, for SQL
    _file_scale: str | None = None  # "percentages" or "counts", if `gpcal fit` read its file so
    _file_label: str | None = None  # the column that `gpcal fit --label` named
    _file_event: int | None = None  # the column of the event, if `gpcal fit` could tell it

    def _check_first_rows(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Dataset:
        """Check calibration rows, and learn from them what later input must look like."""
        rows = self._flatten(X, y, sample_weight)
        with rows.positions.explained():
            scores = check_scores(rows.X, logits=check_flag("logits", self.logits))
            self._note_columns(rows)
            weights = check_weights(rows.sample_weight, len(scores))
            labels, self.classes_, shares = match_targets(rows.y, scores, rows.X, classes, weights)
        dataset, shares = _with_weight(scores, labels, weights, rows, shares)
        dataset.check_features()
        self._weight_scale = WeightScale.of(dataset.weights)
        dataset = dataset.with_weights(self._weight_scale.in_rows(dataset.weights))
        dataset = dataset.with_soft_labels(shares)
        scores = with_fitted_bounds(dataset.scores, dataset.labels)
        self.n_features_in_ = scores.n_columns
        self._logits, self._bounds = scores.logits, scores.bounds
        return replace(dataset, scores=scores)

    def _check_further_rows(self, rows: FlatRows) -> tuple[Dataset, Floats | None]:
        """With any soft labels. The weights stay as given: their scale depends on earlier rows."""
        scores = self._check_new_rows(rows.X, rows.positions)
        with rows.positions.explained():
            weights = check_weights(rows.sample_weight, len(scores))
            labels, _, shares = match_targets(rows.y, scores, rows.X, self.classes_, weights)
        return _with_weight(scores, labels, weights, rows, shares)

    def _flatten(self, X: Any, y: Any, sample_weight: Any) -> FlatRows:
        return flatten(X, y, sample_weight, self.class_axis, self.ignore_index)

    def _labelled_positions(self, X: Any, y: Any) -> tuple[Positions, NDArray[Any]]:
        return labelled_positions(X, y, self.class_axis, self.ignore_index)

    def _note_columns(self, rows: FlatRows) -> None:
        validate_data(self, rows.X, rows.y, skip_check_array=True, ensure_2d=False)
        self._columns, self._file_scale, self._file_label = column_names(rows.X), None, None
        self._file_event = None
        name = getattr(rows.X, "name", None)
        self._score_name = name if isinstance(name, str) and name else None

    def _check_new_scores(self, X: Any) -> tuple[Scores, Positions]:
        X, positions = flatten_scores(X, self.class_axis)
        return self._check_new_rows(X, positions), positions

    def _check_new_rows(self, X: Any, positions: Positions) -> Scores:
        values = self._check_columns(X, positions)
        try:
            return check_scores(values, logits=self._logits).with_bounds(self._bounds)
        except ValueError as error:
            positions.explain(error)
            raise

    def _check_columns(self, X: Any, positions: Positions) -> Floats:
        """Rows with the columns of the fit, as numbers."""
        if not hasattr(self, "classes_"):
            check_is_fitted(self)
        values = as_float_matrix(X, "X")
        if (width := values.shape[1]) != self.n_features_in_:
            hint = " Reshape your data with X[None] if it is a single row." if width == 1 else ""
            if {width, self.n_features_in_} == {1, 2}:
                hint += " Of two classes, the fit had " + ("both." if width == 1 else "X[:, 1].")
            if positions.is_dense and self.n_features_in_ in positions.shape[1:]:
                other = positions.shape.index(self.n_features_in_, 1)
                other += other >= positions.axis
                hint = f" If the classes run along axis {other}, set class_axis={other}."
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input, from row 0 on. Pass the same columns "
                f"of scores as in fit.{hint}"
            )
        columns = column_names(X)
        if None not in (columns, self._columns) and columns != self._columns:
            raise ValueError(
                f"The feature names should match those that were passed during fit, in the same "
                f"order: X has {preview(np.array(columns))} and the fit had "
                f"{preview(np.array(self._columns))}. Select those columns in that order."
            )
        return values

    def _event_column(self) -> int | None:
        """Return the event's column among two classes, if anything tells it."""
        if self._file_event is not None:
            return self._file_event
        names = self._columns or [self._score_name] * self.n_features_in_
        are_listed = getattr(self, "classes", None) is not None
        return find_event(self.classes_, are_listed=are_listed, score_names=names)

    def _feature_schema(self) -> FeatureSchema | None:
        """The columns that predictions need beside the scores."""
        return None

    def _feature_totals(self) -> tuple[list[Column], list[Floats]]:
        """Return those columns, and for each the weight of the fit's rows with each code."""
        return [], []

    def _segments(self) -> list[Segment]:
        return segments_of(*self._feature_totals())

    def _on_rows(self, *, common: bool = False) -> Self:
        """A view that takes and returns (n, K) rows. The `common` one reads no features."""
        view = object.__new__(type(self))
        view.__dict__ = self.__dict__ | {"class_axis": -1, "_is_common": common or self._is_common}
        return view


def _with_weight(
    scores: Scores, labels: Integers, weights: Floats, rows: FlatRows, shares: Floats | None
) -> tuple[Dataset, Floats | None]:
    """The rows whose weight is positive, and their soft labels."""
    dataset = Dataset(replace(scores, examples=rows.examples), labels, weights, rows.features)
    if rows.sample_weight is None or weights.all():
        return dataset, shares
    return dataset.take(weights > 0), None if shares is None else shares[weights > 0]
