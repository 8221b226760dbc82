"""The Mondrian forest: time and memory on MNIST, and speed against river's on KITTI."""

import resource
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from river.forest import AMFClassifier

from classifiers import MondrianForest
from experiments._datasets import Part
from experiments._datasets._features import load_kitti, load_mnist
from experiments._measure import seconds
from experiments._run import Run


def main(run: Run) -> None:
    run.output.write_lines("figures.txt", _figures(run))


def _figures(run: Run) -> Iterator[str]:
    size = 300 if run.settings.quick else 60_000
    digits = load_mnist(run.settings.data_dir)
    forest = MondrianForest(n_jobs=run.jobs.n_jobs).fit(*digits.take(slice(9)))  # compiles
    time = seconds(partial(forest.fit, *digits.take(slice(size))), 1)
    accuracy = forest.score(*digits.take(slice(-size // 6, None)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kilobytes
    yield f"MNIST, {size:,} rows: {time:.1f} s, {peak:.2f} GB for the process, {accuracy:.1%} right"

    train, test = (part.sample(size) for part in load_kitti(run.settings.data_dir))
    forest = MondrianForest(n_jobs=1).partial_fit(*train.take(slice(1)), classes=range(8))
    ours = seconds(partial(forest.partial_fit, *train.take(slice(1, None))), 1)
    peer = AMFClassifier(n_estimators=10, seed=0)
    theirs = seconds(partial(_teach, peer, train), 1)
    right = np.mean([peer.predict_one(dict(enumerate(x))) == y for x, y in zip(*test, strict=True)])
    yield (
        f"KITTI, {len(train.y):,} rows online on one thread: {theirs / ours:.0f} x as fast as "
        f"river's ({ours:.2g} s against {theirs:.3g} s); {forest.score(*test):.1%} right against "
        f"{right:.1%}"
    )


def _teach(peer: Any, rows: Part) -> None:
    for x, y in zip(rows.X.tolist(), rows.y.tolist(), strict=True):
        peer.learn_one(dict(enumerate(x)), y)
