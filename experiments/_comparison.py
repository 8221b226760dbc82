"""Every method on one classifier's scores, and the tables of many such comparisons."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import gpcal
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
WITH_WINNERS = (*PROPER_SCORES, "ece", "paper_ece", "mce", "accuracy", "error")
N_SPLITS = 10
PAIRED = {"difference": "above_best", "low": "above_best_low", "high": "above_best_high"}
PAIRED_NOTE = (
    "Each method is compared with the best on the same splits. The interval allows for the rows "
    "that the splits share, and a difference is real if its interval lies above 0."
)
FLOOR_DRAWS = 10
FLOOR_NOTE = (
    "The floor is the ECE when the labels are drawn from the method's own probabilities. It is "
    "noise alone, and differs between methods, so rank them by log-loss."
)
UNCONVERGED_NOTE = "† marks a fit that did not converge."


def noise_floor(error: Callable[..., float], labels: Integers, probabilities: Floats) -> float:
    """The mean of a top-label calibration error, were these probabilities the true ones."""
    if probabilities.ndim == 1:  # Some peers return the positive class's alone.
        probabilities = np.column_stack([1 - probabilities, probabilities])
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


ECE_WITH_FLOOR = with_floor("ece", TOP_LABEL_ERRORS["ece"])
MEASURES = TOP_LABEL_ERRORS | ECE_WITH_FLOOR | {"accuracy": accuracy}
LOSS_AND_ECE: dict[str, Any] = {"log_loss": gpcal.metrics.METRICS["log_loss"], **ECE_WITH_FLOOR}


def compare_methods(
    run: Run, name: str, data: ScoreFile, measures: dict[str, Any] | None = None, **protocol: Any
) -> pd.DataFrame:
    """Fit and judge each of the run's methods on one classifier's scores.

    Parameters
    ----------
    run : Run
        It says which methods to compare, and where to keep finished fits.
    name : str
        The classifier's name in the tables.
    data : ScoreFile
        Its scores.
    measures : dict, optional
        Further metrics by their names.
    **protocol
        Options of `gpcal.cross_validate`. `n_splits` and `calibration_size` default to the run's.

    Returns
    -------
    DataFrame
        A row for each method and split. `above_best`, `above_best_low` and `above_best_high` are
        the method's mean paired difference in log-loss from the best, and its 95% interval.
    """
    run.output.announce(f"Calibrating {name}")
    methods = run.settings.calibrators(data.n_classes)
    if "split" not in protocol:
        protocol.setdefault("n_splits", len(run.settings.seeds(N_SPLITS)))
        protocol.setdefault("calibration_size", run.settings.calibration_size)
    comparison = gpcal.cross_validate(
        data.scores,
        data.labels,
        methods,
        logits=data.logits,
        measures=MEASURES | (measures or {}),
        n_jobs=run.jobs.n_jobs,
        scheduler=run.jobs.scheduler,
        cache=run.jobs.cache,
        random_state=run.settings.seed,
        **protocol,
    )
    keys = ["method", "calibration_size"]
    paired = comparison.summary().rename(columns=PAIRED)[[*keys, *PAIRED.values()]]
    table = comparison.table.merge(paired, how="left", on=keys)
    table.insert(0, "classifier", name)
    table["converged"] = ~table["warning"].str.contains("converge")
    for reason, rows in table[table["failed"]].groupby("reason"):
        run.output.not_run[f"{name} with {', '.join(rows['method'].unique())}"] = str(reason)
    for method, rows in table[~table["converged"]].groupby("method"):
        run.output.did_not_converge(
            f"{method} on {name}, in {len(rows)} of {table['split'].nunique()} splits"
        )
    sizes = {"n_calibration": int(table["calibration_size"].max()), "n_test": comparison.n_test}
    run.output.facts.setdefault(name, {}).update(sizes)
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
    best = means.round(digits).agg("max" if metric == "accuracy" else "min", axis=1)
    winners = means.round(digits).eq(best, axis=0) if metric in WITH_WINNERS else None
    return Table(title or column_title(metric), cells, " ".join(notes), metric, winners)


def ece_by_size(rows: pd.DataFrame, size: str, averaged: str) -> Table:
    """Return each method's ECE and its floor, for each value of the column `size`."""
    means, floors = (rows.pivot_table(x, "method", size, sort=False) for x in ECE_WITH_FLOOR)
    title = f"ECE by calibration rows (mean over {averaged})"
    return Table(title, to_text(means, floor=floors), FLOOR_NOTE)


def paired_table(splits: pd.DataFrame, title: str) -> Table:
    """Return each method's difference in log-loss from the best, with its interval."""
    differences, low, high = (by_method(splits, name) for name in PAIRED.values())
    signed = [own.map("{:+.4f}".format) for own in (differences, low, high)]
    cells = signed[0] + (" (" + signed[1] + " to " + signed[2] + ")").where(low.notna(), "")
    cells = cells.mask(is_best := differences == 0, "best").where(differences.notna(), "-")
    return Table(f"{title} above the best (95% interval)", cells, PAIRED_NOTE, "paired", is_best)
