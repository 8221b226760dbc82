"""Where a stream's scores lie, and when the model should follow them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpcal._utils.records import Record
from gpcal.gp._curve import matern_curve
from gpcal.gp._model import Model

SLACK = 0.2  # relative change of the layout that is worth the small error of carrying it over


@dataclass(frozen=True)
class Layout(Record):
    """Where the scores lie, as `Model` needs to know it. `centre` and `spread` are of β·lp."""

    log_beta: float
    centre: float
    spread: float
    low: float
    high: float

    @classmethod
    def of(cls, model: Model) -> Self:
        ends = model.curve.low, model.curve.high
        return cls(float(np.log(model.first_beta)), model.centre, model.spread, *ends)

    def applied_to(self, model: Model) -> Model:
        curve = matern_curve(self.low, self.high, model.n_shared - 1)
        beta = float(np.exp(self.log_beta))
        return Model(curve, model.n_classes, model.n_terms, beta, self.centre, self.spread)

    def towards(self, other: "Layout", share: float, fading: float) -> "Layout":
        """Move by `share` of the way. The ends move out at once, and in only by `fading`."""
        return Layout(
            self.log_beta + share * (other.log_beta - self.log_beta),
            self.centre + share * (other.centre - self.centre),
            self.spread + share * (other.spread - self.spread),
            min(other.low, self.low + fading * (other.low - self.low)),
            max(other.high, self.high + fading * (other.high - self.high)),
        )

    def following(self, other: "Layout", patience: float) -> "Layout":
        """This layout, with those parts of `other` that have moved far enough from it."""
        ends = abs(self.low - other.low) + abs(self.high - other.high)
        curve = other if ends > SLACK * (self.high - self.low) else self
        changes = (
            self.log_beta - other.log_beta,
            np.log(self.spread / other.spread),
            (self.centre - other.centre) / self.spread,
        )
        class_terms = other if np.abs(changes).max() > patience * SLACK else self
        return replace(class_terms, low=curve.low, high=curve.high)
