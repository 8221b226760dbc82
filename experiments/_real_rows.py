"""A simulation that crosses awkward kinds of rows with everything that gpcal promises."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from experiments._run import Run
from experiments._tables import Table
from gpcal import CalibrationMonitor, GPCalibration, choose_threshold, metrics

Floats = NDArray[np.float64]
Rng = np.random.Generator

N_ROWS, N_NEW, N_BATCHES = 1000, 5000, 4
LEVEL, ALPHA, RECALL = 0.9, 0.05, 0.9
TITLES = {
    "harm": "log-loss over the truth's",
    "coverage": "coverage of 90% intervals",
    "rejected": "true model rejected at 5%",
    "precision": "promise of precision broken",
    "recall": "promise of recall broken",
    "alarm": "false alarm",
}


class Rows(NamedTuple):
    chances: Floats
    labels: NDArray[np.int64]
    features: pd.DataFrame  # which are noise
    weights: Floats | None = None
    groups: NDArray[np.int64] | None = None

    def take(self, rows: NDArray[np.int64]) -> "Rows":
        return Rows(self.chances[rows], self.labels[rows], self.features.iloc[rows])

    def scores(self) -> Floats:
        """Return log-odds that are too sharp, and that overlook a floor and a ceiling of risk."""
        return 1.5 * logit((self.chances - 0.004) / 0.96) + 0.5


def _draw(rng: Rng, n_rows: int, centre: float = 0.0, step: float = 1e-9) -> Rows:
    log_odds = step * np.rint(rng.normal(centre, 1.6, n_rows) / step)
    chances = 0.004 + 0.96 * expit(log_odds)
    features = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["age", "height"])
    return Rows(chances, 1 * (rng.random(n_rows) < chances), features)


def _rare(rng: Rng, n_rows: int) -> Rows:
    return _draw(rng, n_rows, centre=-4.5)


def _tied(rng: Rng, n_rows: int) -> Rows:
    return _draw(rng, n_rows, step=1.0)


def _copies(rng: Rng, n_rows: int) -> Rows:
    return _draw(rng, n_rows).take(np.arange(n_rows) // 3)


def _visits(rng: Rng, n_rows: int) -> Rows:
    """Each patient has five visits with one outcome, and with scores that differ slightly."""
    rows = _draw(rng, n_rows).take(np.arange(n_rows) // 5)
    jitter = rng.normal(0, 0.05, n_rows)
    return rows._replace(
        chances=0.004 + 0.96 * expit(logit((rows.chances - 0.004) / 0.96) + jitter)
    )


def _stratified(rng: Rng, n_rows: int) -> Rows:
    """An audit takes one in 10 of the low scores, and one in 100 of the others."""
    rows = _tied(rng, 5 * n_rows)
    weights = np.where(rows.chances < 0.4, 10.0, 100.0)
    kept = np.flatnonzero(rng.random(len(weights)) < 10 / weights)[:n_rows]
    return rows.take(kept)._replace(weights=weights[kept])


def _reviewed(rng: Rng, n_rows: int) -> Rows:
    rows = _draw(rng, 3 * n_rows)
    return rows.take(np.flatnonzero(rows.chances < 0.6)[:n_rows])


class Kind(NamedTuple):
    sample: Callable[[Rng, int], Rows]
    population: Callable[[Rng, int], Rows] = _draw
    precision: float = 0.85
    has_features: bool = False


KINDS = {
    "plain": Kind(_draw),
    "copies": Kind(_copies),
    "visits, with groups": Kind(lambda rng, n: _visits(rng, n)._replace(groups=np.arange(n) // 5)),
    "visits, with features": Kind(_visits, has_features=True),
    "stratified ties": Kind(_stratified, _tied),
    "log-normal weights": Kind(
        lambda rng, n: _draw(rng, n)._replace(weights=rng.lognormal(0, 1.2, n))
    ),
    "ties": Kind(_tied, _tied),
    "rare event": Kind(_rare, _rare, precision=0.2),
    "missing range": Kind(_reviewed),
}


def main(run: Run) -> None:
    jobs = [(kind, seed) for kind in KINDS for seed in run.settings.seeds(100)]
    trials = pd.DataFrame(list(run.jobs.map(trial, jobs)))
    means = trials.groupby("kind", sort=False)[list(TITLES)].mean()
    cells = means.map("{:.1%}".format).assign(harm=means["harm"].map("{:.3f}".format))
    title = f"Promises on {N_ROWS:,} awkward rows, over {len(trials) // len(KINDS)} seeds"
    run.output.write_results(trials, [Table(title, cells.rename(columns=TITLES))])


def trial(name: str, seed: int) -> dict[str, float | str]:
    """Fit one sample of a kind, and try each promise on the population or on further samples."""
    kind, rng = KINDS[name], np.random.default_rng([list(KINDS).index(name), seed])
    rows, new = kind.sample(rng, N_ROWS), kind.population(rng, N_NEW)

    def features(of: Rows) -> pd.DataFrame | None:
        return of.features if kind.has_features else None

    with warnings.catch_warnings(action="ignore"):
        fit = GPCalibration(logits=True, classes=[0, 1]).fit(
            rows.scores(), rows.labels, rows.weights, features=features(rows), groups=rows.groups
        )
        monitor = CalibrationMonitor(fit, alpha=ALPHA)
        for batch in (kind.sample(rng, N_ROWS) for _ in range(N_BATCHES)):
            given = batch.scores(), batch.labels, batch.weights
            monitor.update(*given, features=features(batch), groups=batch.groups)
    scores, few = new.scores(), new.take(np.arange(200))
    low, high = fit.predict_interval(few.scores(), LEVEL, features=features(few))
    precise, complete = (
        choose_threshold(
            fit, scores, precision=precision, recall=recall, level=LEVEL, features=features(new)
        ).accepts(scores, features=features(new))
        for precision, recall in ((kind.precision, None), (None, RECALL))
    )
    p = fit.predict_proba(scores, features=features(new))[:, 1]
    return {
        "kind": name,
        "harm": _expected_loss(p, new.chances) / _expected_loss(new.chances, new.chances),
        "coverage": np.mean((low[:, 1] <= few.chances) & (few.chances <= high[:, 1])),
        "rejected": _is_rejected(rows, features(rows), seed),
        "precision": precise.any() and new.labels[precise].mean() < kind.precision,
        "recall": complete[new.labels == 1].mean() < RECALL,
        "alarm": monitor.alarm_ is not None,
    }


def _expected_loss(p: Floats, chances: Floats) -> float:
    return float(-np.mean(chances * np.log(p) + (1 - chances) * np.log1p(-p)))


def _is_rejected(rows: Rows, features: pd.DataFrame | None, seed: int) -> bool:
    """Test the true chances: by the features if there are any, and otherwise as a whole."""
    given, weights = (rows.labels, rows.chances), rows.weights
    if features is not None:
        return metrics.calibration_by_subgroup(*given, features=features)["miscalibrated"].any()
    test = metrics.calibration_test(
        *given, n_resamples=99, random_state=seed, sample_weight=weights, groups=rows.groups
    )
    return test.p_value <= ALPHA
