"""Arrow batches from rows of Python values, as JSON and workbooks hold them."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa

from gpcal._io.table import Batch, Row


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


def _type_of(cells: list[Any], so_far: Any) -> Any:
    with suppress(OverflowError, RecursionError, TypeError, ValueError, pa.ArrowException):
        array = pa.array(cells)
        if array.to_pylist() == cells and "struct<>" not in str(array.type):
            return pa.unify_schemas([pa.schema({"": so_far}), pa.schema({"": array.type})]).types[0]
    return pa.json_()


def _to_array(cells: list[Any], kind: Any) -> Any:
    if kind == pa.json_():
        cells = [None if cell is None else json.dumps(cell, default=str) for cell in cells]
    return pa.array(cells, kind)
