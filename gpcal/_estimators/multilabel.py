"""`MultilabelCalibration`: the cells of a matrix of labels are rows of two classes."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpcal._data.arguments import check_flag, check_level
from gpcal._data.dense import FlatRows, labelled_positions
from gpcal._data.features import (
    Column,
    Features,
    FeatureSchema,
    codes_of,
    feature_arguments,
    features_of_rows,
)
from gpcal._data.multilabel import (
    MISSING,
    LabelMatrix,
    check_label_matrix,
    check_shapes,
    flatten_labels,
    plain_scores,
)
from gpcal._data.positions import Positions, flatten_scores
from gpcal._data.scores import check_cells, check_scores
from gpcal._data.unfit_features import refuse_unfit_features
from gpcal._map import CalibrationMap
from gpcal._numerics.blocks import for_each_block
from gpcal._numerics.checked_scores import ScoreBounds, Scores
from gpcal._shift.summary import ScoreSummary
from gpcal._utils.snapshots import reads_one_state
from gpcal._utils.types import Floats, IgnoreIndex, Integers, TableLike
from gpcal.base import Calibrator
from gpcal.gp.estimator import GPCalibration
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.features.report import describe_effects, effect_table
from gpcal.gp.forgetting import check_forgetting

if TYPE_CHECKING:
    import pandas as pd

LABEL = "(label)"  # the name of the last column of the cells' features
PASSED_ON = ("logits", "monte_carlo", "n_draws", "random_state")


class MultilabelCalibration(Calibrator):
    """GP calibration where a row may have any number of labels.

    The labels share one rising curve, and each has an offset and a slope of its own, as far as its
    rows support them. So a label with few or no positives borrows from the rest.

    `fit` takes (n, L) scores and (n, L) labels of 0 or 1. A label of NaN is missing, and only that
    cell is left out. The scores may also be the list of (n, 2) arrays that scikit-learn's
    forests give.

    Parameters
    ----------
    logits : bool
        Whether the scores are log-odds rather than probabilities.
    classes : array-like of shape (L,), optional
        The names of the labels; by default, those of a frame's columns.
    class_axis : int
        The axis of scores and labels along which the labels run.
    ignore_index : number or list of numbers, optional
        Further markers of a missing label, such as -1.
    classwise : bool
        Whether the labels get offsets and slopes. False keeps the shared curve alone.
    monte_carlo, n_draws, forgetting, random_state
        As in `GPCalibration`.

    Attributes
    ----------
    classes_ : ndarray of shape (L,)
        The names of the labels.
    offsets_, slopes_ : ndarray of shape (L,)
        A label's calibrated log-odds are its slope times the shared curve, plus its offset.

    Examples
    --------
    >>> scores = [[0.9, 0.8, 0.1], [0.2, 0.6, 0.3], [0.7, 0.1, 0.2]]
    >>> labels = [[1, 1, 0], [0, 1, 0], [1, 0, float("nan")]]
    >>> MultilabelCalibration().fit(scores, labels).predict([[0.8, 0.9, 0.1]]).tolist()
    [[1, 1, 0]]
    """

    _is_multilabel = True
    _private_state = ("_cells",)
    _bounds = ScoreBounds()  # Those of the cells apply.
    _cells: GPCalibration  # fitted on the cells, with each one's label as a feature

    # Pickles of release 0.2.0 lack these.
    classwise, monte_carlo, n_draws, random_state = True, False, 100, 0
    forgetting: float | str = "auto"

    def __init__(
        self,
        *,
        logits: bool = False,
        classes: ArrayLike | None = None,
        class_axis: int = -1,
        ignore_index: IgnoreIndex = None,
        classwise: bool = True,
        monte_carlo: bool = False,
        n_draws: int = 100,
        forgetting: float | str = "auto",
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            logits=logits, classes=classes, class_axis=class_axis, ignore_index=ignore_index
        )
        self.classwise = classwise
        self.monte_carlo = monte_carlo
        self.n_draws = n_draws
        self.forgetting = forgetting
        self.random_state = random_state

    @property
    def offsets_(self) -> Floats:
        """Each label's offset."""
        return self._lines()[:, 1]

    @property
    def slopes_(self) -> Floats:
        """Each label's slope."""
        return self._lines()[:, 0]

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
    ) -> Self:
        """Learn the calibration map. If this raises, an earlier fit stays intact.

        Parameters
        ----------
        X, y : array-like of shape (n, L)
            The scores, and labels of 0, 1 or NaN.
        sample_weight, subgroups, features : optional
            For each row, as in `GPCalibration.fit`.

        Returns
        -------
        self
            The fitted calibrator.
        """
        with self._all_or_nothing() as trial:
            rows = trial._flatten(X, y, sample_weight).with_features(features, subgroups)
            trial._fit_anew(rows, None, None)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
    ) -> Self:
        """Update the fit with more rows, as `GPCalibration.partial_fit` does.

        Parameters
        ----------
        X, y, sample_weight, subgroups, features
            As in `fit`.

        Returns
        -------
        self
            The updated calibrator.
        """
        with self._all_or_nothing() as trial:
            rows = trial._flatten(X, y, sample_weight).with_features(features, subgroups)
            if hasattr(self, "classes_"):
                self._check_whole_fit()
                self._check_columns(rows.X, rows.positions)
                if schema := self._feature_schema():
                    rows = rows._replace(features=schema.matched(rows.features))
                else:
                    codes_of(None, rows.features)
                matrix = check_label_matrix(rows, self._logits, self.ignore_index, self.classes_)
                cells, has_labels = self._cells._snapshot(), self._has_labels()
            else:
                matrix, cells = trial._check_first_matrix(rows), trial._new_cells()
                has_labels = check_flag("classwise", self.classwise)
            cells.partial_fit(cell_rows(matrix, rows.features, has_labels), matrix.outcomes)
            trial._cells = cells
        return self

    @reads_one_state
    def predict_proba(
        self, X: ArrayLike, subgroups: TableLike | None = None, *, features: TableLike | None = None
    ) -> Floats:
        """Calibrate the score of each label.

        Parameters
        ----------
        X : array-like
            Scores in the form that `fit` was given.
        subgroups, features : optional
            The columns that `fit` was given, if any.

        Returns
        -------
        float64 array
            The probability of each label, in X's shape. A row's need not sum to 1.
        """
        check_is_fitted(self)
        return self._by_cell(self._calibration_map().probabilities, X, features, subgroups)

    @reads_one_state
    def predict_log_proba(
        self, X: ArrayLike, subgroups: TableLike | None = None, *, features: TableLike | None = None
    ) -> Floats:
        """Calibrate the score of each label, and return logarithms.

        Parameters
        ----------
        X, subgroups, features
            As in `predict_proba`.

        Returns
        -------
        float64 array
            The logarithms of the probabilities, in X's shape.
        """
        check_is_fitted(self)
        return self._by_cell(self._calibration_map().log_probabilities, X, features, subgroups)

    @reads_one_state
    def predict(
        self, X: ArrayLike, subgroups: TableLike | None = None, *, features: TableLike | None = None
    ) -> Integers:
        """Whether each label is more probable than not after calibration.

        Parameters
        ----------
        X, subgroups, features
            As in `predict_proba`.

        Returns
        -------
        ndarray
            0 or 1, in X's shape.
        """
        return (self.predict_proba(X, **feature_arguments(features, subgroups)) > 0.5).astype(int)

    @reads_one_state
    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.9,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
    ) -> tuple[Floats, Floats]:
        """Compute a credible interval for every probability.

        Parameters
        ----------
        X, level, subgroups, features
            As in `GPCalibration.predict_interval`.

        Returns
        -------
        lower, upper : ndarray
            The ends of the intervals, in X's shape.
        """
        self._check_whole_fit()
        values, positions, codes = self._check_new_matrix(X, features, subgroups)
        ends = self._cells._intervals(*self._as_cells(values, codes), check_level(level))
        lower, upper = (positions.restore(end[:, 1].reshape(values.shape)) for end in ends)
        return lower, upper

    @reads_one_state
    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
    ) -> float:
        """The subset accuracy after calibration, as scikit-learn scores multi-label data.

        Parameters
        ----------
        X, y, sample_weight, subgroups, features
            As in `fit`.

        Returns
        -------
        float
            The share of the rows in which `predict` gets every known label right.
        """
        rows = self._flatten(X, y, sample_weight).with_features(features, subgroups)
        matrix = check_label_matrix(rows, self.logits, self.ignore_index, self.classes)
        is_right = self._on_rows().predict(matrix.values, features=rows.features) == matrix.outcomes
        is_known = matrix.outcomes != MISSING
        weights = matrix.weights * is_known.any(axis=1)
        return float(np.average(is_right.all(axis=1, where=is_known), weights=weights))

    @reads_one_state
    def summary(self) -> str:
        """What the fit found.

        Returns
        -------
        str
            The range of the labels' slopes and offsets.
        """
        check_is_fitted(self)
        ranges = {"slopes": self.slopes_, "offsets": self.offsets_}
        lines = (
            f"{name:8} {values.min():.2f} to {values.max():.2f}" for name, values in ranges.items()
        )
        effects = describe_effects(self._required_effects()) if self._feature_schema() else []
        return "\n  ".join([f"GP calibration of {len(self.classes_):,} labels", *lines, *effects])

    @reads_one_state
    def feature_effects(self) -> "pd.DataFrame":
        """Which features matter. The row "(label)" stands for the differences among the labels.

        Returns
        -------
        DataFrame
            As from `GPCalibration.feature_effects`.
        """
        return effect_table(self._required_effects())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label, tags.target_tags.single_output = True, False
        return tags

    def _flatten(self, X: Any, y: Any, sample_weight: Any) -> FlatRows:
        return flatten_labels(X, y, sample_weight, self.class_axis, self.ignore_index)

    def _labelled_positions(self, X: Any, y: Any) -> tuple[Positions, NDArray[Any]]:
        return labelled_positions(*check_shapes(X, y), self.class_axis, self.ignore_index)

    def _fit_anew(self, X: Any, y: Any, sample_weight: Any) -> None:
        rows = self._flatten(X, y, sample_weight)
        matrix, has_labels = self._check_first_matrix(rows), check_flag("classwise", self.classwise)
        cells = cell_rows(matrix, rows.features, has_labels)
        self._cells = self._new_cells().fit(cells, matrix.outcomes)

    def _new_cells(self) -> GPCalibration:
        options = {name: getattr(self, name) for name in PASSED_ON}
        rate = check_forgetting(self.forgetting)
        of_cells = "auto" if rate is None else rate / len(self.classes_)
        return GPCalibration(classes=[0, 1], increasing=True, forgetting=of_cells, **options)

    def _for_predictions(self) -> Self:
        fit = super()._for_predictions()
        fit._cells = self._cells._for_predictions()
        return fit

    def _get_unshipped_state(self) -> list[Any]:
        return self._cells._get_unshipped_state()

    def _set_unshipped_state(self, state: list[Any]) -> None:
        self._cells._set_unshipped_state(state)

    def _n_independent_rows(self) -> float:
        self._check_whole_fit()
        return self._cells._n_independent_rows() / len(self.classes_)

    def _check_first_matrix(self, rows: FlatRows) -> LabelMatrix:
        self._logits = check_flag("logits", self.logits)
        matrix = check_label_matrix(rows, self._logits, self.ignore_index, self.classes)
        by_label = zip(matrix.values.T, matrix.outcomes.T, strict=True)
        even_odds = 0 if self._logits else 0.5
        refuse_unfit_features(rows.features, ((y, (x > even_odds) != y) for x, y in by_label))
        self._note_columns(rows)
        self.classes_, self.n_features_in_ = matrix.names, len(matrix.names)
        return matrix

    def _check_new_matrix(
        self, X: Any, features: TableLike | None, subgroups: TableLike | None
    ) -> tuple[Floats, Positions, list[Integers]]:
        rows, positions = flatten_scores(plain_scores(X), self.class_axis)
        with positions.explained():
            values = self._check_columns(rows, positions)
            check_cells(values, self._logits, "X")
        table = features_of_rows(positions, features, subgroups)
        return values, positions, codes_of(self._feature_schema(), table)

    def _check_whole_fit(self) -> None:
        check_is_fitted(self)
        if self._cells._effects is not None:
            self._cells._effects.required_evidence()

    def _required_effects(self) -> FeatureEffects:
        check_is_fitted(self)
        return self._cells._required_effects()

    def _has_labels(self) -> bool:
        schema = self._cells._feature_schema()
        return schema is not None and schema.names[-1] == LABEL

    def _feature_schema(self) -> FeatureSchema | None:
        schema = None if self._is_common else self._cells._feature_schema()
        columns = [column for column in (schema.columns if schema else ()) if column.name != LABEL]
        return schema._replace(columns=columns) if schema and columns else None

    def _feature_totals(self) -> tuple[list[Column], list[Floats]]:
        columns, totals = self._cells._feature_totals()
        n_features = sum(column.name != LABEL for column in columns)
        return columns[:n_features], totals[:n_features]

    def _calibration_map(self) -> CalibrationMap:
        """That of the cells."""
        return self._cells._calibration_map()

    def _cell_codes(self, codes: list[Any]) -> list[Any]:
        """The rows' codes, and the labels' as an (L, 1) array. The common view knows no others."""
        schema = self._cells._feature_schema()
        columns = schema.columns if schema else []
        labels = np.arange(len(self.classes_))
        return codes + [
            column.codes(labels)[:, None] if column.name == LABEL else np.array([column.size - 1])
            for column in columns[len(codes) :]
        ]

    def _as_cells(self, values: Floats, codes: list[Integers]) -> tuple[Scores, list[Integers]]:
        scores = check_scores(values.reshape(-1), logits=self._logits, trusted=True)
        by_cell = (np.broadcast_to(c, values.shape[::-1]) for c in self._cell_codes(codes))
        return scores.with_bounds(self._cells._bounds), [c.T.ravel() for c in by_cell]

    def _by_cell(
        self,
        calibrate: Callable[..., Floats],
        X: Any,
        features: TableLike | None,
        subgroups: TableLike | None,
    ) -> Floats:
        values, positions, codes = self._check_new_matrix(X, features, subgroups)
        result = np.empty(values.shape)

        def write(rows: slice) -> None:
            cells = self._as_cells(values[rows], [column[rows] for column in codes])
            result[rows] = calibrate(*cells)[:, 1].reshape(-1, values.shape[1])

        for_each_block(write, *values.shape)
        return positions.restore(result)

    def _posterior_draws(
        self,
        X: ArrayLike,
        n_draws: int,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
    ) -> Iterator[Floats]:
        self._check_whole_fit()
        values, positions, codes = self._check_new_matrix(X, features, subgroups)
        drawn = self._cells._drawn_rows(*self._as_cells(values, codes), n_draws)
        return (positions.restore(p[:, 1].reshape(values.shape)) for p in drawn)

    def _lines(self) -> Floats:
        """Each label's slope and offset, where nothing else is known of a row."""
        codes = np.broadcast_arrays(*self._cell_codes([]), self.classes_[:, None])
        line = self._calibration_map().line
        return np.array([line([c[k, 0] for c in codes[:-1]]) for k in range(len(self.classes_))])

    def _trace_prediction(self, columns: Any, codes: list[Any], logs: bool) -> Any:
        zeros = np.where(columns > 0, 0, 0)
        as_numbers = [
            columns.constant(np.arange(column.size)).take(c, axis=0)
            for column, c in zip(getattr(self._feature_schema(), "columns", ()), codes, strict=True)
        ]
        by_cell = [(zeros + c).reshape(-1).astype(int) for c in self._cell_codes(as_numbers)]
        both = self._cells._trace_prediction(columns.reshape(1, -1), by_cell, logs)
        return both.take(columns.constant([1]).astype(int), axis=0).reshape(len(self.classes_), -1)

    def _required_summary(self) -> ScoreSummary:
        raise ValueError(
            "Class shares need one class per row. To change the rate of a label, calibrate it "
            "alone with GPCalibration."
        )


def cell_rows(matrix: LabelMatrix, features: Features | None, has_labels: bool) -> Any:
    """A row for each cell that has a label, with the features of the cell's row."""
    is_known = matrix.outcomes != MISSING
    rows, labels = (i[is_known] for i in np.indices(is_known.shape, np.int32))
    features = features and features.take(rows)
    if has_labels:
        of_labels = Features("features", [LABEL], [labels], [True], origins=rows)
        features = features.beside(of_labels) if features else of_labels
    weights = None if (matrix.weights == 1).all() else matrix.weights[rows]
    examples = None if matrix.examples is None else matrix.examples[rows]
    cells = FlatRows.of(matrix.values[is_known], matrix.outcomes[is_known], weights, examples)
    return cells._replace(features=features)
