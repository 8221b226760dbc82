"""The probability of the second of two classes, as one SQL expression."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from gpcal._data.bins import Bins
from gpcal._data.features import Column
from gpcal._data.levels import NUMBER, Levels, places_of, value_of
from gpcal._export.sampling import LEAST_LOG_ODDS, common_offset, feature_effects, sample, threshold
from gpcal._export.tracing import feature_columns
from gpcal._utils.types import Floats
from gpcal.base import Calibrator

BRANCHES = 8  # of each CASE, since SQLite parses only shallow ones
MOST_IN_TURN, MOST_SPLITS, MOST_COMPARED = 40, 4, 200  # levels, nested cases and characters


def to_sql(calibrator: Calibrator, score_column: str | None) -> str:
    """Null unless the score is a number."""
    names = _score_names(calibrator, score_column)
    every = [*names, *(column.name for column in feature_columns(calibrator))]
    are_numbers = " AND ".join(map(_is_number, names))
    probability = _probability(calibrator, _score(calibrator, names))
    return f"CASE {_require_columns(every)}\nWHEN {are_numbers}\nTHEN {probability} END\n"


def _probability(calibrator: Calibrator, score: str) -> str:
    samples, effects = sample(calibrator), feature_effects(calibrator)
    offset, even_odds = common_offset(calibrator), threshold(calibrator)
    if effects is None:  # It then needs nothing but arithmetic.
        return _interpolation(score, *samples.polyline(1.0, offset, even_odds))
    columns, centre = effects.model.columns, np.diff(effects.model.centre).item()
    slopes = [_table([columns[i] for i in key], a) for key, a in effects.slopes.items()]
    offsets = [_table([columns[i] for i in key], b[:, 1]) for key, b in effects.offsets.items()]
    factor = " + ".join(["1e0", *slopes])
    if 1 + sum(a.min() for a in effects.slopes.values()) < effects.least_slope:
        least = _number(effects.least_slope)
        factor = f"CASE WHEN {factor} < {least} THEN {least} ELSE {factor} END"
    scores, log_odds, _ = samples.simplified()
    distance = _interpolation(score, scores, log_odds - centre)
    latent = "\n+ ".join([f"({factor})\n* {distance}", *offsets, _number(offset + centre)])
    if even_odds is not None:
        latent = _on_the_side_of(f"{score} - {_number(even_odds)}", latent)
    return f"1e0 / (1e0 + EXP(-({latent})))"


def _on_the_side_of(margin: str, log_odds: str) -> str:
    """The log-odds if they have the sign of the margin, and else nearly 0 with that sign."""
    side = f"(CASE WHEN {margin} > 0 THEN 1 WHEN {margin} < 0 THEN -1 ELSE 0 END)"
    excess = f"({side} * ({log_odds}) - {_number(LEAST_LOG_ODDS)})"
    return f"{side} * ({_number(LEAST_LOG_ODDS)} + ({excess} + ABS({excess})) / 2)"


def _score_names(calibrator: Calibrator, given: str | None) -> list[str]:
    """One column, or two where the score is their difference or a share of their sum."""
    if calibrator._file_scale == "counts" and given:
        raise ValueError("This fit read counts, so SQL needs both of their columns. Name none.")
    is_pair = calibrator.n_features_in_ == 2 and (
        calibrator._logits or calibrator._file_scale == "counts"
    )
    if is_pair and not given:
        return list(map(str, calibrator._columns or ["score_0", "score_1"]))
    return [given or str((calibrator._columns or [calibrator._score_name or "score"])[-1])]


def _score(calibrator: Calibrator, names: list[str]) -> str:
    first, *second = map(_double, names)
    if calibrator._file_scale == "counts":
        return f"({second[0]} / NULLIF({first} + {second[0]}, 0))"
    if calibrator._file_scale == "percentages":
        return f"({first} / 1e2)"
    return f"({second[0]} - {first})" if second else first


def _require_columns(names: list[str]) -> str:
    """A case that never holds, and that only SQLite reads: the others nest comments.

    SQLite takes an unknown name in double quotes for text, but refuses one in backticks.
    """
    for name in (name for name in names if "/*" in name or "*/" in name):
        raise ValueError(f"SQL cannot hold the name {name!r}. Rename it, and fit again.")
    kinds = " || ".join(f"TYPEOF({_text(name, '`')})" for name in names)
    return f"/* Only SQLite needs this check of the names. /* */ WHEN {kinds} = '' THEN NULL -- */"


def _is_number(name: str) -> str:
    """SQLite would read other text as 0, and the other databases rank NaN above all numbers."""
    text = f"LOWER(CAST({_identifier(name)} AS TEXT))"
    is_finite = f"TRIM({text}, '0123456789.+-e ') = '' AND TRIM({text}, '.+-e ') <> ''"
    is_infinite = f"LTRIM({text}, '-') IN ('inf', 'infinity') AND {_double(name)} <> 0"
    return f"({is_finite} OR {is_infinite})"


def _double(name: str) -> str:
    return f"CAST({_identifier(name)} AS DOUBLE PRECISION)"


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


def _table(columns: list[Column], values: Floats) -> str:
    """The value at a row's codes. The last column's code runs fastest."""
    if not columns or (values == values[0]).all():
        return _number(values[0])
    column, *rest = columns
    pieces = [_table(rest, part) for part in np.split(values, column.size)]
    return _by_bin(column, pieces) if isinstance(column, Bins) else _by_level(column, pieces)


def _by_bin(bins: Bins, pieces: list[str]) -> str:
    if bins.holds_dates:
        raise ValueError(
            f"Databases count dates differently, so SQL cannot read {bins.name!r}. Export to .onnx "
            "or .py, or fit on a number, such as the days since a fixed date."
        )
    search = _search(_double(bins.name), bins.edges, pieces[:-1])
    return f"CASE WHEN {_is_number(bins.name)} THEN {search} ELSE {pieces[-1]} END"


def _by_level(column: Levels, pieces: list[str]) -> str:
    levels, text = column.levels, f"CAST({_identifier(column.name)} AS TEXT)"
    found = list(map(value_of, levels))
    if any(map(NUMBER.fullmatch, found)) and len(set(found)) == len(found):
        # A DECIMAL is cast with all its places, as in 2.00.
        is_decimal = f"TRIM({text}, '-0123456789') = '.'"
        text = f"CASE WHEN {is_decimal} THEN RTRIM(RTRIM({text}, '0'), '.') ELSE {text} END"
    text = f"COALESCE({text}, '')" if "" in levels else text
    values = {level: pieces[i] for level, i in places_of(levels).items()}
    return _look_up(text, values, pieces[-1], MOST_SPLITS)


def _look_up(text: str, values: dict[str, str], other: str, n_splits: int) -> str:
    """A database tries a CASE's branches in turn, so many levels are first split by a character.

    Unlike a search by order, that does not depend on the database's collation.
    """
    if len(values) > MOST_IN_TURN and n_splits:
        width = min(max(map(len, values)), MOST_COMPARED)
        counts = [Counter(level[i : i + 1] for level in values) for i in range(width)]
        place = min(range(width), key=lambda i: sum(n * n for n in counts[i].values()))
        parts: dict[str, dict[str, str]] = defaultdict(dict)
        for level, value in values.items():
            parts[level[place : place + 1]][level] = value
        values = {key: _look_up(text, part, other, n_splits - 1) for key, part in parts.items()}
        text = f"SUBSTR({text}, {place + 1}, 1)"
    cases = (f"WHEN {_text(key)} THEN {value}" for key, value in values.items())
    return f"CASE {text} {' '.join(cases)} ELSE {other} END"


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
