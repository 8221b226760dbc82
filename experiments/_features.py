"""Calibration on features, by simulation: idle columns, intervals, time and memory."""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import rel_entr, softmax

from experiments._measure import in_turns, ratio, run_process
from experiments._run import Run
from gpcal import GPCalibration

N_NUMBERS, N_CATEGORIES, N_TEST = 16, 4, 2000
TEST_SEED = 2**32  # which no repetition has


class Rows(NamedTuple):
    logits: NDArray[np.float64]
    labels: NDArray[np.intp]
    features: pd.DataFrame
    truth: NDArray[np.float64]  # the probabilities from which the labels were drawn


def main(run: Run) -> None:
    with warnings.catch_warnings(action="ignore"):
        run.output.write_lines("figures.txt", _figures(run))


def simulate(n_rows: int, n_classes: int, seed: int, strength: float = 1.0) -> Rows:
    """Twenty columns. Two numbers move the last class, and a category changes the sharpness."""
    rng = np.random.default_rng(seed)
    logits, numbers = rng.normal(size=(n_rows, n_classes)), rng.normal(size=(N_NUMBERS, n_rows))
    codes = rng.integers(5, size=(N_CATEGORIES, n_rows))
    columns = {f"x{i}": values for i, values in enumerate(numbers)}
    columns |= {f"c{i}": pd.Categorical(values) for i, values in enumerate(codes)}
    latent = logits * (1 - 0.6 * strength * (codes[0] == 0))[:, None]
    latent[:, -1] += strength * (0.7 * numbers[0] + np.sin(2 * numbers[1]))
    labels = (latent + rng.gumbel(size=latent.shape)).argmax(axis=1)
    return Rows(2 * logits, labels, pd.DataFrame(columns), softmax(latent, axis=1))


def _figures(run: Run) -> Iterator[str]:
    for n_classes in (2,) if run.settings.quick else (2, 5):
        for n_rows, n_seeds in (
            [(100, 1)] if run.settings.quick else [(100, 20), (1000, 10), (5000, 5)]
        ):
            noise, signal = (
                np.mean(
                    [_judge(n_rows, n_classes, seed, s) for seed in run.settings.seeds(n_seeds)],
                    axis=0,
                )
                for s in (0, 1)
            )
            yield (
                f"{n_rows:,} rows of {n_classes} classes: log-loss / scores alone {noise[0]:.4f} "
                f"with noise and {signal[0]:.4f} with signal; divergence from the truth / scores "
                f"alone {signal[1]:.2f}; coverage {noise[2]:.1%} and {signal[2]:.1%}"
            )
    if find_spec("mcgrad") is None:
        yield "To time the fit beside mcgrad, install the extra of that name."
    else:
        rows = simulate(500 if run.settings.quick else 5000, 2, 0)
        times = in_turns([partial(_fit, rows), partial(_fit_mcgrad, rows)], 3)
        yield ratio(f"fit on {len(rows.labels):,} rows", times[0], times[1], "mcgrad")
    for n_rows in (1000,) if run.settings.quick else (100_000, 1_000_000):
        time, peak = run_process(["-m", __name__, str(n_rows)])
        yield f"a process that fits {n_rows:,} rows: {time:.0f} s and {peak / 1e9:.2f} GB"


def _judge(n_rows: int, n_classes: int, seed: int, strength: float) -> tuple[float, float, float]:
    """The ratios of the expected log-loss and of its excess, and the 90% intervals' coverage."""
    rows, new = (
        simulate(n_rows, n_classes, seed, strength),
        simulate(N_TEST, n_classes, TEST_SEED, strength),
    )
    fitted, plain = _fit(rows), GPCalibration(logits=True).fit(rows.logits, rows.labels)
    both = fitted.predict_proba(new.logits, features=new.features), plain.predict_proba(new.logits)
    losses = [-np.sum(new.truth * np.log(p)) for p in both]
    excess = [rel_entr(new.truth, p).sum() for p in both]
    lower, upper = fitted.predict_interval(new.logits, features=new.features)
    covered = (lower <= new.truth) & (new.truth <= upper)
    return losses[0] / losses[1], excess[0] / excess[1], covered.mean()


def _fit(rows: Rows) -> GPCalibration:
    return GPCalibration(logits=True).fit(rows.logits, rows.labels, features=rows.features)


def _fit_mcgrad(rows: Rows) -> None:
    from mcgrad.methods import MCGrad

    names = list(rows.features)
    table = rows.features.astype(dict.fromkeys(names[N_NUMBERS:], str))
    table = table.assign(score=softmax(rows.logits, axis=1)[:, 1], label=rows.labels)
    MCGrad().fit(table, "score", "label", None, names[N_NUMBERS:], names[:N_NUMBERS])


if __name__ == "__main__":
    _fit(simulate(int(sys.argv[1]), 2, 0))
