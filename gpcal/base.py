"""`Calibrator`: the base class, with input validation and the scikit-learn interface."""

from abc import ABCMeta
from collections.abc import Callable, Iterable, Sequence
from operator import length_hint
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import has_fit_parameter

from gpcal._batches import Batch, RowSample, evaluating, scored_batches
from gpcal._data.absent_classes import warn_of_absent_classes
from gpcal._data.arguments import check_count, to_numpy
from gpcal._data.dataset import Dataset, check_weights
from gpcal._data.dense import FlatRows
from gpcal._data.features import check_features, feature_arguments
from gpcal._data.labels import encode_labels
from gpcal._data.positions import find_class_axis, with_shape
from gpcal._data.soft_labels import match_targets
from gpcal._map import CalibrationMap, ClassPrior, Codes, Stage
from gpcal._numerics.checked_scores import ScoreBounds, Scores, TracedScores, trace_scores
from gpcal._shift.mixin import ClassSharesMixin
from gpcal._shift.summary import ScoreSummary
from gpcal._storage.old_pickles import upgraded
from gpcal._utils.files import PathLike
from gpcal._utils.messages import progress_bar
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.snapshots import reads_one_state
from gpcal._utils.types import Floats, IgnoreIndex, Integers

if TYPE_CHECKING:
    import torch

SMALLEST_FLOAT = 5e-324
INPUT_STATE = ("class_prior_", "classes_", "feature_names_in_", "n_features_in_")


