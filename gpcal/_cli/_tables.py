"""A comparison in words and cells, for the terminal and the report alike."""

import numpy as np
import pandas as pd

from gpcal import Comparison
from gpcal._selection.trial import TIMES
from gpcal.metrics import METRICS
from gpcal.metrics._registry import STANDARD_METRICS


def figure(value: float, style: str = ".4f") -> str:
    return "-" if np.isnan(value) else format(value, ".2g" if abs(value) > 1e9 else style)


def overview(comparison: Comparison) -> pd.DataFrame:
    """The ranking by log-loss, with the mean and deviation of every metric."""
    keys = ["calibration_size", "method"]
    table = comparison.summary().drop(columns=["mean", "std"])
    for metric in (*STANDARD_METRICS, *TIMES):
        part = comparison.summary(metric)[[*keys, "mean", "std"]]
        table = table.merge(part.rename(columns={"mean": metric, "std": f"{metric}_std"}), on=keys)
    return table


def to_cells(comparison: Comparison, metrics: list[str]) -> list[list[str]]:
    """A header, then one row per size and method."""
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
