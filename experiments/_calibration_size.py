"""How many calibration rows does each method need? ECE and log-loss against their number."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments._comparison import LOSS_AND_ECE, ece_by_size
from experiments._components import build_calibrator, for_scores, watch
from experiments._figures import column_figure, legend_above
from experiments._jobs import Rows
from experiments._output import Output
from experiments._run import Run
from experiments._scores import ScoreFile, score_files
from experiments._tables import Table, column_title, to_text
from gpcal import plots

SIZES = (30, 100, 300, 1000, 3000)
LEAST_TEST_ROWS = 1000
COMPARED = ("log_loss", "ece")


def main(run: Run) -> None:
    jobs = []
    wanted = run.settings.sizes(SIZES, n_quick=2)
    for name, path in score_files(run).items():
        data = ScoreFile.read(path)
        methods = run.settings.calibrators(data.n_classes)
        methods["gp"] = build_calibrator("gp")  # the unit
        sizes = [n for n in wanted if n + LEAST_TEST_ROWS <= len(data.labels)]
        jobs += [(name, data, methods, n, seed) for n in sizes for seed in run.settings.seeds(3)]
    if not jobs:
        raise ValueError(f"No file has {min(wanted) + LEAST_TEST_ROWS:,} rows. Pass larger ones.")
    splits = run.jobs.each(_measure, jobs)
    for (method, reason), _ in splits.groupby(["method", "reason"]):
        run.output.not_run[str(method)] = str(reason)
    for (method, size), rows in splits[~splits["converged"]].groupby(["method", "size"]):
        run.output.did_not_converge(f"{method} on {size:,} rows, in {len(rows)} fits")
    ratios = {name: relative_to_default(splits, name) for name in COMPARED}
    tables = [
        Table(
            f"{column_title(name)} / that of gp, by calibration rows ({summary})",
            to_text(own[summary], 3),
        )
        for summary in ("geometric mean", "median")
        for name, own in ratios.items()
    ]
    tables.append(ece_by_size(splits, "size", "the files"))
    run.output.write_results(splits, tables, n_shown=len(tables))
    run.output.write_figure("calibration-size", _draw(splits, run.output))


def relative_to_default(splits: pd.DataFrame, measure: str) -> dict[str, pd.DataFrame]:
    """Summaries over the files, with a row for each method and a column for each size."""
    means = splits.groupby(["method", "size", "file"], sort=False)[measure].mean().unstack(0)
    ratios = pd.DataFrame(np.log(means.div(means["gp"], axis=0))).groupby("size")
    return {
        "geometric mean": ratios.mean().apply(np.exp).T,
        "median": ratios.median().apply(np.exp).T,
    }


def _measure(name: str, data: ScoreFile, methods: dict[str, Any], size: int, seed: int) -> Rows:
    (fit, test), rows = data.split(size, seed), []
    for method, calibrator in methods.items():
        row: dict[str, Any] = {"file": name, "size": size, "seed": seed, "method": method}
        row["converged"] = True
        try:
            with warnings.catch_warnings(action="ignore"):  # of absent classes, on so few rows
                fitted = for_scores(calibrator, data.logits)
                row["converged"] = watch(fitted.fit, *fit).converged
                p = fitted.predict_proba(test.X)
            row |= {key: measure(test.y, p) for key, measure in LOSS_AND_ECE.items()}
            row["reason"] = None
        except (ImportError, ValueError) as error:
            row["reason"] = str(error)
        rows.append(row)
    return rows


def _draw(splits: pd.DataFrame, output: Output) -> Figure:
    """Geometric means, over the files that are large enough for every size."""
    largest = splits.loc[splits["size"] == splits["size"].max(), "file"]
    shown = splits[splits["file"].isin(largest)]
    figure, panels = column_figure(len(LOSS_AND_ECE), 2.0)
    panels[2].sharey(panels[1])  # the ECE and its floor
    for ax, name in zip(panels, LOSS_AND_ECE, strict=True):
        logs = np.log(shown[name].clip(lower=1e-9))
        means = logs.groupby([shown["method"], shown["size"]], sort=False).mean().unstack()
        curves = {output.name(k): own.to_frame("mean") for k, own in np.exp(means).iterrows()}
        plots.compare_curves(curves, ax=ax, ylabel=column_title(name), legend=False)
        ax.set(xscale="log", yscale="log")
    figure.supxlabel("Calibration rows", fontsize="medium")
    legend_above(figure, list(panels[0].lines), list(curves))
    return figure
