"""After deployment: the monitor's false alarms and delays, and the promises of thresholds."""

import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import betaincinv, expit

from experiments import _awkward_batches
from experiments._datasets._public_tables import with_features, with_times
from experiments._run import Run
from gpcal import CalibrationMonitor, GPCalibration, choose_threshold

Floats = NDArray[np.float64]

N_WATCHED, N_QUIET, N_CHANGED = 20_000, 5000, 3000
CHANGES = {"a shift of 1": (1, 1), "a shift of 0.5": (0.5, 1), "a slope of 0.7": (0, 0.7)}
PRECISION = LEVEL = 0.9
N_CALIBRATING = 500
RULES = ("scores alone", "with features", "Clopper-Pearson", "the same without a correction")


def main(run: Run) -> None:
    run.output.write_lines("figures.txt", _figures(run))


def _figures(run: Run) -> Iterator[str]:
    seeds = run.settings.seeds(200)
    for size in (300, 1000):
        alarms = list(
            run.jobs.map(_simulated_alarm, [(size, seed, (0, 1), N_WATCHED) for seed in seeds])
        )
        yield f"simulated, fitted on {size:,} rows: {_count(alarms)} false alarms"
    for name, change in CHANGES.items():
        jobs = [(1000, seed, change, N_CHANGED) for seed in run.settings.seeds(100)]
        alarms = list(run.jobs.map(_simulated_alarm, jobs))
        delays = [(alarm or np.inf) - N_QUIET for alarm in alarms if not alarm or alarm > N_QUIET]
        yield f"{name} after {N_QUIET:,} rows: found in a median of {np.median(delays):.0f} rows"
    yield from _awkward_batches.figures(run)
    for name, table in islice(
        with_times(run.settings.data_dir).items(), 1 if run.settings.quick else None
    ):
        for size in (300, 1000):
            shuffles = (table.sample(frac=1, random_state=seed) for seed in run.settings.seeds(50))
            alarms = list(run.jobs.map(_real_alarm, ((rows, size) for rows in shuffles)))
            yield f"{name}, shuffled, fitted on {size:,} rows: {_count(alarms)} false alarms"
        yield f"{name}, in order, fitted on 1,000 rows: alarm at row {_real_alarm(table, 1000)}"
    for name, table in islice(
        with_features(run.settings.data_dir).items(), 1 if run.settings.quick else None
    ):
        results = list(run.jobs.map(_promises, [(table, seed) for seed in run.settings.seeds(100)]))
        rules = zip(RULES, np.mean(results, axis=0), strict=True)
        yield f"{name}, broken promises and accepted rows: " + "; ".join(
            f"{rule} {broken:.0%} and {share:.1%}" for rule, (broken, share) in rules
        )


def _count(alarms: list[int | None]) -> str:
    return f"{sum(map(bool, alarms))} of {len(alarms)}"


def _fitted(
    scores: Floats,
    labels: NDArray[np.bool_],
    logits: bool = False,
    features: pd.DataFrame | None = None,
) -> GPCalibration:
    with warnings.catch_warnings(action="ignore"):
        return GPCalibration(logits=logits, classes=[0, 1]).fit(
            scores, labels.astype(int), features=features
        )


def _simulated_alarm(size: int, seed: int, change: tuple[float, float], n_rows: int) -> int | None:
    """The scores are a warp of the true log-odds, which get this offset and slope after a while."""
    rng, quiet = np.random.default_rng([size, seed]), size + N_QUIET * (change != (0, 1))
    truth = 1.5 * rng.normal(size=quiet + n_rows)
    scores = 1.5 * truth + 0.5 * np.sin(truth) + 0.3
    truth[quiet:] = change[0] + change[1] * truth[quiet:]
    labels = rng.random(len(truth)) < expit(truth)
    monitor = CalibrationMonitor(_fitted(scores[:size], labels[:size], logits=True))
    time = np.arange(len(scores) - size)
    return monitor.update(scores[size:], labels[size:].astype(int), time=time).alarm_


def _real_alarm(table: pd.DataFrame, size: int) -> int | None:
    scores, labels = table["score"].to_numpy(float), table["label"].to_numpy(int)
    monitor = CalibrationMonitor(_fitted(scores[:size], labels[:size]))
    return monitor.update(scores[size:], labels[size:], time=np.arange(len(scores) - size)).alarm_


def _promises(table: pd.DataFrame, seed: int) -> list[tuple[bool, float]]:
    """For each of `RULES`: whether its promise broke on the other rows, and the share accepted."""
    rows = table.sample(frac=1, random_state=seed)[: N_CALIBRATING + 4000]
    (seen, scores), (known, labels) = (
        np.split(rows.pop(name).to_numpy(float), [N_CALIBRATING]) for name in ("score", "label")
    )
    accepted = []
    for old, new in [(None, None), (rows[:N_CALIBRATING], rows[N_CALIBRATING:])]:
        fitted = _fitted(seen, known, features=old)
        choice = choose_threshold(fitted, scores, precision=PRECISION, level=LEVEL, features=new)
        accepted.append(choice.accepts(scores, features=new))
    accepted += [scores >= threshold for threshold in _clopper_pearson(seen, known)]
    return [(bool(a.any() and labels[a].mean() < PRECISION), a.mean()) for a in accepted]


def _clopper_pearson(scores: Floats, labels: Floats) -> tuple[float, float]:
    """The lowest threshold at which the precision's lower confidence bound is high enough.

    The first tests twenty quantiles with Bonferroni's correction, and so has the stated level. The
    second tests every score without a correction, and has no guarantee.
    """

    def lowest(thresholds: Floats, risk: float) -> float:
        accepted = scores >= thresholds[:, None]
        bounds = betaincinv(accepted @ labels + 1e-9, accepted @ (1 - labels) + 1, risk)
        return thresholds[bounds >= PRECISION].min(initial=np.inf)

    grid = np.unique(np.quantile(scores, np.arange(20) / 20))
    return lowest(grid, (1 - LEVEL) / len(grid)), lowest(np.unique(scores), 1 - LEVEL)
