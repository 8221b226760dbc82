"""A folder of part files, as Spark, Dask and DuckDB write it."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from gpcal._io.table import Batch, FileError, Table

NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # Spark's and DuckDB's folders of missing values

OpenTable = Callable[[str], AbstractContextManager[Table]]


class Part(NamedTuple):
    path: str
    name: str = ""  # within its folder; a file that stands alone has none

    @property
    def keys(self) -> dict[str, str]:
        """The columns that subfolders such as day=3 add."""
        pairs = (name.partition("=") for name in Path(self.name).parent.parts)
        return {unquote(key): unquote(value) for key, sign, value in pairs if sign}

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            raise type(error)(f"its part {self.name}: {error}") if self.name else error from None

    def batches(self, table: Table, names: list[str]) -> Iterator[Batch]:
        """Yield the rows of its `table` with these columns. Any that it lacks are empty."""
        if table.names == names:
            yield from table.batches
            return
        for columns, rows in table.batches:
            by_name = {key: _repeated(value, len(rows)) for key, value in self.keys.items()}
            by_name |= dict(zip(table.names, columns, strict=True))
            yield Batch([by_name.get(name, pa.nulls(len(rows))) for name in names], rows)

    def numbered(self, batch: Batch) -> Batch:
        """Return the batch with row numbers that hold in the whole folder."""
        rows = batch.rows.astype(str) + f" of {self.name}" if self.name else batch.rows
        return Batch(batch.columns, rows)


def list_parts(path: str) -> list[Part]:
    """Return a folder's parts in natural order, without marker files, or else the file itself."""
    if not Path(path).is_dir():
        return [Part(str(Path(path).absolute()))]
    found = (part.relative_to(path) for part in Path(path).rglob("*") if part.is_file())
    parts = [p for p in found if not any(name.startswith(("_", ".")) for name in p.parts)]
    parts = [p for p in parts if p.suffix != ".crc"]
    if not parts:
        raise FileError("it is a folder without part files. Check that this is the right one.")
    parts.sort(key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))
    return [Part(str(Path(path, part).absolute()), str(part)) for part in parts]


def read_folder(folder: str, open_table: OpenTable) -> Table:
    def batches() -> Iterator[Batch]:
        for part in parts:
            sizes.append((part.name, 0))
            with part.named_in_errors(), open_table(part.path) as table:
                for batch in part.batches(table, list(names)):
                    sizes[-1] = part.name, sizes[-1][1] + len(batch.rows)
                    yield part.numbered(batch)

    names: dict[str, None] = {}
    sizes: list[tuple[str, int]] = []
    parts, n_rows = list_parts(folder), 0
    for part in parts:
        with part.named_in_errors(), open_table(part.path) as table:
            if len(set(table.names)) < len(table.names):
                raise FileError("two of its columns have the same name. Rename one.")
            names |= dict.fromkeys([*table.names, *part.keys])
            n_rows += table.n_rows
    notes = [f"read {len(parts):,} part files"]
    return replace(
        table, names=list(names), batches=batches(), notes=notes, n_rows=n_rows, parts=sizes
    )


def _repeated(value: str, n_rows: int) -> pa.Array:
    return pa.repeat(pa.scalar(None if value in NULLS else value, pa.string()), n_rows)
