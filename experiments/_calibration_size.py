"""How many calibration rows does each method need? ECE and log-loss against their number."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments._comparison import TOP_LABEL_ERRORS
from experiments._components import build_calibrator, for_scores, watch
from experiments._run import Rows, Run
from experiments._scores import ScoreFile, score_files
from experiments._tables import Table, column_title, to_text
from gpcal import metrics

SIZES = (30, 100, 300, 1000, 3000)
LEAST_TEST_ROWS = 1000
MEASURES = {"log_loss": metrics.METRICS["log_loss"], "ece": TOP_LABEL_ERRORS["ece"]}


def main(run: Run) -> None:
    jobs = []
    wanted = run.sizes(SIZES, n_quick=2)
    for name, path in score_files(run).items():
        data = ScoreFile.read(path)
        methods = run.calibrators(data.n_classes) | {"gp": build_calibrator("gp")}  # the unit
        sizes = [n for n in wanted if n + LEAST_TEST_ROWS <= len(data.labels)]
        jobs += [(name, data, methods, n, seed) for n in sizes for seed in run.seeds(3)]
    if not jobs:
        raise ValueError(f"No file has {min(wanted) + LEAST_TEST_ROWS:,} rows. Pass larger ones.")
    splits = run.each(_measure, jobs)
    for (method, reason), _ in splits.groupby(["method", "reason"]):
        run.not_run[str(method)] = str(reason)
    for (method, size), rows in splits[~splits["converged"]].groupby(["method", "size"]):
        run.unconverged.append(f"{method} on {size:,} rows, in {len(rows)} fits")
    ratios = {name: relative_to_default(splits, name) for name in MEASURES}
    tables = [
        Table(
            f"{column_title(name)} / that of gp, by calibration rows ({summary})",
            to_text(own[summary], 3),
        )
        for summary in ("geometric mean", "median")
        for name, own in ratios.items()
    ]
    run.write_results(splits, tables, n_shown=len(tables))
    run.write_figure("calibration-size.png", _draw(splits))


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
            row |= {key: measure(test.y, p) for key, measure in MEASURES.items()} | {"reason": None}
        except (ImportError, ValueError) as error:
            row["reason"] = str(error)
        rows.append(row)
    return rows


def _draw(splits: pd.DataFrame) -> Figure:
    """Geometric means, over the files that are large enough for every size."""
    largest = splits.loc[splits["size"] == splits["size"].max(), "file"]
    shown = splits[splits["file"].isin(largest)]
    figure = Figure((11, 4.5), layout="constrained")
    for ax, name in zip(figure.subplots(1, 2), MEASURES, strict=True):
        means = np.log(shown[name]).groupby([shown["method"], shown["size"]], sort=False).mean()
        for k, (method, own) in enumerate(np.exp(means.unstack()).iterrows()):
            style = (
                {"color": "black", "lw": 2.5} if method == "gp" else {"ls": "-" if k < 6 else "--"}
            )
            ax.loglog(own.index, own, marker=".", label=method, **style)
        ax.set(xlabel="Calibration rows", ylabel=column_title(name))
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    return figure
