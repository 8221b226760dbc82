"""Metrics and comparisons in words and cells, for the terminal and the report alike."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from gpcal import Comparison, metrics
from gpcal._io.names import option
from gpcal._selection.trial import TIMES
from gpcal.metrics import METRICS, Metric
from gpcal.metrics._condensed import quick_intervals
from gpcal.metrics._predictions import Predictions, check_predictions
from gpcal.metrics._registry import STANDARD_METRICS
from gpcal.metrics._resampling import Interval


def figure(value: float, style: str = ".4f") -> str:
    return "-" if np.isnan(value) else format(value, ".2g" if abs(value) > 1e9 else style)


def overview(comparison: Comparison) -> pd.DataFrame:
    """Return the ranking by log-loss, with the mean and deviation of every metric."""
    keys = ["calibration_size", "method"]
    table = comparison.summary().drop(columns=["mean", "std"])
    for metric in (*STANDARD_METRICS, *TIMES):
        part = comparison.summary(metric)[[*keys, "mean", "std"]]
        table = table.merge(part.rename(columns={"mean": metric, "std": f"{metric}_std"}), on=keys)
    return table


def to_cells(comparison: Comparison, metrics: list[str]) -> list[list[str]]:
    """Return a header, then one row per size and method."""
    table = overview(comparison)
    sized = table["calibration_size"].nunique() > 1
    rows = [["Method", *["Rows"] * sized, "Rank", "Log-loss", "Above the best (95%)"]]
    rows[0] += (TIMES.get(name) or METRICS[name].title for name in metrics)
    for row in table.to_dict("records"):
        loss, gap = figure(row["log_loss"]), figure(row["difference"], "+.4f")
        if not np.isnan(row["low"]):
            loss += f" ± {row['log_loss_std']:.4f}"
            gap += f" ({row['low']:+.4f} to {row['high']:+.4f})"
        rank = "failed" if row["n_failed"] else str(row["rank"])
        size = [f"{row['calibration_size']:,}"] * sized
        rest = (figure(row[metric]) for metric in metrics)
        rows.append([row["method"], *size, rank, loss, "" if rank == "1" else gap, *rest])
    return rows


def protocol(comparison: Comparison) -> str:
    n_splits = comparison.table["split"].nunique()
    sizes = ", ".join(f"{size:,}" for size in comparison.table["calibration_size"].unique())
    if comparison.is_forward:
        later = f"{n_splits} later periods of about {comparison.n_test:,} rows"
        return f"Means of {later}: {sizes} earlier rows calibrate."
    splits = "One split" if n_splits == 1 else f"Means of {n_splits} random splits"
    return f"{splits}: {sizes} rows calibrate and {comparison.n_test:,} others test."


def recommendation(comparison: Comparison) -> str:
    method = comparison.recommend()
    if method is None:
        return "Recommendation: leave it alone. No method clearly lowers the held-out log-loss."
    means = comparison.table.groupby(["method", "calibration_size"])[["log_loss", "ece"]].mean()
    before, after = means.loc[comparison.baseline].iloc[-1], means.loc[method].iloc[-1]
    return (
        f"Recommendation: {method}. It takes the log-loss from {before['log_loss']:.4f} to "
        f"{after['log_loss']:.4f} and the ECE from {before['ece']:.4f} to {after['ece']:.4f}."
    )


NEED_EVERY_CLASS = ("log_loss", "brier")  # With more than two classes, a confidence is too little.


def confidence_metrics() -> dict[str, Metric]:
    """Return the standard metrics, for which the predicted label is the top one however unsure it
    is.
    """
    metrics = STANDARD_METRICS.items()
    return {name: replace(m, function=partial(_of_confidence, m.function)) for name, m in metrics}


def _of_confidence(
    metric: Callable[..., float], labels: Any, probabilities: Any, sample_weight: Any = None
) -> float:
    predictions = check_predictions(labels, probabilities, sample_weight, np.arange(2))
    return metric(predictions.labels, replace(predictions, is_confidence=True))


MOST_RESAMPLES = 300
NEED_THE_EVENT = ("observed_over_expected", "calibration_intercept")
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


SMOOTH_METRICS = (
    METRICS["ici"],
    Metric("e50", partial(metrics.integrated_calibration_index, quantile=0.5), title="E50"),
    Metric("e90", partial(metrics.integrated_calibration_index, quantile=0.9), title="E90"),
)
FURTHER_TITLES = {
    "brier": "Brier score, both classes",
    "brier_of_event": "Brier score of the event",
}


def with_brier_of_event(intervals: dict[str, Interval]) -> dict[str, Interval]:
    """Add the mean of (p − y)² that journals print, which is half of the sum over two classes."""
    items = list(intervals.items())
    place = list(intervals).index("brier") + 1
    half = Interval(*(value / 2 for value in intervals["brier"]))
    return dict([*items[:place], ("brier_of_event", half), *items[place:]])


def risk_intervals(
    predictions: Predictions, has_event: bool, level: float, n_resamples: int, seed: int
) -> tuple[dict[str, Interval], list[str]]:
    """Return the intervals, and a sentence on the metrics that depend on the event."""
    found = quick_intervals(
        predictions, RISK_METRICS, level, min(n_resamples, MOST_RESAMPLES), seed
    )
    intervals = {m.name: interval for m, interval in zip(RISK_METRICS, found, strict=True)}
    subject = "Observed / expected and the intercept"
    if has_event or predictions.classes is None:
        return intervals, [f"{subject} are those of {predictions.subject}."]
    flags = " or ".join(option("--event", str(label)) for label in predictions.classes.tolist())
    unknown = dict.fromkeys(NEED_THE_EVENT, Interval(np.nan, np.nan, np.nan))
    return intervals | unknown, [f"{subject} depend on which class is the event. Add {flags}."]


def certain_scores(predictions: Predictions) -> tuple[dict[str, float], list[str]]:
    """Return the counts of scores of exactly 0 or 1, and a sentence on them if there are any."""
    counts = metrics.certain_scores(predictions.labels, predictions)
    sentence = (
        f"The slope and the intercept leave out {counts.n_rows:,.10g} scores of exactly 0 or 1, "
        f"of which {counts.n_wrong:,.10g} were wrong."
    )
    return counts._asdict(), [sentence] if counts.n_rows else []


def interval_cells(intervals: dict[str, Interval], level: float) -> list[list[str]]:
    """Return a header, then one row per metric."""
    titles = {
        metric.name: metric.title for metric in (*METRICS.values(), *RISK_METRICS, *SMOOTH_METRICS)
    }
    titles |= FURTHER_TITLES if "brier_of_event" in intervals else {}
    rows = [
        [titles[name], figure(estimate), "-" if isnan(low) else f"{figure(low)} to {figure(high)}"]
        for name, (estimate, low, high) in intervals.items()
    ]
    return [["Metric", "Value", f"{100 * level:g}% interval"], *rows]
