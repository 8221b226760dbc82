"""A table's columns, followed by one for each entry of its lists and dictionaries."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from boltons.cacheutils import cachedproperty

from gpcal._data.names import VERDICTS, fold
from gpcal._io.names import select_columns
from gpcal._io.numbers import NESTED, decimal_mark, is_number, parse_cells, plain_numbers
from gpcal._io.table import MAX_COLUMNS, Batch, FileError, Table, is_blank, quote
from gpcal._utils.types import Floats, Json

WRAPPER = re.compile(r"^\s*\w+\(([\[{].*[\]}])(, *\w+=.*)?\)\s*$", re.DOTALL)  # tensor([...], ...)
SCALAR = re.compile(r"(?:np\.\w+|tensor)\(([^()]*)\)")
SPARK_VECTOR = {"type", "size", "indices", "values"}


def entries(cell: object) -> list[Any] | Json | None:
    """Return what a cell holds by position or by name, or None if it is a single value."""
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


def _by_label(pairs: Any) -> Json | None:
    """Read pairs, or objects such as {"label": "cat", "score": 0.9}, in any order."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        if isinstance(pairs[0], dict):
            label = next((k for k in pairs[0] if re.search("(?i)label|class|name", k)), "")
            score = next((k for k in pairs[0] if re.search("(?i)score|prob|conf|logit", k)), "")
            pairs = [(pair[label], pair[score]) for pair in pairs]
        named = {str(label): score for label, score in pairs}
        return named if len(named) == len(pairs) else None
    return None


MOST_SAMPLED_COLUMNS = 100
OPTIONS = "filtered_resps"  # the log-likelihood of each option, in lm-evaluation-harness's logs


