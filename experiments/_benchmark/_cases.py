"""The inputs: splits of real score files for quality, and simulated scores of any size for cost."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments._datasets import Part
from experiments._run import Run
from experiments._scores import ScoreFile

SIZES, N_SPLITS, FEWEST_TEST_ROWS = (100, 1000, 5000), 3, 300
# Each series of (rows, classes) grows until a method is too slow for the next.
SERIES = {
    "rows": [(10**power, 10) for power in range(2, 7)],
    "classes": [(1000, n_classes) for n_classes in (2, 10, 100, 1000, 21_000)],
    "10,000 rows": [(10_000, n_classes) for n_classes in (2, 10, 100)],
}


class Case(NamedTuple):
    place: dict[str, Any]  # the columns that name it
    fit: Part
    test: Part
    logits: bool


def real_cases(run: Run, files: dict[str, Path]) -> Iterator[Case]:
    for name, path in files.items():
        data = ScoreFile.read(path)
        if not data.logits:  # some peers refuse the rounding errors of real files
            scores = data.scores.clip(0, 1)
            data = data._replace(scores=scores / scores.sum(axis=1, keepdims=True))
        n_rows, n_classes = data.scores.shape
        for size in run.settings.sizes(SIZES):
            for seed in run.settings.seeds(N_SPLITS) if size + FEWEST_TEST_ROWS <= n_rows else ():
                place = {"series": "real", "file": name, "rows": size, "classes": n_classes}
                yield Case(place | {"seed": seed}, *data.split(size, seed), data.logits)


def simulated_cases(run: Run) -> Iterator[Case]:
    """Float32 logits of an overconfident, slightly biased model. It predicts as many as it fits."""
    for series, shapes in SERIES.items():
        for n_rows, n_classes in (
            shapes[: (series != "10,000 rows") * 2] if run.settings.quick else shapes
        ):
            rng = np.random.default_rng(0)
            bias = 0.3 * rng.standard_normal(n_classes, np.float32)
            parts = []
            for _ in range(2):
                truth = (2 + np.log10(n_classes)) * rng.standard_normal(
                    (n_rows, n_classes), np.float32
                )
                labels = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
                parts.append(Part((2 * truth + bias).astype(np.float32), labels))
            place = {"series": series, "file": "", "rows": n_rows, "classes": n_classes, "seed": 0}
            yield Case(place, parts[0], parts[1], True)
