"""Metrics as scikit-learn scorers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from gpcal.metrics._predictions import options_of
from gpcal.metrics._registry import Metric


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
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
) -> float:
    probabilities = estimator.predict_proba(X)
    return sign * metric(y, probabilities, sample_weight=sample_weight, **options_of(estimator))
