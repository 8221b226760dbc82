"""`Fit`: one frozen value with all that a calibrator has learned."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.features import Column, Features, FeatureSchema, check_features, codes_of
from gpcal._data.inputs import InputForm
from gpcal._data.positions import Positions, find_class_axis
from gpcal._data.segments import Segment, segments_of
from gpcal._fits.map import CalibrationMap, ClassPrior, Codes, CommonMap, Stage
from gpcal._numerics.checked_scores import Scores, trace_scores
from gpcal._numerics.graph import Tensor
from gpcal._shift.columns import warn_of_faults
from gpcal._shift.summary import ScoreSummary
from gpcal._shift.support import Support
from gpcal._summaries.partitions import Given, any_lazy, lazily
from gpcal._utils.types import Floats, Integers, Record, TableLike, Traced


@dataclass(frozen=True)
class Fit(Record, ABC):
    """Nothing ever changes a fit. An update or a correction makes a new one."""

    is_multilabel: ClassVar[bool] = False

    form: InputForm
    summary: ScoreSummary | None  # None if the fit has not seen its rows, or has no single classes
    stated_prior: Floats | None  # the class shares, if they are not those of the summary

    @property
    @abstractmethod
    def map(self) -> CalibrationMap:
        """The common map, with the stages that follow it."""

    @property
    def n_outcomes(self) -> int:
        """The number of classes that one softmax chooses among."""
        return len(self.form.classes)

    @property
    def is_binary(self) -> bool:
        """Whether each row has one of two classes."""
        return len(self.form.classes) == 2 and not self.is_multilabel

    def of_decided_class(self, values: Floats, p: Floats, event: int, class_axis: int) -> Floats:
        """Pick the values of the event, or of each row's top class under the probabilities `p`."""
        axis = find_class_axis(p.ndim, class_axis)
        if self.is_binary:
            return np.moveaxis(values, axis, 0)[event]
        return np.take_along_axis(values, p.argmax(axis, keepdims=True), axis).squeeze(axis)

    # Predictions

    def predict_proba(
        self,
        X: ArrayLike,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        class_axis: int = -1,
    ) -> Floats:
        return self._predicted(False, class_axis, X, subgroups, features)

    def predict_log_proba(
        self,
        X: ArrayLike,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        class_axis: int = -1,
    ) -> Floats:
        return self._predicted(True, class_axis, X, subgroups, features)

    def calibrated(
        self,
        logs: bool,
        class_axis: int,
        X: ArrayLike,
        subgroups: TableLike | None,
        features: TableLike | None,
    ) -> Floats:
        """Return the probabilities of rows that are in memory, or their logarithms."""
        scores, codes, positions = self.check_new_rows(X, subgroups, features, class_axis)
        apply = self.map.log_probabilities if logs else self.map.probabilities
        return positions.restore(apply(scores, codes))

    def _predicted(
        self,
        logs: bool,
        class_axis: int,
        X: Any,
        subgroups: TableLike | None,
        features: TableLike | None,
    ) -> Floats:
        if not any_lazy(X, subgroups, features):
            return self.calibrated(logs, class_axis, X, subgroups, features)
        shape = list(np.shape(X)) if np.ndim(X) > 1 else [0, 0]
        shape[find_class_axis(len(shape), class_axis)] = len(self.form.classes)
        predict = partial(self.for_predictions().calibrated, logs, class_axis)
        return lazily(predict, Given(X, features=features, subgroups=subgroups), shape[1:])

    def check_new_rows(
        self, X: ArrayLike, subgroups: TableLike | None, features: TableLike | None, class_axis: int
    ) -> tuple[Scores, list[Integers], Positions]:
        scores, positions = self.form.check_scores(X, class_axis)
        table = check_features(positions.shape[0], features, subgroups, is_fitted=True)
        codes = [column[positions.owners()] for column in codes_of(self.schema, table)]
        return scores, codes, positions

    def rows_to_explain(
        self,
        X: ArrayLike,
        subgroups: TableLike | None,
        features: TableLike | None,
        class_axis: int,
        column: int | None,
    ) -> tuple[Scores, list[Integers], Integers, Integers]:
        """Return what the map reads, and for each row which of its outcomes is which class.

        That class is the one in this `column`, or else the most probable one.
        """
        scores, codes, _ = self.check_new_rows(X, subgroups, features, class_axis)
        if column is None:
            columns = self.map.probabilities(scores, codes).argmax(axis=1)
        else:
            columns = np.full(len(scores), column)
        return scores, codes, columns, columns

    def probabilities_at_own_shares(self, scores: Scores, codes: Codes = ()) -> Floats:
        """Return (n, K) probabilities at the class shares of the calibration rows.

        Without the `codes` of any features, they are those of the common map.
        """
        own = self.map.without_class_prior() if len(codes) else self.map.without_stages()
        return own.probabilities(scores, codes)

    # Exports

    def trace(self, columns: Traced, codes: Codes, logs: bool) -> Traced:
        """Turn traced (columns, n) scores into (K, n) probabilities, or into their logarithms."""
        form = self.form
        scores, is_masked = trace_scores(columns, form.logits, form.n_columns, form.bounds)
        if not logs:
            return self.map.traced_probabilities(scores, is_masked, codes)
        unnormalised = self.map.traced_logs(scores, is_masked, codes)
        return cast(Tensor, columns).graph.add("log_softmax", unnormalised, axis=0)

    @property
    def reads_one_score(self) -> bool:
        """Whether only the difference of two logits matters."""
        return True

    def for_single_precision(self) -> Self:
        """Return the fit to export for scores that will be rounded to single precision."""
        return self

    # Features

    @property
    def schema(self) -> FeatureSchema | None:
        """The columns that predictions need beside the scores."""
        return None

    @property
    def feature_columns(self) -> list[Column]:
        return self.schema.columns if self.schema else []

    def feature_totals(self) -> tuple[list[Column], list[Floats]]:
        """Return the columns, and for each the weight of the fit's rows with each code."""
        return [], []

    def segments(self) -> list[Segment]:
        return segments_of(*self.feature_totals())

    def checked_codes(self, table: Features | None) -> list[Integers]:
        """Return the codes of new rows, with a warning for each column that seems broken."""
        codes = codes_of(schema := self.schema, table)
        warn_of_faults(*self.feature_totals(), schema.matched(table) if schema else None)
        return codes

    def without_features(self) -> Self:
        """Return the fit that reads the scores alone."""
        return self

    # Class shares

    def required_summary(self) -> ScoreSummary:
        if self.summary is None:
            raise ValueError(
                "This calibrator has no class shares: release 0.1.0 made it, or it came from a "
                "GPflow model of your own. Fit it on rows."
            )
        return self.summary

    @property
    def class_prior(self) -> Floats:
        own = self.required_summary().class_prior()
        return own if self.stated_prior is None else self.stated_prior

    @property
    def prior_ratio(self) -> Floats | None:
        """The stated class shares over those of the calibration rows."""
        if self.stated_prior is None:
            return None
        return np.maximum(self.stated_prior / self.required_summary().class_prior(), 1e-15)

    @property
    def prior_stages(self) -> tuple[Stage, ...]:
        return () if (ratio := self.prior_ratio) is None else (ClassPrior(ratio),)

    @property
    def n_independent_rows(self) -> float:
        return float(self.required_summary().totals.sum())

    # Storage

    def for_predictions(self) -> Self:
        """Return the fit without any row, and without what only an update needs."""
        return replace(self, summary=self.summary and self.summary.blurred())

    def packed(self) -> Self:
        """Return the fit as a file holds it: short, and without any row."""
        return self.for_predictions()

    def unpacked(self) -> Self:
        """Undo `packed`, and refuse sizes that a file declares but does not hold."""
        if self.form.n_columns not in (1, len(self.form.classes)):
            raise ValueError(f"it declares {self.form.n_columns} columns")
        return self


