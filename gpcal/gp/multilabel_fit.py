"""`MultilabelFit`: the cells of a matrix of labels are rows of two classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from boltons.cacheutils import cachedproperty
from numpy.typing import ArrayLike

from gpcal._data.features import Column, FeatureSchema, codes_of, features_of_rows
from gpcal._data.multilabel import plain_scores
from gpcal._data.positions import Positions, flatten_scores
from gpcal._data.scores import check_cells, check_scores
from gpcal._fits.fit import BayesianFit
from gpcal._fits.map import CalibrationMap, Codes
from gpcal._numerics.blocks import for_each_block
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.graph import constant_like
from gpcal._shift.summary import ScoreSummary
from gpcal._shift.support import Support
from gpcal._utils.types import Floats, Integers, TableLike, Traced
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.fit import GPFit, Unshipped

LABEL = "(label)"  # the name of the last column of the cells' features


class NewMatrix(NamedTuple):
    values: Floats  # (n, L) scores
    codes: list[Integers]  # of each row
    positions: Positions

    def restore(self, of_cells: Floats) -> Floats:
        """Take the (n·L, 2) results of the cells back to the shape of the scores."""
        return self.positions.restore(of_cells[:, 1].reshape(self.values.shape))


@dataclass(frozen=True)
class MultilabelFit(BayesianFit):
    is_multilabel = True

    cells: GPFit  # It has each cell's label as a feature.
    reads_features: bool = True

    @property
    def map(self) -> CalibrationMap:
        return self.cells.map

    @property
    def random_seed(self) -> int:
        return self.cells.seed

    @property
    def n_outcomes(self) -> int:
        return 2

    def of_decided_class(self, values: Floats, p: Floats, event: int, class_axis: int) -> Floats:
        """Each cell is decided on its own."""
        return values

    @property
    def has_label_terms(self) -> bool:
        return any(column.name == LABEL for column in self.cells.feature_columns)

    def lines(self) -> Floats:
        """Return each label's slope and offset, where nothing else is known of a row."""
        n_labels = len(self.form.classes)
        codes = [np.broadcast_to(column, (n_labels, 1)) for column in self._cell_codes([])]
        return np.array([self.map.line([c[k, 0] for c in codes]) for k in range(n_labels)])

    # Predictions

    def calibrated(
        self,
        logs: bool,
        class_axis: int,
        X: ArrayLike,
        subgroups: TableLike | None,
        features: TableLike | None,
    ) -> Floats:
        matrix = self._check_matrix(X, subgroups, features, class_axis)
        return self._by_cell(self.map.log_probabilities if logs else self.map.probabilities, matrix)

    def predict_interval(
        self,
        X: ArrayLike,
        level: float,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        class_axis: int = -1,
    ) -> tuple[Floats, Floats]:
        matrix = self._check_matrix(X, subgroups, features, class_axis)
        lower, upper = self.whole_cells().intervals(*self._as_cells(*matrix[:2]), level)
        return matrix.restore(lower), matrix.restore(upper)

    def posterior_draws(
        self,
        X: ArrayLike,
        n_draws: int,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        class_axis: int = -1,
    ) -> Iterator[Floats]:
        matrix = self._check_matrix(X, subgroups, features, class_axis)
        drawn = self.whole_cells().drawn_rows(*self._as_cells(*matrix[:2]), n_draws)
        return map(matrix.restore, drawn)

    def rows_to_explain(
        self,
        X: ArrayLike,
        subgroups: TableLike | None,
        features: TableLike | None,
        class_axis: int,
        column: int | None,
    ) -> tuple[Scores, list[Integers], Integers, Integers]:
        values, codes, _ = self._check_matrix(X, subgroups, features, class_axis)
        scores, codes = self._as_cells(values, codes)
        if column is None:
            labels = (
                self.map.probabilities(scores, codes)[:, 1].reshape(values.shape).argmax(axis=1)
            )
        else:
            labels = np.full(len(values), column)
        cells = np.arange(len(values)) * values.shape[1] + labels
        return scores.take(cells), [own[cells] for own in codes], np.ones_like(cells), labels

    def support(self, X: ArrayLike, class_axis: int, event: int) -> Support:
        values, positions = self._check_values(X, class_axis)
        found = self.cells.support_of(self._as_cells(values, [])[0], event)
        bins, chances, overreach = (
            positions.restore(of_cells.reshape(values.shape)).ravel() for of_cells in found[:3]
        )
        return found._replace(bins=bins, chances=chances, overreach=overreach)

    def trace(self, columns: Traced, codes: Codes, logs: bool) -> Traced:
        zeros = np.where(columns > 0, 0, 0)
        as_numbers = [
            constant_like(columns)(np.arange(column.size)).take(c, axis=0)
            for column, c in zip(self.feature_columns, codes, strict=True)
        ]
        by_cell = [(zeros + c).reshape(-1).astype(int) for c in self._cell_codes(as_numbers)]
        both = self.cells.trace(columns.reshape(1, -1), by_cell, logs)
        return both.take(constant_like(columns)([1]).astype(int), axis=0).reshape(
            self.form.n_columns, -1
        )

    # Features

    @property
    def schema(self) -> FeatureSchema | None:
        schema = self.cells.schema if self.reads_features else None
        columns = [column for column in (schema.columns if schema else ()) if column.name != LABEL]
        return schema._replace(columns=columns) if schema and columns else None

    def feature_totals(self) -> tuple[list[Column], list[Floats]]:
        columns, totals = self.cells.feature_totals()
        n_features = sum(column.name != LABEL for column in columns)
        return columns[:n_features], totals[:n_features]

    def required_effects(self) -> FeatureEffects:
        return self.cells.required_effects()

    def without_features(self) -> Self:
        return replace(self, reads_features=False)

    # The rows behind it

    def required_summary(self) -> ScoreSummary:
        raise ValueError(
            "Class shares need one class per row. To change the rate of a label, calibrate it "
            "alone with GPCalibration."
        )

    def whole_cells(self) -> GPFit:
        """Return the fit of the cells, if it has kept what intervals and updates need."""
        if self.cells.effects is not None:
            self.cells.effects.required_evidence()
        return self.cells

    @property
    def n_independent_rows(self) -> float:
        return self.whole_cells().n_independent_rows / len(self.form.classes)

    # Storage

    def for_predictions(self) -> Self:
        return replace(self, cells=self.cells.for_predictions())

    def packed(self) -> Self:
        return replace(self, cells=self.cells.packed())

    def unpacked(self) -> Self:
        return replace(super().unpacked(), cells=self.cells.unpacked())

    def unshipped(self) -> list[Unshipped]:
        return self.cells.unshipped()

    def with_unshipped(self, state: list[Unshipped]) -> Self:
        return replace(self, cells=self.cells.with_unshipped(state))

    def _check_matrix(
        self, X: ArrayLike, subgroups: TableLike | None, features: TableLike | None, class_axis: int
    ) -> NewMatrix:
        values, positions = self._check_values(X, class_axis)
        table = features_of_rows(positions, features, subgroups)
        return NewMatrix(values, codes_of(self.schema, table), positions)

    def _check_values(self, X: ArrayLike, class_axis: int) -> tuple[Floats, Positions]:
        rows, positions = flatten_scores(plain_scores(X), class_axis)
        with positions.explained():
            values = self.form.check_columns(rows, positions)
            check_cells(values, self.form.logits, "X")
        return values, positions

    def _cell_codes(self, codes: Codes) -> list[Traced]:
        """Add the labels' codes as an (L, 1) array, and that of a gap for any unread feature."""
        return [*codes, *self._codes_without_features[len(codes) :]]

    @cachedproperty
    def _codes_without_features(self) -> list[Integers]:
        labels = np.arange(len(self.form.classes))
        return [
            column.codes(labels)[:, None] if column.name == LABEL else np.array([column.size - 1])
            for column in self.cells.feature_columns
        ]

    def _as_cells(self, values: Floats, codes: list[Integers]) -> tuple[Scores, list[Integers]]:
        scores = check_scores(values.reshape(-1), logits=self.form.logits, trusted=True)
        by_cell = (np.broadcast_to(c, values.shape[::-1]) for c in self._cell_codes(codes))
        return scores.with_bounds(self.cells.form.bounds), [c.T.ravel() for c in by_cell]

    def _by_cell(self, calibrate: Callable[[Scores, Codes], Floats], matrix: NewMatrix) -> Floats:
        values, codes, positions = matrix
        result = np.empty(values.shape)

        def write(rows: slice) -> None:
            cells = self._as_cells(values[rows], [column[rows] for column in codes])
            result[rows] = calibrate(*cells)[:, 1].reshape(-1, values.shape[1])

        for_each_block(write, *values.shape)
        return positions.restore(result)
