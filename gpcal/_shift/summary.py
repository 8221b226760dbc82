"""What a fit keeps of its rows, to compare later scores with them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import coo_array

from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.repeats import discount
from gpcal._utils.types import Floats, Integers, Record, RowIndex

MOST_ROWS, MOST_SCORES = 50_000, 2**21  # in a sample
OCTAVES = 12  # of the margin, on either side of 1
FEW_ROWS = 20  # per class
CROWD = 20  # rows, at least, that share their labels in a stored summary


@dataclass(frozen=True)
class ScoreSummary(Record):
    """Two histograms for each label: of the top class, and of its margin over the next."""

    totals: Floats  # (K,) each label's weight, in independent rows
    cells: Integers  # bin·K + label, where the first K + 1 bins are those of the top class
    counts: Floats  # the weight in each cell, from a sample of the rows
    is_blurred: bool = False
    hits: Floats | None = None  # among over two classes, the weight of right rows by their margin

    @classmethod
    def of(
        cls,
        scores: Scores,
        labels: Integers,
        weights: Floats,
        effect: float | None = None,
        is_sample: bool = False,
    ) -> Self:
        """`effect` is the rows' design effect, if it is known.

        If the rows are a sample of many more, their scores count as Kish's effective number.
        """
        rows, n_classes = sample_rows(scores), scores.n_classes
        are_ones = weights.strides == (0,) and weights[0] == 1
        totals = np.bincount(labels, None if are_ones else weights, n_classes)
        sample, unit = scores.take(rows), min(float(np.sum(totals)) / len(labels), 1)
        unit *= (
            effect if effect and unit == 1 else discount(sample, labels[rows], weights[rows] / unit)
        )
        (by_top, by_margin), counts, hits = find_bins(sample), weights[rows] / unit, None
        if is_sample:
            counts = counts * min(1, counts.sum() / (counts @ counts))
        cells = np.concatenate([bins * n_classes + labels[rows] for bins in (by_top, by_margin)])
        if n_classes > 2:
            is_right, size = by_top == labels[rows] + 1, n_bins(n_classes) - n_classes - 1
            hits = np.bincount(by_margin - n_classes - 1, counts * is_right, size).astype(float)
        return cls(np.divide(totals, unit), cells, np.tile(counts, 2), hits=hits).merged()

    def joined(self, later: "ScoreSummary", fading: float) -> "ScoreSummary":
        cells = np.append(self.cells, later.cells)
        counts = np.append(fading * self.counts, later.counts)
        hits = None if self.hits is None or later.hits is None else fading * self.hits + later.hits
        return ScoreSummary(fading * self.totals + later.totals, cells, counts, hits=hits).merged()

    def class_prior(self) -> Floats:
        """Return the labels' shares, which lean towards equal ones as far as few rows leave that
        open.
        """
        n_rows, n_classes = self.totals.sum(), len(self.totals)
        if self.totals.all() and (n_rows >= FEW_ROWS * n_classes or n_classes <= 3):
            return self.totals / n_rows
        chi_squared = n_classes * self.totals.var() / self.totals.mean()
        least = n_classes / (2 * n_rows + n_classes)  # half a row per class, as in Jeffreys' prior
        lean = np.clip((n_classes - 3) / max(chi_squared, 1e-9), least, 1)  # James and Stein
        return (1 - lean) * self.totals / n_rows + lean / n_classes

    def blurred(self) -> Self:
        """Let neighbouring bins of few rows share their labels, so that none tells a row's own.

        Each bin keeps its weight, and each label its own.
        """
        if self.is_blurred:
            return self
        n_classes = len(self.totals)
        bins, labels = np.divmod(self.cells, n_classes)
        by_top = bins <= n_classes
        used, place = np.unique(bins[~by_top], return_inverse=True)
        table = np.zeros((len(used), n_classes))
        table[place, labels[~by_top]] = self.counts[~by_top]
        sizes, hits = table.sum(axis=1), None if self.hits is None else self.hits.copy()
        for run in crowds(sizes):
            shares = sizes[run] / max(sizes[run].sum(), 1e-9)
            table[run] = np.outer(shares, table[run].sum(axis=0))
            if hits is not None:
                margins = used[run] - n_classes - 1
                hits[margins] = (shares * hits[margins].sum()).round(3)
        place, of_cells = np.nonzero(table := table.round(3))
        cells = np.append(self.cells[by_top], used[place] * n_classes + of_cells)
        counts = np.append(self.counts[by_top], table[place, of_cells])
        return type(self)(self.totals, cells, counts, True, hits)

    def table(self) -> sparse.csr_array:
        """Return the sparse (bins, K) counts."""
        n_classes = len(self.totals)
        shape = n_bins(n_classes), n_classes
        return coo_array((self.counts, np.divmod(self.cells, n_classes)), shape).tocsr()

    def merged(self) -> Self:
        if self.cells.max() < len(self.cells):  # Counting is then faster than sorting.
            counts = np.bincount(self.cells, self.counts)
            cells = np.flatnonzero(counts)
            return replace(self, cells=cells, counts=counts[cells].round(3))
        cells, place = np.unique(self.cells, return_inverse=True)
        counts = np.bincount(place, self.counts)
        return replace(self, cells=cells, counts=counts.round(3).astype(float))


def crowds(sizes: Floats) -> list[slice]:
    """Divide bins of these sizes into runs that each have enough rows to hide any one."""
    runs, start, below = [], 0, [0.0, *np.cumsum(sizes).tolist()]
    for end in range(1, len(below)):
        if min(below[end] - below[start], below[-1] - below[end]) >= CROWD or end == len(sizes):
            runs.append(slice(start, start := end))
    return runs


def sample_rows(scores: Scores) -> RowIndex:
    size = min(MOST_ROWS, max(1000, MOST_SCORES // scores.n_classes))
    if len(scores) <= size:
        return slice(None)
    return (
        (np.arange(size) + np.random.default_rng(0).random(size)) * (len(scores) / size)
    ).astype(int)


def n_bins(n_classes: int) -> int:
    return n_classes + 2 + 2 * OCTAVES * (16 if n_classes == 2 else 1)


def find_bins(scores: Scores) -> tuple[Integers, Integers]:
    """Return each row's bin by its top class, and by its margin.

    With two classes that has a sign.
    """
    top, margins, _ = scores.leads(np.zeros(len(scores), int))
    octaves = OCTAVES + np.log2(margins.clip(2.0**-OCTAVES, 2.0**OCTAVES))
    if scores.n_classes == 2:
        octaves = 16 * OCTAVES + np.where(top == 1, 8, -8) * octaves
    return top + 1, scores.n_classes + 1 + octaves.astype(int)
