"""The compiled routines: sample a tree, extend it by a row, and predict with it.

A block whose rows share one label is paused: it stays a leaf until another label arrives. All of
this is one file because numba's cache does not notice changes to a function in another.
"""

from typing import Any

import numpy as np

from classifiers._mondrian._tree import Tree
from classifiers._utils import from_extra

with from_extra("mondrian"):
    from numba import njit

compiled = njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "nsz"})

NONE = -1
FEW_ROWS = 4  # blocks this small are measured when needed, which halves the memory


@compiled
def add_rows(tree: Tree, X: Any, y: Any, start: int, stop: int, rng: Any) -> None:
    """Sample a new tree from rows `start` to `stop`, or extend an old one by each in turn."""
    if start == 0:
        tree.used[0], tree.nodes[0].box = 1, NONE
        _sample_block(tree, 0, 0.0, np.arange(stop), X, y, rng)
        return
    for row in range(start, stop):
        _extend(tree, row, X, y, rng)


@compiled
def _sample_block(tree: Tree, top: int, born: float, rows: Any, X: Any, y: Any, rng: Any) -> None:
    """Each block waits a time that is exponential in its size, then splits anywhere in it."""
    pending = [(top, born, rows)]
    while pending:
        node, born, rows = pending.pop()
        tree.counts[node] = 0
        for row in rows:
            tree.counts[node, y[row]] += 1
        box = _bounds(X, rows)
        _keep_box(tree, node, box[0], box[1])
        sides = box[1].astype(np.float64) - box[0]
        if tree.counts[node].max() == len(rows) or sides.sum() == 0:
            _make_leaf(tree, node, rows)
            continue
        feature, time = _pick(sides, rng), born + rng.exponential(1 / sides.sum())
        left = _split(tree, node, feature, box[0, feature], box[1, feature], time, rng)
        goes_left = X[:, feature][rows] <= tree.nodes[node].threshold
        pending.append((left, time, rows[goes_left]))
        pending.append((left + 1, time, rows[~goes_left]))


@compiled
def _extend(tree: Tree, row: int, X: Any, y: Any, rng: Any) -> None:
    """Descend. A split between the row and a block may come before the block's own split."""
    x, node, born = X[row], np.int64(0), 0.0
    while tree.nodes[node].left != NONE:
        lower, upper = _corners(tree, node, X)
        rate = _distance(x, lower, upper)
        time = born + rng.exponential(1 / rate) if rate > 0 else np.inf
        if time < tree.nodes[node].time:
            _branch_off(tree, node, time, row, X, y, rng)
            return
        _include(tree, node, lower, upper, x, y[row])
        split = tree.nodes[node]
        node, born = np.int64(split.left) + (x[split.feature] > split.threshold), split.time

    lower, upper = _corners(tree, node, X)
    same_place = (x == lower).all() and (x == upper).all()
    paused = tree.counts[node, y[row]] == tree.counts[node].sum()
    _include(tree, node, lower, upper, x, y[row])
    tree.next_row[row], tree.nodes[node].first_row = tree.nodes[node].first_row, row
    if not (paused or same_place):
        _sample_block(tree, node, born, _rows_below(tree, node), X, y, rng)


@compiled
def _branch_off(tree: Tree, node: int, time: float, row: int, X: Any, y: Any, rng: Any) -> None:
    """Put a new split in the place of `node`, with that node on one side and `row` on the other."""
    x, (lower, upper) = X[row], _corners(tree, node, X)
    nearest = np.minimum(np.maximum(x, lower), upper)
    feature = _pick(np.abs(x.astype(np.float64) - nearest), rng)
    on_the_right = x[feature] > nearest[feature]
    ends = min(x[feature], nearest[feature]), max(x[feature], nearest[feature])
    old = tree.nodes[node : node + 1].copy()
    left = _split(tree, node, feature, ends[0], ends[1], time, rng)
    moved, new = left + 1 - on_the_right, left + on_the_right
    tree.nodes[moved] = old[0]
    tree.counts[new] = 0
    for k in range(tree.counts.shape[1]):
        tree.counts[moved, k] = tree.counts[node, k]
    tree.counts[new, y[row]] = 1
    _make_leaf(tree, new, np.full(1, row))
    tree.nodes[node].box = NONE
    _include(tree, node, lower, upper, x, y[row])


@compiled
def _split(
    tree: Tree, node: int, feature: int, low: float, high: float, time: float, rng: Any
) -> int:
    """Cut uniformly in [low, high), and return the first of two new children."""
    left, split = tree.used[0], tree.nodes[node]
    tree.used[0] += 2
    cut = rng.uniform(np.float64(low), np.float64(high))
    split.left, split.feature, split.time = left, feature, time
    split.threshold = cut if cut < high else low
    tree.nodes[left].box = tree.nodes[left + 1].box = NONE
    return left


@compiled
def _make_leaf(tree: Tree, node: int, rows: Any) -> None:
    leaf = tree.nodes[node]
    leaf.left, leaf.feature, leaf.threshold, leaf.time, leaf.first_row = NONE, 0, 0, np.inf, NONE
    for row in rows:
        tree.next_row[row], leaf.first_row = leaf.first_row, row


