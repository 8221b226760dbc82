"""Which labelled rows must wait, because the labels that are still to come may differ from theirs.

Events are often known sooner than non-events, so the first labels of a period are no fair sample.
"""

import numpy as np
from scipy.special import ndtri

from gpcal._utils.types import Flags, Floats

SURPRISE = 0.01  # the chance of each of the two signs below, if labels come at random


def must_wait(times: Floats, is_pending: Flags, wait: float | None, latest: float) -> Flags:
    """Return whether each row is from the first time that still lacks a label, or from a later one.

    A row that is older than `wait` lacks its label for good. Ages count from the `latest` time, so
    that a run gives the same result whenever it is made.
    """
    is_young = np.ones(len(times), bool) if wait is None else times > latest - wait
    if wait is not None and not is_pending.any():  # The file may leave out rows without a label.
        return is_young
    return times >= times[is_pending & is_young].min(initial=np.inf)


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
