"""The shared curve h: a sparse GP, tabulated on a fine grid so that reading it is a look-up."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from gpcal._utils.records import Record
from gpcal._utils.types import Floats, Integers

N_NODES = 1025
LENGTH_SCALE = 0.5  # as a share of the curve's range
JITTER = 1e-9


@dataclass(frozen=True)
class Curve(Record):
    """h(u) = offset(u) + basis(u) · w on [low, high], and constant outside."""

    low: float
    high: float
    basis: Floats  # (M, nodes)
    residual: Floats  # (nodes,) prior variance that the M inducing points do not explain
    offset: Floats | float = 0.0  # (nodes,) what a GPflow mean function adds to the trend
    reads_logits: bool = False  # u is the raw logit, not the log-odds

    def table(self, weights: Floats) -> Floats:
        return self.offset + weights @ self.basis

    def locate(self, inputs: Floats) -> tuple[Integers, Floats]:
        """The node at or below each input, and the fraction of the way to the next."""
        last = len(self.residual) - 1
        position = inputs.clip(self.low, self.high)
        position -= self.low
        position *= last / (self.high - self.low)
        node = np.trunc(position)
        position -= node
        return node.astype(np.intp), position


class Lookup(NamedTuple):
    """One value per node, ready to be read linearly."""

    values: Floats
    rises: Floats

    @classmethod
    def of(cls, table: Floats, precision: Any) -> Self:
        values = table.astype(precision, copy=False)
        rises = np.zeros_like(values)
        np.subtract(values[1:], values[:-1], out=rises[:-1])
        return cls(values, rises)

    def read(self, node: Integers, fraction: Floats) -> Floats:
        if not node.flags.c_contiguous:  # take() would reorder it, slowly
            return self.read(np.ascontiguousarray(node.T), fraction.T).T
        values = self.rises.take(node, mode="clip")
        values *= fraction
        values += self.values.take(node, mode="clip")
        return values


def interpolate(table: Floats, node: Integers, fraction: Floats) -> Floats:
    """Read a table of one value per node linearly, in the precision of `fraction`."""
    return Lookup.of(table, fraction.dtype).read(node, fraction)


def matern_curve(low: float, high: float, n_inducing: int) -> Curve:
    """A unit-variance Matérn-3/2 GP with evenly spaced, whitened inducing points."""
    return Curve(low, high, *_matern_tables(n_inducing))


@cache
def _matern_tables(n_inducing: int) -> tuple[Floats, Floats]:
    def kernel(a: Floats, b: Floats) -> Floats:
        distance = np.sqrt(3) * np.abs(a[:, None] - b) / LENGTH_SCALE
        return (1 + distance) * np.exp(-distance)

    inducing, nodes = np.linspace(0, 1, n_inducing), np.linspace(0, 1, N_NODES)
    root = np.linalg.cholesky(kernel(inducing, inducing) + JITTER * np.eye(n_inducing))
    basis = np.linalg.solve(root, kernel(inducing, nodes))
    residual = np.maximum(1 - (basis**2).sum(axis=0), 0)
    basis.flags.writeable = residual.flags.writeable = False
    return basis, residual