class View:
    """The field `p` adds the columns p_0, p_1 or p_cat, p_dog. They are decoded only if read."""

    def __init__(self, table: Table, reads_verdicts: bool = False) -> None:
        first, self._reads_verdicts = table.peek(), reads_verdicts
        self.table, self.names, self.groups = table, list(table.names), dict(table.scores)
        self.sample = Batch([column[:200] for column in first.columns], first.rows[:200])
        self._keys: dict[int, Any] = {}  # of each nested column
        self._origins: dict[int, tuple[int, Any]] = {}  # the column and key of each added one
        n_cells = 16 if len(table.names) < 1000 else 2
        for source, name in enumerate(table.names):
            if keys := _find_keys(Batch([first.columns[source][:n_cells]], first.rows).cells(0)):
                if name == OPTIONS and isinstance(keys, range):
                    keys = range(max(len(entries(cell) or ()) for cell in first.cells(source)))
                added = range(len(self.names), len(self.names) + len(keys))
                self._keys[source], self.groups[name] = keys, list(added)
                self._origins |= {c: (source, key) for c, key in zip(added, keys, strict=True)}
                self.names += [f"{name}_{key}" for key in keys]
        self.columns = [c for c in range(len(self.names)) if c not in self._keys]

    def given_scores(self, patterns: Sequence[str] | None) -> list[int]:
        """Return the columns that --scores or the file itself names, if any."""
        stated = next(iter(self.table.scores.values()), self.groups.get(OPTIONS, []))
        return select_columns(self.names, self.groups, patterns, "--scores") if patterns else stated

    def stated_kind(self, columns: list[int]) -> str | None:
        return self.table.kind if set(columns) <= set(self.given_scores(None) or columns) else None

    def decimal_mark(self, column: int) -> str | None:
        """Return the mark to expect in a column once its cells are text, if the file shows one."""
        is_text = column < len(self.table.names) and self._is_text(column)
        return self._usual_mark if is_text else "."

    def holds_lists(self, column: int) -> bool:
        return any(isinstance(cell, dict | list) for cell in self.cells(self.sample, column))

    def unused(self, columns: Sequence[int]) -> list[str]:
        used = {self._origins.get(column, [column])[0] for column in columns}
        return [name for column, name in enumerate(self.table.names) if column not in used]

    def cells(self, batch: Batch, column: int) -> list[Any]:
        if column not in self._origins:
            return batch.cells(column)
        source, key = self._origins[column]
        return [row and row[key] for row in self._entries(batch, source)]

    def numbers(self, batch: Batch, columns: Sequence[int]) -> Floats:
        """Return an (n, m) array, with NaN where a cell holds no number."""
        parts: list[Any] = [np.empty((len(batch.rows), 0), np.float32)]
        for source, run in groupby(columns, lambda c: self._origins.get(c, [None])[0]):
            group = list(run)
            if source is not None:
                keys = [self._origins[c][1] for c in group]
                parts.append(self._nested_numbers(batch, source, keys))
            elif (plain := plain_numbers([batch.columns[c] for c in group])) is not None:
                parts.append(plain)
            elif len(group) == 1:
                cells = batch.cells(group[0])
                if self._reads_verdicts:
                    cells = [VERDICTS.get(fold(str(cell).strip()), cell) for cell in cells]
                parts.append(parse_cells(cells))
            else:
                half = len(group) // 2  # Few columns hold text, so halving finds them soon.
                parts += [self.numbers(batch, group[:half]), self.numbers(batch, group[half:])]
        return np.column_stack(parts)

    def scores(self, batch: Batch, columns: Sequence[int]) -> Floats:
        """Return an (n, m) array of the cells, each of which must hold a number."""
        values = self.numbers(batch, columns)
        for place, column in np.argwhere(np.isnan(values))[:1]:
            raise self.fault(batch, place, columns[column])
        return values

    def numeric(self, columns: Sequence[int]) -> list[int]:
        """Return those of `columns` that are part of a list, or hold numbers in many of the first
        rows.
        """
        missing = np.isnan(self.numbers(self.sample, columns)).mean(axis=0)
        return [
            c for c, share in zip(columns, missing, strict=True) if share < 0.7 or self.is_listed(c)
        ]

    def whole(self, columns: Sequence[int]) -> list[int]:
        """Return those of `columns` without a fraction in the first rows, as labels and ids are."""
        fractions = (np.nan_to_num(self.numbers(self.sample, columns)) % 1).any(axis=0)
        return [c for c, has_one in zip(columns, fractions, strict=True) if not has_one]

    def is_listed(self, column: int) -> bool:
        return column in self._origins and isinstance(self._origins[column][1], int)

    def fault(self, batch: Batch, place: int, column: int) -> FileError:
        """Return why a cell gave NaN."""
        cell, name = self.cells(batch, column)[place], quote(self.names[column])
        row = batch.rows[place]
        if column in self._origins:
            source, key = self._origins[column]
            field, size = quote(self.names[source]), len(self._keys[source])
            name = f"{key!r} in {field}"
            if self._entries(batch, source)[place] is None:
                cause = f"{field} does not hold the same {size} entries as in the first rows."
                return FileError(f"{cause} Give every row a score for every class.", row)
        cause = "could have a decimal or a thousands mark" if is_number(cell) else "is not a number"
        cause = (
            f"{name} has no score" if is_blank(cell) else f"{quote(cell)} in column {name} {cause}"
        )
        hint = " NumPy cut the array short: save it with tolist()." if cell == "..." else ""
        return FileError(f"{cause}. Correct it or remove the row.{hint}", row)

    @cachedproperty
    def _usual_mark(self) -> str | None:
        texts = list(filter(self._is_text, range(len(self.table.names))))[:MOST_SAMPLED_COLUMNS]
        return decimal_mark(cell for column in texts for cell in self.sample.cells(column))

    def _is_text(self, column: int) -> bool:
        return self.sample.columns[column].type in (pa.string(), pa.large_string())

    def _entries(self, batch: Batch, source: int) -> list[Any]:
        """Return each row's entries, or None where they differ from those of the first rows."""
        keys, rows = self._keys[source], list(map(entries, batch.cells(source)))
        for row in rows if self.names[source] == OPTIONS else ():  # A question may have fewer.
            if isinstance(row, list) and row:
                row += [-np.inf] * (len(keys) - len(row))
        return [row if _keys_of(row) == keys else None for row in rows]

    def _nested_numbers(self, batch: Batch, source: int, keys: list[Any]) -> Floats:
        array, width = batch.columns[source], len(self._keys[source])
        is_list = hasattr(array, "value_lengths") and pa.types.is_floating(array.type.value_type)
        if is_list and (np.asarray(array.value_lengths()) == width).all():
            return np.asarray(array.flatten()).reshape(-1, width)[:, keys]
        cells = [row and row[key] for row in self._entries(batch, source) for key in keys]
        return parse_cells(cells).reshape(-1, len(keys))


def _keys_of(row: Any) -> Any:
    return row.keys() if isinstance(row, dict) else row and range(len(row))


def _find_keys(cells: list[Any]) -> Any:
    """Return the keys that most of these cells have, if some entry is a number."""
    rows = [row for row in map(entries, cells) if row and len(row) <= MAX_COLUMNS]
    keys = list(map(_keys_of, rows))
    common = max(keys, key=keys.count, default=None)
    values = (row[key] for row in rows for key in _keys_of(row))
    return common if 2 * keys.count(common) >= len(cells) and any(map(is_number, values)) else None
