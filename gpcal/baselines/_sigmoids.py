"""Platt scaling and beta calibration: a logistic regression on each class's score."""

import threading
import warnings
from dataclasses import astuple
from typing import cast

import betacal
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from gpcal._fits.binary_maps import EPSILON, BetaMap, BinaryMap, Sigmoid, Steps
from gpcal._fits.fit import Fit
from gpcal._fits.one_vs_rest import OneVsRestMap
from gpcal._numerics.binned_rows import TwoClassRows, bin_blocks
from gpcal._utils.types import Floats, Integers
from gpcal.baselines._one_vs_rest import OneVsRest


class PlattScaling(OneVsRest):
    """A logistic regression on each class's log-odds (Platt, 1999).

    The targets are Platt's: (N₊ + 1)/(N₊ + 2) for positives and 1/(N₋ + 2) for negatives.

    Parameters
    ----------
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.

    Attributes
    ----------
    intercept_, slope_ : float, or ndarray of shape (K,) for more than two classes
        The second class's calibrated log-odds are `intercept_ + slope_ * log_odds`, under any
        stated class shares. Of more classes, each has such a line before the row is normalised.
    """

    _reads_log_odds = True

    @property
    def intercept_(self) -> float | Floats:
        """The calibrated log-odds where the classifier's are 0."""
        return _lines(self.fit_)[1]

    @property
    def slope_(self) -> float | Floats:
        """The factor on the classifier's log-odds."""
        return _lines(self.fit_)[0]

    def _reduced(self, inputs: Floats, outcomes: Integers, weights: Floats) -> TwoClassRows:
        return bin_blocks(lambda rows: (inputs[rows], outcomes[rows], weights[rows]), len(inputs))

    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        positives, negatives = weights @ outcomes, weights @ (1 - outcomes)
        targets = np.where(outcomes, (positives + 1) / (positives + 2), 1 / (negatives + 2))
        centre, spread = inputs.mean(), inputs.std()
        if spread <= 1e-12 * (1 + abs(centre)):
            return Steps.constant(float(np.average(targets, weights=weights)))
        slope, intercept = _logistic_regression((inputs - centre) / spread, targets, weights)
        return Sigmoid(float(slope / spread), float(intercept - slope / spread * centre))


def _lines(fit: Fit) -> tuple[float | Floats, float | Floats]:
    """Return the slopes and the intercepts. Where nothing could be learned, the map is flat."""
    slopes, intercepts = np.transpose(
        [
            astuple(curve) if isinstance(curve, Sigmoid) else (0, logit(curve(np.zeros(1))[0]))
            for curve in cast(OneVsRestMap, fit.map.common).maps
        ]
    )
    if fit.is_binary:
        return float(slopes[0]), float(intercepts[0] + fit.map.line()[1])
    return slopes, intercepts


def _logistic_regression(inputs: Floats, targets: Floats, weights: Floats) -> Floats:
    """Return the slope and intercept that minimise the cross-entropy to soft
    targets, unpenalised.
    """
    design, shares = np.stack([inputs, np.ones_like(inputs)]), weights / weights.sum()

    def loss_and_gradient(theta: Floats) -> tuple[float, Floats]:
        margin = theta @ design
        loss = shares @ (np.logaddexp(0, margin) - targets * margin)
        return loss, design @ (shares * (expit(margin) - targets))

    def hessian(theta: Floats) -> Floats:
        p = expit(theta @ design)
        return (design * (shares * p * (1 - p))) @ design.T

    return minimize(
        loss_and_gradient,
        np.zeros(2),
        method="trust-exact",
        jac=True,
        hess=hessian,
        options={"gtol": 1e-10, "initial_trust_radius": 100.0, "max_trust_radius": 1e12},
    ).x


_FILTERS = threading.Lock()  # Without it, one thread would restore what another's betacal had set.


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

    def _reduced(self, inputs: Floats, outcomes: Integers, weights: Floats) -> TwoClassRows:
        def read(rows: slice) -> TwoClassRows:
            p = inputs[rows].clip(EPSILON, 1 - EPSILON)
            return np.log(p / (1 - p)), outcomes[rows], weights[rows]

        log_odds, labels, totals = bin_blocks(read, len(inputs))
        return expit(log_odds), labels, totals

    def _fit_binary(self, inputs: Floats, outcomes: Floats, weights: Floats) -> BinaryMap:
        with _FILTERS, warnings.catch_warnings():  # betacal would silence every warning for good
            warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning)
            fitted = betacal.BetaCalibration().fit(inputs, outcomes, weights).calibrator_
        a, b, _ = fitted.map_
        if min(a, b) < 0:  # betacal drops one negative coefficient, but not a second
            return Steps.constant(float(np.average(outcomes, weights=weights)))
        return BetaMap(float(a), float(b), fitted.lr_.intercept_.item())
