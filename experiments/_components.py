"""The classifiers and calibrators that a run names, and how their fits are watched."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import gpcal
from classifiers import make_classifier

Choice = str | Sequence[Any] | Mapping[str, Any] | None  # names, estimators, "all" or the default

METHODS = (
    *("none", "platt", "isotonic", "beta", "bbq", "histogram", "venn-abers"),
    *("temperature", "vector", "dirichlet", "gp-published", "gp-monotone", "gp"),
)
ON_GPFLOW = "gp-published"
TABLE_CLASSIFIERS = ("adaboost", "xgboost", "mondrian-forest", "random-forest", "mlp")


def chosen(choice: Choice, every: Sequence[str], default: Sequence[str] = ()) -> dict[str, Any]:
    """Each name or estimator of the choice, by the name of its row in the tables."""
    if isinstance(choice, Mapping):
        return dict(choice)
    if choice is None:
        choice = default or every
    is_one = isinstance(choice, str) or hasattr(choice, "fit") or callable(choice)
    items = [choice] if is_one else choice
    found: dict[str, Any] = {}
    for item in items:
        if isinstance(item, str):
            for name in item.split(","):
                found |= {own: own for own in (every if name == "all" else [name])}
        else:
            name = getattr(item, "__name__", None) or " ".join(repr(item).split())
            found[name.removesuffix("()")] = item
    return found


def among(
    choice: Choice, known: Sequence[str], flag: str, default: Sequence[str] = ()
) -> list[str]:
    """The names of a choice that can only be made from `known`."""
    names = list(chosen(choice, known, default))
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{flag} has no {unknown[0]!r} here. Choose from {', '.join(known)}.")
    return names


def build_calibrator(given: Any) -> Any:
    is_short = isinstance(given, str) and ":" not in given
    return gpcal.make_calibrator(given) if is_short else _own_estimator(given)


def for_scores(calibrator: Any, logits: bool) -> Any:
    """An unfitted copy that is told whether it gets logits, if it takes that parameter."""
    copy = clone(calibrator)
    return copy.set_params(logits=logits) if "logits" in copy.get_params() else copy


def build_classifier(given: Any, seed: int, n_threads: int) -> Any:
    """Seeded, unless it came with a seed of its own, and limited to `n_threads`."""
    is_short = isinstance(given, str) and ":" not in given
    classifier = make_classifier(given) if is_short else _own_estimator(given)
    for name, value in classifier.get_params().items():
        if name.endswith("random_state") and (value is None or isinstance(given, str)):
            classifier.set_params(**{name: seed})
        if name.endswith("n_jobs") and (value is not None or is_short):
            classifier.set_params(**{name: n_threads})
    return classifier


class Watched(NamedTuple):
    result: Any
    converged: bool
    other_warnings: list[Warning | str]


def watch(work: Callable[..., Any], *arguments: Any, **options: Any) -> Watched:
    """Do the work and catch its warnings, so that the tables can say if a fit did not converge."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        result = work(*arguments, **options)
    others = [item.message for item in caught if not issubclass(item.category, ConvergenceWarning)]
    return Watched(result, len(others) == len(caught), others)


def _own_estimator(given: Any) -> Any:
    """Return an unfitted estimator from one, from its class, or from a function that makes one.

    Each of these may be named as "package.module:name".
    """
    try:
        found = resolve_name(given) if isinstance(given, str) else given
        is_made = hasattr(found, "fit") and not isinstance(found, type)
        estimator = clone(found if is_made else found())
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        raise ValueError(
            f"{given} cannot be created ({error}). Name a scikit-learn estimator, or a class or a "
            "function that gives one without arguments, in a module that is installed or in the "
            "current folder."
        ) from error
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(f"{given} has no predict_proba. Choose one that gives probabilities.")
    return estimator
