"""Does it pay to choose the calibration rows? Held-out log-loss against as many random ones."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from experiments._comparison import LOSS_AND_ECE
from experiments._jobs import Rows
from experiments._run import Run
from experiments._scores import ScoreFile, score_files
from experiments._tables import Table, to_text
from gpcal import GPCalibration, active

BUDGETS = (50, 100, 200, 500)
POOL = 5000


def main(run: Run) -> None:
    files, budgets = score_files(run), tuple(run.settings.sizes(BUDGETS))
    jobs = [
        (name, data, budgets, seed)
        for name, data in zip(files, map(ScoreFile.read, files.values()), strict=True)
        for seed in run.settings.seeds(10)
    ]
    splits = run.jobs.each(_spend, jobs)
    means = splits.groupby(["strategy", "file", "labels"])["log_loss"].mean()
    tables, overview = [], {}
    for strategy in ("in rounds", "in one round"):
        ratios = (means[strategy] / means["random"]).unstack().rename(columns=str)
        overview[f"{strategy}, mean"] = np.exp(np.log(ratios).mean())
        overview |= {f"{strategy}, {k}": ratios.agg(k) for k in ("median", "min", "max")}
        tables.append(Table(f"Log-loss / random rows, {strategy}", to_text(ratios, 3)))
    title = "Log-loss / random rows, by labels (the mean is geometric)"
    run.output.write_results(splits, [Table(title, to_text(pd.DataFrame(overview).T, 3)), *tables])


def _spend(name: str, data: ScoreFile, budgets: tuple[int, ...], seed: int) -> Rows:
    pool, test = data.split(min(POOL, len(data.labels) // 2), seed)
    most = min(max(budgets), len(pool.y))
    options: dict[str, Any] = {"logits": data.logits, "random_state": seed}
    rows = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of absent classes
        orders = {  # a smaller budget queries the first rows of a larger one
            "random": active.choose_rows(pool.X, most, strategy="random", **options),
            "in one round": active.choose_rows(pool.X, most, strategy="informative", **options),
            "in rounds": active.calibrate_actively(pool.X, pool.y.take, most, **options).rows,
        }
        for strategy, order in orders.items():
            for budget in (budget for budget in budgets if budget <= most):
                p = (
                    GPCalibration(logits=data.logits)
                    .fit(*pool.take(order[:budget]))
                    .predict_proba(test.X)
                )
                place = {"file": name, "seed": seed, "strategy": strategy, "labels": budget}
                rows.append(place | {key: f(test.y, p) for key, f in LOSS_AND_ECE.items()})
    return rows
