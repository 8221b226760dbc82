"""`MultilabelCalibration`: it turns a matrix of labels into cells, and has those fitted."""

from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from gpcal._data.arguments import check_flag, check_level
from gpcal._data.dataset import Census, Dataset
from gpcal._data.dense import FlatRows, labelled_positions
from gpcal._data.features import Features, codes_of
from gpcal._data.inputs import InputForm
from gpcal._data.multilabel import (
    check_label_matrix,
    check_shapes,
    flatten_labels,
)
from gpcal._data.positions import Positions
from gpcal._data.scores import check_scores
from gpcal._data.targets import MISSING, Cells
from gpcal._data.unfit_features import refuse_unfit_features
from gpcal._estimators.gp import GPCalibration
from gpcal._fits.fit import Fit
from gpcal._numerics.checked_scores import ScoreBounds
from gpcal._numerics.groups import are_named
from gpcal._numerics.repeats import row_keys
from gpcal._summaries.partitions import Given
from gpcal._utils.locks import lock_of
from gpcal._utils.types import Array, Floats, IgnoreIndex, Integers, RandomState, TableLike
from gpcal.base import Calibrator, stored_fit, with_fit
from gpcal.gp.features.report import describe_effects, effect_table
from gpcal.gp.forgetting import check_forgetting
from gpcal.gp.multilabel_fit import LABEL, MultilabelFit

