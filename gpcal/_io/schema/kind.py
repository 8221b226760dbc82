"""Whether a file's scores are probabilities, percentages or logits."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpcal._data.scores import ROUNDING_SLACK, SUM_TOLERANCE, check_cells, check_scores
from gpcal._io.schema.labels import SEVERAL_LABELS
from gpcal._io.table import FileError
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Floats

SAMPLE_ROWS = 2000
REMEDY = "Correct the row, or pass --logits if these are logits."
SEVERAL_SIGNALS = (
    "Of several signals for one answer, name one with --scores, the rest with --features."
)


def evident_kind(values: Floats) -> str | None:
    """Return the kind that most rows show by their sums, so that a broken row is
    named, not obeyed.
    """
    sample = values[:: 1 + len(values) // SAMPLE_ROWS].astype(float)
    if values.shape[1] == 1:
        return "probabilities" if _within(sample, 1).mean() > 0.9 else None
    with np.errstate(all="ignore"):
        for kind, total in (("probabilities", 1), ("percentages", 100)):
            rounded = (np.abs(sample * 100 / total - np.rint(sample * 100 / total)) < 1e-4).all(1)
            slack = SUM_TOLERANCE + rounded * min(0.005 * values.shape[1], 0.3)
            whole = np.abs(sample.sum(axis=1) / total - 1) <= slack
            if (whole & _within(sample, total)).mean() > 0.6:
                return kind
        return "logits" if (np.abs(np.exp(sample).sum(axis=1) - 1) < 1e-3).mean() > 0.6 else None


def detect_kind(values: Floats, names: Sequence[str], is_confidence: bool) -> str:
    if all("logit" in name.lower() for name in names) and values.shape[1] == 1:
        return "logits"
    if kind := evident_kind(values):
        return kind
    totals = values[:: 1 + len(values) // SAMPLE_ROWS].sum(axis=1)
    has_one_total = len(totals) > 1 and np.ptp(totals) < 0.02 * totals[0]
    if values.shape[1] > 1 and values.min() >= 0 and has_one_total:
        cause = f"every row sums to {np.median(totals):.4g}, so these may be counts."
        raise FileError(f"{cause} Pass --counts to divide each row by its sum, or --logits.")
    if values.shape[1] > 1 and _within(values, 1).mean() > 0.9:
        raise FileError(
            "the scores lie between 0 and 1, but their rows do not sum to 1. Choose the columns of "
            "one model with --scores, divide each row by its sum with --counts, or pass --logits. "
            f"{SEVERAL_LABELS} {SEVERAL_SIGNALS}"
        )
    if values.shape[1] == 1 and _within(values, 100).all():
        if is_confidence:
            return "percentages"
        raise FileError(
            "the scores lie between 0 and 100. Pass --percentages or --logits. If they are "
            "ratings, such as 7 of 10, divide them by their maximum."
        )
    return "logits"


def kind_of_cells(values: Floats) -> str:
    """Return the kind of multi-label scores, each of which stands alone."""
    cells = values.reshape(-1, 1)
    if kind := evident_kind(cells):
        return kind
    if _within(cells, 100).all():
        raise FileError("the scores lie between 0 and 100. Pass --percentages or --logits.")
    return "logits"


def as_checked(values: Floats, kind: str, rows: Any, multilabel: bool = False) -> Floats:
    """Return logits or probabilities that a calibrator accepts; an error counts rows as the file
    does.
    """
    if kind == "counts" and multilabel:
        raise FileError("--counts needs one class per row. Save each label's share of its votes.")
    if kind == "counts" and (empty := values.sum(axis=1) <= 0).any():
        raise FileError("it has no counts. Fill them in or remove the row.", rows[empty.argmax()])
    values = values / values.sum(axis=1, keepdims=True) if kind == "counts" else values
    values = values / 100 if kind == "percentages" else values
    try:
        if multilabel:
            check_cells(values, kind == "logits", "the scores", REMEDY)
        else:
            as_scores(values, kind)
    except ValueError as error:
        cause = re.sub(r"(?<=ow )\d+", lambda match: str(rows[int(match[0])]), str(error), count=1)
        cause = cause.replace("use MultilabelCalibration", "add --multilabel")
        cause = cause.replace("to GPCalibration.fit as features=", "with --features")
        if "declared to hold logits" in cause:
            cause = "these look like probabilities. Pass --probabilities in place of --logits."
        raise FileError(cause[0].lower() + cause[1:]) from None
    return values


def as_scores(values: Floats, kind: str) -> Scores:
    return check_scores(values, logits=kind == "logits", name="the scores", remedy=REMEDY)


def _within(values: Floats, top: float) -> Floats:
    return (values.min(axis=1) >= -ROUNDING_SLACK) & (values.max(axis=1) <= top + ROUNDING_SLACK)
