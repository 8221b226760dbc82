"""Each row's way from its raw to its calibrated log-odds, in parts that add up exactly.

A stage adds parts to every class's log-probability. One class's log-odds set it against all the
others, whose parts count by the logarithmic means of their shares before and after (Sato, 1976).
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel, log_softmax, logsumexp

from gpcal._data.arguments import preview
from gpcal._fits.fit import Fit
from gpcal._fits.map import CalibrationMap, Cause, Codes
from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Array, Floats, Integers, Label, TableLike

if TYPE_CHECKING:
    import pandas as pd

RAW, SCORE, PRIOR, CALIBRATED = OWN_COLUMNS = "raw", "score", "prior", "calibrated"
MASKED = -1e4  # a log-probability that stands for -inf


def explain(
    fit: Fit,
    X: ArrayLike,
    subgroups: TableLike | None,
    features: TableLike | None,
    class_axis: int,
    label: Label | None,
) -> "pd.DataFrame":
    """Return the frame that `Calibrator.explain` describes."""
    import pandas as pd

    classes = fit.form.classes
    if label is not None and label not in classes.tolist():
        raise ValueError(f"label is {label!r}. Choose one of {preview(classes)}.")
    column = None if label is None else classes.tolist().index(label)
    if column is None and fit.is_binary:
        column = 0 if fit.form.event == 0 else 1
    scores, codes, outcomes, explained = fit.rows_to_explain(
        X, subgroups, features, class_axis, column
    )
    # A column that the user did not give, such as a cell's label, is a part of the score's.
    names: dict[Cause, str] = {
        place: f"{feature.name} (feature)" if feature.name in OWN_COLUMNS else feature.name
        for place, feature in enumerate(fit.feature_columns)
    }
    columns = [RAW, SCORE, *names.values(), *[PRIOR] * bool(fit.prior_stages), CALIBRATED]
    table = np.zeros((len(scores), len(columns)))
    for rows in row_blocks(len(scores), scores.n_classes):
        block = scores.take(rows), [own[rows] for own in codes], outcomes[rows]
        for cause, part in _parts(fit.map, *block):
            name = cause if isinstance(cause, str) else names.get(cause, SCORE)
            table[rows, columns.index(name)] += part
    has_index = isinstance(X, pd.Series | pd.DataFrame)
    frame = pd.DataFrame(table, getattr(X, "index", None) if has_index else None, columns)
    if fit.is_binary:
        return frame
    return frame.set_index(pd.Index(classes[explained], name="class"), append=True)


def _parts(
    calibration: CalibrationMap, scores: Scores, codes: Codes, outcomes: Integers
) -> list[tuple[Cause, Floats]]:
    """Return the raw log-odds of each row's outcome, their changes, and the calibrated ones."""
    is_own, is_masked = (
        np.arange(scores.n_classes)[:, None] == outcomes,
        np.isneginf(scores.values).T,
    )
    is_rival = ~is_own & ~is_masked

    def own(values: Array) -> Array:
        return values[outcomes, np.arange(len(outcomes))]

    def of_rivals(logs: Floats) -> Floats:
        return np.where(is_rival, logs, MASKED + logs.min())

    def log_odds(logs: Floats) -> Floats:
        return np.asarray(own(logs) - logsumexp(of_rivals(logs), axis=0))

    raw = log_odds(np.where(is_masked, MASKED, scores.log_probabilities().T))
    logs = np.where(is_masked, MASKED, calibration.common.logs(scores).astype(float))
    parts: list[tuple[Cause, Floats]] = [(SCORE, log_odds(logs) - raw)]
    for stage in calibration.stages:
        after = stage(logs, scores.values.T, codes)
        low, high = np.sort([log_softmax(of_rivals(x), axis=0) for x in (logs, after)], axis=0)
        shares = np.exp(high) * exprel(low - high)
        for cause, change in stage.changes(logs, scores.values.T, codes):
            parts.append((cause, own(change) - np.average(change, axis=0, weights=shares)))
        logs = after
    # A masked class stays impossible, and one without a rival stays certain.
    limits = np.select([own(is_masked), ~is_rival.any(axis=0)], [-np.inf, np.inf], 0)
    parts = [(cause, np.where(limits, 0, part)) for cause, part in parts]
    return [(RAW, raw + limits), *parts, (CALIBRATED, log_odds(logs) + limits)]
