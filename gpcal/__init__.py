"""Turn a classifier's scores into probabilities that can be trusted.

Public names load on first use, so `import gpcal` itself is instant and has no side effects.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpcal import metrics, plots
    from gpcal.baselines._temperature_scaling import TemperatureScaling
    from gpcal.gp._estimator import GPCalibration

__version__ = "0.1.0"
__all__ = ["GPCalibration", "TemperatureScaling", "metrics", "plots"]

_MODULES = ("gpflow", "metrics", "plots")  # the first is not in __all__: it needs an extra
_HOMES = {
    "GPCalibration": "gp._estimator",
    "TemperatureScaling": "baselines._temperature_scaling",
}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"gpcal.{name}")
    if name in _HOMES:
        return getattr(import_module(f"gpcal.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gpcal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
