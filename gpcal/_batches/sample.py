"""A uniform sample of the rows of any number of batches, by Vitter's Algorithm R."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpcal._data.dense import FlatRows
from gpcal._data.positions import Positions
from gpcal._numerics.blocks import row_blocks

MOST_ROWS = 2**20
COPIED_SCORES = 2**22  # at a time


class Batch(NamedTuple):
    scores: Any  # an array or a tensor, of any rank
    positions: Positions
    labels: NDArray[Any]  # of the kept positions

    @property
    def width(self) -> int:
        return 1 if len(self.scores.shape) == 1 else self.scores.shape[self.positions.axis]


class RowSample:
    """It keeps every row until that would take more than `max_scores` scores."""

    def __init__(self, max_scores: int) -> None:
        self.max_scores, self.width, self.n_seen, self.n_examples = max_scores, 0, 0, 0
        self._rng = np.random.default_rng(0)
        self._arrays: list[NDArray[Any]] = []  # the scores, labels and examples
        self._is_dense = False

    def add(self, batch: Batch) -> None:
        """Only the chosen rows are read."""
        (scores, positions, labels), width = batch, batch.width
        if self.width not in (0, width):
            raise ValueError(
                f"A batch has {width} classes, after batches with {self.width}. Check class_axis, "
                "and give every batch the same classes."
            )
        self.width = width
        capacity = max(1, min(MOST_ROWS, self.max_scores // self._stored_width()))
        counts = self.n_seen + np.arange(len(labels))
        slots = np.where(counts < capacity, counts, self._rng.integers(counts + 1))
        chosen, numbers = np.flatnonzero(slots < capacity), positions.numbers()
        for block in row_blocks(len(chosen), width, COPIED_SCORES):
            rows = chosen[block]
            kept = positions._replace(kept=numbers[rows])
            parts = (
                self._to_stored(kept.rows(scores), labels[rows]),
                labels[rows],
                self.n_examples + kept.owners(),
            )
            self._store(parts, slots[rows], capacity)
        self.n_seen += len(labels)
        self.n_examples += positions.shape[0]
        self._is_dense |= positions.is_dense

    def rows(self) -> FlatRows:
        if not self._arrays:
            raise ValueError("The batches hold no labelled row. Pass a loader that is not spent.")
        scores, labels, examples = (array[: self.n_seen] for array in self._arrays)
        return FlatRows.of(scores, labels, None, examples if self._is_dense else None)

    def _stored_width(self) -> int:
        return self.width

    def _to_stored(self, scores: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
        return scores

    def _store(self, parts: tuple[NDArray[Any], ...], slots: Any, capacity: int) -> None:
        """Pages of the arrays take no memory until they are written."""
        if not self._arrays:
            self._arrays = [np.empty((capacity, *part.shape[1:]), part.dtype) for part in parts]
        for i, part in enumerate(parts):  # A later batch may have longer names as labels.
            kind = np.promote_types(self._arrays[i].dtype, part.dtype)
            self._arrays[i] = self._arrays[i].astype(kind, copy=False)
            self._arrays[i][slots] = part
