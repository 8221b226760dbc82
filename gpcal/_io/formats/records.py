"""JSON Lines and JSON arrays of records, and Arrow batches from any such rows of Python values."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import pandas as pd
import pyarrow as pa

from gpcal._io.table import Batch, FileError, Row, Table, rows_per_chunk
from gpcal._utils.types import Json

MAX_ARRAY = 2**27  # characters, since an array is read whole
MAX_DEPTH = 64
COMMENT = re.compile(r"\s*(#|//|/\*|```|~~~)")


def read_json(lines: Callable[..., Iterator[tuple[int, str]]]) -> Table | None:
    """Return the records, or None if the text is not JSON."""
    start = list(islice((line for _, line in lines(MAX_ARRAY) if line.strip()), 8))
    text = "".join(line for line in start if not COMMENT.match(line)).lstrip()
    if not re.match(r"\{|\[\s*([\[{]|\]|$)", text):
        return None
    is_wrapped = re.match(r'\{\s*([\r\n]|"(data|records|results|schema)":.*\s*$)', text)
    is_array = (text[0] == "[" or is_wrapped) and not COMMENT.match(start[0])
    records: Any = _array(lines(MAX_ARRAY)).copy if is_array else partial(_objects, lines)
    fields: Json = {}  # a first pass, since any row may bring a new one
    for _, record in records():
        if not record.keys() <= fields.keys():
            fields |= {name: value for name, value in record.items() if name not in fields}
            rows_per_chunk(len(fields))
    size = rows_per_chunk(min(len(fields) + len(str(fields)) // 20, 2**13))

    def rows() -> Iterable[tuple[int, list[Any]]]:
        return ((number, [record.get(name) for name in fields]) for number, record in records())

    return Table(list(fields), to_batches(rows, len(fields), size) if fields else iter(()))


def _objects(lines: Callable[[], Iterator[tuple[int, str]]]) -> Iterator[tuple[int, Any]]:
    for number, line in lines():
        if COMMENT.match(line):
            raise FileError("it is a comment or a code fence, which JSON lacks. Remove it.", number)
        if line.strip():
            try:
                record = json.loads(line)
            except RecursionError:
                raise _too_deep(number) from None
            except ValueError:
                record = None
            if not isinstance(record, dict):
                raise FileError("it is not a JSON object. Put one whole object on a line.", number)
            may_be_deep = line.count("[") + line.count("{") > MAX_DEPTH
            yield number, _shallow(record, number) if may_be_deep else record


def _array(lines: Iterator[tuple[int, str]]) -> list[tuple[int, Any]]:
    """Return the records of an array, or of the one array in an object. They count from 1."""
    parts, size = [], 0
    for _, line in lines:
        parts.append(line)
        if (size := size + len(line)) > MAX_ARRAY:
            raise FileError(f"it is over the limit of {MAX_ARRAY:,} characters. Use JSON Lines.")
    try:
        content = json.loads("".join(parts))
    except RecursionError:
        raise _too_deep(None) from None
    except ValueError as error:
        raise FileError(f"it is not valid JSON ({error}). Correct it there.") from None
    values = [content] if isinstance(content, list) else list(content.values())
    if len(arrays := [value for value in values if isinstance(value, list)]) != 1:
        raise FileError('it holds no single array of records. Save it with orient="records".')
    records = (record if isinstance(record, dict) else {"score": record} for record in arrays[0])
    return [(number, _shallow(record, number)) for number, record in enumerate(records, 1)]


def _shallow(record: Json, number: int) -> Json:
    level: list[Any] = [record]
    for _ in range(MAX_DEPTH):
        inner = chain.from_iterable(
            item.values() if isinstance(item, dict) else item for item in level
        )
        if not (level := [value for value in inner if isinstance(value, dict | list)]):
            return record
    raise _too_deep(number)


def _too_deep(number: int | None) -> FileError:
    return FileError(f"it is nested past the limit of {MAX_DEPTH} levels. Flatten it.", number)


def to_batches(rows: Callable[[], Iterable[Row]], width: int, size: int) -> Iterator[Batch]:
    """A first pass finds a type that holds each column exactly, or else JSON text."""

    def parts() -> Iterator[tuple[Any, list[Any]]]:
        remaining = iter(rows())
        while part := list(islice(remaining, size)):
            numbers, cells = zip(*part, strict=True)
            yield pd.Index(numbers), list(map(list, zip(*cells, strict=True)))

    kinds = [pa.null()] * width
    for _, columns in parts():
        kinds = list(map(_type_of, columns, kinds))
    for numbers, columns in parts():
        yield Batch(list(map(_to_array, columns, kinds)), numbers)


def _type_of(cells: list[Any], so_far: pa.DataType) -> pa.DataType:
    with suppress(OverflowError, RecursionError, TypeError, ValueError, pa.ArrowException):
        array = pa.array(cells)
        if array.to_pylist() == cells and "struct<>" not in str(array.type):
            return pa.unify_schemas([pa.schema({"": so_far}), pa.schema({"": array.type})]).types[0]
    return pa.json_()


def _to_array(cells: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.json_():
        cells = [None if cell is None else json.dumps(cell, default=str) for cell in cells]
    return pa.array(cells, kind)
