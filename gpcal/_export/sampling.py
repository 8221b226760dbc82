"""A calibrator of two classes, sampled wherever it changes, and the CSV table of those samples."""

import csv
import math
from io import StringIO
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gpcal._data.scores import check_scores
from gpcal._export.tracing import feature_inputs
from gpcal._fits.fit import Fit
from gpcal._numerics.polylines import simplify
from gpcal._utils.files import inert
from gpcal._utils.types import Floats, RowIndex
from gpcal.gp.features.effects import FeatureEffects

STEP, TOLERANCE = 2e-5, 5e-5  # in probability: between samples, and off the segments that remain
ODDS_TOLERANCE, ODDS_REACH = 0.004, 21.0  # the same in log-odds, for probabilities from 1e-9
LARGEST = 1e300  # A logit beyond this counts as infinite.
LEAST_LOG_ODDS, MOST_LOG_ODDS = 1e-6, 100.0
AROUND_EVEN_ODDS = (-1e-300, 0.0, 1e-300, np.nextafter(0.5, 0), 0.5, np.nextafter(0.5, 1))


class Samples(NamedTuple):
    scores: Floats  # the second class's probability or log-odds, ascending
    log_odds: Floats  # after the common calibration
    sensitivity: Floats  # how much of the tolerance a unit of those takes, at the worst level

    def take(self, kept: RowIndex) -> "Samples":
        return Samples(*(column[kept] for column in self))

    def simplified(self, share: float = 1.0) -> "Samples":
        """Keep the samples that interpolating the log-odds needs, within a `share` of the
        tolerance.
        """
        return self.take(simplify(self.scores, self.log_odds, share * TOLERANCE / self.sensitivity))

    def thinned(self) -> "Samples":
        """Keep fewer samples that still suit every level: those of a finer polyline, and every
        20th.
        """
        is_kept = np.isin(self.scores, self.simplified(0.2).scores)
        is_kept[::20] = True
        is_kept |= np.isin(self.scores, AROUND_EVEN_ODDS)
        return self.take(is_kept)

    def polyline(
        self, slope: float, offset: float, threshold: float | None
    ) -> tuple[Floats, Floats]:
        """Return scores and probabilities between which to interpolate.

        They lie on the same side of 1/2 as the scores do of any `threshold`.
        """
        log_odds, sides = slope * self.log_odds + offset, np.zeros(len(self.scores))
        if threshold is not None:
            sides = np.sign(self.scores - threshold)
            log_odds = sides * np.maximum(sides * log_odds, LEAST_LOG_ODDS)
        p = expit(log_odds).round(14)
        of_odds = ODDS_TOLERANCE * np.maximum(p * (1 - p), np.exp(-ODDS_REACH))
        tolerance = np.minimum(of_odds, TOLERANCE)
        parts = np.split(np.arange(len(p)), 1 + np.flatnonzero(np.diff(sides)))
        kept_of_each = (i[simplify(self.scores[i], p[i], tolerance[i])] for i in parts)
        kept = np.unique(np.concatenate(list(kept_of_each)))
        return self.scores[kept], p[kept]


def sample(fit: Fit) -> Samples:
    """Halve each gap until the probability hardly changes over it, or no float lies in it."""
    if not fit.is_binary:
        raise ValueError("SQL and CSV need a calibrator of two classes. Export to .onnx or .py.")
    if not fit.reads_one_score:
        raise ValueError(
            "This fit reads both raw logits, so it is no function of one score. Export to .onnx "
            "or .py, or fit on the difference of the logits."
        )
    scores, reach = _first_scores(fit), _reach(fit)
    log_odds = _log_odds(fit, scores)
    while True:
        changes = np.abs(np.diff(log_odds)) * _sensitivity(log_odds[:-1], log_odds[1:], *reach)
        gaps = np.flatnonzero(changes > STEP)
        middles = scores[gaps] / 2 + scores[gaps + 1] / 2
        is_new = (scores[gaps] < middles) & (middles < scores[gaps + 1])
        if not is_new.any():
            return Samples(scores, log_odds, _sensitivity(log_odds, log_odds, *reach))
        places, middles = gaps[is_new] + 1, middles[is_new]
        log_odds = np.insert(log_odds, places, _log_odds(fit, middles))
        scores = np.insert(scores, places, middles)


