"""Calibration rows that lack a class: a warning in a fit, and an error in a sorted stream."""

import numpy as np

from gpcal._data.arguments import preview
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.repeats import discount
from gpcal._utils.messages import warn
from gpcal._utils.types import Array, Floats, Integers

LATEST_ROWS = 200  # at least, which are compared with all earlier ones
LONG_ABSENCE = 1000  # rows
COMMON, MISSED = 20, 30  # rows of a class on one side, and rows to be expected of it on the other


def warn_of_absent_classes(scores: Scores, labels: Integers, classes: Array) -> None:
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
            "may make them improbable. Add rows of these classes, or pass classes= if the "
            "labels are matched to the wrong columns."
        )


def refuse_sorted_stream(
    past_totals: Floats | None,
    labels: Integers,
    weights: Floats,
    n_new: int,
    classes: Array,
    may_drift: bool,
) -> None:
    """Raise if a class is common in the earlier or in the latest rows, and absent from the others.

    Past rows, with these totals by label, are approximated near the fit of their time. That does
    not hold for a fit whose class shares are wholly different. In a stream that `may_drift`, a
    class may be gone for a while.
    """

    def totals(n_latest: int) -> tuple[Floats, Floats]:
        start = max(len(labels) - max(n_new, n_latest), 0)
        earlier, latest = (
            np.bincount(labels[rows], weights[rows], len(classes)).astype(float)
            for rows in (slice(start), slice(start, None))
        )
        return earlier if past_totals is None else earlier + past_totals, latest

    for here, there in (
        totals(LATEST_ROWS)[::-1],
        totals(LONG_ABSENCE if may_drift else LATEST_ROWS),
    ):
        missed = (there == 0) & (here >= COMMON) & (here * there.sum() >= MISSED * here.sum())
        if missed.any():
            raise ValueError(
                f"The rows seem to be sorted by class: {preview(classes[missed])} are common in "
                "one part of the stream and absent from another, which partial_fit cannot learn "
                "from. Shuffle the rows, or use fit_batches, which takes them in any order. If the "
                "classes really come and go, set forgetting to a rate, such as 0.001."
            )
