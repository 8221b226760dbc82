"""The graph as a Python module that needs only NumPy."""

import inspect
import json

from gpcal import __version__
from gpcal._data import cells
from gpcal._export.tracing import facts, feature_inputs, trace
from gpcal._fits.fit import Fit
from gpcal._numerics.graph import Step

MODULE = '''"""A calibrator, exported by gpcal {version}."""

import numpy as np

CLASSES = {classes}
COLUMNS = {columns}
LOGITS = {logits}
SCALE = {scale}
NAMES = {names}  # of all further columns, in the order of the fit
SUBGROUPS = {subgroups}  # those with levels
FEATURES = {features}  # those with numbers, dates or durations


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
    levels = np.transpose([_places(further[name], LEVELS[name]) for name in SUBGROUPS])
    numbers = np.transpose([[_number(cell, name) for cell in further[name]] for name in FEATURES])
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
        columns = [column for table in tables for column in _by_position(table, n_rows)]
    if len(columns) != len(NAMES) or any(len(column) != n_rows for column in columns):
        raise ValueError(f"subgroups and features must have {{len(NAMES)}} columns, as in the fit.")
    return dict(zip(NAMES, columns))


def _has_names(table):
    return hasattr(table, "columns") or isinstance(table, dict)


def _by_name(table):
    names = getattr(table, "column_names", None) or getattr(table, "columns", table)
    return {{str(name): _cells(table[name]) for name in names}}


def _by_position(table, n_rows):
    if _has_names(table):
        return list(_by_name(table).values())
    array = table if isinstance(table, np.ndarray) else np.array(_cells(table), dtype=object)
    return list(array.reshape(n_rows, -1).T)


def _cells(column):
    if hasattr(column, "to_pylist"):
        return column.to_pylist()
    return list(column.numpy() if hasattr(column, "numpy") else getattr(column, "array", column))


def _pick(columns, names):
    if missing := [name for name in names if str(name) not in columns]:
        raise ValueError(f"The columns {{missing}} are missing. Pass all of {{names}}.")
    return [columns[str(name)] for name in names]


def _calibrate(columns, subgroups, features):
    """Classes run along the first axis here."""
{body}
    return {result}


inf, nan = np.inf, np.nan
{constants}
'''

# A fit with features adds this, after a copy of the code by which gpcal matches levels.
FEATURE_READERS = '''
LEVELS = {levels}
QUANTITIES = {quantities}


def _is_missing(cell):
    return not isinstance(cell, str) and (cell is None or str(cell) == "<NA>" or cell != cell)


def _places(column, levels):
    texts = ["" if _is_missing(cell) else level_text(cell) for cell in column]
    places = dict(zip(distinct := set(texts), map(_finder(tuple(levels)), distinct)))
    return np.array([places[text] for text in texts], dtype=np.intp)


@cache
def _finder(levels):
    return level_finder(list(levels))


def _number(cell, name):
    """Durations count days, and dates the days since 1970 began, in UTC."""
    if _is_missing(cell) or (isinstance(cell, str) and cell.strip().lower() in GAP_MARKS):
        return nan
    if isinstance(cell, str) and "dates" in QUANTITIES[name] and "-" in cell:
        cell = datetime.fromisoformat(cell.strip())
    elif hasattr(cell, "to_timestamp"):  # a period of pandas
        cell = cell.to_timestamp()
    if isinstance(cell, (timedelta, np.timedelta64)):
        quantity, value = "durations", np.timedelta64(cell, "us") / np.timedelta64(1, "D")
    elif hasattr(cell, "year") or isinstance(cell, np.datetime64):
        moment = np.datetime64(in_utc(cell) if isinstance(cell, datetime) else cell, "us")
        quantity, value = "dates", (moment - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    else:
        quantity, value = "numbers", cell
    if quantity not in QUANTITIES[name]:
        raise ValueError(f"{{name!r}} must hold {{QUANTITIES[name][0]}}, but it holds {{cell!r}}.")
    return float(value)
'''


def to_python(fit: Fit) -> str:
    steps, schema, columns = (
        trace(fit),
        fit.schema,
        fit.feature_columns,
    )
    further = {
        "names": [column.name for column in columns],
        "by_name": schema is not None and schema.by_name,
        "subgroups": [],
        "features": [],
    }
    plain = json.loads(json.dumps(further | facts(fit), default=str))
    module = MODULE.format(
        **{name: ascii(value) for name, value in plain.items()},
        version=__version__,
        width=fit.form.n_columns,
        block=max(1, 2**12 // len(fit.form.classes)),  # Every step of a block stays in memory.
        body="\n".join(f"    {s.name} = {_call(s)}" for s in steps if s.operation != "constant"),
        result=steps[-1].name,
        constants="\n".join(_definition(s) for s in steps if s.operation == "constant"),
    )
    return module + _feature_readers(fit) if columns else module


def _feature_readers(fit: Fit) -> str:
    categorical, numeric = feature_inputs(fit)
    levels = {column.name: column.levels for column in categorical}
    quantities = {bins.name: bins.accepted_quantities for bins in numeric}
    matching = inspect.getsource(cells).split('"""', 2)[2]  # without the module's docstring
    readers = FEATURE_READERS.format(levels=ascii(levels), quantities=ascii(quantities))
    return f"\nfrom functools import cache\n{matching}\n{readers}"


def _definition(step: Step) -> str:
    return f"{step.name} = np.array({step.options['value'].tolist()})"


def _call(step: Step) -> str:
    _, operation, inputs, options = step
    if operation == "levels":
        return f"subgroups[:, {options['column']}]"
    if operation == "reshape":
        return f"{inputs[0]}.reshape({options['shape']})"
    if operation == "integers":
        return f"{inputs[0]}.astype(np.intp)"
    return f"np.{operation}({', '.join([*inputs, *(f'{k}={v}' for k, v in options.items())])})"
