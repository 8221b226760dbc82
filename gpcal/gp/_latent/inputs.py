"""What the terms of the latent function read."""

from dataclasses import dataclass
from typing import Any

from boltons.cacheutils import cachedproperty

from gpcal._numerics.softmax import at_least
from gpcal._utils.records import Record
from gpcal._utils.types import Floats

X_FLOOR = -5.0  # in standard deviations; below it a score only says "not this class"


@dataclass(frozen=True)
class Scaling(Record):
    """x = (beta·lp − centre) / spread, where beta is that of plain temperature scaling."""

    beta: float = 1.0
    centre: float = 0.0
    spread: float = 1.0


@dataclass
class Inputs:
    """The scores of m rows with J entries each. An entry is a class, or a bin of pooled ones."""

    shifted: Floats  # (J, m) logits less the row's largest; a softmax cannot tell them from lp
    log_odds: Floats  # (J, m) u
    log_total: Floats  # (m,) with lp = shifted − log_total
    tops: Any  # (m,) each row's largest logit, if the curve reads raw logits
    scaling: Scaling

    @cachedproperty
    def standardised(self) -> Floats:
        """x, of shape (J, m)."""
        scale = self.scaling.beta / self.scaling.spread
        x = self.shifted * scale
        x -= self.log_total * scale + self.scaling.centre / self.scaling.spread
        return at_least(x, X_FLOOR)
