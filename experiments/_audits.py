"""Estimates from a few labels: errors and coverage beside ppi_py, features, and `labels_needed`."""

import time
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

import gpcal
from experiments._datasets._public_tables import with_features
from experiments._run import Run

Floats = NDArray[np.float64]
Rows = NDArray[np.integer[Any]]

N_ROWS, N_LABELS, LEVEL, MARGIN = 5000, 100, 0.9, 0.03
JUDGES = ("overconfident", "a rate of 1%", "useless", "upside down", "pass or fail")
DESIGNS = ("random", "drawn", "mostly doubtful")


def main(run: Run) -> None:
    run.output.write_lines("figures.txt", _figures(run))


def _figures(run: Run) -> Iterator[str]:
    for name, table in islice(
        with_features(run.settings.data_dir).items(), 1 if run.settings.quick else None
    ):
        trials = pd.DataFrame(
            list(run.jobs.map(_on_a_table, [(table, seed) for seed in run.settings.seeds(60)]))
        )
        ratios = trials.mean().to_dict()
        yield f"{name}: " + "; ".join(f"{key} {value:.2f}" for key, value in ratios.items())
    for judge in JUDGES:
        for n_labels in (30, 1000):
            found = list(
                run.jobs.map(_covers, [(judge, n_labels, seed) for seed in run.settings.seeds(200)])
            )
            shares = zip(DESIGNS, np.mean(found, axis=0), strict=True)
            yield f"{judge}, {n_labels:,} labels, coverage: " + "; ".join(
                f"{design} {share:.0%}" for design, share in shares
            )
    rng = np.random.default_rng(run.settings.seed)
    scores, events = _simulate("overconfident", 10_000 if run.settings.quick else 1_000_000, rng)
    start = time.perf_counter()
    rows = gpcal.active.draw_rows(scores, 1000)
    drawn = time.perf_counter()
    gpcal.estimate(scores, _only(rows, events))
    seconds = drawn - start, time.perf_counter() - drawn
    yield "{:,} rows: draw_rows takes {:.1f} s, and estimate {:.1f} s".format(len(scores), *seconds)


def _only(rows: Rows, events: Floats) -> Floats:
    labels = np.full(len(events), np.nan)
    labels[rows] = events[rows]
    return labels


def _choose(design: str, scores: Floats, n_labels: int, rng: np.random.Generator) -> Rows:
    if design == "drawn":
        return np.asarray(gpcal.active.draw_rows(scores, n_labels, random_state=rng))
    doubt = np.abs(scores - 0.5)
    odds = np.where((doubt <= np.quantile(doubt, 0.25)) & (design != "random"), 8.0, 1.0)
    return rng.choice(len(scores), n_labels, replace=False, p=odds / odds.sum())


def _on_a_table(table: pd.DataFrame, seed: int) -> dict[str, float]:
    """Squared errors are relative to that of the mean of as many random labels."""
    rng, table = np.random.default_rng(seed), table.sample(frac=1, random_state=0)[:N_ROWS]
    scores, events = (table[name].to_numpy(float) for name in ("score", "label"))
    truth, found = events.mean(), {}
    for design in DESIGNS:
        labels = _only(rows := _choose(design, scores, N_LABELS, rng), events)
        result = gpcal.estimate(scores, labels, level=LEVEL, chosen_by="score")
        found[design] = result.estimate, result.low, result.high
        if design == "drawn":
            features = table.drop(columns=["score", "label"])
            richer = gpcal.estimate(scores, labels, level=LEVEL, features=features)
            found["with features"] = richer.estimate, richer.low, richer.high
            n_more = result.labels_needed(MARGIN) - N_LABELS
            more = gpcal.active.draw_rows(scores, max(n_more, 1), labels=labels, random_state=rng)
            final = gpcal.estimate(scores, _only(np.append(rows, more), events), level=LEVEL)
        elif find_spec("ppi_py"):
            found[f"ppi_py, {design}"] = _by_ppi(scores, events, rows)
    plain, figures = events.var() / N_LABELS * (1 - N_LABELS / len(events)), {}
    for name, (centre, low, high) in found.items():
        figures[f"{name}, error"] = (centre - truth) ** 2 / plain
        figures[f"{name}, width"] = (high - low) / np.sqrt(plain) / 3.29
        figures[f"{name}, coverage"] = float(low <= truth <= high)
    return figures | {"margin over that asked for": (final.high - final.low) / 2 / MARGIN}


def _by_ppi(scores: Floats, events: Floats, rows: Rows) -> tuple[float, float, float]:
    with warnings.catch_warnings(action="ignore"):
        from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

        given = events[rows], scores[rows], np.delete(scores, rows)
        low, high = ppi_mean_ci(*given, alpha=1 - LEVEL)
        return ppi_mean_pointestimate(*given).item(), low.item(), high.item()


def _simulate(judge: str, n_rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    log_odds = rng.normal(-5.6 if judge == "a rate of 1%" else 1, 1.5, n_rows)
    noise = rng.normal(size=n_rows)
    scores = {
        "useless": expit(3 * noise),
        "upside down": expit(-2 * log_odds),
        "pass or fail": 1.0 * (log_odds + noise > 0),
    }.get(judge, expit(2 * log_odds + 1))
    return scores, 1.0 * (rng.random(n_rows) < expit(log_odds))


def _covers(judge: str, n_labels: int, seed: int) -> list[bool]:
    rng = np.random.default_rng([JUDGES.index(judge), n_labels, seed])
    scores, events = _simulate(judge, 2 * N_ROWS, rng)
    labellings = (_only(_choose(design, scores, n_labels, rng), events) for design in DESIGNS)
    results = (gpcal.estimate(scores, y, level=LEVEL, chosen_by="score") for y in labellings)
    return [result.low <= events.mean() <= result.high for result in results]
