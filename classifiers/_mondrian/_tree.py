"""One Mondrian tree as arrays."""

from typing import Any, NamedTuple

import numpy as np

NODE = np.dtype(
    [
        ("left", "i4"),  # -1 in a leaf; the right child follows it
        ("feature", "i4"),
        ("box", "i4"),  # -1 over only a few rows
        ("first_row", "i4"),  # of a leaf's chain of rows
        ("threshold", "f8"),
        ("time", "f8"),  # of the split; infinite in a leaf
    ]
)


class Tree(NamedTuple):
    """Node 0 is the root. The arrays have room to grow; `used` counts nodes and boxes."""

    nodes: Any
    counts: Any  # (nodes, K) rows of each class below a node
    boxes: Any  # (boxes, 2, D) the smallest block around a node's rows
    next_row: Any  # (rows,) in the same leaf
    used: Any

    @classmethod
    def empty(cls, n_features: int, n_classes: int) -> "Tree":
        counts, boxes = np.empty((0, n_classes), "i4"), np.empty((0, 2, n_features), "f4")
        return cls(np.empty(0, NODE), counts, boxes, np.empty(0, "i4"), np.zeros(2, "i8"))

    def with_room(self, n_rows: int) -> "Tree":
        """A copy that can hold `n_rows`. Memory that is never written is never taken."""
        return Tree(
            resized(self.nodes[: self.used[0]], 2 * n_rows),
            resized(self.counts[: self.used[0]], 2 * n_rows),
            resized(self.boxes[: self.used[1]], n_rows),
            resized(self.next_row, n_rows),
            self.used.copy(),
        )

    def trimmed(self, n_rows: int) -> "Tree":
        nodes, boxes = slice(self.used[0]), slice(self.used[1])
        parts = self.nodes[nodes], self.counts[nodes], self.boxes[boxes], self.next_row[:n_rows]
        return Tree(*parts, self.used)


def resized(array: Any, length: int) -> Any:
    larger = np.empty((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
