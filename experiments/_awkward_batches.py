"""Streams of awkward batches for the monitor: sorted, copied, weighted, grouped or tied."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from experiments._run import Run
from gpcal import CalibrationMonitor, GPCalibration

Floats = NDArray[np.float64]
Rng = np.random.Generator
Batch = dict[str, Any]  # the arguments of `CalibrationMonitor.update`

N_FITTED, N_ROWS = 2000, 500
N_QUIET, N_BEFORE, N_AFTER = 20, 10, 10  # batches
THREE_TIMES = np.arange(N_ROWS) // 3


def figures(run: Run) -> Iterator[str]:
    for kind in KINDS:
        quiet = list(
            run.jobs.map(first_alarm, [(kind, seed, 0.0) for seed in run.settings.seeds(200)])
        )
        shifted = list(
            run.jobs.map(first_alarm, [(kind, seed, 1.0) for seed in run.settings.seeds(50)])
        )
        delays = [batch - N_BEFORE for batch in shifted if batch > N_BEFORE]
        yield (
            f"{kind}: {np.isfinite(quiet).sum()} of {len(quiet)} false alarms; a shift of 1 is "
            f"found in a median of {np.median(delays or np.nan) * N_ROWS:.0f} rows"
        )


def first_alarm(kind: str, seed: int, shift: float) -> float:
    """Return after how many batches the alarm came, with the fraction of the last, or infinity."""
    rng, make = np.random.default_rng([seed, bool(shift)]), KINDS[kind]
    first = BASES.get(kind, _plain)(rng, 0.0, N_FITTED)
    with warnings.catch_warnings(action="ignore"):
        monitor = CalibrationMonitor(GPCalibration(logits=True, classes=[0, 1]).fit(**first))
    for number in range(N_BEFORE + N_AFTER if shift else N_QUIET):
        n_before = monitor.n_rows_
        if alarm := monitor.update(**make(rng, shift * (number >= N_BEFORE))).alarm_:
            return number + (alarm - n_before) / (monitor.n_rows_ - n_before)
    return np.inf


def _labelled(rng: Rng, log_odds: Floats, shift: float | Floats) -> Batch:
    return {"X": log_odds, "y": 1 * (rng.random(len(log_odds)) < expit(log_odds + shift))}


def _taken(batch: Batch, rows: NDArray[Any]) -> Batch:
    return {name: column[rows] for name, column in batch.items()}


def _plain(rng: Rng, shift: float | Floats, n_rows: int = N_ROWS) -> Batch:
    return _labelled(rng, rng.normal(-1, 1.5, n_rows), shift)


def _tied(rng: Rng, shift: float, n_rows: int = N_ROWS) -> Batch:
    return _labelled(rng, np.rint(rng.normal(-1, 1.5, n_rows)), shift)


def _rare(rng: Rng, shift: float, n_rows: int = N_ROWS) -> Batch:
    return _labelled(rng, np.rint(rng.normal(-4.5, 1, n_rows)), shift)


def _with_features(rng: Rng, shift: float, n_rows: int = N_ROWS) -> Batch:
    features = {"age": rng.uniform(20, 90, n_rows), "site": rng.choice([*"abcde"], n_rows)}
    effects = (features["age"] - 55) / 40 + (features["site"] == "a") / 2
    return _plain(rng, shift + effects, n_rows) | {"features": features}


def _sorted_by_label(rng: Rng, shift: float) -> Batch:
    return _taken(batch := _plain(rng, shift), np.argsort(-batch["y"]))


def _with_one_large_weight(rng: Rng, shift: float) -> Batch:
    return _plain(rng, shift) | {"sample_weight": np.append(1000.0, np.ones(N_ROWS - 1))}


def _with_undersampled_non_events(rng: Rng, shift: float) -> Batch:
    batch = _plain(rng, shift, 2 * N_ROWS)
    batch = _taken(batch, np.flatnonzero(batch["y"] | (rng.random(2 * N_ROWS) < 0.2)))
    return batch | {"sample_weight": np.where(batch["y"], 1.0, 5.0)}


def _as_counts(rng: Rng, shift: float) -> Batch:
    lines, counts = np.unique(
        np.transpose([*_tied(rng, shift).values()]), axis=0, return_counts=True
    )
    return {"X": lines[:, 0], "y": lines[:, 1].astype(int), "sample_weight": counts}


def _in_days(rng: Rng, shift: float) -> Batch:
    """Each of ten days has luck of its own, with a deviation of 0.5 in the log-odds."""
    days = np.sort(rng.integers(10, size=N_ROWS))
    return _plain(rng, shift + rng.normal(0, 0.5, 10)[days]) | {"groups": days}


def _as_visits(rng: Rng, shift: float) -> Batch:
    """A patient's visits have the same outcome, and nearly the same score."""
    patients = rng.integers(N_ROWS // 5, size=N_ROWS)
    batch = _taken(_plain(rng, shift), patients)
    return batch | {"X": batch["X"] + rng.normal(0, 0.05, N_ROWS), "groups": patients}


KINDS: dict[str, Callable[[Rng, float], Batch]] = {
    "plain rows": _plain,
    "sorted by label": _sorted_by_label,
    "each row three times": lambda rng, shift: _taken(_plain(rng, shift), THREE_TIMES),
    "tied scores": _tied,
    "tied scores, three times": lambda rng, shift: _taken(_tied(rng, shift), THREE_TIMES),
    "tied scores of a rare event": _rare,
    "a table of counts": _as_counts,
    "one weight of 1,000": _with_one_large_weight,
    "log-normal weights": lambda rng, shift: (
        _plain(rng, shift) | {"sample_weight": rng.lognormal(size=N_ROWS)}
    ),
    "undersampled non-events": _with_undersampled_non_events,
    "days as groups": _in_days,
    "visits as groups": _as_visits,
    "features": _with_features,
}
# What the calibrator is fitted on, unless that is plain rows.
BASES: dict[str, Callable[[Rng, float, int], Batch]] = {
    "tied scores of a rare event": _rare,
    "days as groups": lambda rng, _, n_rows: _plain(rng, rng.normal(0, 0.5, n_rows), n_rows),
    "features": _with_features,
}
