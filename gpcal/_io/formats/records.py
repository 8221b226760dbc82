"""JSON Lines and Parquet, where one field may hold all the scores of a row."""

import json
from collections.abc import Callable, Iterator
from typing import IO, Any

import pandas as pd

from gpcal._io.table import FileError, Table, damaged, quote, rows_per_chunk, to_chunks

Keys = list[str] | range  # of a dictionary or a list of scores


def read_json_lines(lines: Callable[[], Iterator[str]]) -> Table:
    fields: dict[str, Any] = {}  # a first pass, since any row may bring a new one
    for _, record in _objects(lines()):
        if not record.keys() <= fields.keys():
            fields |= {name: value for name, value in record.items() if name not in fields}
            rows_per_chunk(len(fields))
    if not fields:
        raise FileError("its objects are empty. Check that this is the right file.")
    rows = ((n, [record.get(name) for name in fields]) for n, record in _objects(lines()))
    width = sum(len(value) if isinstance(value, list | dict) else 1 for value in fields.values())
    size = rows_per_chunk(max(width, len(fields)))
    return _spread(Table(list(fields), to_chunks(rows, len(fields), size)))


def read_parquet(file: IO[bytes]) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def chunks() -> Iterator[pd.DataFrame]:
        start, size = 1, rows_per_chunk(len(names))
        per_row = sum(
            parquet.metadata.row_group(0).column(i).num_values for i in range(n_leaves)
        ) / max(1, parquet.metadata.row_group(0).num_rows)
        size = min(size, rows_per_chunk(int(per_row)))
        try:
            for batch in parquet.iter_batches(size, use_threads=False):
                index = pd.RangeIndex(start, start := start + len(batch))
                arrays = map(pd.arrays.ArrowExtensionArray, batch.columns)
                yield pd.DataFrame(dict(enumerate(arrays)), index)
        except (OSError, pa.ArrowException) as error:
            raise damaged(error) from None

    try:
        parquet = pq.ParquetFile(file, buffer_size=2**14, pre_buffer=False)
        names, n_leaves = parquet.schema_arrow.names, parquet.metadata.num_columns
    except (OSError, pa.ArrowException) as error:
        raise damaged(error) from None
    return _spread(Table(names, chunks() if parquet.metadata.num_rows else iter(())))


def _objects(lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                record = json.loads(line)
            except (RecursionError, ValueError):
                record = None
            if not isinstance(record, dict):
                raise FileError("it is not a JSON object. Put one whole object on a line.", number)
            yield number, record


def _spread(table: Table) -> Table:
    """Give each number in a list or dictionary of scores a column: p_0, p_1 or p_cat, p_dog."""
    first, names = table.peek(), table.names
    nested = {i: keys for i in first if (keys := _keys(first[i].iloc[:16].tolist()))}
    if not nested:
        return table

    def spread(chunk: pd.DataFrame) -> pd.DataFrame:
        parts = [
            _to_columns(chunk[i], nested[i], names[i]) if i in nested else chunk[i] for i in chunk
        ]
        return pd.concat(parts, axis=1, ignore_index=True)

    new_names = [
        new
        for i, name in enumerate(names)
        for new in ([f"{name}_{key}" for key in nested[i]] if i in nested else [name])
    ]
    return Table(new_names, map(spread, table.chunks))


def _keys(cells: list[Any]) -> Keys | None:
    if not isinstance(cells[0], list | dict):
        return None
    alike = [c for c in cells if type(c) is type(cells[0]) and len(c) == len(cells[0])]
    values = [v for cell in alike for v in (cell.values() if isinstance(cell, dict) else cell)]
    if 2 * len(alike) <= len(cells) or not {float} <= set(map(type, values)) <= {float, int}:
        return None
    return list(cells[0]) if isinstance(cells[0], dict) else range(len(cells[0]))


def _to_columns(cells: pd.Series, keys: Keys, name: str) -> pd.DataFrame:
    rows = []
    for number, cell in zip(cells.index, cells.tolist(), strict=True):
        if isinstance(keys, range) and isinstance(cell, list) and len(cell) == len(keys):
            rows.append(cell)
        elif isinstance(cell, dict) and cell.keys() == set(keys):
            rows.append([cell[key] for key in keys])
        else:
            raise FileError(
                f"{quote(name)} does not hold the same {len(keys)} entries as in the first row. "
                "Give every row a score for every class.",
                number,
            )
    return pd.DataFrame(rows, cells.index)
