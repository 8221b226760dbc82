"""The temperature term, β·lp."""

from dataclasses import dataclass
from typing import Any

from gpcal._numerics.temperature import CAUCHY_PRIOR
from gpcal._utils.types import Floats
from gpcal.gp._latent.inputs import Inputs
from gpcal.gp._latent.term import SharedTerm


@dataclass(frozen=True)
class Temperature(SharedTerm):
    """Its one weight is β, of which θ holds the logarithm."""

    name = "temperature"
    unit: float = 1.0  # a factor on β: the slope of a GPflow mean function, beside which β is 1

    def prior_scale(self, n_classes: int) -> float:
        return CAUCHY_PRIOR.scale

    def features(self, inputs: Inputs) -> list[Floats]:
        return [inputs.shifted if self.unit == 1 else self.unit * inputs.shifted]

    def prepare(self, weights: Floats, precision: Any) -> float:
        return weights.item()

    def evaluate(self, weights: Any, features: Any) -> Floats:
        return weights * features[0]

    def trace(self, weights: Floats, features: Any) -> Any:
        return super().evaluate(weights, features)
