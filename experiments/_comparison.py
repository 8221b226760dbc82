"""Every method on one classifier's scores, and the tables of many such comparisons."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd

import gpcal
from experiments._provenance import estimator_key
from experiments._run import Run
from experiments._scores import ScoreFile
from experiments._tables import Table, average_ranks, by_method, column_title, to_text
from experiments._types import Floats, Integers
from gpcal.metrics import METRICS

# The papers judge the top label, whatever the number of classes.
TOP_LABEL_ERRORS = {
    name: replace(METRICS[name], function=partial(METRICS[name].function, target="top_label"))
    for name in ("ece", "mce")
}
PROPER_SCORES = ("log_loss", "brier")
FLOOR_DRAWS = 10
FLOOR_NOTE = (
    "The floor is the ECE when the labels are drawn from the method's own probabilities. It is "
    "noise alone, and differs between methods, so rank them by log-loss."
)
UNCONVERGED_NOTE = "† marks a fit that did not converge."


def noise_floor(error: Callable[..., float], labels: Integers, probabilities: Floats) -> float:
    """The mean of a top-label calibration error, were these probabilities the true ones."""
    top, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    rng, n_classes = np.random.default_rng(0), probabilities.shape[1]
    are_wrong = rng.random((FLOOR_DRAWS, len(top))) >= confidence
    # Any wrong class serves, but always the next one would look like labels that count from 1.
    drawn = (top + are_wrong * rng.integers(1, n_classes, are_wrong.shape)) % n_classes
    return float(np.mean([error(own, probabilities) for own in drawn]))


def with_floor(name: str, error: Callable[..., float]) -> dict[str, Callable[..., float]]:
    return {name: error, f"{name}_floor": partial(noise_floor, error)}


def accuracy(labels: Integers, probabilities: Floats) -> float:
    return 1 - gpcal.metrics.error_rate(labels, probabilities)


MEASURES = TOP_LABEL_ERRORS | with_floor("ece", TOP_LABEL_ERRORS["ece"]) | {"accuracy": accuracy}


def compare(
    run: Run, name: str, data: ScoreFile, measures: dict[str, Any], **protocol: Any
) -> pd.DataFrame:
    """The per-split table of every method, with `name` as its first column."""
    run.announce(f"Calibrating {name}")
    methods = run.calibrators(data.n_classes)
    # gpcal's cache knows our own methods' code. That of the others chooses the folder.
    foreign = [
        estimator_key(m) for m in methods.values() if not type(m).__module__.startswith("gpcal.")
    ]
    comparison = gpcal.cross_validate(
        data.scores,
        data.labels,
        methods,
        logits=data.logits,
        measures=MEASURES | measures,
        n_jobs=run.n_jobs,
        scheduler=run.scheduler,
        cache=run.cache / joblib.hash(foreign),
        random_state=run.seed,
        **protocol,
    )
    table = comparison.table
    table.insert(0, "classifier", name)
    table["converged"] = ~table["warning"].str.contains("converge")
    for reason, rows in table[table["failed"]].groupby("reason"):
        run.not_run[f"{name} with {', '.join(rows['method'].unique())}"] = str(reason)
    for method, rows in table[~table["converged"]].groupby("method"):
        run.unconverged.append(
            f"{method} on {name}, in {len(rows)} of {table['split'].nunique()} splits"
        )
    sizes = {"n_calibration": int(table["calibration_size"].max()), "n_test": comparison.n_test}
    run.settings.setdefault(name, {}).update(sizes)
    return table


def metric_table(
    splits: pd.DataFrame,
    metric: str,
    title: str = "",
    published: Sequence[pd.DataFrame] = (),
    factor: float = 1,
    digits: int = 4,
) -> Table:
    """A row for each classifier and a column for each method. Only proper scores are ranked."""
    means, spread = (factor * by_method(splits, metric, name) for name in ("mean", "std"))
    floor = factor * by_method(splits, f"{metric}_floor") if f"{metric}_floor" in splits else None
    cells = to_text(means, digits, spread, published, floor)
    is_unconverged = by_method(splits.astype({"converged": float}), "converged") < 1
    cells = cells.mask(is_unconverged, cells + " †")
    if metric in PROPER_SCORES:
        ranks = average_ranks(means.round(digits)).to_frame("average rank").T
        cells = pd.concat([cells, to_text(ranks, 2)])
    notes = [] if floor is None else [FLOOR_NOTE]
    if is_unconverged.any(axis=None):
        notes.append(UNCONVERGED_NOTE)
    return Table(title or column_title(metric), cells, " ".join(notes))
