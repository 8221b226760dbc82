"""`ThresholdChoice`: a rule that accepts rows, with the calibrator that it was made for."""

from copy import copy
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpcal._data.features import feature_arguments
from gpcal._decisions.costs import Costs, Outlook
from gpcal._fits.fit import BayesianFit
from gpcal._selection.calibrated_classifier import CalibratedClassifier, calibrator_input
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Arguments, Flags, Floats, Label, TableLike
from gpcal.base import Calibrator, for_predictions


@dataclass(frozen=True, eq=False)
class ThresholdChoice(PlainPickleMixin):
    """What `choose_threshold` returns. Printing it gives a sentence.

    Attributes
    ----------
    threshold : float or None
        The least calibrated probability that is accepted; None if the promise cannot be kept. With
        costs for each row, it is an array with an entry for each.
    share : float
        The share of the given rows that it accepts.
    expected : float
        The precision, the recall or the total cost to expect; NaN if a precision has no rows. For a
        capacity without costs, it is the number of hits.
    measure : {"precision", "recall", "cost", "capacity"}
    target, level : float
        What was promised and with what probability, or else any capacity and the intervals' level.
    event : label or None
        The class that accepting a row predicts, if there are two.
    more_labels : int or None
        If there is no threshold, about how many further calibration rows might give one. It is None
        if no number would, as far as the fit can tell.
    outlook : dict or None
        For costs or a capacity, what to expect of the given rows: the numbers "accepted", "hits",
        "false_alarms" and "misses", and any "cost". Each is (estimate, low, high), with NaN for the
        ends if the calibrator does not know how uncertain it is.
    """

    threshold: float | Floats | None
    share: float
    expected: float
    measure: str
    target: float
    level: float
    _calibrator: Calibrator | CalibratedClassifier = field(repr=False)
    event: Label | None = None
    more_labels: int | None = None
    outlook: Outlook | None = None
    _least_saving: float = field(default=0.0, repr=False)  # of a row that is accepted

    def accepts(
        self,
        X: ArrayLike,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
        costs: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Flags:
        """Decide on new rows.

        Parameters
        ----------
        X, subgroups, features
            As in the calibrator's `predict_proba`.
        costs : pair, optional
            Those of these rows. They are required if the choice had costs for each row.

        Returns
        -------
        boolean array
            For each row, or each label of multi-label data, whether it reaches the threshold.
        """
        calibrator, scores, further = unwrapped(self._calibrator, X, subgroups, features)
        p, classes = calibrator.predict_proba(scores, **further), self._calibrator.classes_.tolist()
        column = 1 if self.event is None else classes.index(self.event)
        chances = calibrator.fit_.of_decided_class(p, p, column, calibrator.class_axis)
        if costs is not None:
            if self.measure != "cost":
                raise ValueError("This threshold was not chosen by cost. Leave costs= out.")
            thresholds = Costs.of(costs, chances.shape).thresholds(self._least_saving)
            return np.reshape(chances.ravel() >= thresholds, chances.shape)
        if self._differs_by_row:
            raise ValueError("Each row has its own threshold. Pass the rows' costs= here too.")
        return chances >= (np.inf if self.threshold is None else self.threshold)

    def __str__(self) -> str:
        of_event = "" if self.event is None else f" for the class {self.event!r}"
        if self.outlook is not None:
            rule = f"of at least {self.threshold}"
            rule = "that reach each row's own threshold" if self._differs_by_row else rule
            expectations = self._expectations(self.outlook)
            return f"Accept calibrated probabilities {rule}{of_event}: {expectations}"
        promise = f"a {self.measure} of {100 * self.target:g}%"
        chance = f"with a probability of {100 * self.level:g}%"
        if self.threshold is None:
            remedy = (
                "More labels are unlikely to change that, so promise less."
                if self.more_labels is None
                else f"Promise less, or add about {self.more_labels:,} labels, which might do."
            )
            return (
                f"No threshold gives {promise}{of_event} {chance}, so nothing is accepted. {remedy}"
            )
        return (
            f"Accept calibrated probabilities of at least {self.threshold}{of_event}: "
            f"{self.share:.1%} of the rows. That gives {promise} or more {chance}; expect "
            f"{self.expected:.1%}."
        )

    @property
    def _differs_by_row(self) -> bool:
        return isinstance(self.threshold, np.ndarray)

    def _expectations(self, outlook: Outlook) -> str:
        words = {"hits": "{} hits", "false_alarms": "{} false alarms", "misses": "{} misses"}
        words |= {"cost": "a cost of {}"} if "cost" in outlook else {}
        parts = []
        for name, phrase in words.items():
            mean, low, high = (f"{x:,.0f}" if x >= 10 else f"{x:.2g}" for x in outlook[name])
            parts.append(phrase.format(mean) + f" ({low} to {high})" * (low != "nan"))
        n_accepted = outlook["accepted"][0]
        text = f"{n_accepted:,.0f} cases, or {self.share:.1%}. Expect {', '.join(parts[:-1])}"
        text += f" and {parts[-1]}."
        if not np.isnan(outlook["hits"][1]):
            text += f" Each range holds with a probability of {100 * self.level:g}%."
        if self._least_saving and n_accepted <= self.target - 1:
            text += " The next cases tie, and do not all fit."
        return text


def frozen(model: BaseEstimator, must_promise: bool) -> BaseEstimator:
    """Return a copy that later fits leave alone."""
    calibrator = model
    if isinstance(model, CalibratedClassifier):
        check_is_fitted(model)
        calibrator = model.calibrator_
    fit = calibrator.fit_ if isinstance(calibrator, Calibrator) else None
    if must_promise and not isinstance(fit, BayesianFit):
        raise ValueError(
            f"{type(calibrator).__name__} does not know how uncertain it is, so it can promise "
            "nothing. Fit a GPCalibration."
        )
    if fit is None:
        raise ValueError(f"{type(calibrator).__name__} is no calibrator of gpcal. Fit one.")
    if model is calibrator:
        return for_predictions(calibrator)
    model = copy(model)
    model.calibrator_ = for_predictions(calibrator)
    return model


def unwrapped(
    model: object, X: ArrayLike, subgroups: TableLike | None, features: TableLike | None
) -> tuple[BaseEstimator, ArrayLike, Arguments]:
    """Return the calibrator, its scores and the further arguments of its predictions."""
    if not isinstance(model, CalibratedClassifier):
        return model, X, feature_arguments(features, subgroups)
    if features is not None:
        raise ValueError("A CalibratedClassifier reads its features from X. Leave features= out.")
    return model.calibrator_, *calibrator_input(model, X, subgroups)
