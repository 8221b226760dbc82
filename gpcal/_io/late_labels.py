"""Which labelled rows must wait, because the labels that are still to come may differ from theirs.

Events are often known sooner than non-events, so the first labels of a period are no fair sample.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from gpcal._utils.types import Flags, Floats

SURPRISE = 0.01  # the chance of each of the two signs below, if labels come at random


class Cutoff(NamedTuple):
    """Rows from the first time that still lacks a label must wait, and so must all later ones."""

    time: float

    @classmethod
    def of(cls, pending_times: Floats, wait: float | None, latest: float) -> Self:
        """A row that is older than `wait` lacks its label for good.

        Ages count from the `latest` time, so that a run gives the same result whenever it is made.
        """
        young = -np.inf if wait is None else float(np.nextafter(latest - wait, np.inf))
        if wait is not None and not len(pending_times):  # The file may leave such rows out.
            return cls(young)
        return cls(float(pending_times[pending_times >= young].min(initial=np.inf)))

    def holds(self, times: Floats) -> Flags:
        return times >= self.time


def depend_on_outcomes(labelled: Floats, outcomes: Floats, pending: Floats) -> bool:
    """Return whether one class seems to get its labels first. All three arrays have K columns.

    Two signs must agree. The class occurs more often than predicted among the labelled rows, as it
    would after drift. But those rows also have higher probabilities of it than the pending ones.
    """
    if not (len(labelled) and len(pending)):
        return False
    every, limit = np.vstack([labelled, pending]), -ndtri(SURPRISE / labelled.shape[1])
    excess = (outcomes - labelled).sum(axis=0)
    is_frequent = excess > limit * np.sqrt((labelled * (1 - labelled)).sum(axis=0))
    error = every.std(axis=0) * np.sqrt(1 / len(labelled) + 1 / len(pending))
    is_higher = labelled.mean(axis=0) - pending.mean(axis=0) > -ndtri(SURPRISE) * error
    return bool((is_frequent & is_higher).any())
