"""The metrics of a risk model with their intervals, for the terminal and the report alike."""

from functools import partial
from math import isnan
from typing import Any

from gpcal import metrics
from gpcal._cli._tables import figure
from gpcal.metrics import METRICS, Metric
from gpcal.metrics._condensed import quick_intervals
from gpcal.metrics._predictions import Predictions
from gpcal.metrics._resampling import Interval

MOST_RESAMPLES = 300
RISK_METRICS = (
    Metric("observed_over_expected", metrics.observed_over_expected, title="Observed / expected"),
    Metric("calibration_slope", metrics.calibration_slope, title="Calibration slope"),
    Metric("calibration_intercept", metrics.calibration_intercept, title="Calibration intercept"),
    METRICS["roc_auc"],
    *(
        Metric(
            f"{loss}_{part.__name__}",
            partial(part, loss=loss),
            title=f"{METRICS[loss].title}: {part.__name__}",
        )
        for loss in ("log_loss", "brier")
        for part in (metrics.miscalibration, metrics.discrimination, metrics.uncertainty)
    ),
)


def risk_intervals(
    predictions: Predictions, level: float, n_resamples: int, seed: int
) -> dict[str, Interval]:
    found = quick_intervals(
        predictions, RISK_METRICS, level, min(n_resamples, MOST_RESAMPLES), seed
    )
    return {metric.name: interval for metric, interval in zip(RISK_METRICS, found, strict=True)}


def certain_scores(predictions: Any) -> tuple[dict[str, float], list[str]]:
    """The counts of scores of exactly 0 or 1, and a sentence on them if there are any."""
    counts = metrics.certain_scores(predictions.labels, predictions)
    sentence = (
        f"The slope and the intercept leave out {counts.n_rows:,.10g} scores of exactly 0 or 1, "
        f"of which {counts.n_wrong:,.10g} were wrong."
    )
    return counts._asdict(), [sentence] if counts.n_rows else []


def interval_cells(intervals: dict[str, Interval], level: float) -> list[list[str]]:
    """A header, then one row per metric."""
    titles = {metric.name: metric.title for metric in (*METRICS.values(), *RISK_METRICS)}
    rows = [
        [titles[name], figure(estimate), "-" if isnan(low) else f"{figure(low)} to {figure(high)}"]
        for name, (estimate, low, high) in intervals.items()
    ]
    return [["Metric", "Value", f"{100 * level:g}% interval"], *rows]
