"""A Mondrian forest queries labels from the KITTI stream, with and without calibration."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from classifiers import MondrianForest
from experiments._datasets import Part
from experiments._datasets._features import load_kitti
from experiments._run import Rows, Run
from experiments._tables import Table, column_title, read_published, to_text
from gpcal import active, plots

SWITCHING = active.WhenMiscalibrated()
TEST_EVERY = 4  # batches; scoring the test rows is most of the cost, and steers nothing
STRATEGIES: dict[str, dict[str, Any]] = {
    "uncalibrated": {},
    "random queries": {"query": "random"},  # as many as the uncalibrated run queried
    "temperature": {"calibrator": "temperature", "calibrate_on": "queried"},
    "gp": {"calibrator": "gp", "calibrate_on": "queried"},
    "gp, switching": {"calibrator": "gp", "calibrate_on": "queried", "calibrate_when": SWITCHING},
    "gp, informative rows": {"calibrator": "gp", "calibrate_on": "informative"},
    "gp, random rows": {"calibrator": "gp", "calibrate_on": "random"},
    "gp, switching, random rows": {
        "calibrator": "gp",
        "calibrate_on": "random",
        "calibrate_when": SWITCHING,
    },
}
SHOWN = ("error", "ece", "overconfidence", "underconfidence", "confidence_ratio", "log_loss")


def main(run: Run) -> None:
    train, test = load_kitti(run.data_dir)
    if run.quick:
        train, test = train.sample(2000), test.sample(500)
    run.settings["strategies"] = STRATEGIES
    history = run.each(
        _repeat, [(train, test, STRATEGIES, i) for i in range(1 if run.quick else 10)]
    )
    final = (
        history.groupby(["strategy", "repetition"], sort=False)
        .tail(1)
        .groupby("strategy", sort=False)
    )
    published = read_published("active_learning", "kitti")
    cells = [
        to_text(final[names].mean(), digits, final[names].std(), [published])
        for names, digits in ((["n_labels", "n_calibration"], 0), (list(SHOWN), 3))
    ]
    table = pd.concat(cells, axis=1).rename(columns=column_title)
    run.write_results(history, [Table("Final values (published in brackets)", table)])
    run.write_figure("curves.png", _draw(history))


def _repeat(train: Part, test: Part, strategies: dict[str, Any], repetition: int) -> Rows:
    """Every strategy on the same shuffle of the stream."""
    rows: Rows = []
    for name, options in strategies.items():
        budget = {"budget": rows[-1]["n_labels"]} if name == "random queries" else {}
        forest = MondrianForest(n_jobs=1, random_state=repetition)
        result = active.simulate(
            forest,
            train.X,
            train.y,
            test.X,
            test.y,
            classes=range(8),
            test_every=TEST_EVERY,
            random_state=repetition,
            **budget,
            **options,
        )
        rows += result.history.assign(strategy=name, repetition=repetition).to_dict("records")
    return rows


def _draw(history: pd.DataFrame) -> Figure:
    figure = Figure((14, 7.5), layout="constrained")
    for place, metric in enumerate(SHOWN, 1):
        curves = {
            name: _band(rows, metric) for name, rows in history.groupby("strategy", sort=False)
        }
        ax = figure.add_subplot(2, 3, place)
        plots.compare_curves(
            curves, ax=ax, xlabel="Labels used", ylabel=column_title(metric), legend=place == 3
        )
    return figure


def _band(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The mean and deviation over repetitions, as far as all of them reach."""
    runs = [run for _, run in rows.groupby("repetition")]
    grid = np.linspace(rows["n_labels"].min(), min(run["n_labels"].max() for run in runs), 60)
    values = pd.DataFrame(
        [np.interp(grid, run["n_labels"], run[metric]) for run in runs], columns=grid
    )
    return values.agg(["mean", "std"]).T
