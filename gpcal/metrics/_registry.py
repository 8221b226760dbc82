"""The one registry of metrics, for tables, plots, the commands and scikit-learn's scorers."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from gpcal._data.arguments import check_choice, check_flag
from gpcal._data.events import event_of, required_event
from gpcal.metrics import (
    _calibration_error,
    _confidence,
    _decomposition,
    _risk_models,
    _scoring_rules,
    _smooth_curve,
)
from gpcal.metrics._net_benefit import net_benefit
from gpcal.metrics._predictions import options_of


@dataclass(frozen=True)
class Metric:
    """A metric with its name, title and direction. It can be called like its function.

    Parameters
    ----------
    name : str
        The name of its column in a table.
    function : callable
        A function of (labels, probabilities) that returns a number.
    title : str, optional
        What plots call it; by default, its name.
    greater_is_better : bool
        Whether methods rank higher for a higher value, as with AUC.
    """

    name: str
    function: Callable[..., float]
    _: KW_ONLY
    title: str = ""
    greater_is_better: bool = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"The metric {self.name!r} needs a function, not {self.function!r}.")
        check_flag("greater_is_better", self.greater_is_better)
        object.__setattr__(self, "title", self.title or self.name)

    def __call__(self, y_true: ArrayLike, y_prob: ArrayLike, **options: Any) -> float:
        return self.function(y_true, y_prob, **options)


# Every comparison and evaluation reports these, in this order.
_STANDARD = (
    Metric("ece", _calibration_error.expected_calibration_error, title="ECE"),
    Metric("mce", _calibration_error.maximum_calibration_error, title="MCE"),
    Metric("overconfidence", _confidence.overconfidence, title="Overconfidence"),
    Metric("underconfidence", _confidence.underconfidence, title="Underconfidence"),
    Metric("sharpness", _confidence.sharpness, title="Sharpness", greater_is_better=True),
    Metric("error", _scoring_rules.error_rate, title="Error"),
    Metric("log_loss", _scoring_rules.log_loss, title="Log-loss"),
    Metric("brier", _scoring_rules.brier_score, title="Brier score"),
)
_FURTHER = (
    Metric("smooth_ece", _calibration_error.smooth_calibration_error, title="Smooth ECE"),
    Metric("confidence_ratio", _confidence.confidence_ratio, title="Over- / underconfidence"),
    Metric("odds_correct", _confidence.odds_correct, title="Odds correct", greater_is_better=True),
    Metric("roc_auc", _risk_models.roc_auc, title="AUC", greater_is_better=True),
    Metric("ici", _smooth_curve.integrated_calibration_index, title="Integrated calibration index"),
    Metric("miscalibration", _decomposition.miscalibration, title="Miscalibration"),
    Metric(
        "discrimination",
        _decomposition.discrimination,
        title="Discrimination",
        greater_is_better=True,
    ),
)
STANDARD_METRICS: Mapping[str, Metric] = {metric.name: metric for metric in _STANDARD}
METRICS: Mapping[str, Metric] = MappingProxyType({m.name: m for m in (*_STANDARD, *_FURTHER)})


def to_metric(given: Any, name: str | None = None) -> Metric:
    """Return a `Metric` from one, from a registered name or from a function, renamed to `name` if
    given.

    One of our own functions keeps its direction, also with options bound by `functools.partial`.
    """
    if isinstance(given, str):
        given = METRICS[check_choice("a metric's name", given, METRICS)]
    if isinstance(given, Metric):
        name = given.name if name is None else name
        return replace(given, name=name, title="" if given.title == given.name else given.title)
    plain = getattr(given, "func", given)
    greater = any(m.greater_is_better for m in METRICS.values() if m.function is plain)
    name = getattr(plain, "__name__", repr(plain)) if name is None else name
    return Metric(name, given, greater_is_better=greater)


def scorer(
    metric: Callable[..., float], *, greater_is_better: bool = False, **options: Any
) -> Callable[..., float]:
    """A `scoring=` argument for scikit-learn: minus `metric`, unless `greater_is_better`.

    Unlike `make_scorer`, it matches labels by the estimator's `classes_`, so it stays right when
    a test fold lacks a class.

    Parameters
    ----------
    metric : callable or Metric
        A function with the arguments of those in `gpcal.metrics`.
    greater_is_better : bool
        Whether to keep its sign. A `Metric` states this itself.
    **options
        Further arguments of `metric`.

    Returns
    -------
    callable
        A function of (estimator, X, y), for which higher is better.
    """
    greater_is_better = greater_is_better or (
        isinstance(metric, Metric) and metric.greater_is_better
    )
    return partial(_score, partial(metric, **options), 1 if greater_is_better else -1)


def _score(
    metric: Callable[..., float],
    sign: int,
    estimator: BaseEstimator,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
) -> float:
    probabilities, options = estimator.predict_proba(X), options_of(estimator)
    if _needs_event(metric):  # The estimator's classes are listed, but not by the user.
        event = required_event(event_of(estimator), estimator.classes_)
        options["pos_label"] = estimator.classes_.tolist()[event]
    return sign * metric(y, probabilities, sample_weight=sample_weight, **options)


def _needs_event(metric: object) -> bool:
    """Return whether the metric depends on the event, and no `pos_label` is bound to it."""
    if isinstance(metric, Metric):
        return _needs_event(metric.function)
    if isinstance(metric, partial):
        return "pos_label" not in metric.keywords and _needs_event(metric.func)
    return metric in (
        _risk_models.observed_over_expected,
        _risk_models.calibration_intercept,
        net_benefit,
    )
