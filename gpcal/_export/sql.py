"""The probability of the second of two classes, as one SQL expression."""

import numpy as np

from gpcal._data.bins import Bins
from gpcal._data.events import class_name
from gpcal._export.sampling import LEAST_LOG_ODDS, common_offset, feature_effects, sample, threshold
from gpcal._export.sql_columns import (
    as_double,
    is_number,
    is_unreadable,
    number,
    require_columns,
    search,
    table,
)
from gpcal._fits.fit import Fit
from gpcal._utils.types import Floats


def to_sql(fit: Fit, score_column: str | None) -> str:
    """The expression is null unless the score is a number and every feature can be read."""
    names, columns = _score_names(fit, score_column), fit.feature_columns
    for bins in (c for c in columns if isinstance(c, Bins) and c.quantity != "numbers"):
        raise ValueError(
            f"Databases count {bins.quantity} differently, so SQL cannot read {bins.name!r}. "
            "Export to .onnx or .py, or fit on a number, such as a count of days."
        )
    probability = _probability(fit, _score(fit, names))
    subject = class_name(fit.form.classes, 1).replace("*", "\\x2a")  # It must not end the comment.
    return (
        f"/* The calibrated probability of {subject}. */\n"
        f"CASE {require_columns([*names, *(column.name for column in columns)])}"
        + "".join(f"WHEN {is_unreadable(column)} THEN NULL\n" for column in columns)
        + f"WHEN {' AND '.join(map(is_number, names))}\nTHEN {probability} END\n"
    )


def _probability(fit: Fit, score: str) -> str:
    samples, effects = sample(fit), feature_effects(fit)
    offset, even_odds = common_offset(fit), threshold(fit)
    if effects is None:  # It then needs nothing but arithmetic.
        return _interpolation(score, *samples.polyline(1.0, offset, even_odds))
    columns, centre = effects.model.columns, np.diff(effects.model.centre).item()
    slopes = [table([columns[i] for i in key], a) for key, a in effects.slopes.items()]
    offsets = [table([columns[i] for i in key], b[:, 1]) for key, b in effects.offsets.items()]
    factor = " + ".join(["1e0", *slopes])
    if 1 + sum(a.min() for a in effects.slopes.values()) < effects.least_slope:
        least = number(effects.least_slope)
        factor = f"CASE WHEN {factor} < {least} THEN {least} ELSE {factor} END"
    scores, log_odds, _ = samples.simplified()
    distance = _interpolation(score, scores, log_odds - centre)
    latent = "\n+ ".join([f"({factor})\n* {distance}", *offsets, number(offset + centre)])
    if even_odds is not None:
        latent = _on_the_side_of(f"{score} - {number(even_odds)}", latent)
    return f"1e0 / (1e0 + EXP(-({latent})))"


def _on_the_side_of(margin: str, log_odds: str) -> str:
    """Return the log-odds if they have the sign of the margin, and else nearly 0 with that sign."""
    side = f"(CASE WHEN {margin} > 0 THEN 1 WHEN {margin} < 0 THEN -1 ELSE 0 END)"
    excess = f"({side} * ({log_odds}) - {number(LEAST_LOG_ODDS)})"
    return f"{side} * ({number(LEAST_LOG_ODDS)} + ({excess} + ABS({excess})) / 2)"


def _score_names(fit: Fit, given: str | None) -> list[str]:
    """Return one column, or two where the score is their difference or a share of their sum."""
    if fit.form.file_scale == "counts" and given:
        raise ValueError("This fit read counts, so SQL needs both of their columns. Name none.")
    is_pair = fit.form.n_columns == 2 and (fit.form.logits or fit.form.file_scale == "counts")
    if is_pair and not given:
        return list(map(str, fit.form.columns or ["score_0", "score_1"]))
    return [given or str((fit.form.columns or [fit.form.score_name or "score"])[-1])]


def _score(fit: Fit, names: list[str]) -> str:
    first, *second = map(as_double, names)
    if fit.form.file_scale == "counts":
        return f"({second[0]} / NULLIF({first} + {second[0]}, 0))"
    if fit.form.file_scale == "percentages":
        return f"({first} / 1e2)"
    return f"({second[0]} - {first})" if second else first


def _interpolation(score: str, knots: Floats, values: Floats) -> str:
    """Return SQL for a polyline that is constant beyond its ends, and null where the score is."""
    pieces = [_segment(score, knots[i : i + 2], values[i : i + 2]) for i in range(len(knots) - 1)]
    found = search(score, knots, [number(values[0]), *pieces, number(values[-1])])
    return f"CASE WHEN {score} IS NOT NULL THEN {found} END"


def _segment(score: str, x: Floats, y: Floats) -> str:
    if y[0] == y[1] or np.nextafter(x[0], x[1]) == x[1]:
        return number(y[1])
    # The fraction runs from 1 to 2, because one near 0 could underflow, which PostgreSQL refuses.
    width, rise = x[1] - x[0], y[1] - y[0]
    fraction = f"({score} - {number(x[0])} + {number(width)}) / {number(width)}"
    return f"{fraction} * {number(rise)} + {number(y[0] - rise)}"