class Calibrator(
    ClassSharesMixin, PlainPickleMixin, ClassifierMixin, BaseEstimator, metaclass=ABCMeta
):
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

    _subclasses: ClassVar[dict[tuple[str, str], type["Calibrator"]]] = {}  # by module and name
    _private_state: ClassVar[tuple[str, ...]] = ()  # what `save` keeps besides the public state
    _is_multilabel: ClassVar[bool] = False
    _discount: Any = None  # by which the weights were divided, in a method that always does so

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
        Calibrator._subclasses[cls.__module__, cls.__qualname__] = cls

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

    def _get_state(self) -> dict[str, Any]:
        """Describe what the fit learned, for `save`.

        Returns
        -------
        dict
            Numbers, text, NumPy arrays, and lists, tuples and dicts of these.
        """
        public = (name for name in vars(self) if name.endswith("_") and name not in INPUT_STATE)
        return {name: getattr(self, name) for name in sorted([*public, *self._private_state])}

    def _set_state(self, state: dict[str, Any]) -> None:
        """Restore what the fit learned, for `gpcal.load`.

        Parameters
        ----------
        state : dict
            What `_get_state` returned.
        """
        self.__dict__.update(state)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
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
            Whole weights count rows, and of any others only the ratios matter. Copies and large
            weights count by the information that they carry, not by their number. Dense outputs
            take one per position or per example.

        Returns
        -------
        self
            The fitted calibrator.
        """
        with self._all_or_nothing() as trial:
            trial._fit_anew(X, y, sample_weight)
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
            Beyond this many scores, or 2²⁰ rows, a uniform sample of the rows is kept. With many
            classes, `GPCalibration` pools each row's smallest scores, and so keeps far more rows.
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
                    sample.add(Batch(scores, positions, labels, table))
                del scores  # or it would stay while the next batch is computed
                bar.update()
        with self._all_or_nothing() as trial:
            trial._fit_samples(*samples)
        return self

    @reads_one_state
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
        scores, positions = self._check_new_scores(X)
        return positions.restore(self._calibration_map().probabilities(scores))

    @reads_one_state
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
        scores, positions = self._check_new_scores(X)
        return positions.restore(self._calibration_map().log_probabilities(scores))

    @reads_one_state
    def predict(self, X: ArrayLike) -> NDArray[Any]:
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
        return self._most_probable(self.predict_proba(X))

    @reads_one_state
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
        return self._accuracy(self._flatten(X, y, sample_weight))

    @reads_one_state
    def save(self, path: PathLike) -> None:
        """Write the fitted calibrator to one JSON file, which `gpcal.load` reads.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced only once the new one is complete.
        """
        from gpcal._storage.calibrators import save

        save(self, path)

    @reads_one_state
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

        export(self, path, precision, score_column)

    @reads_one_state
    def to_torch(self) -> "torch.nn.Module":
        """Convert the fitted calibrator to PyTorch, to follow a network on any device.

        Returns
        -------
        torch.nn.Module
            A differentiable module without parameters, from scores to the result of
            `predict_log_proba`. It computes in at least float32, also under autocast.
        """
        from gpcal._export.torch import CalibrationModule

        return CalibrationModule(self)

    @reads_one_state
    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | ({"_bounds": self._bounds._asdict()} if "_bounds" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state := upgraded(state))
        if "_bounds" in state:
            self._bounds = ScoreBounds(**state["_bounds"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def _fit_anew(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._fit_dataset(self._check_first_rows(X, y, sample_weight, self.classes))

    def _fit_dataset(self, dataset: Dataset) -> None:
        warn_of_absent_classes(dataset.scores, dataset.labels, self.classes_)
        self._fit(*dataset.arrays)
        self._set_class_prior(ScoreSummary.of(*dataset.arrays, self._discount).blurred(), None)

    def _new_samples(self, max_scores: int) -> list[RowSample]:
        return [RowSample(max_scores)]

    def _fit_samples(self, sample: RowSample, *others: Any) -> None:
        self._fit_anew(sample.rows(), None, None)

    def _for_predictions(self) -> Self:
        """A copy that later fits leave alone, without the rows that a stream keeps."""
        fit = self._snapshot()
        fit.__dict__ = vars(self) | {"_summary": self._summary and self._summary.blurred()}
        return fit

    def _n_independent_rows(self) -> float:
        """How many the fit rests on."""
        return float(self._required_summary().totals.sum())

    def _accuracy(self, rows: FlatRows) -> float:
        """Against soft labels, a prediction is as right as its class's share."""
        predicted = self._on_rows().predict(rows.X, **feature_arguments(rows.features))
        if np.ndim(rows.y) == 1 and to_numpy(rows.y, "y").dtype.kind != "f":
            from sklearn.metrics import accuracy_score  # which allows labels that the fit lacks

            return float(accuracy_score(rows.y, predicted, sample_weight=rows.sample_weight))
        scores = self._check_new_rows(rows.X, rows.positions)
        weights, columns = (
            check_weights(rows.sample_weight, len(scores)),
            encode_labels(predicted, self.classes_),
        )
        labels, _, shares = match_targets(rows.y, scores, rows.X, self.classes_, weights)
        right = labels == columns if shares is None else shares[np.arange(len(shares)), columns]
        return float(np.average(right, weights=weights))

    def _most_probable(self, probabilities: Floats) -> NDArray[Any]:
        axis = find_class_axis(probabilities.ndim, self.class_axis)
        return self.classes_[probabilities.argmax(axis=axis)]

    def _get_unshipped_state(self) -> list[Any]:
        """Return what a stream needs to go on counting rare levels, which `save` must not name."""
        return []

    def _set_unshipped_state(self, state: list[Any]) -> None:
        """Give that back to a calibrator that was saved with it, and has just been loaded."""
        raise NotImplementedError

    def _get_saved_parameters(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        if parameters.get("classes") is not None:
            parameters["classes"] = np.asarray(parameters["classes"]).tolist()
        return parameters

    # The built-in calibrators override the following methods instead of the hooks. That spares them
    # a float64 copy of the scores.

    def _fit(self, scores: Scores, labels: Integers, weights: Floats) -> None:
        """Learn from validated scores, column indices and positive weights."""
        self._fit_map(scores.log_probabilities(), labels.copy(), weights.copy())

    def _common_map(self) -> Callable[[Scores], Floats]:
        """A function from a block of n rows to positive (K, n) multiples of its probabilities."""
        return self._apply_and_check

    def _trace(self, scores: TracedScores) -> Any:
        """What `_common_map` computes, on the traced scores of an export."""
        raise ValueError(
            f"{type(self).__name__} cannot be exported to ONNX, Python or PyTorch, since it is not "
            "built in. Serve the JSON file with gpcal.load or, for two classes, export to .sql or "
            ".csv."
        )

    def _common_log_map(self) -> Callable[[Scores], Floats]:
        """The logarithm of `_common_map`. A method whose map can underflow has its own."""
        calibrate = self._common_map()
        return lambda scores: np.log(np.maximum(calibrate(scores), SMALLEST_FLOAT, dtype=float))

    def _trace_logs(self, scores: TracedScores) -> Any:
        return np.log(self._trace(scores))

    def _needs_double(self) -> bool:
        """Whether single precision would change the traced map by more than rounding."""
        return False

    def _for_single_precision(self) -> Self:
        """The calibrator to export for scores that will be rounded to single precision."""
        return self

    def _reads_one_score(self) -> bool:
        """Whether, of two logits, only the difference matters."""
        return True

    def _apply_and_check(self, scores: Scores) -> Floats:
        mass = np.asarray(self._apply_map(scores.log_probabilities()), dtype=float)
        hook = f"{type(self).__name__}._apply_map"
        if mass.shape != scores.values.shape:
            raise ValueError(f"{hook} must return shape {scores.values.shape}, not {mass.shape}.")
        possible = np.where(np.isneginf(scores.values), 0, mass) if scores.has_masks else mass
        if not (np.isfinite(possible).all() and possible.min() >= 0 and possible.any(axis=1).all()):
            raise ValueError(
                f"{hook} returned NaN, infinity, a negative value or a row of zeros. Return "
                "probabilities, not their logarithms, and allow for -inf in a masked class."
            )
        return possible.T

    def _stages(self) -> list[Stage]:
        """What follows the common map, in order."""
        return [] if self._prior_ratio is None else [ClassPrior(self._prior_ratio)]

    def _calibration_map(self) -> CalibrationMap:
        common = self._common_map(), self._common_log_map(), self._trace, self._trace_logs
        return CalibrationMap(*common, tuple(self._stages()))

    def _trace_prediction(self, columns: Any, codes: list[Any], logs: bool) -> Any:
        """From traced (columns, n) scores and codes to (K, n) probabilities or their logarithms."""
        scores, is_masked = trace_scores(columns, self._logits, self.n_features_in_, self._bounds)
        if not logs:
            return self._calibration_map().traced_probabilities(scores, is_masked, codes)
        unnormalised = self._calibration_map().traced_logs(scores, is_masked, codes)
        return columns.graph.add("log_softmax", unnormalised, axis=0)

    def _calibrate(self, scores: Scores, codes: Codes = ()) -> Floats:
        """Return new (n, K) probabilities at the class shares of the calibration rows.

        Without the `codes` of any features, they are those of the common map.
        """
        whole = self._calibration_map()
        own = whole.without_class_prior() if len(codes) else whole.common()
        return own.probabilities(scores, codes)
