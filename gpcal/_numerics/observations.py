"""Which rows are independent observations, for resampling and for splits."""

from typing import NamedTuple

import numpy as np

from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.groups import Clustering
from gpcal._numerics.repeats import TALLIED_ROWS, Tally, discount, row_keys
from gpcal._utils.types import Floats, Integers


class Observations(NamedTuple):
    """Copies of a row share an id. In a table of counts, a row is weight / `unit` observations."""

    ids: Integers  # for each row, the first row of its observation
    unit: float = np.inf
    design_effect: float | None = None  # if the ids are those of groups, whose rows differ
    known_counts: Integers | None = None  # of a table whose rows each have a unit of their own

    def counts(self, weights: Floats) -> Integers:
        """Return how many observations each row begins: 0 for a later copy, or for no weight."""
        if self.known_counts is not None:
            return self.known_counts
        totals = np.bincount(self.ids, weights, len(weights))
        return np.maximum(np.rint(totals / self.unit), totals > 0).astype(np.int64)

    def sizes(self, weights: Floats) -> Floats:
        """Return for each row the weight of one observation that it belongs to."""
        if self.design_effect is not None:
            return np.maximum(weights, self.design_effect)
        if np.isfinite(self.unit) and self.known_counts is None:
            return np.full(len(weights), self.unit)
        return np.minimum(np.bincount(self.ids, weights)[self.ids], self.unit)


def find_observations(scores: Scores, labels: Integers, weights: Floats) -> Observations:
    """A row is one observation whatever its weight, unless it is a copy or a count.

    Rows with equal scores, label and weight are copies, as far as honest ties do not explain them.
    Whole weights are counts if no score and label come twice, yet scores recur with other labels.
    The rows of a group, such as an image or a patient, belong together.
    """
    if scores.groups is not None:
        _, first, place = np.unique(scores.groups, return_index=True, return_inverse=True)
        scale = float(weights[weights > 0].mean())
        effect = Clustering.of(scores, labels, weights / scale).design_effect()
        return Observations(first[place], design_effect=scale * effect)
    ids, used = np.arange(len(labels)), np.flatnonzero(weights)
    if (
        len(used) > 2 * TALLIED_ROWS
        and weights.max() <= 1
        and discount(scores, labels, weights.clip(1)) == 1
    ):
        # Among so many rows, some have equal scores by chance. A discount of 1 shows that their
        # labels agree no more often than chance has it, so they are not copies.
        return Observations(ids)
    keys = row_keys(scores.values)
    if np.diff(np.sort(keys[used])).all():
        return Observations(ids)
    if len(used) < len(ids):
        scores, labels, weights, keys = scores.take(used), labels[used], weights[used], keys[used]
    order = np.lexsort((weights, labels, keys))
    starts = np.append(True, (np.diff(keys[order]) != 0) | (np.diff(labels[order]) != 0))
    if starts.all() and weights.max() > 1 and (weights == weights.round()).all():
        tally = Tally.of(scores, labels, weights, keys)
        return Observations(ids, tally.discount() if tally.has_honest_ties() else np.inf)

    starts[1:] |= np.diff(weights[order]) != 0
    first, run = np.flatnonzero(starts), np.cumsum(starts) - 1
    lengths, rank = np.bincount(run), np.arange(len(run)) - first[run]
    copies = _copies(Tally.of(scores, labels, np.ones(len(labels)), keys), keys[order[first]])
    parts = np.maximum(np.rint(lengths / copies), 1).astype(int)
    begins = (rank == 0) | (np.diff(rank * parts[run] // lengths[run], prepend=0) != 0)
    ids[used[order]] = used[order[begins]][np.cumsum(begins) - 1]
    return Observations(ids)


def _copies(tally: Tally, keys: Integers) -> Floats:
    """Return how many equal rows make one observation, in the clusters with these keys."""
    copies = np.full(len(tally.keys), tally.discount())
    most = tally.wrong[tally.right == 0].max(initial=1)
    if most > 1 and not tally.has_honest_ties():
        # Equal rows are then copies, but for a crowd such as that at a saturated score.
        copies[(tally.right == 0) | (tally.wrong == 0)] = 2 * most
    return copies[np.searchsorted(tally.keys, keys)]
