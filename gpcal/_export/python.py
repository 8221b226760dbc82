"""The graph as a Python module whose only import is NumPy."""

import json

from gpcal import __version__
from gpcal._data.subgroups import places_of
from gpcal._export.tracing import facts, trace
from gpcal._numerics.graph import Step
from gpcal.base import Calibrator

MODULE = '''"""A calibrator, exported by gpcal {version}."""

import numpy as np

CLASSES = {classes}
COLUMNS = {columns}
LOGITS = {logits}
SCALE = {scale}
SUBGROUPS = {subgroups}


def predict_proba(scores, subgroups=None):
    """Calibrate (n, {width}) scores. The result has a column for each of CLASSES.

    `subgroups` has a column of levels for each that the fit had, in that order. The columns of a
    data frame are found by name. If SCALE is not None, the scores must be on that scale.
    """
    scores, subgroups = _by_name(scores, COLUMNS), _by_name(subgroups, SUBGROUPS)
    scores = np.asarray(scores, dtype=np.float64)
    scores = scores[:, None] if scores.ndim == 1 else scores
    if scores.ndim != 2 or scores.shape[1] != {width} or np.isnan(scores).any():
        raise ValueError("scores must have shape (rows, {width}), and no NaN.")
    if (subgroups is None) != ({n_subgroups} == 0):
        raise ValueError("subgroups must have {n_subgroups} columns, as in the fit.")
    if subgroups is not None:
        subgroups = np.asarray(subgroups, dtype=object).reshape(len(scores), {n_subgroups})
    blocks = [np.empty((0, len(CLASSES)))]
    for start in range(0, len(scores), {block}):
        rows = slice(start, start + {block})
        levels = None if subgroups is None else subgroups[rows]
        with np.errstate(all="ignore"):
            blocks.append(_calibrate(scores[rows].T, levels).T)
    return np.concatenate(blocks)


def _by_name(table, names):
    if names is None or not (hasattr(table, "columns") or isinstance(table, dict)):
        return table
    by_text = {{str(name): name for name in getattr(table, "columns", table)}}
    if missing := [name for name in names if str(name) not in by_text]:
        raise ValueError(f"The columns {{missing}} are missing. Pass all of {{names}}.")
    return np.array([list(table[by_text[str(name)]]) for name in names], dtype=object).T


def _find(subgroups, column, places, other):
    texts = ["" if row[column] is None else str(row[column]) for row in subgroups]
    short = (text.rstrip("0").rstrip(".") if "." in text else text for text in texts)
    return np.array([places.get(a, places.get(b, other)) for a, b in zip(texts, short)])


def _calibrate(columns, subgroups):
    """Classes run along the first axis here."""
{body}
    return {result}


inf, nan = np.inf, np.nan
{constants}
'''


def to_python(calibrator: Calibrator) -> str:
    steps, effects = trace(calibrator), calibrator._subgroups
    plain = json.loads(json.dumps({"subgroups": None} | facts(calibrator), default=str))
    return MODULE.format(
        **{name: ascii(value) for name, value in plain.items()},
        version=__version__,
        width=calibrator.n_features_in_,
        n_subgroups=len(effects.levels) if effects else 0,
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
    if operation == "integers":
        return f"{inputs[0]}.astype(np.intp)"
    return f"np.{operation}({', '.join([*inputs, *(f'{k}={v}' for k, v in options.items())])})"
