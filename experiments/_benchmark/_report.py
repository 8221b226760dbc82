"""The benchmark's tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from experiments._benchmark._contenders import OURS
from experiments._benchmark._ratios import COST, against_best_peer, geometric_means, paired
from experiments._comparison import ece_by_size
from experiments._datasets._public_scores import withheld
from experiments._tables import Table, column_title, to_text

TIE = 0.005  # Log-losses within this share of each other count as equal.
QUALITY_NOTE = (
    "Below 1, gpcal is better. The first four columns are of the held-out log-loss. Means over the "
    f"classifiers are geometric, and a tie is within {TIE:.1%}. The best peer is picked for each "
    "classifier and metric, with hindsight."
)


def quality_tables(results: pd.DataFrame) -> Iterator[Table]:
    """A table per size. The public files that had no part in gpcal's design also stand apart."""
    ratios = paired(results)
    ratios = pd.concat([against_best_peer(ratios), ratios], ignore_index=True)
    ratios = ratios[ratios["method"] != OURS]
    is_public = ratios["file"].isin(withheld().index)
    groups = {"public classifiers that had no part in the design": ratios[is_public]}
    groups |= {} if is_public.all() else {"classifiers in all": ratios}
    for name, group in groups.items():
        for size, rows in group.groupby("rows"):
            title = f"gpcal / peer, {size:,} calibration rows, {rows['file'].nunique()} {name}"
            yield Table(title, _quality(rows), QUALITY_NOTE)


def cost_tables(results: pd.DataFrame) -> Iterator[Table]:
    simulated = results[results["series"] != "real"].assign(shape=_shape)
    shapes = simulated.sort_values(["classes", "rows"])["shape"].unique()
    for metric in COST:
        values = simulated.pivot_table(metric, "method", "shape", "min", sort=False)
        values = values.reindex(columns=shapes)
        if OURS in values.index:
            floored = values.clip(lower=1) if metric == "memory" else values
            relative = floored.loc[OURS] / floored
            relative.loc[OURS] = values.loc[OURS]
            title = f"{column_title(metric)} of gpcal, and then gpcal / peer"
            yield Table(title, _brief(pd.DataFrame(relative)))


def file_tables(results: pd.DataFrame) -> Iterator[Table]:
    ratios = paired(results).query("method != @OURS")
    by_file = ratios.pivot_table("log_loss", ["file", "rows"], "method", sort=False)
    by_file.index = pd.Index([f"{file}, {size:,}" for file, size in by_file.index])
    yield Table("Log-loss, gpcal / peer, by file and calibration rows", to_text(by_file, 3))


def error_tables(results: pd.DataFrame) -> Iterator[Table]:
    real = results[(results["series"] == "real") & (results["reason"] == "")]
    yield ece_by_size(real, "rows", "the classifiers that each method finished")


def failure_tables(results: pd.DataFrame) -> Iterator[Table]:
    missing = results[results["reason"] != ""].assign(shape=_shape)
    if len(missing):
        cases = missing.groupby(["method", "reason"])["shape"].agg(lambda s: ", ".join(s.unique()))
        yield Table("No result", cases.reset_index("reason"))


def _quality(ratios: pd.DataFrame) -> pd.DataFrame:
    means, log_loss = geometric_means(ratios), ratios.groupby("method", sort=False)["log_loss"]
    figures = {
        "Mean": means["log_loss"],
        "Median": log_loss.median(),
        "Worst": log_loss.max(),
        "Brier score": means["brier"],
        "ECE": means["ece"],
        "ECE's floor": means["ece_floor"],
    }
    cells = to_text(pd.DataFrame(figures), 3)
    cells.insert(3, "Wins / ties / losses", log_loss.agg(_record))
    return cells


def _record(ratios: pd.Series) -> str:
    wins, losses = (ratios < 1 - TIE).sum(), (ratios > 1 + TIE).sum()
    return f"{wins} / {len(ratios) - wins - losses} / {losses}"


def _brief(values: pd.DataFrame) -> pd.DataFrame:
    return values.map(lambda v: "-" if np.isnan(v) else f"{v:,.0f}" if v >= 10 else f"{v:.2g}")


def _shape(rows: pd.DataFrame) -> pd.Series:
    return pd.Series(
        [f"{n:,} x {k:,}" for n, k in rows[["rows", "classes"]].to_numpy()], rows.index, object
    )
