"""Softmax arithmetic on class-major arrays: axis 0 runs over classes, axis 1 over rows.

`counts`, where given, is a column that says how many classes each entry stands for.
"""

import numpy as np

from gpcal._utils.types import Floats, Traced

UNDERFLOW = 1e-30


def softmax(latent: Floats, counts: Floats | None = None) -> tuple[Floats, Floats]:
    """Return the probabilities, and the logarithm of each row's normaliser."""
    top = latent.max(axis=0)
    mass = latent - top
    np.exp(mass, out=mass)
    if counts is not None:
        mass *= counts.astype(mass.dtype, copy=False)
    total = mass.sum(axis=0)
    mass /= total
    return mass, top + np.log(total)


def to_log_odds(shifted: Floats, counts: Floats | None = None) -> tuple[Floats, Floats]:
    """Return each class's log-odds log p/(1 − p), and the log total with log p = shifted − log
    total.

    1 − p cancels for the top class, so its rivals are summed on their own.
    """
    single = np.exp(shifted)
    is_top = np.floor(single)
    others = single - is_top
    if counts is not None:
        counts = counts.astype(shifted.dtype, copy=False)
        others *= counts
        is_top = is_top * counts
    rivals = np.add.reduce(others) + (np.add.reduce(is_top) - 1)  # a tie for the top is a rival
    log_odds = np.subtract(1, single, out=single)
    log_odds += np.maximum(rivals, UNDERFLOW)
    np.subtract(shifted, np.log(log_odds, out=log_odds), out=log_odds)

    if (far := (rivals <= UNDERFLOW).nonzero()[0]).size:
        rest = shifted[:, far]
        top = rest.argmax(axis=0)
        rest[top, np.arange(len(far))] = -np.inf
        log_odds[top, far] = -softmax(rest, counts)[1]
    return log_odds, np.log1p(rivals)


def trace_expit(log_odds: Traced) -> Traced:
    """Return `scipy.special.expit`, in the operations that an export can trace."""
    return 1 / (1 + np.exp(np.minimum(-log_odds, 80)))  # Single precision holds e⁸⁰.


def log_normalised(logs: Floats) -> Floats:
    """Return row-major (n, K) logarithms less that of their sum, accurate also for a
    class near 1.
    """
    top, rows = logs.argmax(axis=1), np.arange(len(logs))
    logs = logs - logs[rows, top, None]
    rivals = np.exp(logs)
    rivals[rows, top] = 0
    return logs - np.log1p(rivals.sum(axis=1, keepdims=True))


def at_least(values: Traced, bound: float) -> Traced:
    """Apply `np.maximum` in place. NumPy is several times faster at it without a scalar operand."""
    if type(values) is np.ndarray and values.size > 4096 and values.ndim == 2:
        shape = (1, values.shape[1]) if values.flags.c_contiguous else (len(values), 1)
        return np.maximum(values, np.full(shape, bound, values.dtype), out=values)
    return np.maximum(values, bound, out=values)
