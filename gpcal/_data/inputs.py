"""A calibrator's input: the first rows decide what later ones must look like."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import check_flag, preview
from gpcal._data.dataset import Dataset, WeightScale
from gpcal._data.dense import FlatRows
from gpcal._data.events import find_event
from gpcal._data.labels import column_names
from gpcal._data.positions import Positions, flatten_scores
from gpcal._data.scores import as_float_matrix, check_scores
from gpcal._numerics.checked_scores import ScoreBounds, Scores
from gpcal._numerics.score_bounds import with_fitted_bounds
from gpcal._utils.types import Array, Attributes, Floats, Record


@dataclass(frozen=True)
class InputForm(Record):
    """The classes and the columns of a fit, and how it reads their scores."""

    estimator_name: str  # for messages
    classes: Array
    n_columns: int
    logits: bool
    bounds: ScoreBounds
    columns: list[Hashable] | None = None  # the names in a data frame of scores
    score_name: str | None = None  # the name of a series of scores
    are_classes_listed: bool = False  # whether the user gave their order
    file_scale: str | None = None  # "percentages" or "counts", if `gpcal fit` read its file so
    file_label: str | None = None  # the column that `gpcal fit --label` named
    file_event: int | None = None  # the column of the event, if `gpcal fit` could tell it
    file_group: str | None = None  # the column that `gpcal fit --group` named
    file_follow_up: str | None = None  # the column that `gpcal fit --follow-up` named
    file_horizon: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "bounds", ScoreBounds(*self.bounds))  # It is stored as a tuple.

    def __getstate__(self) -> Attributes:
        return super().__getstate__() | {"bounds": tuple(self.bounds)}

    @property
    def has_named_columns(self) -> bool:
        return self.columns is not None and all(isinstance(name, str) for name in self.columns)

    @property
    def event(self) -> int | None:
        """The event's column among two classes, if anything tells it."""
        if self.file_event is not None:
            return self.file_event
        names = self.columns or [self.score_name] * self.n_columns
        return find_event(self.classes, are_listed=self.are_classes_listed, score_names=names)

    def with_names_of(self, X: ArrayLike) -> Self:
        name = getattr(X, "name", None)
        score_name = name if isinstance(name, str) and name else None
        return replace(self, columns=column_names(X), score_name=score_name)

    def check_scores(self, X: ArrayLike, class_axis: int = -1) -> tuple[Scores, Positions]:
        """Return new scores of any rank as rows, and the positions that the rows came from."""
        rows, positions = flatten_scores(X, class_axis)
        return self.check_rows(rows, positions), positions

    def check_rows(self, X: ArrayLike, positions: Positions) -> Scores:
        values = self.check_columns(X, positions)
        try:
            return check_scores(values, logits=self.logits).with_bounds(self.bounds)
        except ValueError as error:
            positions.explain(error)
            raise

    def check_columns(self, X: ArrayLike, positions: Positions) -> Floats:
        """Return the rows as numbers, if they have the columns of the fit."""
        values = as_float_matrix(X, "X")
        if (width := values.shape[1]) != self.n_columns:
            hint = " Reshape your data with X[None] if it is a single row." if width == 1 else ""
            if {width, self.n_columns} == {1, 2}:
                hint += " Of two classes, the fit had " + ("both." if width == 1 else "X[:, 1].")
            if positions.is_dense and self.n_columns in positions.shape[1:]:
                other = positions.shape.index(self.n_columns, 1)
                other += other >= positions.axis
                hint = f" If the classes run along axis {other}, set class_axis={other}."
            raise ValueError(
                f"X has {width} features, but {self.estimator_name} is expecting "
                f"{self.n_columns} features as input, from row 0 on. Pass the same columns "
                f"of scores as in fit.{hint}"
            )
        columns = column_names(X)
        if None not in (columns, self.columns) and columns != self.columns:
            raise ValueError(
                f"The feature names should match those that were passed during fit, in the same "
                f"order: X has {preview(np.array(columns))} and the fit had "
                f"{preview(np.array(self.columns))}. Select those columns in that order."
            )
        return values

    def check_further_rows(self, rows: FlatRows) -> Dataset:
        """The scale of the weights is left to the stream."""
        return _with_weight(rows.dataset(self.check_rows(rows.X, rows.positions), self.classes)[0])


class FirstRows(NamedTuple):
    """The validated rows with which a fit begins."""

    form: InputForm
    dataset: Dataset
    weight_scale: WeightScale


def check_first_rows(
    rows: FlatRows, estimator_name: str, logits: bool, classes: ArrayLike | None
) -> FirstRows:
    with rows.positions.explained():
        scores = check_scores(rows.X, logits=check_flag("logits", logits))
        if rows.y is None:
            raise ValueError(
                f"{estimator_name} requires y to be passed, but the target y is None. Pass the "
                "true label of each row."
            )
    dataset, found = rows.dataset(scores, classes)
    dataset = _with_weight(dataset)
    dataset.check_features()
    scale = dataset.weight_scale()
    dataset = dataset.with_weights(scale.in_rows(dataset.weights)).with_hard_labels()
    scores = with_fitted_bounds(dataset.scores, dataset.labels)
    form = InputForm(estimator_name, found, scores.n_columns, scores.logits, scores.bounds)
    form = replace(form.with_names_of(rows.X), are_classes_listed=classes is not None)
    return FirstRows(form, replace(dataset, scores=scores), scale)


def _with_weight(dataset: Dataset) -> Dataset:
    """Return the rows whose weight is positive."""
    return dataset if dataset.weights.min() > 0 else dataset.take(dataset.weights > 0)
