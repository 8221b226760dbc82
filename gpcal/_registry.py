"""The calibrators by the short names that commands, tables and `cross_validate` use."""

from typing import TYPE_CHECKING

import gpcal

if TYPE_CHECKING:
    from gpcal.base import Calibrator

CLASS_NAMES = {
    "none": "NoCalibration",
    "temperature": "TemperatureScaling",
    "platt": "PlattScaling",
    "beta": "BetaCalibration",
    "isotonic": "IsotonicCalibration",
    "histogram": "HistogramBinning",
    "bbq": "BayesianBinning",
    "gp": "GPCalibration",
}
METHODS = (*CLASS_NAMES, "gp-monotone", "gp-published")


def make_calibrator(name: str) -> "Calibrator":
    if name == "gp-monotone":
        return gpcal.GPCalibration(monotone=True)
    if name == "gp-published":
        return gpcal.GPCalibration.published()
    if name not in CLASS_NAMES:
        raise ValueError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    return getattr(gpcal, CLASS_NAMES[name])()
