"""The chance that a row is still followed, by Kaplan and Meier, and the weights that undo it.

Where an event and a censoring tie, the event comes first. The weighted rate of an event is then
exactly Kaplan and Meier's or, with competing events, Aalen and Johansen's.
"""

import numpy as np
from scipy.special import gammainc, gammaincc

from gpcal._utils.types import Flags, Floats, Integers


def inverse_probabilities(time: Floats, is_censored: Flags, weights: Floats) -> Floats:
    """Return 1 over each row's chance of being followed as long as it was, or 0 if it is censored.

    `time` ends at the horizon, and a row that reaches it is not censored.
    """
    hazards, places = _hazards(time, is_censored, weights)
    followed = np.append(1, np.cumprod(1 - hazards))[places]
    is_known = ~is_censored & (followed > 0)
    return np.divide(1, followed, out=np.zeros(len(time)), where=is_known)


def p_values_of_levels(time: Floats, is_censored: Flags, codes: Integers) -> Floats:
    """Test whether each level is censored more or less often than all rows are.

    This is a log-rank test with Poisson tails, which a level of a few rows cannot fail by chance.
    """
    hazards, places = _hazards(time, is_censored, np.ones(len(time)))
    exposure = np.append(0, np.cumsum(hazards))[places + is_censored]
    observed, expected = (np.bincount(codes, x) + 1e-12 for x in (is_censored, exposure))
    # The expectations come from the same rows, so a level that has most of them varies less.
    scale = 1 / np.maximum(1 - expected / expected.sum(), 1e-6)
    observed, expected = scale * observed, scale * expected
    return 2 * np.minimum(gammainc(observed, expected), gammaincc(observed + 1, expected))


def _hazards(time: Floats, is_censored: Flags, weights: Floats) -> tuple[Floats, Integers]:
    """Return the hazard of censoring at each distinct time, and each row's place among those."""
    places = np.unique(time, return_inverse=True)[1]
    censored, ending = np.bincount(places, weights * is_censored), np.bincount(places, weights)
    at_risk = censored + np.append(np.cumsum(ending[:0:-1])[::-1], 0)
    return censored / np.maximum(at_risk, 1e-300), places
