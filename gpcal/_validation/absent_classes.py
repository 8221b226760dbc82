"""The warning that calibration rows lack a class which the classifier often predicts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpcal._numerics.repeats import discount
from gpcal._numerics.scores import Scores
from gpcal._utils.types import Integers
from gpcal._utils.warnings import warn
from gpcal._validation.arrays import preview


def warn_of_absent_classes(scores: Scores, labels: Integers, classes: NDArray[Any]) -> None:
    if np.bincount(labels[:: 1 + len(labels) // 10_000], minlength=scores.n_classes).all():
        return
    absent = np.bincount(labels, minlength=scores.n_classes) == 0
    if not absent.any():
        return
    predicted = np.bincount(scores.values.argmax(axis=1), minlength=scores.n_classes)
    often = absent & (predicted >= max(5, 0.2 * len(scores) / scores.n_classes))
    if often.any():  # The copies of one row are no surprise.
        often &= predicted >= 5 * discount(scores, labels, np.ones(len(labels))) * (1 - 1e-9)
    if often.any():
        warn(
            f"The classes {preview(classes[often])} are absent from y, though the classifier "
            f"predicts them in {predicted[often].sum()} of {len(labels):,} rows, so calibration "
            "may make them improbable. Add rows of these classes; if a stream's rows are sorted by "
            "class, shuffle them; or pass classes= if the labels are matched to the wrong columns."
        )
