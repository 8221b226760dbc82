"""`Calibrator`: the scikit-learn interface around one frozen `Fit`."""

from abc import ABCMeta
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from operator import length_hint
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from gpcal._batches import LoaderBatch, RowSample, evaluating, scored_batches
from gpcal._data.absent_classes import warn_of_absent_classes
from gpcal._data.arguments import check_count, check_flag
from gpcal._data.dataset import Dataset
from gpcal._data.dense import FlatRows, flatten, labelled_positions
from gpcal._data.features import check_features
from gpcal._data.inputs import FirstRows, check_first_rows
from gpcal._data.positions import Positions, with_shape
from gpcal._fits.accuracy import accuracy, most_probable
from gpcal._fits.class_shares import adapted, compare_with_fit
from gpcal._fits.explanation import explain
from gpcal._fits.fit import BaselineFit, Fit
from gpcal._fits.map import CommonMap
from gpcal._fits.scalings import HookedMap
from gpcal._registry import register
from gpcal._shift.prior import ShiftCheck, check_prior
from gpcal._shift.summary import ScoreSummary
from gpcal._summaries.bins import FITTED_BINS
from gpcal._summaries.lazy_rows import Reading, summarised
from gpcal._summaries.partitions import Given, any_lazy
from gpcal._utils.files import PathLike
from gpcal._utils.messages import progress_bar
from gpcal._utils.pickles import PlainPickleMixin, is_from_earlier_release, unpickled
from gpcal._utils.types import Array, Attributes, Floats, IgnoreIndex, Integers, Label, TableLike

if TYPE_CHECKING:
    import pandas as pd
    import torch


