"""Where a stream's scores lie, and when the model should follow them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpcal._utils.records import Record
from gpcal.gp._latent.curve import MaternCurve
from gpcal.gp._latent.inputs import Scaling
from gpcal.gp._latent.model import Model

SLACK = 0.2  # relative change of the placement that is worth the small error of carrying it over


@dataclass(frozen=True)
class Placement(Record):
    """Where the scores lie, as `Model` needs to know it. `centre` and `spread` are of β·lp."""

    log_beta: float
    centre: float
    spread: float
    low: float
    high: float

    @classmethod
    def of(cls, model: Model) -> Self:
        scaling, ends = model.scaling, (model.curve.low, model.curve.high)
        return cls(float(np.log(scaling.beta)), scaling.centre, scaling.spread, *ends)

    def applied_to(self, model: Model) -> Model:
        scaling = Scaling(float(np.exp(self.log_beta)), self.centre, self.spread)
        curve = MaternCurve(self.low, self.high, len(model.curve.basis))
        return replace(model, scaling=scaling, curve=curve)

    def towards(self, other: "Placement", share: float, fading: float) -> "Placement":
        """Move by `share` of the way. The ends move out at once, and in only by `fading`."""
        return Placement(
            self.log_beta + share * (other.log_beta - self.log_beta),
            self.centre + share * (other.centre - self.centre),
            self.spread + share * (other.spread - self.spread),
            min(other.low, self.low + fading * (other.low - self.low)),
            max(other.high, self.high + fading * (other.high - self.high)),
        )

    def following(self, other: "Placement", patience: float) -> "Placement":
        """This placement, with those parts of `other` that have moved far enough from it."""
        ends = abs(self.low - other.low) + abs(self.high - other.high)
        curve = other if ends > SLACK * (self.high - self.low) else self
        changes = (
            self.log_beta - other.log_beta,
            np.log(self.spread / other.spread),
            (self.centre - other.centre) / self.spread,
        )
        class_terms = other if np.abs(changes).max() > patience * SLACK else self
        return replace(class_terms, low=curve.low, high=curve.high)
