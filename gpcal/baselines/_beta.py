"""Beta calibration."""

import threading
import warnings
from dataclasses import astuple, dataclass
from typing import Any

import betacal
import numpy as np
from scipy.special import expit

from gpcal._numerics.softmax import trace_expit
from gpcal._utils.types import Floats, Record
from gpcal.baselines._one_vs_rest import BinaryMap, OneVsRest, constant

EPSILON = float(np.finfo(float).eps)  # where betacal clips
_FILTERS = threading.Lock()  # Without it, one thread would restore what another's betacal had set.


@dataclass(frozen=True)
class BetaMap(Record):
    a: float
    b: float
    c: float

    def __call__(self, probabilities: Floats) -> Floats:
        p = probabilities.clip(EPSILON, 1 - EPSILON)
        return expit(self.a * np.log(p) - self.b * np.log1p(-p) + self.c)

    @staticmethod
    def trace(maps: list["BetaMap"], probabilities: Any) -> Any:
        a, b, c = np.array([astuple(curve) for curve in maps]).T[..., None]
        p = probabilities.clip(EPSILON, 1 - EPSILON)
        return trace_expit(a * np.log(p) - b * np.log(1 - p) + c)


class BetaCalibration(OneVsRest):
    """σ(a·log p − b·log(1 − p) + c) with a, b ≥ 0 for each class (Kull et al., 2017).

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.
    """

    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        with _FILTERS, warnings.catch_warnings():  # betacal would silence every warning for good
            warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning)
            fitted = betacal.BetaCalibration().fit(inputs, outcomes, weights).calibrator_
        a, b, _ = fitted.map_
        if min(a, b) < 0:  # betacal drops one negative coefficient, but not a second
            return constant(float(np.average(outcomes, weights=weights)))
        return BetaMap(float(a), float(b), fitted.lr_.intercept_.item())