class Calibrator(PlainPickleMixin, ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """The base of all calibrators, and of your own.

    A subclass defines two hooks on plain arrays, `_fit_map` and `_apply_map`. It then accepts
    every form of scores and labels, validates them, saves, pickles and can be compared.

    `save` keeps the attributes whose names end in an underscore. They may be numbers, text, NumPy
    arrays, and lists, tuples and dicts of these. For anything else, override `_get_state` and
    `_set_state`. A constructor with further parameters should also take and pass on those below.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis : int
        The axis of the scores along which the classes run, such as 1 for (N, K, H, W).
    ignore_index : label or list of labels, optional
        Positions with such a label are left out of a fit, such as 255 for void or -100 for padding.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
        The label of each column of probabilities.
    class_prior_ : ndarray of shape (K,)
        The class shares that the probabilities assume.
    """

    # The constructor of a subclass need not pass these on.
    class_axis: int = -1
    ignore_index: IgnoreIndex = None

    _fitted: Fit | None = None

    def __init__(
        self,
        *,
        logits: bool = False,
        classes: ArrayLike | None = None,
        class_axis: int = -1,
        ignore_index: IgnoreIndex = None,
    ) -> None:
        self.logits = logits
        self.classes = classes
        self.class_axis = class_axis
        self.ignore_index = ignore_index

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register(cls)

    @property
    def fit_(self) -> Fit:
        """All that was learned, as one frozen value. Its contents are no public interface."""
        now = copy(self)  # A fit in another thread then cannot change what a user's hook reads.
        fit = stored_fit(now)
        if isinstance(fit, BaselineFit) and isinstance(fit.common, HookedMap):
            return replace(fit, common=replace(fit.common, apply=now._apply_map))
        return fit

    @fit_.setter
    def fit_(self, fit: Fit) -> None:
        self._fitted = fit

    @property
    def classes_(self) -> Array:
        """The label of each column of probabilities."""
        return stored_fit(self).form.classes

    @property
    def class_prior_(self) -> Floats:
        """The class shares that the probabilities assume."""
        if (fit := stored_fit(self)).summary is None:
            raise AttributeError("This calibrator has no class shares.")
        return fit.class_prior

    @property
    def n_features_in_(self) -> int:
        """The number of columns of scores."""
        return stored_fit(self).form.n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns of scores, if they had any."""
        if not (form := stored_fit(self).form).has_named_columns:
            raise AttributeError("The columns of this calibrator's scores had no names.")
        return np.array(form.columns, dtype=object)

    def _fit_map(self, log_probabilities: Floats, labels: Integers, weights: Floats) -> None:
        """Learn the calibration map, and keep it in attributes that end in an underscore.

        Parameters
        ----------
        log_probabilities : float64 array of shape (n, K)
            The logarithms of the classifier's probabilities, whatever form the scores came in.
            They are finite, except that a class masked by a logit of -inf stays at -inf. Logits
            of astronomical or vanishing size are first brought to a usual one.
        labels : integer array of shape (n,)
            The column of each row's true class.
        weights : float64 array of shape (n,)
            How many rows each row counts as. All are positive.
        """
        raise NotImplementedError(f"{type(self).__name__} must define _fit_map and _apply_map.")

    def _apply_map(self, log_probabilities: Floats) -> Floats:
        """Calibrate a block of rows. Several threads may call this at once.

        Parameters
        ----------
        log_probabilities : float64 array of shape (n, K)
            As in `_fit_map`.

        Returns
        -------
        ndarray of shape (n, K)
            The calibrated probabilities. Each row is then divided by its sum.
        """
        raise NotImplementedError(f"{type(self).__name__} must define _fit_map and _apply_map.")

    def _get_state(self) -> Attributes:
        """Describe what the fit learned, for `save`.

        Returns
        -------
        dict
            Numbers, text, NumPy arrays, and lists, tuples and dicts of these.
        """
        return {name: value for name, value in sorted(vars(self).items()) if name.endswith("_")}

    def _set_state(self, state: Attributes) -> None:
        """Restore what the fit learned, for `gpcal.load`.

        Parameters
        ----------
        state : dict
            What `_get_state` returned.
        """
        self.__dict__.update(state)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the calibration map. If this raises, an earlier fit stays intact.

        Parameters
        ----------
        X : array-like of shape (n, K), or (n,) or (n, 1) for the positive class of two
            The classifier's scores on rows that it was not trained on. They may have further axes,
            such as those of pixels or tokens.
        y : array-like of shape (n,) or (n, K)
            The true labels; with further axes, in X's shape without the class axis. Soft labels are
            counts or shares for each class or, of two classes, the second one's share. An item
            counts as one row, however many votes it has.
        sample_weight : array-like of shape (n,), optional
            Whole weights count rows if no score and label come twice, and of any others only the
            ratios matter. Copies and large weights count by the information that they carry, not by
            their number. Dense outputs take one per position or per example.
        groups : array-like of shape (n,), optional
            Rows with the same value belong together, as the visits of a patient do. They count
            only as far as their outcomes are independent.

        Returns
        -------
        self
            The fitted calibrator.
        """
        self._fit_rows(self._rows(Given(X, y, sample_weight, groups=groups)))
        return self

    def fit_batches(
        self,
        batches: Iterable[Any],
        model: Any = None,
        *,
        max_scores: int = 2**26,
        progress: bool | None = None,
        features: Sequence[str] | None = None,
    ) -> Self:
        """Fit from a data loader, in memory that does not grow with the number of batches.

        Parameters
        ----------
        batches : iterable
            Pairs (inputs, labels), or dicts with the key "labels". Without a `model`, the inputs
            are the scores. A triple (inputs, labels, features) also brings its rows' features.
        model : torch.nn.Module or callable, optional
            It runs on its own device, in evaluation mode and without gradients, and then gets its
            mode back.
        max_scores : int
            Beyond this many scores, or 2²⁰ rows, a weighted sample is kept, which has every row of
            a rare class. With many classes, `GPCalibration` pools each row's smallest scores, and
            so keeps far more rows.
        progress : bool, optional
            Whether to show a bar; by default, only on a terminal.
        features : list of str, optional
            The keys of each dict that hold features. The model does not get these.

        Returns
        -------
        self
            The fitted calibrator.
        """
        keys = (
            [features] if isinstance(features, str) else [] if features is None else list(features)
        )
        samples = self._new_samples(check_count("max_scores", max_scores))
        with (
            evaluating(model),
            progress_bar(length_hint(batches) or None, "batch", progress) as bar,
        ):
            for scores, labels, given in scored_batches(batches, model, keys):
                scores = with_shape(scores, "X")
                positions, labels = self._labelled_positions(scores, labels)
                table = check_features(positions.shape[0], given)
                if table is not None and not has_fit_parameter(self, "features"):
                    raise ValueError(
                        f"{type(self).__name__} takes no features. Use GPCalibration, or map the "
                        "batches to pairs, as in ((x, y) for x, y, *_ in loader)."
                    )
                for sample in samples:
                    sample.add(LoaderBatch(scores, positions, labels, table))
                del scores  # or it would stay while the next batch is computed
                bar.update()
        self._fit_samples(*samples)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Calibrate scores.

        Parameters
        ----------
        X : array-like
            Scores in the form that `fit` was given.

        Returns
        -------
        float64 array
            Probabilities, in the order of `classes_`. They have X's shape, except that one column
            of scores gives two.
        """
        return self.fit_.predict_proba(X, class_axis=self.class_axis)

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Calibrate scores, and return logarithms that stay accurate near 0 and near 1.

        Parameters
        ----------
        X : array-like
            Scores in the form that `fit` was given.

        Returns
        -------
        float64 array
            Shaped like the result of `predict_proba`. Only a masked class gets -inf.
        """
        return self.fit_.predict_log_proba(X, class_axis=self.class_axis)

    def predict(self, X: ArrayLike) -> Array:
        """The most probable label of each row after calibration.

        Parameters
        ----------
        X : array-like
            Scores in the form that `fit` was given.

        Returns
        -------
        ndarray
            Labels from `classes_`, in X's shape without the class axis.
        """
        return most_probable(self.fit_, X, None, None, self.class_axis)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy after calibration. `gpcal.metrics` judges the probabilities.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
            The share of the labelled rows that `predict` gets right.
        """
        return accuracy(self.fit_, self._rows(Given(X, y, sample_weight)))

    def explain(
        self,
        X: ArrayLike,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
        label: Label | None = None,
    ) -> "pd.DataFrame":
        """Say why each row's probability moved, in log-odds.

        Parameters
        ----------
        X : array-like
            Scores in the form that `fit` was given. Dense outputs give a row for each position.
        subgroups, features : optional
            The columns that `fit` was given, if any.
        label : label, optional
            The class to explain. By default that is the event of two classes, and otherwise each
            row's most probable class or label.

        Returns
        -------
        DataFrame
            The "raw" log-odds, the correction of the "score", each feature's part and that of any
            stated "prior". They add up to the last column, "calibrated". Unless there are two
            classes, the index has a further level that names each row's class.
        """
        return explain(self.fit_, X, subgroups, features, self.class_axis, label)

    def with_class_prior(self, class_prior: Any) -> Self:
        """Correct for known class shares, as after undersampling or in another population.

        It assumes that each class's scores are distributed as they were in `fit`.

        Parameters
        ----------
        class_prior : array-like of shape (K,), dict or float
            The new shares: in the order of `classes_`, or by label. Of two classes, one share is
            enough, and without a label it is the event's.

        Returns
        -------
        Calibrator
            A new fitted calibrator. This one stays as it is.
        """
        (fit := self.fit_).required_summary()
        event = fit.form.event if len(fit.form.classes) == 2 else None
        prior = check_prior(class_prior, fit.form.classes, event)
        return with_fit(self, replace(fit, stated_prior=prior))

    def check_shift(
        self, X: ArrayLike, subgroups: TableLike | None = None, *, features: TableLike | None = None
    ) -> ShiftCheck:
        """Test whether unlabelled scores differ from those that `class_prior_` implies, and how.

        Parameters
        ----------
        X : array-like of shape (n, K), (n,) or (n, 1)
            New scores, in the form that `fit` was given.
        subgroups, features : optional
            The columns that `fit` was given. They sharpen the estimate, and are tested too.

        Returns
        -------
        ShiftCheck
            The estimated `class_prior`; a `p_value` that is small if anything has changed; and a
            `label_shift_p_value` that is small if more than the class shares has.
        """
        return compare_with_fit(self.fit_, X, subgroups, features, self.class_axis).check

    def adapt(
        self,
        X: ArrayLike,
        force: bool = False,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
    ) -> Self:
        """Correct for class shares that are estimated from unlabelled scores.

        The shares move from `class_prior_` only as far as the scores can tell. Without evidence of
        a change, as with few rows, they stay.

        Parameters
        ----------
        X : array-like of shape (n, K), (n,) or (n, 1)
            New scores, in the form that `fit` was given.
        force : bool
            Use the estimate whatever the tests of `check_shift` say.
        subgroups, features : optional
            As in `check_shift`.

        Returns
        -------
        Calibrator
            A new fitted calibrator. This one stays as it is.

        Raises
        ------
        ValueError
            If more than the class shares has changed, or if the scores say too little about
            their classes. The correction may then do harm.
        """
        evidence = compare_with_fit(fit := self.fit_, X, subgroups, features, self.class_axis)
        return with_fit(self, adapted(fit, evidence, check_flag("force", force)))

    def save(self, path: PathLike) -> None:
        """Write the fitted calibrator to one JSON file, which `gpcal.load` reads.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced only once the new one is complete.
        """
        from gpcal._storage.estimators import save

        save(now := copy(self), now.fit_, path)

    def export(
        self, path: PathLike, *, precision: str = "float32", score_column: str | None = None
    ) -> None:
        """Write the calibrator in a form that runs without gpcal.

        Parameters
        ----------
        path : str or path
            Its suffix chooses the form: .onnx (which needs the `onnx` extra) or .py, and for two
            classes also .sql or .csv.
        precision : {"float32", "float64"}
            The type of an ONNX model's scores and probabilities.
        score_column : str, optional
            The column that SQL reads: the second class's probability or log-odds. By default it
            is named as in `fit`, or else "score".
        """
        from gpcal._export.targets import export

        export(self.fit_, path, precision, score_column)

    def to_torch(self) -> "torch.nn.Module":
        """Convert the fitted calibrator to PyTorch, to follow a network on any device.

        Returns
        -------
        torch.nn.Module
            A differentiable module without parameters, from scores to the result of
            `predict_log_proba`. It computes in at least float32, also under autocast.
        """
        from gpcal._export.torch import CalibrationModule

        return CalibrationModule(self.fit_, self.class_axis)

    def __copy__(self) -> Self:
        """Share the fit, which is frozen, in place of taking it apart as a pickle does."""
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def __setstate__(self, state: Attributes) -> None:
        attributes = unpickled(state)
        if is_from_earlier_release(state):
            from gpcal._storage.format_3 import upgraded_pickle  # which imports every kind of fit

            attributes = upgraded_pickle(type(self), attributes)
        self.__dict__.update(attributes)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def _rows(self, given: Given) -> FlatRows:
        """Return the rows or, if Dask holds them, the summary that its workers make."""
        if any_lazy(*given):
            is_multilabel = get_tags(self).classifier_tags.multi_label
            form = (
                check_flag("logits", self.logits),
                self.classes,
                self.class_axis,
                self.ignore_index,
            )
            given = Given(summarised(given, Reading(*form, is_multilabel), FITTED_BINS))
        rows = self._flatten(given.X, given.y, given.sample_weight)
        return rows.with_features(given.features, given.subgroups).with_groups(given.groups)

    def _flatten(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> FlatRows:
        return flatten(X, y, sample_weight, self.class_axis, self.ignore_index)

    def _labelled_positions(self, X: ArrayLike, y: ArrayLike) -> tuple[Positions, Array]:
        return labelled_positions(X, y, self.class_axis, self.ignore_index)

    def _check_first_rows(self, rows: FlatRows, classes: ArrayLike | None) -> FirstRows:
        return check_first_rows(rows, type(self).__name__, self.logits, classes)

    def _new_samples(self, max_scores: int) -> list[RowSample]:
        return [RowSample(max_scores)]

    def _fit_samples(self, *samples: RowSample) -> None:
        self._fit_rows(samples[0].rows)

    def _fit_rows(self, rows: FlatRows) -> None:
        """Fit through the public hooks. They work on a copy, in case they raise."""
        first, trial = self._check_first_rows(rows, self.classes), copy(self)
        trial.fit_ = baseline_fit(first, lambda _: HookedMap(type(self).__name__))
        scores, labels, weights = first.dataset.arrays
        trial._fit_map(scores.log_probabilities(), labels.copy(), weights.copy())
        self.__dict__.update(vars(trial))


AnyCalibrator = TypeVar("AnyCalibrator", bound=Calibrator)


def stored_fit(calibrator: Calibrator) -> Fit:
    """Return the fit as it was assigned, or raise scikit-learn's `NotFittedError`."""
    if "_fitted" not in vars(calibrator):
        check_is_fitted(calibrator)
    return vars(calibrator)["_fitted"]


def with_fit(calibrator: AnyCalibrator, fit: Fit) -> AnyCalibrator:
    """Return a calibrator with the same parameters and another fit."""
    other = copy(calibrator)
    other.fit_ = fit
    return other


def for_predictions(calibrator: AnyCalibrator) -> AnyCalibrator:
    """Return a copy that later fits leave alone, and that holds no row."""
    return with_fit(now := copy(calibrator), now.fit_.for_predictions())


def baseline_fit(first: FirstRows, fit_common_map: Callable[[Dataset], CommonMap]) -> BaselineFit:
    form, rows, _ = first
    warn_of_absent_classes(rows.scores, rows.labels, form.classes)
    common = fit_common_map(rows)
    summary = ScoreSummary.of(*rows.arrays, is_sample=rows.is_sample)
    return BaselineFit(form, summary.blurred(), None, common)