@dataclass(frozen=True)
class BaselineFit(Fit):
    """A fit that consists of its common map."""

    common: CommonMap

    @property
    def map(self) -> CalibrationMap:
        return CalibrationMap(self.common, self.prior_stages)

    def for_single_precision(self) -> Self:
        return replace(self, common=self.common.for_single_precision(self.form.logits))


class BayesianFit(Fit):
    """A fit that knows how uncertain it is, and can go on learning."""

    @property
    @abstractmethod
    def random_seed(self) -> int:
        """The seed of all its draws."""

    @abstractmethod
    def predict_interval(
        self,
        X: ArrayLike,
        level: float,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        class_axis: int = -1,
    ) -> tuple[Floats, Floats]:
        """Return the lower and the upper ends of credible intervals."""

    @abstractmethod
    def posterior_draws(
        self,
        X: ArrayLike,
        n_draws: int,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        class_axis: int = -1,
    ) -> Iterator[Floats]:
        """Yield what `predict_proba` would return under each draw from the posterior."""

    @abstractmethod
    def support(self, X: ArrayLike, class_axis: int, event: int) -> Support:
        """Return what the calibration rows say of new ones, in the order of `of_decided_class`."""

    @abstractmethod
    def unshipped(self) -> list[Any]:
        """Return what a stream needs to count rare levels and groups, which no file may name."""

    @abstractmethod
    def with_unshipped(self, state: list[Any]) -> Self:
        """Give that state back to a fit that was saved without it."""
