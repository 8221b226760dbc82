"""The page of `gpcal evaluate --report`: what TRIPOD+AI asks of a risk model's validation."""

import os
from argparse import Namespace
from math import isnan
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from gpcal import plots
from gpcal._cli import _html, _subgroups
from gpcal._cli._tables import RISK_METRICS, figure, interval_cells
from gpcal._data.levels import Levels
from gpcal._io.labelled import LabelledScores
from gpcal._io.table import quote
from gpcal._utils.types import Json
from gpcal.metrics._predictions import Predictions
from gpcal.metrics._resampling import Interval
from gpcal.metrics._risks import risks_of
from gpcal.metrics._sites import SCALES, Pooled, at_site, pooled

MOST_SITES = 100
SHOWN = (
    *("observed_over_expected", "calibration_intercept", "calibration_slope"),
    *("ici", "e50", "e90", "roc_auc", "brier_of_event", "log_loss"),
)
ON_MEASURES = (
    "For a calibrated model, observed / expected and the slope are 1, and the intercept is 0. The "
    "integrated calibration index is the mean distance of the risks from the smooth curve, and E50 "
    "and E90 are that distance's median and 90th percentile. The Brier score is the mean of "
    "(risk − outcome)². The intervals come from a bootstrap of the rows, or of their groups."
)
ON_CURVE = (
    "The observed rate against the predicted risk: a logistic regression on a restricted cubic "
    "spline of the log-odds, with four knots, no penalty and a pointwise band."
)
ON_BENEFIT = "The net benefit of acting from each threshold on, beside acting on all and on none."
ON_POOLING = (
    "The pooled value is a random-effects mean (DerSimonian and Laird, with the interval of "
    "Hartung and Knapp) of the logarithm of observed / expected, of the slope and of the logit of "
    "the AUC. The last row is the range to expect at a new site. A level without an interval has "
    "too few events or too short a follow-up, and is left out of both."
)
ON_CENSORING = (
    "Rows whose outcome is known are weighted by the inverse of their chance of being followed. A "
    "competing event counts as an outcome without the event."
)


class Sites(NamedTuple):
    """The levels of one column of --by."""

    column: str
    n_rows: dict[str, int]  # by level, as are the `measures`
    measures: dict[str, dict[str, Interval]]
    pooled: dict[str, Pooled]  # by metric

    def as_json(self) -> Json:
        levels = [
            {"level": level, "n_rows": self.n_rows[level]} | _as_json(intervals)
            for level, intervals in self.measures.items()
        ]
        means = _as_json({name: found.mean for name, found in self.pooled.items()})
        ranges = _as_json({name: found.new_site for name, found in self.pooled.items()})
        return {"column": self.column, "levels": levels, "pooled": means, "new_site": ranges}

    def cells(self) -> list[list[str]]:
        titles = {metric.name: metric.title for metric in RISK_METRICS}
        rows = [["Level", "Rows", *map(titles.__getitem__, SCALES)]]
        for level, intervals in self.measures.items():
            counted = level or "(missing)", f"{self.n_rows[level]:,}"
            rows.append([*counted, *map(_cell, intervals.values())])
        rows.append(["Pooled", "", *(_cell(found.mean) for found in self.pooled.values())])
        rows.append(["A new site", "", *(_ends(found.new_site) for found in self.pooled.values())])
        return rows


def by_site(data: LabelledScores, predictions: Predictions, options: Namespace) -> list[Sites]:
    found = []
    for name, cells in (data.subgroups or {}).items():
        column = Levels(name, []).extended(cells.to_numpy())
        if len(column.levels) > MOST_SITES:
            raise ValueError(
                f"{quote(name)} has {len(column.levels):,} levels, and a report takes at most "
                f"{MOST_SITES}. Merge the small ones, or leave out --report."
            )
        codes = column.codes(cells.to_numpy())
        rows = {[*column.levels, ""][code]: codes == code for code in np.unique(codes)}
        measures = {
            level: at_site(predictions, rows[level], options.level, options.seed)
            for level in sorted(rows)
        }
        means = {
            m: pooled(m, [site[m] for site in measures.values()], options.level) for m in SCALES
        }
        found.append(
            Sites(name, {level: data.count(x) for level, x in rows.items()}, measures, means)
        )
    return found


def write_report(
    data: LabelledScores,
    predictions: Predictions,
    intervals: dict[str, Interval],
    findings: list[str],
    sites: list[Sites],
    options: Namespace,
) -> None:
    """The first of the `findings` is the verdict."""
    n_events = data.count(data.indices == 1)
    counts = f"There are {data.n_rows:,} rows, of which {n_events:,} had the event."
    table = _html.table(interval_cells({name: intervals[name] for name in SHOWN}, options.level))
    parts = [f'<div class="answer">{_html.paragraphs(findings[0], counts)}</div>']
    if risks_of(predictions).has_both_classes():
        curve, benefit = (Figure(size, layout="constrained") for size in [(4.6, 5.4), (5.5, 4.6)])
        rows = predictions.labels, predictions
        plots.SmoothCurveDisplay.from_predictions(*rows, level=options.level).plot(curve.subplots())
        plots.DecisionCurveDisplay.from_predictions(*rows).plot(benefit.subplots())
        parts += [_html.image(curve, ON_CURVE), _html.image(benefit, ON_BENEFIT)]
    parts.insert(2, _html.section("Measures", table, _html.paragraphs(ON_MEASURES, *findings[1:])))
    for column in sites:
        title = f"By {column.column}, with {100 * options.level:g}% intervals"
        parts.append(
            _html.section(title, _html.table(column.cells()), _html.paragraphs(ON_POOLING))
        )
    if data.subgroups or data.features:
        levels = _subgroups.by_subgroup(data)
        table, text = _html.table(_subgroups.to_cells(levels)), _subgroups.conclusion(levels)
        parts.append(_html.section("Tests of each level", table, _html.paragraphs(text)))
    notes = [*_html.sentences(data.notes), *[ON_CENSORING] * (data.censored is not None)]
    parts.append(_html.section("How the rows were read", _html.paragraphs(*notes)))
    name = "standard input" if options.file == "-" else os.path.basename(options.file)
    _html.write_page(options.report, f"Validation of {name}", "\n".join(parts))


def _as_json(intervals: dict[str, Interval]) -> Json:
    return {name: interval._asdict() for name, interval in intervals.items()}


def _ends(interval: Interval) -> str:
    return "-" if isnan(interval.low) else " to ".join(figure(end, ".2f") for end in interval[1:])


def _cell(interval: Interval) -> str:
    return figure(interval.estimate, ".2f") + f" ({_ends(interval)})" * (not isnan(interval.low))
