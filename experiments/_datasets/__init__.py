"""The data sets of the two papers. Each loader reads a local copy, else downloads one."""

from typing import Any, NamedTuple

import numpy as np


class Part(NamedTuple):
    X: Any
    y: Any

    def take(self, rows: Any) -> "Part":
        return Part(self.X[rows], self.y[rows])

    def sample(self, size: int, seed: int = 0) -> "Part":
        return self.divide(size, seed)[0]

    def divide(self, size: int, seed: int = 0) -> tuple["Part", "Part"]:
        """`size` random rows, and the rest."""
        order = np.random.default_rng(seed).permutation(len(self.y))
        return self.take(order[:size]), self.take(order[size:])


def join(*parts: Part) -> Part:
    return Part(*map(np.concatenate, zip(*parts, strict=True)))


def read_keras_layout(path: Any) -> tuple[Part, Part]:
    with np.load(path) as data:
        train, test = (Part(data[f"x_{s}"], data[f"y_{s}"].ravel()) for s in ("train", "test"))
    return train, test
