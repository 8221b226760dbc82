"""A calibrator's methods for changed class shares."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from gpcal._data.arguments import check_flag
from gpcal._data.features import Features, codes_of, features_of_rows
from gpcal._data.inputs import InputMixin
from gpcal._map import Codes
from gpcal._numerics.checked_scores import Scores
from gpcal._shift.columns import warn_of_faults
from gpcal._shift.prior import (
    MORE_THAN_SHARES,
    MOST_OVERLAP,
    NO_SHIFT,
    ROWS_FOR_OVERLAP,
    ShiftCheck,
    cautious_prior,
    check_prior,
    estimate_prior,
    overlap,
    segments_p_value,
    shift_p_values,
)
from gpcal._shift.summary import ScoreSummary, sample_rows
from gpcal._utils.snapshots import SnapshotMixin, reads_one_state
from gpcal._utils.types import Floats, Integers, TableLike


class ClassSharesMixin(InputMixin, SnapshotMixin):
    _summary: ScoreSummary | None = None  # of the calibration rows; fits of release 0.1.0 lack it
    _prior_ratio: Floats | None = None  # of new class shares to those of the calibration rows

    @reads_one_state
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
        self._required_summary()
        event = self._event_column() if len(self.classes_) == 2 else None
        return self._with_prior(check_prior(class_prior, self.classes_, event))

    @reads_one_state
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
        return self._compare_with_fit(X, features, subgroups)[0]

    @reads_one_state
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
        check, ratios = self._compare_with_fit(X, features, subgroups)
        if check_flag("force", force):
            return self._with_prior(check.class_prior)
        if check.label_shift_p_value < MORE_THAN_SHARES:
            raise ValueError(
                "More than the class shares has changed: no shares explain these scores (p = "
                f"{check.label_shift_p_value:.1g}), and correcting for them may do harm. Fit again "
                "with new labels, or pass force=True."
            )
        if len(ratios) >= ROWS_FOR_OVERLAP and overlap(ratios) > MOST_OVERLAP:
            raise ValueError(
                "These scores say too little about their classes to tell the class shares. Count "
                "the shares in labelled rows and state them with with_class_prior, or pass "
                "force=True."
            )
        if check.p_value >= NO_SHIFT:
            return deepcopy(self)
        return self._with_prior(
            cautious_prior(ratios, self.class_prior_, check.label_shift_p_value)
        )

    def _compare_with_fit(
        self, X: ArrayLike, features: TableLike | None, subgroups: TableLike | None
    ) -> tuple[ShiftCheck, Floats]:
        """The check, and each row's likelihoods of the classes, up to a factor."""
        summary, (scores, positions) = self._required_summary(), self._check_new_scores(X)
        table, rows = features_of_rows(positions, features, subgroups), sample_rows(scores)
        # Without the features, the map of the scores alone still tells the shares.
        codes = [] if table is None else self._checked_codes(table)
        scores, codes = scores.take(rows), [column[rows] for column in codes]
        ratios = self._calibrate(scores, codes) / summary.class_prior()
        stated = None if self._prior_ratio is None else self.class_prior_
        shares, p_values = (
            estimate_prior(ratios, self.class_prior_),
            shift_p_values(summary, scores, stated),
        )
        if codes and (segments := self._segments()):
            members = np.array([segment.has_code[codes[segment.column]] for segment in segments])
            before, n_fitted = np.array([s.share for s in segments]), summary.totals.sum()
            of_features = (
                segments_p_value(members, before, 1 / (ratios @ prior), n_fitted)
                for prior in (self.class_prior_, shares)
            )
            both = (min(1.0, 2 * a, 2 * b) for a, b in zip(p_values, of_features, strict=True))
            return ShiftCheck(shares, *both), ratios
        return ShiftCheck(shares, *p_values), ratios

    def _checked_codes(self, table: Features | None) -> list[Integers]:
        """Return the codes of new rows, with a warning for each column that seems broken."""
        codes = codes_of(schema := self._feature_schema(), table)
        warn_of_faults(*self._feature_totals(), schema.matched(table) if schema else None)
        return codes

    def _calibrate(self, scores: Scores, codes: Codes = ()) -> Floats:
        raise NotImplementedError

    def _set_class_prior(self, summary: ScoreSummary, prior: Floats | None) -> None:
        """Take `prior` for the class shares, or if it is None those of the summarised rows."""
        self._summary, fitted = summary, summary.class_prior()
        self.class_prior_ = fitted if prior is None else prior
        self._prior_ratio = None if prior is None else np.maximum(prior / fitted, 1e-15)

    def _required_summary(self) -> ScoreSummary:
        check_is_fitted(self)
        if self._summary is None:
            raise ValueError(
                "This calibrator has no class shares: release 0.1.0 made it, or it came from a "
                "GPflow model of your own. Fit it on rows."
            )
        return self._summary

    def _with_prior(self, prior: Floats) -> Self:
        copy = deepcopy(self)
        copy._set_class_prior(self._required_summary(), prior)
        return copy
