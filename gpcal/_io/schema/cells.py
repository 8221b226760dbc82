"""Several scores in one cell or field."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from gpcal._io.numbers import NESTED
from gpcal._io.table import MAX_COLUMNS

WRAPPER = re.compile(r"^\s*\w+\(([\[{].*[\]}])(, *\w+=.*)?\)\s*$", re.DOTALL)  # tensor([...], ...)
SCALAR = re.compile(r"(?:np\.\w+|tensor)\(([^()]*)\)")
SPARK_VECTOR = {"type", "size", "indices", "values"}


def entries(cell: Any) -> list[Any] | dict[str, Any] | None:
    """What a cell holds by position or by name, or None if it is a single value."""
    if isinstance(cell, str):
        cell = _parse(cell) if NESTED.match(cell) and "[" * 9 not in cell else None
    match cell:
        case dict() if cell.keys() >= {"type", "values"} and cell.keys() <= SPARK_VECTOR:
            return _dense(cell.get("size"), cell.get("indices"), cell["values"])
        case (int(size), list(indices), list(values)):  # as Spark prints a sparse vector
            return _dense(size, indices, values)
        case {"labels": list(labels), "scores": list(scores)} if len(labels) == len(scores):
            return dict(zip(map(str, labels), scores, strict=True))
        case [[_, "True" | "False" | True | False], *_]:  # lm-evaluation-harness's "is greedy"
            return [pair[0] if isinstance(pair, list) and pair else None for pair in cell]
        case [list() | dict() as only]:
            return entries(only)
        case [dict() | [_, _], *_]:
            return _by_label(cell)
        case dict():
            return {str(key): value for key, value in cell.items()}
    return list(cell) if isinstance(cell, list | tuple) else None


def _parse(text: str) -> Any:
    text = SCALAR.sub(r"\1", WRAPPER.sub(r"\1", text)).strip()
    if not re.search(r"[:'\"]|\] *, *\[", text):  # Printed arrays have no commas.
        return re.findall(r"[^\s,;\[\]{}()]+", text)
    for parse in (json.loads, ast.literal_eval):
        with suppress(MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            return parse(text)
    return None


def _dense(size: Any, indices: Any, values: Any) -> list[Any] | None:
    if indices is None:
        return values if isinstance(values, list) else None
    with suppress(TypeError, ValueError):
        stored = dict(zip(indices, values, strict=True))
        if size <= MAX_COLUMNS and all(0 <= index < size for index in stored):
            return [stored.get(index, 0.0) for index in range(size)]
    return None


def _by_label(pairs: Any) -> dict[str, Any] | None:
    """From pairs or objects such as {"label": "cat", "score": 0.9}, in any order."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        if isinstance(pairs[0], dict):
            label = next((k for k in pairs[0] if re.search("(?i)label|class|name", k)), "")
            score = next((k for k in pairs[0] if re.search("(?i)score|prob|conf|logit", k)), "")
            pairs = [(pair[label], pair[score]) for pair in pairs]
        named = {str(label): score for label, score in pairs}
        return named if len(named) == len(pairs) else None
    return None
