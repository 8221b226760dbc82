"""`forgetting="auto"`: fits at several rates run side by side, and the best of late predicts."""

from numbers import Real

import numpy as np

from gpcal._utils.types import Floats
from gpcal.gp.stream import faded_weights

RATES = (0.0, 0.001, 0.01)
HANDICAPS = np.array([0.0, 4.0, 4.0])  # in nats, since most streams do not drift
MEMORY = 5000  # rows over which the rates are compared, since drift comes in spells
FEWEST_ROWS = 1000  # before which nothing is forgotten


def check_forgetting(value: object) -> float | None:
    """Return the rate, or None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    if not isinstance(value, Real) or not 0 <= float(value) <= 0.1:
        raise ValueError(
            f'forgetting is "auto", or the share of weight lost per row, from 0 to 0.1, not '
            f"{value!r}. To remember about N rows, pass 1 / N."
        )
    return float(value)


def recent_losses(earlier: Floats | None, row_losses: Floats, weights: Floats) -> Floats:
    """Return each rate's log-loss on rows before it learned them, summed with fading weights."""
    rate = 1 / MEMORY
    new = row_losses @ faded_weights(weights, rate)
    total = new if earlier is None else new + earlier * (1 - rate) ** weights.sum()
    return total - total.min()  # Only the differences matter, and a sum could reveal a last row.


def best_rate(losses: Floats) -> int:
    """Return the place of the best rate among `RATES`."""
    return int(np.argmin(losses + HANDICAPS))
