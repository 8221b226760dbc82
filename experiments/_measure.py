"""Inputs and instruments for the benchmarks."""

import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np

from experiments._types import Floats, Integers

Sample = tuple[Floats, Integers]


def read_logits(data_dir: Path, name: str) -> Sample:
    """The logits and labels of `data_dir`/scores/`name`.npz."""
    path = data_dir / "scores" / f"{name}.npz"
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} does not exist. Point --data-dir at a folder laid out as in "
            "docs/development.md."
        )
    with np.load(path) as data:
        return data["scores"], data["labels"]


def resample(sample: Sample, n_rows: int, *, rotate: bool = False) -> Sample:
    """Draw float32 rows with a little noise; `rotate` also shifts each row's columns and label."""
    rng = np.random.default_rng(0)
    rows = rng.integers(len(sample[1]), size=n_rows)
    logits, labels = sample[0][rows].astype(np.float32), sample[1][rows]
    if rotate:
        shifts = rng.integers(logits.shape[1], size=n_rows)
        for row, shift in zip(logits, shifts, strict=True):
            row[:] = np.roll(row, shift)
        labels = (labels + shifts) % logits.shape[1]
    logits += 0.05 * rng.standard_normal(logits.shape, dtype=np.float32)
    return logits, labels


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The best of `repeats` runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(work: Callable[[], object]) -> int:
    """The most memory that `work` holds at once, NumPy's arrays included."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
