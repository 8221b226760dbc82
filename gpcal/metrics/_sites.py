"""A risk model's validation at each site, and a random-effects summary (Debray et al., 2017)."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from gpcal._utils.types import Flags, Floats
from gpcal.metrics._condensed import quick_intervals
from gpcal.metrics._predictions import FollowUp, Predictions
from gpcal.metrics._resampling import Interval
from gpcal.metrics._risk_models import calibration_slope, observed_over_expected, roc_auc

N_RESAMPLES = 200
UNKNOWN = Interval(np.nan, np.nan, np.nan)


class Scale(NamedTuple):
    """A metric, with the scale on which its values at the sites are about normal."""

    metric: Callable[..., float]
    forward: Callable[[Floats], Floats]
    back: Callable[[Floats], Floats]


SCALES = {
    "observed_over_expected": Scale(observed_over_expected, np.log, np.exp),
    "calibration_slope": Scale(calibration_slope, np.asarray, np.asarray),
    "roc_auc": Scale(roc_auc, logit, expit),
}


class Pooled(NamedTuple):
    mean: Interval
    new_site: Interval  # the prediction interval, which needs three sites
    n_sites: int  # that have both outcomes often enough to count


def at_site(predictions: Predictions, rows: Flags, level: float, seed: int) -> dict[str, Interval]:
    """Return each metric on these rows, whose censored ones only they stand in for."""
    weights, follow_up = predictions.row_weights[rows], predictions.follow_up
    if not weights.any():
        return dict.fromkeys(SCALES, UNKNOWN)
    site = replace(
        predictions,
        probabilities=predictions.probabilities[rows],
        labels=predictions.labels[rows],
        given=predictions.given[rows],
        groups=None if predictions.groups is None else predictions.groups[rows],
        shares=None if predictions.shares is None else predictions.shares[rows],
        follow_up=follow_up and FollowUp(follow_up.outcomes[rows], weights),
        memo={},
    ).with_row_weights(weights)
    if not np.isclose(site.weights.sum(), weights.sum()):  # Its follow-up ends before the horizon.
        return dict.fromkeys(SCALES, UNKNOWN)
    found = quick_intervals(site, [s.metric for s in SCALES.values()], level, N_RESAMPLES, seed)
    # Resampling a site without events would give its rate no doubt at all.
    found = [x if x.low < x.high else UNKNOWN._replace(estimate=x.estimate) for x in found]
    return dict(zip(SCALES, found, strict=True))


def pooled(name: str, of_sites: list[Interval], level: float) -> Pooled:
    """Each site's standard error follows from its interval, or from the end that is finite."""
    _, forward, back = SCALES[name]
    with np.errstate(divide="ignore", invalid="ignore"):
        values, *ends = forward(np.array(of_sites)).T
        margins = np.ma.masked_invalid(np.abs(ends - values)).mean(axis=0).filled(0)
    used = np.isfinite(values) & (margins > 0)
    if (n_sites := int(used.sum())) < 2:
        return Pooled(UNKNOWN, UNKNOWN, n_sites)
    tail = (1 + level) / 2
    mean, variance, between = random_effects(values[used], (margins[used] / ndtri(tail)) ** 2)
    sides = np.array([0, -1, 1])
    of_mean = mean + sides * stdtrit(n_sites - 1, tail) * np.sqrt(variance)
    of_new = mean + sides * stdtrit(n_sites - 2, tail) * np.sqrt(variance + between)
    return Pooled(Interval(*back(of_mean).tolist()), Interval(*back(of_new).tolist()), n_sites)


def random_effects(values: Floats, variances: Floats) -> tuple[float, float, float]:
    """Return the mean, its variance, and the variance between the sites.

    The last is DerSimonian and Laird's. The second is Hartung and Knapp's, unless that is smaller
    than the plain one.
    """
    weights, degrees = 1 / variances, len(values) - 1
    excess = weights @ (values - np.average(values, weights=weights)) ** 2 - degrees
    between = max(excess / (weights.sum() - weights @ weights / weights.sum()), 0)
    weights = 1 / (variances + between)
    mean = float(np.average(values, weights=weights))
    return mean, max(weights @ (values - mean) ** 2 / degrees, 1) / weights.sum(), between
