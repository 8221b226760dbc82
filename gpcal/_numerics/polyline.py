"""Few straight segments that stay near many points."""

import numpy as np

from gpcal._utils.types import Floats, Integers


def simplify(x: Floats, y: Floats, tolerance: Floats | float) -> Integers:
    """The points to keep so that interpolation misses none by more than its `tolerance`.

    This is the algorithm of Douglas and Peucker, with vertical distances. `x` rises strictly.
    """
    allowed, kept, spans = np.broadcast_to(tolerance, y.shape), [len(x) - 1], [(0, len(x) - 1)]
    while spans:
        start, end = spans.pop()
        inner = slice(start + 1, end)
        line = y[start] + (x[inner] - x[start]) / (x[end] - x[start]) * (y[end] - y[start])
        excess = np.abs(y[inner] - line) / allowed[inner]
        if len(excess) and excess.max() > 1:
            worst = start + 1 + int(excess.argmax())
            spans += [(start, worst), (worst, end)]
        else:
            kept.append(start)
    return np.sort(kept)
