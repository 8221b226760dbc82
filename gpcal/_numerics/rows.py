"""Calibration rows in class-major blocks, kept exactly or with their small scores pooled."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from boltons.cacheutils import cachedproperty

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.scores import Scores
from gpcal._numerics.softmax import to_log_odds
from gpcal._utils.types import Floats, Integers

MAX_UNPOOLED = 24  # up to this many classes, pooling would save nothing
MIN_KEPT, MAX_KEPT = 13, 128
N_BINS = 8
FIT_BLOCK_ENTRIES = 2**14


@dataclass(frozen=True)
class Rows:
    """m rows of J entries. An entry is a class or, after pooling, a bin of several."""

    shifted: Floats  # (J, m) logits less the row's largest
    labels: Integers  # (m,) the entry of the true class
    weights: Floats  # (m,)
    counts: Floats | None = None  # (J, 1) classes per entry
    class_indices: Integers | None = None  # (J', m) class of the leading entries; K where pooled
    tops: Floats | None = None  # (m,) each row's largest logit, for a curve on raw logits

    @cachedproperty  # Unlike that of functools in Python 3.11, it takes no lock.
    def log_odds(self) -> tuple[Floats, Floats]:
        """As `to_log_odds` returns them."""
        return to_log_odds(self.shifted, self.counts)

    @property
    def at_label(self) -> tuple[Integers, Integers]:
        """The index of the true classes in a (J, m) array."""
        return self.labels, np.arange(len(self.labels))


def exact_rows(scores: Scores, labels: Integers, weights: Floats) -> list[Rows]:
    """Every score, stored in the precision that it came in."""
    precision = scores.values.dtype
    return [
        Rows(
            scores.take(rows).shifted_logits().astype(precision, copy=False),
            labels[rows],
            weights[rows],
        )
        for rows in row_blocks(len(scores), scores.n_classes, FIT_BLOCK_ENTRIES)
    ]


def compact_rows(scores: Scores, labels: Integers, weights: Floats) -> list[Rows]:
    """Exact rows for few classes. For many: the label, the largest scores and a few bins."""
    n_classes = scores.n_classes
    if n_classes <= MAX_UNPOOLED:
        return exact_rows(scores, labels, weights)
    pooling, blocks = Pooling.of(n_classes, _number_to_keep(scores, labels, weights)), []
    for rows in row_blocks(len(scores), len(pooling.counts), FIT_BLOCK_ENTRIES):
        blocks.append(
            pooling.to_rows(*pooling.entries(scores.take(rows), labels[rows]), weights[rows])
        )
    return blocks


class Pooling(NamedTuple):
    """A row keeps its label and `n_kept` rivals. Each bin of the rest has one score, at `ranks`."""

    n_kept: int
    ranks: Integers
    counts: Floats  # (J, 1) classes per entry

    @classmethod
    def of(cls, n_classes: int, n_kept: int) -> "Pooling":
        if n_kept + N_BINS >= n_classes:
            n_kept = n_classes - 1
        edges = np.unique(np.rint(np.geomspace(n_kept, n_classes - 1, N_BINS + 1)).astype(int))
        counts = np.concatenate([np.ones(1 + n_kept), np.diff(edges)])[:, None]
        return cls(n_kept, np.sqrt(edges[:-1] * edges[1:]).astype(int), counts)

    def entries(self, scores: Scores, labels: Integers) -> tuple[Floats, Integers]:
        """The row-major shifted logits that stay, and the classes of the leading ones."""
        parts = [
            _pool(scores.take(rows).shifted_logits().T, labels[rows], self.n_kept, self.ranks)
            for rows in row_blocks(*scores.values.shape)
        ]
        shifted, class_indices = map(np.concatenate, zip(*parts, strict=True))
        return shifted, class_indices

    def to_rows(self, shifted: Floats, class_indices: Integers, weights: Floats) -> Rows:
        labels = np.zeros(len(weights), int)
        return Rows(shifted.T.copy(), labels, weights, self.counts, class_indices.T.copy())


def _number_to_keep(scores: Scores, labels: Integers, weights: Floats) -> int:
    """Twice the scores that hold 95% of the labels: pooled ones teach nothing about a class."""
    true = scores.values[np.arange(len(scores)), labels, None]
    ranks = np.concatenate(
        [
            np.count_nonzero(scores.values[rows] > true[rows], axis=1)
            for rows in row_blocks(*scores.values.shape)
        ]
    )
    covered = np.cumsum(np.bincount(ranks, weights))
    return int(np.clip(2 * np.searchsorted(covered, 0.95 * covered[-1]), MIN_KEPT, MAX_KEPT))


def _pool(
    shifted: Floats, labels: Integers, n_kept: int, ranks: Integers
) -> tuple[Floats, Integers]:
    """Row-major entries: the label, its `n_kept` strongest rivals, and the rivals at `ranks`.

    Order statistics stand for the bins because, unlike means, they suit every temperature and
    ignore masked classes.
    """
    n_rows, n_classes = shifted.shape
    at_label = np.arange(n_rows), labels
    true = shifted[at_label]
    depth = -shifted
    depth[at_label] = np.inf
    rivals = np.argpartition(depth, n_kept - 1, axis=1)[:, :n_kept]
    kept = np.column_stack([true, np.take_along_axis(shifted, rivals, axis=1)])
    class_indices = np.column_stack([labels, rivals])
    end = n_classes
    for rank in ranks[::-1]:
        depth[:, :end].partition(rank, axis=1)
        end = rank
    if len(ranks):
        # Only scores above the row's n_kept-th largest keep their class. Were a low label to keep
        # its own, class terms could spot the label; were ties to, column order would matter.
        class_indices[kept <= np.partition(kept, 1, axis=1)[:, 1:2]] = n_classes
    return np.column_stack([kept, -depth[:, ranks]]), class_indices