def common_offset(fit: Fit) -> float:
    """Return what the stages add to the log-odds of a row whose levels are all new."""
    return fit.without_features().map.line()[1]


def threshold(fit: Fit) -> float | None:
    """Return the score at which both classes are equally probable, if the map keeps their order."""
    if not fit.map.keeps_order:
        return None
    return 0.0 if fit.form.logits else 0.5


def _first_scores(fit: Fit) -> Floats:
    near, far = np.sinh(np.linspace(-5, 5, 2**14 + 1)), np.geomspace(1e-300, LARGEST, 2**13)
    if fit.form.logits:
        usual = near * min(fit.form.bounds.unit, LARGEST / 100)
        return np.unique([*usual, *AROUND_EVEN_ODDS[:3], *far, *-far, -2 * LARGEST, 2 * LARGEST])
    usual = np.append(expit(near), np.linspace(0, 1, 2**13 + 1))
    return np.unique([*usual, *AROUND_EVEN_ODDS[3:], *far[far < 1], 5e-324])


def _log_odds(fit: Fit, scores: Floats) -> Floats:
    scores = np.where(np.abs(scores) > LARGEST, np.copysign(np.inf, scores), scores)
    checked = check_scores(scores, logits=fit.form.logits, trusted=True)
    p = fit.probabilities_at_own_shares(checked.with_bounds(fit.form.bounds))
    with np.errstate(divide="ignore"):
        return np.diff(np.log(p))[:, 0].clip(-MOST_LOG_ODDS, MOST_LOG_ODDS).round(9)


def _reach(fit: Fit) -> tuple[Floats, Floats]:
    """Return the least and the greatest slope, and likewise offset, of any levels."""
    effects, offset = feature_effects(fit), common_offset(fit)
    if effects is None:
        return np.ones(2), np.full(2, offset)
    slopes = 1 + np.sum([(a.min(), a.max()) for a in effects.slopes.values()], axis=0)
    slopes = np.maximum(slopes, effects.least_slope)
    turns = np.sort((1 - slopes) * np.diff(effects.model.centre))
    ranges = [(b[:, 1].min(), b[:, 1].max()) for b in effects.offsets.values()]
    return slopes, offset + turns + np.sum(ranges, axis=0)


def feature_effects(fit: Fit) -> FeatureEffects | None:
    stages = fit.map.stages
    return next((stage for stage in stages if isinstance(stage, FeatureEffects)), None)


def _sensitivity(first: Floats, second: Floats, slopes: Floats, offsets: Floats) -> Floats:
    ends = np.multiply.outer(slopes, [first, second]).reshape(4, -1)
    nearest = np.clip(0, ends.min(axis=0) + offsets[0], ends.max(axis=0) + offsets[1])
    allowed = ODDS_TOLERANCE + np.maximum(np.abs(nearest) - ODDS_REACH, 0) / 2
    return slopes[1] * np.maximum(expit(nearest) * expit(-nearest), TOLERANCE / allowed)


MOST_TABLES = 2000


def to_csv(fit: Fit) -> str:
    """Return rows of score and probability: with subgroups, for every combination of levels."""
    columns, numeric = feature_inputs(fit)
    if numeric:
        raise ValueError(
            f"A CSV file has a table for each level, and {numeric[0].name!r} holds numbers. Export "
            "to .sql, .onnx or .py."
        )
    levels = [[*column.descriptions()[:-1], ""] for column in columns]  # Empty means any other.
    if (n_tables := math.prod(map(len, levels))) > MOST_TABLES:
        raise ValueError(
            f"The subgroups' levels combine in {n_tables:,} ways, and a CSV file holds at most "
            f"{MOST_TABLES:,} tables. Export to .sql, .onnx or .py."
        )
    samples = sample(fit).thinned() if columns else sample(fit)
    calibration_map, even_odds = fit.map, threshold(fit)
    writer = csv.writer(text := StringIO())
    writer.writerow([*(inert(column.name) for column in columns), "score", "probability"])
    for codes in product(*(range(len(known)) for known in levels)):
        cells = [inert(known[code]) for known, code in zip(levels, codes, strict=True)]
        slope, offset = calibration_map.line(codes)
        points = np.column_stack(samples.polyline(slope, offset, even_odds))
        points[:, 0] *= 100 if fit.form.file_scale == "percentages" else 1
        writer.writerows(cells + point for point in points.tolist())
    return text.getvalue()
