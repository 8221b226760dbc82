"""The graph as a Python module whose only import is NumPy."""

import json

from gpcal import __version__
from gpcal._data.levels import places_of
from gpcal._export.tracing import facts, feature_columns, trace
from gpcal._numerics.graph import Step
from gpcal.base import Calibrator

MODULE = '''"""A calibrator, exported by gpcal {version}."""

import numpy as np

CLASSES = {classes}
COLUMNS = {columns}
LOGITS = {logits}
SCALE = {scale}
NAMES = {names}  # of all further columns, in the order of the fit
SUBGROUPS = {subgroups}  # those with levels
FEATURES = {features}  # those with numbers or dates


def predict_proba(scores, subgroups=None, features=None):
    """Calibrate (n, {width}) scores. The result has a column for each of CLASSES.

    Pass `subgroups` and `features` as in the fit. The columns of a data frame or dict are found by
    name. If SCALE is not None, the scores must be on that scale.
    """
    if COLUMNS is not None and _has_names(scores):
        scores = np.transpose(_pick(_by_name(scores), COLUMNS))
    scores = np.asarray(scores, dtype=np.float64)
    scores = scores[:, None] if scores.ndim == 1 else scores
    if scores.ndim != 2 or scores.shape[1] != {width} or np.isnan(scores).any():
        raise ValueError("scores must have shape (rows, {width}), and no NaN.")
    further = _further([t for t in (features, subgroups) if t is not None], len(scores))
    levels = np.transpose([further[name].astype(object) for name in SUBGROUPS])
    numbers = np.transpose([_numbers(further[name], name in {dates}) for name in FEATURES])
    blocks = [np.empty((0, len(CLASSES)))]
    for start in range(0, len(scores), {block}):
        rows = slice(start, start + {block})
        with np.errstate(all="ignore"):
            blocks.append(_calibrate(scores[rows].T, levels[rows], numbers[rows]).T)
    return np.concatenate(blocks)


def _further(tables, n_rows):
    if {by_name} and tables and all(map(_has_names, tables)):
        columns = _pick({{k: v for table in tables for k, v in _by_name(table).items()}}, NAMES)
    else:
        tables = [np.transpose(list(_by_name(t).values())) if _has_names(t) else t for t in tables]
        columns = [c for t in tables for c in np.asarray(t, dtype=object).reshape(n_rows, -1).T]
    if len(columns) != len(NAMES) or any(len(column) != n_rows for column in columns):
        raise ValueError(f"subgroups and features must have {{len(NAMES)}} columns, as in the fit.")
    return dict(zip(NAMES, columns))


def _has_names(table):
    return hasattr(table, "columns") or isinstance(table, dict)


def _by_name(table):
    names = getattr(table, "column_names", None) or getattr(table, "columns", table)
    return {{str(name): np.asarray(_cells(table[name]), dtype=object) for name in names}}


def _cells(column):
    return column.to_pylist() if hasattr(column, "to_pylist") else list(column)


def _pick(columns, names):
    if missing := [name for name in names if str(name) not in columns]:
        raise ValueError(f"The columns {{missing}} are missing. Pass all of {{names}}.")
    return [columns[str(name)] for name in names]


def _is_gap(cell):
    return cell is None or str(cell) in ("", "<NA>") or cell != cell


def _numbers(column, are_dates):
    return [nan if _is_gap(cell) else _days(cell) if are_dates else float(cell) for cell in column]


def _days(date):
    if getattr(date, "tzinfo", None) is not None:
        return date.timestamp() / 86400
    return (np.datetime64(date, "us") - np.datetime64(0, "D")) / np.timedelta64(1, "D")


def _find(subgroups, column, places, other):
    texts = ["" if _is_gap(row[column]) else str(row[column]) for row in subgroups]
    short = (text.rstrip("0").rstrip(".") if "." in text else text for text in texts)
    return np.array([places.get(a, places.get(b, other)) for a, b in zip(texts, short)])


def _calibrate(columns, subgroups, features):
    """Classes run along the first axis here."""
{body}
    return {result}


inf, nan = np.inf, np.nan
{constants}
'''


def to_python(calibrator: Calibrator) -> str:
    steps, schema, columns = (
        trace(calibrator),
        calibrator._feature_schema(),
        feature_columns(calibrator),
    )
    further = {
        "names": [column.name for column in columns],
        "dates": [column.name for column in columns if getattr(column, "holds_dates", False)],
        "by_name": schema is not None and schema.by_name,
        "subgroups": [],
        "features": [],
    }
    plain = json.loads(json.dumps(further | facts(calibrator), default=str))
    return MODULE.format(
        **{name: ascii(value) for name, value in plain.items()},
        version=__version__,
        width=calibrator.n_features_in_,
        block=max(1, 2**12 // len(calibrator.classes_)),  # Every step of a block stays in memory.
        body="\n".join(f"    {s.name} = {_call(s)}" for s in steps if s.operation != "constant"),
        result=steps[-1].name,
        constants="\n".join(_definition(s) for s in steps if s.operation in ("constant", "levels")),
    )


def _definition(step: Step) -> str:
    if step.operation == "levels":
        return f"{step.name}_places = {places_of(step.options['levels'])!a}"
    value = step.options["value"]
    return f"{step.name} = np.array({value.tolist()})"


def _call(step: Step) -> str:
    name, operation, inputs, options = step
    if operation == "levels":
        return f"_find(subgroups, {options['column']}, {name}_places, {len(options['levels'])})"
    if operation == "reshape":
        return f"{inputs[0]}.reshape({options['shape']})"
    if operation == "integers":
        return f"{inputs[0]}.astype(np.intp)"
    return f"np.{operation}({', '.join([*inputs, *(f'{k}={v}' for k, v in options.items())])})"
