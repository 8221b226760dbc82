"""Softmax arithmetic on class-major arrays: axis 0 runs over classes, axis 1 over rows.

`counts`, where given, is a column that says how many classes each entry stands for.
"""

import numpy as np

from gpcal._arrays import Floats


def softmax(latent: Floats, counts: Floats | None = None) -> tuple[Floats, Floats]:
    """The probabilities, and the logarithm of each row's normaliser."""
    top = latent.max(axis=0)
    mass = latent - top
    np.exp(mass, out=mass)
    if counts is not None:
        mass *= counts
    total = mass.sum(axis=0)
    mass /= total
    return mass, top + np.log(total)


def log_odds(gaps: Floats, counts: Floats | None = None) -> tuple[Floats, Floats]:
    """Each class's log-odds log p/(1 − p), and the shift with log p = gaps − shift.

    1 − p cancels for the top class, so its rivals are summed on their own.
    """
    top = gaps.argmax(axis=0), np.arange(gaps.shape[1])
    single = np.exp(gaps)
    single[top] = 0
    rivals = (single if counts is None else single * counts).sum(axis=0)
    odds = np.subtract(1 + rivals, single, out=single)
    np.subtract(gaps, np.log(odds, out=odds), out=odds)

    odds[top] = -np.log(np.maximum(rivals, 1e-30))
    if (far := np.flatnonzero(rivals <= 1e-30)).size:  # the rivals underflow
        rest = gaps[:, far]
        rest[top[0][far], np.arange(len(far))] = -np.inf
        odds[top[0][far], far] = -softmax(rest, counts)[1]
    return odds, np.log1p(rivals)
