"""Inputs and instruments for the benchmarks."""

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from experiments._datasets import _public_scores
from experiments._types import Floats, Integers

Sample = tuple[Floats, Integers]


def read_logits(data_dir: Path, name: str) -> Sample:
    """The logits and labels of `data_dir`/scores/`name`.npz, or else of that public file."""
    path, public = data_dir / "scores" / f"{name}.npz", _public_scores.loaders()
    if not path.is_file():
        if name not in public:
            raise FileNotFoundError(
                f"{path} does not exist. Run `python -m experiments imagenet --classifiers "
                "resnet50.a1_in1k`, and copy the file in its folder of scores there."
            )
        path = _public_scores.download_scores(name, public[name], data_dir)
    with np.load(path) as data:
        scores = data["scores"]
        logits = scores if str(data["kind"]) == "logits" else np.log(scores.clip(1e-30))
        return logits, data["labels"]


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


def in_turns(works: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """The best time of each. They alternate, so that a busy spell slows them alike."""
    return np.min([[seconds(work, 1) for work in works] for _ in range(repeats)], axis=0).tolist()


def run_process(arguments: list[str], folder: str | None = None) -> tuple[float, float]:
    """The seconds that a new interpreter takes, and the most bytes that it was seen to hold."""
    import psutil

    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen([sys.executable, *arguments], cwd=folder, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.03)
        if process.returncode:
            log.seek(0)
            raise OSError(f"A measured process failed: {log.read().decode(errors='replace')}")
    return time.perf_counter() - start, peak


def ratio(work: str, ours: float, theirs: float, peer: str) -> str:
    return f"{work}: {ours / theirs:.2f} x {peer} ({ours:.3g} s against {theirs:.3g} s)"
