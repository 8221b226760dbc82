"""The one registry of calibrators, for saved files, `cross_validate` and the commands.

It imports a calibrator only when that is asked for, so the commands' help stays instant.
"""

from pkgutil import resolve_name
from typing import NamedTuple

from sklearn.base import BaseEstimator

import gpcal


class Method(NamedTuple):
    constructor: str  # a public name of gpcal
    options: tuple[tuple[str, object], ...] = ()
    compared_by_default: bool = True


METHODS = {
    "none": Method("NoCalibration"),
    "temperature": Method("TemperatureScaling"),
    "platt": Method("PlattScaling"),
    "beta": Method("BetaCalibration"),
    "isotonic": Method("IsotonicCalibration"),
    "histogram": Method("HistogramBinning"),
    "bbq": Method("BayesianBinning"),
    "vector": Method("VectorScaling", compared_by_default=False),
    "dirichlet": Method("DirichletCalibration", compared_by_default=False),
    "venn-abers": Method("VennAbers", compared_by_default=False),
    "gp": Method("GPCalibration"),
    "gp-monotone": Method("GPCalibration", (("monotone", True),), compared_by_default=False),
    "gp-published": Method("GPCalibration.published", compared_by_default=False),
}
DEFAULT_METHODS = tuple(name for name, method in METHODS.items() if method.compared_by_default)
SUBCLASSES: dict[tuple[str, str], type] = {}  # of `Calibrator`, by module and name


def make_calibrator(name: str, **options: object) -> BaseEstimator:
    """Create a calibrator from the name that tables and commands use for it.

    Parameters
    ----------
    name : str
        A short name such as "gp" or "temperature", or the name of an imported subclass of
        `Calibrator` of your own.
    **options
        Arguments of its constructor.

    Returns
    -------
    Calibrator
        A new, unfitted calibrator.
    """
    if name in METHODS:
        method = METHODS[name]
        return resolve_name(f"gpcal:{method.constructor}")(**dict(method.options) | options)
    kinds = [kind for kind in _user_classes().values() if kind.__name__ == name]
    if not kinds:
        raise ValueError(f"There is no method {name!r}. Choose from {', '.join(method_names())}.")
    if len(kinds) > 1:
        modules = " and ".join(kind.__module__ for kind in kinds)
        raise ValueError(f"{modules} each define a calibrator {name!r}. Import only one of them.")
    return kinds[0](**options)


def register(kind: type) -> None:
    SUBCLASSES[kind.__module__, kind.__qualname__] = kind


def method_names() -> list[str]:
    return list(dict.fromkeys([*METHODS, *(kind.__name__ for kind in _user_classes().values())]))


def find_class(module: str, name: str) -> type | None:
    """Return the calibrator class that a file names, or None if it has not been imported."""
    if module == "gpcal":
        found = getattr(gpcal, name) if name in gpcal.__all__ else None
        return found if isinstance(found, type) and issubclass(found, gpcal.Calibrator) else None
    homes = {home: kind for (home, known), kind in _user_classes().items() if known == name}
    if module == "__main__" and len(homes) == 1:  # The script that saved it is now imported.
        return next(iter(homes.values()))
    return homes.get(module, homes.get("__main__"))


def _user_classes() -> dict[tuple[str, str], type]:
    return {key: kind for key, kind in SUBCLASSES.items() if not key[0].startswith("gpcal.")}
