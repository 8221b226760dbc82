"""Rows of batches, pooled as they come, so that a language model's tokens all fit in memory."""

import numpy as np

from gpcal._batches import LoaderBatch, RowSample
from gpcal._data.scores import check_scores
from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.checked_scores import MASKED_LOGIT, ScoreBounds, Scores
from gpcal._numerics.rows import FIT_BLOCK_ENTRIES, MAX_KEPT, Pooling, Rows
from gpcal._utils.types import Array, Floats

FEWEST_CLASSES = 1000  # Below this, whole rows take hardly more memory.


class PooledSample(RowSample):
    """Pooling needs each label's column at once, so it serves only labels that are indices."""

    keeps_rare_labels = False

    def __init__(self, max_scores: int, logits: bool) -> None:
        super().__init__(max_scores)
        self.logits, self.is_complete = logits, True
        self.bounds = ScoreBounds()

    @property
    def pooling(self) -> Pooling:
        return Pooling.of(self.width, MAX_KEPT)

    def add(self, batch: LoaderBatch) -> None:
        labels = batch.labels
        are_indices = labels.dtype.kind in "iu" and ((labels >= 0) & (labels < batch.width)).all()
        self.is_complete &= batch.width >= FEWEST_CLASSES and labels.ndim == 1 and bool(are_indices)
        self.is_complete &= batch.features is None  # Their terms read whole rows.
        if self.is_complete:
            super().add(batch)

    def suits(self, bounds: ScoreBounds, classes: Array) -> bool:
        """Return whether a fit reads the scores and labels as they were read here."""
        is_indices = classes.tolist() == list(range(self.width))
        is_plain = bounds.unit == 1 and not bounds.soft_floor
        return self.is_complete and is_plain and is_indices

    def entries(self) -> Scores:
        """Return the pooled logits, with each row's label first."""
        stored, _, _, examples, *_ = self.rows
        return Scores(
            stored[:, : len(self.pooling.counts)], True, self.width, False, groups=examples
        )

    def blocks(self, weights: Floats) -> list[Rows]:
        pooling = self.pooling
        shifted, classes = np.split(self.rows.X, [len(pooling.counts)], axis=1)
        weights = weights * (shifted[:, 0] > MASKED_LOGIT / 2)  # A masked label teaches nothing.
        return [
            pooling.to_rows(shifted[rows], classes[rows].astype(np.int32), weights[rows])
            for rows in row_blocks(len(shifted), shifted.shape[1], FIT_BLOCK_ENTRIES)
        ]

    def _stored_width(self) -> int:
        return len(self.pooling.counts) + 1 + MAX_KEPT

    def _to_stored(self, scores: Array, labels: Array) -> Array:
        checked = check_scores(scores, logits=self.logits, name="a batch").with_bounds(self.bounds)
        return np.hstack(self.pooling.entries(checked, labels), dtype=np.float32)
