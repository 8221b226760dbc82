"""Calibration rows in class-major blocks, kept exactly or with their small scores pooled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from boltons.cacheutils import cachedproperty

from gpcal._numerics.blocks import in_threads, map_blocks, row_blocks
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.softmax import to_log_odds
from gpcal._utils.types import Floats, Integers

MAX_UNPOOLED = 24  # up to this many classes, pooling would save nothing
MIN_KEPT, MAX_KEPT = 13, 128
N_BINS = 8
FIT_BLOCK_ENTRIES = 2**15


@dataclass(frozen=True)
class Rows:
    """m rows of J entries. An entry is a class or, after pooling, a bin of several."""

    shifted: Floats  # (J, m) logits less the row's largest, or log-probabilities beside `codes`
    labels: Integers  # (m,) the entry of the true class
    weights: Floats  # (m,)
    counts: Floats | None = None  # (J, 1) classes per entry
    class_indices: Integers | None = None  # (J', m) class of the leading entries; K where pooled
    tops: Floats | None = None  # (m,) each row's largest logit, for a curve on raw logits
    codes: Sequence[Integers] = ()  # for each column of features, each row's level or bin
    shares: Floats | None = None  # (J, m) in place of the labels, if a row stands for several

    @cachedproperty  # Unlike that of functools in Python 3.11, it takes no lock.
    def log_odds(self) -> tuple[Floats, Floats]:
        """Each entry's log-odds, and the logarithm of each row's total."""
        return to_log_odds(self.shifted, self.counts)

    @property
    def at_label(self) -> tuple[Integers, Integers]:
        """The index of the true classes in a (J, m) array."""
        return self.labels, np.arange(len(self.labels))

    def at_targets(self, values: Floats) -> Floats:
        """Return the true class's entry of (J, m) values, or their mean under the shares."""
        if self.shares is None:
            return values.take(self._places_of_labels)
        return np.einsum("jm,jm->m", self.shares, values)

    def errors(self, probabilities: Floats) -> Floats:
        """Return weight·(p − y), which is the gradient of the log-loss in the latent values."""
        errors = probabilities.copy()
        if self.shares is None:
            errors.ravel()[self._places_of_labels] -= 1
        else:
            errors -= self.shares
        errors *= self.weights.astype(errors.dtype, copy=False)
        return errors

    @cachedproperty
    def _places_of_labels(self) -> Integers:
        return np.ravel_multi_index(self.at_label, self.shifted.shape)

    def take(self, rows: Integers, weights: Floats) -> "Rows":
        classes = None if self.class_indices is None else self.class_indices.take(rows, axis=1)
        return Rows(
            self.shifted.take(rows, axis=1), self.labels[rows], weights, self.counts, classes
        )


def joined(blocks: list[Rows]) -> Rows:
    parts = ([block.shifted, block.labels, block.weights, block.class_indices] for block in blocks)
    shifted, labels, weights, *classes = (
        np.concatenate(part, axis=-1) for part in zip(*parts, strict=True) if part[0] is not None
    )
    return Rows(shifted, labels, weights, blocks[0].counts, *classes)


def in_blocks(rows: Rows) -> list[Rows]:
    numbers = np.arange(len(rows.labels))
    slices = row_blocks(len(numbers), len(rows.shifted), FIT_BLOCK_ENTRIES)
    return [rows.take(numbers[part], rows.weights[part]) for part in slices]


def exact_rows(scores: Scores, labels: Integers, weights: Floats) -> list[Rows]:
    """Return every score, stored in the precision that it came in."""

    def block(rows: slice) -> Rows:
        shifted = scores.take(rows).shifted_logits().astype(scores.values.dtype, copy=False)
        return Rows(shifted, labels[rows], weights[rows])

    return list(map(block, row_blocks(len(scores), scores.n_classes, FIT_BLOCK_ENTRIES)))


def compact_rows(scores: Scores, labels: Integers, weights: Floats) -> list[Rows]:
    """Return exact rows for few classes, and else the label, the largest scores and a few bins."""
    n_classes = scores.n_classes
    if n_classes <= MAX_UNPOOLED:
        return exact_rows(scores, labels, weights)
    pooling = Pooling.of(n_classes, _number_to_keep(scores, labels, weights))

    def block(rows: slice) -> Rows:
        return pooling.to_rows(*pooling.entries(scores.take(rows), labels[rows]), weights[rows])

    slices = row_blocks(len(scores), len(pooling.counts), FIT_BLOCK_ENTRIES)
    return list(in_threads(block, slices, scores.values.size))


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
        """Return the row-major shifted logits that stay, and the classes of the leading ones."""

        def pool(rows: slice) -> tuple[Floats, Integers]:
            shifted = scores.take(rows).shifted_logits().astype(scores.values.dtype, copy=False)
            return _pool(shifted.T, labels[rows], self.n_kept, self.ranks)

        parts = map_blocks(pool, *scores.values.shape)
        shifted, class_indices = map(np.concatenate, zip(*parts, strict=True))
        return shifted, class_indices

    def to_rows(self, shifted: Floats, class_indices: Integers, weights: Floats) -> Rows:
        labels = np.broadcast_to(0, len(weights))
        return Rows(shifted.T.copy(), labels, weights, self.counts, class_indices.T.copy())


def _number_to_keep(scores: Scores, labels: Integers, weights: Floats) -> int:
    """Return twice the scores that hold 95% of the labels: pooled ones teach nothing
    about a class.
    """

    def rank(rows: slice) -> Integers:
        values = scores.values[rows]
        return np.count_nonzero(values > values[np.arange(len(values)), labels[rows], None], axis=1)

    ranks = np.concatenate(list(map_blocks(rank, *scores.values.shape)))
    covered = np.cumsum(np.bincount(ranks, weights))
    return int(np.clip(2 * np.searchsorted(covered, 0.95 * covered[-1]), MIN_KEPT, MAX_KEPT))


def _pool(
    shifted: Floats, labels: Integers, n_kept: int, ranks: Integers
) -> tuple[Floats, Integers]:
    """Return row-major entries: the label, its `n_kept` strongest rivals, and the rivals at
    `ranks`.

    Order statistics stand for the bins because, unlike means, they suit every temperature and
    ignore masked classes.
    """
    (n_rows, n_classes), rows = shifted.shape, np.arange(len(labels))[:, None]
    depth = np.negative(shifted, order="C")
    depth[rows[:, 0], labels] = np.inf
    ordered = np.sort(depth, axis=1)
    is_kept = depth <= ordered[:, n_kept - 1, None]
    if (tied := np.flatnonzero(ordered[:, n_kept] == ordered[:, n_kept - 1])).size:
        is_kept[tied] = False
        is_kept[tied[:, None], np.argpartition(depth[tied], n_kept - 1)[:, :n_kept]] = True
    rivals = np.flatnonzero(is_kept).reshape(n_rows, n_kept) - n_classes * rows
    class_indices = np.column_stack([labels, rivals]).astype(np.min_scalar_type(n_classes))
    kept = shifted[rows, class_indices]
    if len(ranks):
        # Only scores above the row's n_kept-th largest keep their class. Were a low label to keep
        # its own, class terms could spot the label; were ties to, column order would matter.
        last = kept[:, 0].clip(-ordered[:, n_kept - 1], -ordered[:, n_kept - 2])
        class_indices[kept <= last[:, None]] = n_classes
    return np.column_stack([kept, -ordered[:, ranks]]), class_indices
