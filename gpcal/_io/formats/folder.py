"""A folder of part files, as Spark and Dask write them."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from gpcal._io.table import Batch, FileError, Table

NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # Spark's and DuckDB's folders of missing values


def read_folder(folder: str, open_table: Callable[[str], AbstractContextManager[Table]]) -> Table:
    """The parts in natural order, without marker files. Subfolders such as day=3 add columns."""
    found = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    parts = [p for p in found if not any(name.startswith(("_", ".")) for name in p.parts)]
    parts = [p for p in parts if p.suffix != ".crc"]
    parts.sort(key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))

    @contextmanager
    def opened(part: Path) -> Iterator[tuple[Table, dict[str, str]]]:
        pairs = (name.partition("=") for name in part.parent.parts)
        keys = {unquote(key): unquote(value) for key, sign, value in pairs if sign}
        try:
            with open_table(str(Path(folder, part))) as table:
                yield table, keys
        except FileError as error:
            raise FileError(f"its part {part}: {error}") from None

    def batches() -> Iterator[Batch]:
        for part in parts:
            with opened(part) as (table, keys):
                for columns, rows in table.batches:
                    by_name = {key: _repeated(value, len(rows)) for key, value in keys.items()}
                    by_name |= dict(zip(table.names, columns, strict=True))
                    columns = [by_name.get(name, pa.nulls(len(rows))) for name in names]
                    yield Batch(columns, rows.astype(str) + f" of {part}")

    names: dict[str, None] = {}
    if not parts:
        raise FileError("it is a folder without part files. Check that this is the right one.")
    for part in parts:
        with opened(part) as (table, keys):
            if len(set(table.names)) < len(table.names):
                raise FileError("two of its columns have the same name. Rename one.")
            names |= dict.fromkeys([*table.names, *keys])
    notes = [f"read {len(parts):,} part files"]
    return replace(table, names=list(names), batches=batches(), notes=notes)


def _repeated(value: str, n_rows: int) -> pa.Array:
    return pa.repeat(pa.scalar(None if value in NULLS else value, pa.string()), n_rows)
