"""The `MultilabelCalibration` estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_expit
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpcal._data.arguments import check_flag
from gpcal._data.dense import FlatRows, labelled_positions
from gpcal._data.multilabel import (
    MISSING,
    check_label_matrix,
    check_shapes,
    flatten_labels,
    plain_scores,
)
from gpcal._data.positions import Positions, flatten_scores
from gpcal._data.scores import check_cells
from gpcal._data.weights import WeightScale
from gpcal._numerics.blocks import for_each_block
from gpcal._numerics.checked_scores import ScoreBounds
from gpcal._shift.summary import ScoreSummary
from gpcal._utils.snapshots import reads_one_state
from gpcal._utils.types import Floats
from gpcal.base import Calibrator
from gpcal.gp.label_maps import LabelMaps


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
    _private_state = ("_maps",)

    @property
    def offsets_(self) -> Floats:
        """Each label's offset."""
        return self._maps.offsets

    @property
    def slopes_(self) -> Floats:
        """Each label's slope."""
        return self._maps.slopes

    @reads_one_state
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Calibrate the score of each label.

        Parameters
        ----------
        X : array-like
            Scores in the form that `fit` was given.

        Returns
        -------
        float64 array
            The probability of each label, in X's shape. A row's need not sum to 1.
        """
        return self._through(expit, X)

    @reads_one_state
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Calibrate the score of each label, and return logarithms.

        Parameters
        ----------
        X : array-like
            Scores in the form that `fit` was given.

        Returns
        -------
        float64 array
            The logarithms of the probabilities, in X's shape.
        """
        return self._through(log_expit, X)

    @reads_one_state
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The subset accuracy after calibration, as scikit-learn scores multi-label data.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
            The share of the rows in which `predict` gets every known label right.
        """
        rows = self._flatten(X, y, sample_weight)
        matrix = check_label_matrix(rows, self.logits, self.ignore_index, self.classes)
        is_right = self._on_rows().predict(matrix.values) == matrix.outcomes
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
        return "\n  ".join([f"GP calibration of {len(self.classes_):,} labels", *lines])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label, tags.target_tags.single_output = True, False
        return tags

    def _flatten(self, X: Any, y: Any, sample_weight: Any) -> FlatRows:
        return flatten_labels(X, y, sample_weight, self.class_axis, self.ignore_index)

    def _labelled_positions(self, X: Any, y: Any) -> tuple[Positions, NDArray[Any]]:
        return labelled_positions(*check_shapes(X, y), self.class_axis, self.ignore_index)

    def _fit_anew(self, X: Any, y: Any, sample_weight: Any) -> None:
        rows, self._logits = self._flatten(X, y, sample_weight), check_flag("logits", self.logits)
        matrix = check_label_matrix(rows, self._logits, self.ignore_index, self.classes)
        matrix = matrix._replace(weights=WeightScale.of(matrix.weights).in_rows(matrix.weights))
        self._note_columns(rows)
        self.classes_, self.n_features_in_, self._bounds = (
            matrix.names,
            len(matrix.names),
            ScoreBounds(),
        )
        self._maps = LabelMaps.fit(matrix, self._logits)

    def _through(self, link: Callable[[Floats], Floats], X: Any) -> Floats:
        rows, positions = flatten_scores(plain_scores(X), self.class_axis)
        with positions.explained():
            values = self._check_columns(rows, positions)
            check_cells(values, self._logits, "X")
        result = np.empty(values.shape)

        def write(block: slice) -> None:
            result[block] = link(self._maps(values[block]))

        for_each_block(write, *values.shape)
        return positions.restore(result)

    def _most_probable(self, probabilities: Floats) -> NDArray[Any]:
        return (probabilities > 0.5).astype(int)

    def _trace_log_odds(self, columns: Any) -> Any:
        return self._maps.trace(columns)

    def _required_summary(self) -> ScoreSummary:
        raise ValueError(
            "Class shares need one class per row. To change the rate of a label, calibrate it "
            "alone with GPCalibration."
        )
