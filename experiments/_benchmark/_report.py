"""The tables and plots. Every ratio is a peer's figure over gpcal's on the same rows."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from experiments._benchmark._contenders import OURS
from experiments._tables import Table, column_title, to_text
from gpcal.plots import compare_curves

QUALITY, COST = ["log_loss", "brier", "ece"], ["fit_time", "predict_time", "memory"]
CASE = ["series", "file", "rows", "classes", "seed"]


def paired(results: pd.DataFrame) -> pd.DataFrame:
    """Per peer, file and size: the ratios of the means over the splits that both finished."""
    done = results[results["reason"] == ""].copy()
    done["memory"] = done["memory"].clip(lower=1)  # less than a megabyte is noise
    both = done.merge(done[done["method"] == OURS], on=CASE, suffixes=("", "_ours"))
    means = both.groupby(["method", *CASE[:4]], sort=False).mean(numeric_only=True)
    return pd.DataFrame({name: means[name] / means[f"{name}_ours"] for name in QUALITY + COST})


def tables(results: pd.DataFrame) -> Iterator[Table]:
    ratios = paired(results).drop(index=OURS, level="method", errors="ignore").reset_index()
    real = ratios[ratios["series"] == "real"]
    for size, rows in real.groupby("rows"):
        groups = rows.groupby("method", sort=False)
        cells = to_text(_means(rows)[QUALITY], 3).join(_brief(_means(rows)[COST]))
        cells.insert(1, "Median log-loss", groups["log_loss"].median().map("{:.3f}".format))
        cells["gpcal wins"] = groups["log_loss"].agg(lambda r: f"{(r > 1).sum()} of {len(r)}")
        cells["gpcal's worst loss"] = groups["log_loss"].min().map(_loss)
        title = f"Peer / gpcal on real scores, {size:,} rows (below 1, the peer is better)"
        yield Table(title, cells.rename(columns=lambda name: column_title(name).partition(" (")[0]))

    simulated = results[results["series"] != "real"].assign(shape=_shape)
    shapes = simulated.sort_values(["classes", "rows"])["shape"].unique()
    for metric in COST:
        values = simulated.pivot_table(metric, "method", "shape", "min", sort=False).reindex(
            columns=shapes
        )
        if OURS in values.index:
            relative = values.clip(lower=metric == "memory") / values.loc[OURS].clip(
                lower=metric == "memory"
            )
            relative.loc[OURS] = values.loc[OURS]
            title = f"{column_title(metric)} of gpcal, and each peer's as a multiple"
            yield Table(title, _brief(relative))

    by_file = real.pivot_table("log_loss", ["file", "rows"], "method", sort=False)
    by_file.index = pd.Index([f"{file}, {size:,}" for file, size in by_file.index])
    yield Table("Log-loss, peer / gpcal, by file and calibration rows", to_text(by_file, 3))
    missing = results[results["reason"] != ""].assign(shape=_shape)
    if len(missing):
        cases = missing.groupby(["method", "reason"])["shape"].agg(lambda s: ", ".join(s.unique()))
        yield Table("No result", cases.reset_index("reason"))


def draw_quality(results: pd.DataFrame) -> Figure:
    real = paired(results).reset_index().query("series == 'real'")
    sizes = real["rows"].unique()
    figure = Figure((3 + 4 * len(sizes), 4.2), layout="constrained")
    styles = dict(
        zip(real["method"].unique(), zip(cycle(TABLEAU_COLORS), cycle("os^vDPX*<")), strict=False)
    )
    for ax, size in zip(figure.subplots(1, len(sizes), squeeze=False)[0], sizes, strict=True):
        for method, row in _means(real[real["rows"] == size]).iterrows():
            colour, marker = styles[method]
            ax.plot(
                row["fit_time"], row["log_loss"], marker, color=colour, markersize=9, label=method
            )
        ax.set(xscale="log", xlabel="Fit time / gpcal's", ylabel="Held-out log-loss / gpcal's")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_minor_formatter("")
        ax.set_title(f"{size:,} calibration rows", fontsize="medium")
        ax.spines[["top", "right"]].set_visible(False)
    handles = {line.get_label(): line for ax in figure.axes for line in ax.lines}
    figure.legend(handles=list(handles.values()), loc="outside right center", frameon=False)
    return figure


def draw_scaling(results: pd.DataFrame) -> Figure:
    figure = Figure((15, 7.5), layout="constrained")
    for panels, series in zip(figure.subplots(2, 3), ("rows", "classes"), strict=True):
        rows = results[results["series"] == series].set_index(series)
        for ax, metric in zip(panels, COST, strict=True):
            values = rows[metric].clip(lower=1 if metric == "memory" else 0)
            curves = {
                method: pd.DataFrame({"mean": values[rows["method"] == method]})
                for method in results["method"].unique()
            }
            label = "Rows of 10 classes" if series == "rows" else "Classes, on 1,000 rows"
            title, legend = column_title(metric), ax is figure.axes[2]
            compare_curves(curves, ax=ax, xlabel=label, ylabel=title, legend=legend)
            ax.set(xscale="log", yscale="log")
    return figure


def _means(rows: pd.DataFrame) -> pd.DataFrame:
    """Geometric means over files. Quality is clipped to [0.5, 2], so that no one file decides."""
    values = rows[QUALITY].clip(0.5, 2).join(rows[COST])
    return np.exp(np.log(values).groupby(rows["method"], sort=False).mean())


def _brief(values: pd.DataFrame) -> pd.DataFrame:
    return values.map(lambda v: "-" if np.isnan(v) else f"{v:,.0f}" if v >= 10 else f"{v:.2g}")


def _loss(ratio: float) -> str:
    return f"{1 / ratio - 1:.1%}" if ratio < 1 else "none"


def _shape(rows: pd.DataFrame) -> pd.Series:
    return pd.Series(
        [f"{n:,} x {k:,}" for n, k in rows[["rows", "classes"]].to_numpy()], rows.index, object
    )
