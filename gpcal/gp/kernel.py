"""The kernel, and the shared curve h: a sparse GP that is tabulated on a fine grid."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import numpy as np
from boltons.cacheutils import cachedproperty
from numpy.typing import DTypeLike

from gpcal._numerics.graph import constant_like
from gpcal._utils.types import Floats, Integers, Traced
from gpcal.gp.terms import AnySharedTerm, Inputs, ScoreTerm, Translation

N_NODES = 1025
LENGTH_SCALE = 0.5  # as a share of the curve's range
JITTER = 1e-9


def matern32(a: Floats, b: Floats) -> Floats:
    """Return k(a, b) = (1 + d)·exp(−d), with d = √3·|a − b| / ℓ."""
    distance = np.sqrt(3) * np.abs(a[:, None] - b) / LENGTH_SCALE
    return (1 + distance) * np.exp(-distance)


@cache
def _matern_tables(n_inducing: int) -> tuple[Floats, Floats]:
    """Return each node's whitened features L⁻¹·K_zx, and the variance that they do not explain."""
    inducing, nodes = np.linspace(0, 1, n_inducing), np.linspace(0, 1, N_NODES)
    cholesky = np.linalg.cholesky(matern32(inducing, inducing) + JITTER * np.eye(n_inducing))
    basis = np.linalg.solve(cholesky, matern32(inducing, nodes))
    residual = np.maximum(1 - (basis**2).sum(axis=0), 0)
    basis.flags.writeable = residual.flags.writeable = False
    return basis, residual


@dataclass
class Position:
    """The node at or below each input, and the fraction of the way to the next."""

    node: Integers
    fraction: Floats

    @cachedproperty
    def nearest(self) -> Integers:
        return self.node + (self.fraction > 0.5)


class Lookup(NamedTuple):
    """One value per node, ready to be read linearly."""

    values: Floats
    rises: Floats

    @classmethod
    def of(cls, table: Floats, precision: DTypeLike) -> Self:
        values = table.astype(precision, copy=False)
        rises = np.zeros_like(values)
        np.subtract(values[..., 1:], values[..., :-1], out=rises[..., :-1])
        return cls(values, rises)

    def read(self, node: Integers, fraction: Floats) -> Floats:
        if not node.flags.c_contiguous:  # take() would reorder it, slowly
            return self.read(np.ascontiguousarray(node.T), fraction.T).T
        values = self.rises.take(node, mode="clip")
        values *= fraction
        values += self.values.take(node, mode="clip")
        return values


def interpolate(table: Floats, position: Position) -> Floats:
    """Read a table of one value per node linearly, in the precision of the position."""
    return Lookup.of(table, position.fraction.dtype).read(position.node, position.fraction)


def trace_tables(weights: Floats, tables: Floats, position: Position) -> Traced:
    """Interpolate each row of `weights @ tables` at a traced position: a (rows, K, n) tensor."""
    constant, lookup = constant_like(position.node), Lookup.of(tables, float)
    is_small = len(weights) <= len(tables)  # or else the graph holds the two factors
    values, rises = (constant(weights @ t) if is_small else constant(weights) @ t for t in lookup)
    return rises.take(position.node, axis=1) * position.fraction + values.take(
        position.node, axis=1
    )


@dataclass(frozen=True)
class Curve(AnySharedTerm[Position, Lookup]):
    """h(u) = offset(u) + basis(u)·w on [low, high], and constant outside.

    Its features are the rows of `basis`, so a `Position` among the nodes stands for them all.
    """

    name = "shared curve"
    low: float
    high: float

    if TYPE_CHECKING:  # Each kind of curve has these, as fields or as properties.

        @property
        def basis(self) -> Floats: ...  # (M, nodes) whitened features of the inducing points
        @property
        def residual(self) -> Floats: ...  # (nodes,) variance that they leave unexplained
        @property
        def offset(self) -> Floats | float: ...  # (nodes,) a mean function, less its trend
        @property
        def reads_logits(self) -> bool: ...  # whether u is the raw logit, not the log-odds

    def size(self, n_classes: int) -> int:
        return len(self.basis)

    def features(self, inputs: Inputs) -> Position:
        return self.locate(self.read(inputs))

    def read(self, inputs: Inputs) -> Floats:
        """Return the curve's input u."""
        return inputs.shifted + cast(Floats, inputs.tops) if self.reads_logits else inputs.log_odds

    def nodes(self) -> Floats:
        return np.linspace(self.low, self.high, len(self.residual))

    def table(self, weights: Floats) -> Floats:
        return self.offset + weights @ self.basis

    def locate(self, u: Floats) -> Position:
        position = u.clip(self.low, self.high)
        position -= self.low
        position *= (len(self.residual) - 1) / (self.high - self.low)
        node = np.trunc(position)
        position -= node
        return Position(node.astype(np.intp), position)

    def prepare(self, weights: Floats, precision: DTypeLike) -> Lookup:
        return Lookup.of(self.table(weights), precision)

    def evaluate(self, weights: Lookup, features: Position) -> Floats:
        return weights.read(features.node, features.fraction)

    def gradient(self, error: Floats, features: Position) -> Floats:
        node, n_nodes = features.node.ravel(), len(self.residual)
        upper = np.bincount(node, (error * features.fraction).ravel(), n_nodes)
        at_nodes = np.bincount(node, error.ravel(), n_nodes) - upper
        at_nodes[1:] += upper[:-1]
        return self.basis @ at_nodes

    def write_jacobian(self, features: Position, out: Floats) -> None:
        """It reads the nearest node, which is accurate enough for curvature."""
        self.basis.astype(out.dtype, copy=False).take(
            features.nearest, axis=1, out=out, mode="clip"
        )

    def trace(self, weights: Floats, features: Position) -> Traced:
        tables = np.vstack([self.basis, np.broadcast_to(self.offset, self.residual.shape)])
        return trace_tables(np.column_stack([weights, np.ones(len(weights))]), tables, features)

    def translation(self, successor: ScoreTerm, ratio: float, shift: float) -> Translation:
        successor = cast(Curve, successor)
        position = self.locate(successor.nodes())
        curves = np.stack([interpolate(row, position) for row in self.basis])
        return {self.name: np.linalg.lstsq(successor.basis.T, curves.T, rcond=None)[0]}


@dataclass(frozen=True)
class MaternCurve(Curve):
    """A Matérn-3/2 GP with evenly spaced inducing points, which determine its tables."""

    n_inducing: int
    offset, reads_logits = 0.0, False

    @property
    def basis(self) -> Floats:
        return _matern_tables(self.n_inducing)[0]

    @property
    def residual(self) -> Floats:
        return _matern_tables(self.n_inducing)[1]

    def size(self, n_classes: int) -> int:
        return self.n_inducing

    def prior_scale(self, n_classes: int) -> float:
        return 0.8


@dataclass(frozen=True)
class TabulatedCurve(Curve):
    """Any GP, as the GPflow engine tabulates it. Its kernel's variance is in the tables."""

    basis: Floats
    residual: Floats
    offset: Floats
    reads_logits: bool

    def prior_scale(self, n_classes: int) -> float:
        return 1.0