@compiled
def _include(tree: Tree, node: int, lower: Any, upper: Any, x: Any, label: int) -> None:
    """Count a new row in a node, whose block had these corners."""
    tree.counts[node, label] += 1
    _keep_box(tree, node, lower, upper)
    if tree.nodes[node].box != NONE:
        _widen(tree.boxes[tree.nodes[node].box], x)


@compiled
def _keep_box(tree: Tree, node: int, lower: Any, upper: Any) -> None:
    """Store these corners if the node has none yet, and enough rows."""
    if tree.nodes[node].box == NONE and tree.counts[node].sum() > FEW_ROWS:
        box = tree.nodes[node].box = tree.used[1]
        tree.used[1] += 1
        for d in range(len(lower)):
            tree.boxes[box, 0, d], tree.boxes[box, 1, d] = lower[d], upper[d]


@compiled
def _pick(weights: Any, rng: Any) -> int:
    """An index with probability in proportion to its weight."""
    remaining, chosen = rng.random() * weights.sum(), 0
    for i, weight in enumerate(weights):
        if weight > 0 and remaining >= 0:
            remaining, chosen = remaining - weight, i
    return chosen


@compiled
def tree_probabilities(tree: Tree, X: Any, queries: Any, discount_rate: float) -> Any:
    """Each node's distribution is its own counts, discounted towards its parent's distribution.

    The discount is exp(−γ·Δ) for a node that lived for Δ. A row at distance η from the block
    branches off above it with probability 1 − exp(−η·Δ).
    """
    nodes, counts, boxes = tree.nodes, tree.counts, tree.boxes
    n_classes = counts.shape[1]
    lower, upper = _corners(tree, np.int64(0), X)
    gamma = discount_rate * (upper.astype(np.float64) - lower).sum()
    result, parent = np.zeros((len(queries), n_classes)), np.empty(n_classes)
    for i, x in enumerate(queries):
        node, born, remaining = np.int64(0), 0.0, 1.0
        parent[:] = 1 / n_classes
        while True:
            left, box, life = nodes[node].left, nodes[node].box, nodes[node].time - born
            if box == NONE:
                eta = _distance(x, *_corners(tree, node, X))
            else:  # `_distance` without its views of arrays, which would double the time
                eta = 0.0
                for d in range(len(x)):
                    eta += abs(
                        np.float64(x[d]) - min(max(x[d], boxes[box, 0, d]), boxes[box, 1, d])
                    )
            present = rows = 0
            for k in range(n_classes):
                present, rows = present + (counts[node, k] > 0), rows + counts[node, k]

            if (leaves := -np.expm1(-eta * life) if eta > 0 else 0.0) > 0:
                discount = min(1.0, eta / (eta + gamma) * -np.expm1(-(eta + gamma) * life) / leaves)
                for k in range(n_classes):  # the new node above would hold one of each class
                    own = (counts[node, k] > 0) * (1 - discount) / present
                    result[i, k] += remaining * leaves * (own + discount * parent[k])
                remaining *= 1 - leaves
            if left == NONE:
                for k in range(n_classes):
                    result[i, k] += remaining * counts[node, k] / rows
                break

            discount, total = np.exp(-gamma * life), 0
            for k in range(n_classes):  # Kneser-Ney: each child passes on one of each class it has
                total += (counts[left, k] > 0) + (counts[left + 1, k] > 0)
            for k in range(n_classes):
                own = (counts[left, k] > 0) + (counts[left + 1, k] > 0)
                parent[k] = (own - discount * ((own > 0) - present * parent[k])) / total
            born = nodes[node].time
            node = np.int64(left) + (x[nodes[node].feature] > nodes[node].threshold)
    return result


@compiled
def _corners(tree: Tree, node: int, X: Any) -> tuple[Any, Any]:
    """The lower and upper corner of a node's block."""
    box = tree.nodes[node].box
    if box != NONE:
        return tree.boxes[box, 0], tree.boxes[box, 1]
    block = _bounds(X, _rows_below(tree, node))
    return block[0], block[1]


@compiled
def _rows_below(tree: Tree, top: int) -> Any:
    rows, n_found, pending = np.empty(tree.counts[top].sum(), np.int64), 0, [np.int64(top)]
    while pending:
        node = tree.nodes[pending.pop()]
        if node.left != NONE:
            pending.extend([np.int64(node.left), node.left + 1])
            continue
        row = node.first_row
        while row != NONE:
            rows[n_found], row, n_found = row, tree.next_row[row], n_found + 1
    return rows


@compiled
def _bounds(X: Any, rows: Any) -> Any:
    """The (2, D) corners of the smallest block around `rows`."""
    box = np.stack((X[rows[0]], X[rows[0]]))
    for row in rows[1:]:
        _widen(box, X[row])
    return box


@compiled
def _widen(box: Any, x: Any) -> None:
    lower, upper = box[0], box[1]
    for d in range(len(x)):
        lower[d], upper[d] = min(lower[d], x[d]), max(upper[d], x[d])


@compiled
def _distance(x: Any, lower: Any, upper: Any) -> float:
    """How far `x` lies outside a block, summed over the features."""
    total = 0.0
    for d in range(len(x)):
        total += max(np.float64(x[d]) - upper[d], 0.0) + max(np.float64(lower[d]) - x[d], 0.0)
    return total
