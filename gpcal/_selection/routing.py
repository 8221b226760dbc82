"""Take weights and groups to the estimators inside others, without metadata routing."""

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFE, RFECV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from gpcal._utils.messages import warn
from gpcal._utils.types import Arguments, Floats


def takes_weights(estimator: BaseEstimator) -> bool:
    return bool(_weight_parameter(estimator)[0])


def weight_arguments(estimator: BaseEstimator, weights: Floats) -> dict[str, Floats]:
    """Return the argument of `fit` that takes the weights to the estimator, or to one inside it."""
    name, final = _weight_parameter(estimator)
    if name:
        return {name: weights}
    warn(
        f"{type(final).__name__} takes no sample_weight here, so it is fitted without weights. If "
        "it wraps an estimator that takes them, enable scikit-learn's metadata routing."
    )
    return {}


def group_arguments(estimator: BaseEstimator, groups: ArrayLike | None) -> Arguments:
    """Return the argument of `fit` that takes the groups to an inner search that splits by them."""
    prefix, final = _last_step(estimator)
    needed = get_routing_for_object(getattr(final, "cv", None)).consumes("split", ["groups"])
    is_taken = _is_search(final) or isinstance(final, RFECV) or has_fit_parameter(final, "groups")
    return {f"{prefix}groups": groups} if needed and is_taken else {}


def _weight_parameter(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    """Return the name by which an estimator takes weights, or else "" and the part
    that takes none.
    """
    prefix, final = _last_step(estimator)
    if isinstance(final, VotingClassifier | StackingClassifier):
        parts = [part for _, part in final.estimators if part != "drop"]
        for part in filter(
            lambda p: p is not None, [*parts, getattr(final, "final_estimator", None)]
        ):
            if _weight_parameter(part)[0] != "sample_weight":
                return "", part
        return f"{prefix}sample_weight", final
    if _is_search(final) or type(final) is RFE:  # These pass their arguments on.
        name, inner = _weight_parameter(final.estimator)
        return name and prefix + name, inner
    return f"{prefix}sample_weight" if has_fit_parameter(final, "sample_weight") else "", final


def _last_step(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    prefix = ""
    while isinstance(estimator, Pipeline):
        step, estimator = estimator.steps[-1]
        prefix += f"{step}__"
    return prefix, estimator


def _is_search(estimator: BaseEstimator) -> bool:
    return all(hasattr(estimator, name) for name in ("estimator", "cv", "refit", "error_score"))
