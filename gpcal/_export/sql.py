"""The probability of the second of two classes, as one SQL expression."""

from typing import Any

import numpy as np

from gpcal._export.sampling import coefficients, sample
from gpcal._utils.types import Floats
from gpcal._validation.subgroups import places_of

BRANCHES = 8  # of each CASE, since SQLite parses only shallow ones


def to_sql(calibrator: Any, score_column: str | None) -> str:
    samples, effects = sample(calibrator), calibrator._subgroups
    score, (slope, offset) = _score(calibrator, score_column), coefficients(calibrator)
    if effects is None:  # It then needs nothing but arithmetic.
        return _interpolation(score, *samples.polyline(slope, offset)) + "\n"
    columns = effects.column_names(), effects.levels
    factor = " + ".join(["1e0", *map(_lookup, *columns, effects.slopes)])
    offsets = " + ".join(map(_lookup, *columns, (np.diff(b)[:, 0] for b in effects.offsets)))
    if 1 + sum(a.min() for a in effects.slopes) < effects.least_slope:
        least = _number(effects.least_slope)
        factor = f"CASE WHEN {factor} < {least} THEN {least} ELSE {factor} END"
    log_odds = _interpolation(score, *samples.simplified()[:2])
    latent = f"({factor})\n* {log_odds}\n+ {offsets} + {_number(offset)}"
    return f"(1e0 / (1e0 + EXP(-({latent}))))\n"


def _score(calibrator: Any, given: str | None) -> str:
    is_pair = calibrator._logits and calibrator.n_features_in_ == 2 and not given
    names = (
        [given]
        if given
        else calibrator._columns or (["score_0", "score_1"] if is_pair else ["score"])
    )
    casts = [f"CAST({_identifier(name)} AS DOUBLE PRECISION)" for name in names]
    return f"({casts[1]} - {casts[0]})" if is_pair else casts[-1]


def _interpolation(score: str, knots: Floats, values: Floats) -> str:
    """Constant beyond the ends, and null where the score is."""
    pieces = [_segment(score, knots[i : i + 2], values[i : i + 2]) for i in range(len(knots) - 1)]
    search = _search(score, knots, [_number(values[0]), *pieces, _number(values[-1])])
    return f"CASE WHEN {score} IS NOT NULL THEN {search} END"


def _search(score: str, ends: Floats, pieces: list[str]) -> str:
    """Piece i holds up to and including `ends[i]`."""
    if len(pieces) == 1:
        return pieces[0]
    size = -(-len(pieces) // BRANCHES)
    starts = range(0, len(pieces), size)
    *parts, last = (_search(score, ends[i : i + size], pieces[i : i + size]) for i in starts)
    tests = (f"WHEN {score} <= {_number(ends[i + size - 1])} THEN" for i in starts[:-1])
    return "CASE " + "\n".join(map("{} {}".format, tests, parts)) + f"\nELSE {last} END"


def _segment(score: str, x: Floats, y: Floats) -> str:
    if y[0] == y[1] or np.nextafter(x[0], x[1]) == x[1]:
        return _number(y[1])
    # The fraction runs from 1 to 2, because one near 0 could underflow, which PostgreSQL refuses.
    width, rise = x[1] - x[0], y[1] - y[0]
    fraction = f"({score} - {_number(x[0])} + {_number(width)}) / {_number(width)}"
    return f"{fraction} * {_number(rise)} + {_number(y[0] - rise)}"


def _lookup(column: str, levels: list[str], values: Floats) -> str:
    places = places_of(levels)
    cases = [f"WHEN {_text(text)} THEN {_number(values[place])}" for text, place in places.items()]
    if not cases:
        return "0e0"
    return f"CASE CAST({_identifier(column)} AS TEXT) {' '.join(cases)} ELSE 0e0 END"


def _number(value: float) -> str:
    """With an exponent, which makes it a double in DuckDB."""
    text = np.format_float_scientific(value, trim="-")
    return f"({text})" if text.startswith("-") else text


def _identifier(name: Any) -> str:
    return _text(str(name), '"')


def _text(text: str, mark: str = "'") -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the name {text!r}. Rename it, and fit again.")
    return mark + text.replace(mark, 2 * mark) + mark
