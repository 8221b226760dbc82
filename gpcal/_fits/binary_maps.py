"""Maps from one class's input to its calibrated probability, or to NaN where they have no opinion.

`trace` applies each of several maps of one kind to its row of traced inputs, with -1 for NaN.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from gpcal._numerics.polylines import find_bin, trace_interpolation, trace_steps
from gpcal._numerics.softmax import trace_expit
from gpcal._utils.types import Floats, Record, Traced

EPSILON = float(np.finfo(float).eps)  # where betacal clips

Slack = Callable[[Floats], Floats]


class BinaryMap(Record, ABC):
    @abstractmethod
    def __call__(self, inputs: Floats) -> Floats: ...

    @classmethod
    @abstractmethod
    def trace(cls, maps: Sequence[Self], inputs: Traced) -> Traced: ...

    def with_slack(self, slack: Slack) -> Self:
        """Move any edge by `slack` of it, so that an input on the edge stays on its side."""
        return self


@dataclass(frozen=True)
class Steps(BinaryMap):
    """A map that is constant on each bin (a, b]."""

    edges: Floats
    values: Floats
    precision: float = 0.0

    @classmethod
    def constant(cls, value: float) -> Self:
        return cls(np.array([0.0, 1.0]), np.array([value]))

    def __call__(self, inputs: Floats) -> Floats:
        return self.values[find_bin(self.edges, inputs, self.precision)]

    @classmethod
    def trace(cls, maps: Sequence[Self], inputs: Traced) -> Traced:
        # An input on an edge must stay there, though a runtime may round a softmax differently.
        edges = [(steps.edges[1:-1] + steps.precision) * (1 + 2e-15) for steps in maps]
        values = [np.nan_to_num(steps.values, nan=-1) for steps in maps]
        return trace_steps(edges, inputs, values)[0]

    def with_slack(self, slack: Slack) -> Self:
        return replace(self, edges=self.edges + slack(self.edges))


@dataclass(frozen=True)
class Sigmoid(BinaryMap):
    """Its inputs are log-odds."""

    slope: float
    intercept: float

    def __call__(self, inputs: Floats) -> Floats:
        return expit(self.slope * inputs + self.intercept)

    @classmethod
    def trace(cls, maps: Sequence[Self], inputs: Traced) -> Traced:
        slopes, intercepts = np.array([astuple(curve) for curve in maps]).T[..., None]
        return trace_expit(slopes * inputs + intercepts)


@dataclass(frozen=True)
class BetaMap(BinaryMap):
    a: float
    b: float
    c: float

    def __call__(self, inputs: Floats) -> Floats:
        p = inputs.clip(EPSILON, 1 - EPSILON)
        return expit(self.a * np.log(p) - self.b * np.log1p(-p) + self.c)

    @classmethod
    def trace(cls, maps: Sequence[Self], inputs: Traced) -> Traced:
        a, b, c = np.array([astuple(curve) for curve in maps]).T[..., None]
        p = inputs.clip(EPSILON, 1 - EPSILON)
        return trace_expit(a * np.log(p) - b * np.log(1 - p) + c)


@dataclass(frozen=True)
class Polyline(BinaryMap):
    knots: Floats
    values: Floats

    def __call__(self, inputs: Floats) -> Floats:
        return np.interp(inputs, self.knots, self.values)

    @classmethod
    def trace(cls, maps: Sequence[Self], inputs: Traced) -> Traced:
        return trace_interpolation([m.knots for m in maps], [m.values for m in maps], inputs)


@dataclass(frozen=True)
class VennSteps(BinaryMap):
    """The isotonic fit at a new score, if its label were 0 and if it were 1."""

    lower: Steps
    upper: Steps

    def __call__(self, inputs: Floats) -> Floats:
        return _merged(self.lower(inputs), self.upper(inputs))

    @classmethod
    def trace(cls, maps: Sequence[Self], inputs: Traced) -> Traced:
        sides = [pair.lower for pair in maps], [pair.upper for pair in maps]
        return _merged(*(Steps.trace(side, inputs) for side in sides))

    def with_slack(self, slack: Slack) -> Self:
        """A tie lies just above an edge of `lower`, and just below one of `upper`."""
        return type(self)(self.lower.with_slack(lambda p: -slack(p)), self.upper.with_slack(slack))


def _merged(lower: Traced, upper: Traced) -> Traced:
    return upper / (1 - lower + upper)