if TYPE_CHECKING:
    import pandas as pd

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
        random_state: RandomState = 0,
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
    def fit_(self) -> MultilabelFit:
        """All that was learned, as one frozen value. Its contents are no public interface."""
        return cast(MultilabelFit, stored_fit(self))

    @fit_.setter
    def fit_(self, fit: Fit) -> None:
        self._fitted = fit

    @property
    def offsets_(self) -> Floats:
        """Each label's offset."""
        return self.fit_.lines()[:, 1]

    @property
    def slopes_(self) -> Floats:
        """Each label's slope."""
        return self.fit_.lines()[:, 0]

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the calibration map. If this raises, an earlier fit stays intact.

        Parameters
        ----------
        X, y : array-like of shape (n, L)
            The scores, and labels of 0, 1 or NaN.
        sample_weight, subgroups, features, groups : optional
            For each row, as in `GPCalibration.fit`.

        Returns
        -------
        self
            The fitted calibrator.
        """
        self._fit_rows(self._rows(Given(X, y, sample_weight, features, subgroups, groups)))
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Update the fit with more rows, as `GPCalibration.partial_fit` does.

        Parameters
        ----------
        X, y, sample_weight, subgroups, features, groups
            As in `fit`.

        Returns
        -------
        self
            The updated calibrator.
        """
        rows = self._rows(Given(X, y, sample_weight, features, subgroups, groups))
        with lock_of(self):
            self.fit_ = self._with_further_rows(rows)
        return self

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
        return self.fit_.predict_proba(X, subgroups, features, self.class_axis)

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
        return self.fit_.predict_log_proba(X, subgroups, features, self.class_axis)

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
        return (self.predict_proba(X, subgroups, features=features) > 0.5).astype(int)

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
        level = check_level(level)
        return self.fit_.predict_interval(X, level, subgroups, features, self.class_axis)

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
        rows = self._rows(Given(X, y, sample_weight, features, subgroups))
        matrix, _ = check_label_matrix(rows, self.logits, self.ignore_index, self.classes)
        p = self.fit_.predict_proba(matrix.scores.values, features=rows.features)
        is_right = (p > 0.5) == matrix.target.outcomes
        is_known = matrix.target.outcomes != MISSING
        weights = matrix.weights * is_known.any(axis=1)
        return float(np.average(is_right.all(axis=1, where=is_known), weights=weights))

    def summary(self) -> str:
        """What the fit found.

        Returns
        -------
        str
            The range of the labels' slopes and offsets.
        """
        fit = self.fit_
        ranges = zip(("slopes", "offsets"), fit.lines().T, strict=True)
        lines = [f"{name:8} {values.min():.2f} to {values.max():.2f}" for name, values in ranges]
        lines += describe_effects(fit.required_effects()) if fit.schema else []
        return "\n  ".join([f"GP calibration of {len(fit.form.classes):,} labels", *lines])

    def feature_effects(self) -> "pd.DataFrame":
        """Which features matter. The row "(label)" stands for the differences among the labels.

        Returns
        -------
        DataFrame
            As from `GPCalibration.feature_effects`.
        """
        return effect_table(self.fit_.required_effects())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label, tags.target_tags.single_output = True, False
        return tags

    def _flatten(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> FlatRows:
        return flatten_labels(X, y, sample_weight, self.class_axis, self.ignore_index)

    def _labelled_positions(self, X: ArrayLike, y: ArrayLike) -> tuple[Positions, Array]:
        return labelled_positions(*check_shapes(X, y), self.class_axis, self.ignore_index)

    def _fit_rows(self, rows: FlatRows) -> None:
        form, cells = self._first_cells(rows)
        self.fit_ = MultilabelFit(form, None, None, self._of_cells(form).fit(cells, cells.y).fit_)

    def _with_further_rows(self, rows: FlatRows) -> MultilabelFit:
        if self._fitted is None:
            form, cells = self._first_cells(rows)
            calibrator = self._of_cells(form)
        else:
            form, fit = self.fit_.form, self.fit_
            calibrator = with_fit(self._of_cells(form), fit.whole_cells())
            form.check_columns(rows.X, rows.positions)
            if fit.schema is None:
                codes_of(None, rows.features)  # It refuses any features.
            matrix, _ = check_label_matrix(rows, form.logits, self.ignore_index, form.classes)
            features = fit.schema.matched(matrix.features) if fit.schema else None
            cells = cell_rows(matrix, features, fit.has_label_terms)
        return MultilabelFit(form, None, None, calibrator.partial_fit(cells, cells.y).fit_)

    def _first_cells(self, rows: FlatRows) -> tuple[InputForm, Any]:
        logits = check_flag("logits", self.logits)
        matrix, names = check_label_matrix(rows, logits, self.ignore_index, self.classes)
        of_labels = (
            (check_scores(scores, logits=logits, trusted=True), outcomes)
            for scores, outcomes in zip(
                matrix.scores.values.T, matrix.target.outcomes.T, strict=True
            )
        )
        refuse_unfit_features(matrix.features, of_labels)
        name = type(self).__name__
        form = InputForm(name, names, len(names), logits, ScoreBounds()).with_names_of(rows.X)
        return form, cell_rows(matrix, matrix.features, check_flag("classwise", self.classwise))

    def _of_cells(self, form: InputForm) -> GPCalibration:
        """Return an unfitted calibrator for the cells."""
        options = {name: getattr(self, name) for name in PASSED_ON}
        rate = check_forgetting(self.forgetting)
        of_cells = "auto" if rate is None else rate / len(form.classes)
        return GPCalibration(classes=[0, 1], increasing=True, forgetting=of_cells, **options)


def cell_rows(matrix: Dataset[Cells], features: Features | None, has_labels: bool) -> Any:
    """Return a row for each cell that has a label, with the features of the cell's row."""
    is_known = matrix.target.outcomes != MISSING
    rows, labels = (i[is_known] for i in np.indices(is_known.shape, np.int32))
    features = features and features.take(rows)
    groups = None if matrix.scores.groups is None else matrix.scores.groups[rows]
    if has_labels:
        origins = groups if are_named(groups) else rows
        of_labels = Features("features", [LABEL], [labels], [True], origins=origins)
        features = features.beside(of_labels) if features else of_labels
    weights = None if (matrix.weights == 1).all() else matrix.weights[rows]
    if groups is not None and are_named(groups):  # Opposite labels would hide a group's errors.
        groups = -1 - row_keys(np.column_stack([groups, labels]).astype(float))
    cells = FlatRows.of(
        matrix.scores.values[is_known], matrix.target.outcomes[is_known], weights, groups
    )
    census = matrix.census and Census(round(matrix.n_given * is_known.sum() / len(matrix)))
    return cells._replace(features=features, census=census)
