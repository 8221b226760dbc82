"""What the calibration rows themselves say about new scores, whatever the model makes of them."""

from typing import NamedTuple, Self

import numpy as np

from gpcal._numerics.checked_scores import Scores
from gpcal._shift.summary import OCTAVES, ScoreSummary, crowds, find_bins, n_bins
from gpcal._utils.types import Floats, Integers

EDGE_ROWS = 2.0  # The range that a fit has seen ends where fewer rows than these lie beyond.
CERTAIN = 14.0  # the log-odds that a probability of 1 stands for, at least


def seen_range(summary: ScoreSummary) -> tuple[float, float]:
    """Return it in the log-odds of the second of two classes, or else in the top class's margin."""
    n_classes = len(summary.totals)
    bins = summary.cells // n_classes - n_classes - 1
    below = np.cumsum(np.bincount(bins[bins >= 0], summary.counts[bins >= 0], 1))
    least, edges = min(EDGE_ROWS, below[-1] / 4), _edges(n_classes)
    first, last = np.searchsorted(below, [least, below[-1] - least * (1 - 1e-9)])
    return float(edges[first]), float(edges[last + 1])


def distances_beyond(seen: tuple[float, float], scores: Scores) -> Floats:
    """Return how far each row lies above the range that a fit saw, or below it if negative."""
    if scores.n_classes == 2:
        values = scores.second_log_odds()
    else:
        values = scores.leads(np.zeros(len(scores), int))[1]
    distances = values - values.clip(*seen)
    if scores.has_zeros and not scores.logits:  # A floor can put certainty just beyond the range.
        is_certain = scores.values.max(axis=1) >= 1
        distances += is_certain * np.sign(distances) * np.maximum(CERTAIN - np.abs(values), 0)
    return distances


class Support(NamedTuple):
    """The calibration rows with scores like those of new rows. A hit is the class decided on."""

    bins: Integers  # of each new row
    chances: Floats  # of a hit, from its score alone and at the class shares of the fit's rows
    overreach: Floats  # how much the log-odds of a hit owe to scores beyond those that the fit saw
    sizes: Floats  # the independent calibration rows in each bin
    hits: Floats  # among those
    uncounted: float  # how many further rows the fit saw for each one that is counted

    def runs(self) -> Integers:
        """Return the run of each bin. Within a run, a stored fit has blurred the hits."""
        lengths = [run.stop - run.start for run in crowds(self.sizes)]
        return np.arange(len(lengths)).repeat(lengths)

    @classmethod
    def of(
        cls, summary: ScoreSummary | None, scores: Scores, p: Floats, overreach: Floats, event: int
    ) -> Self:
        """`p` are (n, K) probabilities, and `overreach` is signed as `distances_beyond` is."""
        n_classes = scores.n_classes
        bins, nothing = find_bins(scores)[1] - n_classes - 1, np.zeros(len(_edges(n_classes)) - 1)
        if n_classes == 2:
            chances, overreach = p[:, event], overreach * (2 * event - 1)
        else:
            chances = p[np.arange(len(p)), scores.values.argmax(axis=1)]
        if summary is None or (n_classes > 2 and summary.hits is None):
            return cls(bins, chances, overreach, nothing, nothing, np.inf)
        table = _by_margin(summary)
        hits, sizes = table[:, event] if summary.hits is None else summary.hits, table.sum(axis=1)
        uncounted = max(summary.totals.sum() / sizes.sum() - 1, 0)
        return cls(bins, chances, overreach, sizes, hits, float(uncounted))


def _by_margin(summary: ScoreSummary) -> Floats:
    """Return the (bins, K) weight of the rows with each margin and label."""
    return summary.table()[len(summary.totals) + 1 :].toarray()


def _edges(n_classes: int) -> Floats:
    """Return the edges of the bins of margins, as `find_bins` has them."""
    places = np.arange(n_bins(n_classes) - n_classes)
    if n_classes == 2:
        places = places - 16 * OCTAVES
        edges = np.sign(places) * 2.0 ** (np.abs(places) / 8 - OCTAVES)
    else:
        edges = 2.0 ** (places - OCTAVES)
    edges[[0, -1]] = -np.inf, np.inf
    return edges
