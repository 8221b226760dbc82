"""Turn a classifier's scores into probabilities that can be trusted.

Public names load on first use, so `import gpcal` itself is instant and has no side effects.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpcal import active, metrics, plots
    from gpcal._comparison._cross_validate import cross_validate
    from gpcal._comparison._result import Comparison
    from gpcal._saving._file import load
    from gpcal._wrapper import CalibratedClassifier
    from gpcal.baselines._bayesian_binning import BayesianBinning
    from gpcal.baselines._beta import BetaCalibration
    from gpcal.baselines._histogram import HistogramBinning
    from gpcal.baselines._isotonic import IsotonicCalibration
    from gpcal.baselines._no_calibration import NoCalibration
    from gpcal.baselines._platt import PlattScaling
    from gpcal.baselines._temperature_scaling import TemperatureScaling
    from gpcal.gp._estimator import GPCalibration

__version__ = "0.1.0"
__all__ = [
    "BayesianBinning",
    "BetaCalibration",
    "CalibratedClassifier",
    "Comparison",
    "GPCalibration",
    "HistogramBinning",
    "IsotonicCalibration",
    "NoCalibration",
    "PlattScaling",
    "TemperatureScaling",
    "active",
    "cross_validate",
    "load",
    "metrics",
    "plots",
]

_MODULES = ("active", "gpflow", "metrics", "plots")  # gpflow is not in __all__: it needs an extra
_HOMES = {
    "BayesianBinning": "baselines._bayesian_binning",
    "BetaCalibration": "baselines._beta",
    "CalibratedClassifier": "_wrapper",
    "Comparison": "_comparison._result",
    "GPCalibration": "gp._estimator",
    "HistogramBinning": "baselines._histogram",
    "IsotonicCalibration": "baselines._isotonic",
    "NoCalibration": "baselines._no_calibration",
    "PlattScaling": "baselines._platt",
    "TemperatureScaling": "baselines._temperature_scaling",
    "cross_validate": "_comparison._cross_validate",
    "load": "_saving._file",
}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"gpcal.{name}")
    if name in _HOMES:
        return getattr(import_module(f"gpcal.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gpcal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
