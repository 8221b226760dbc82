"""Open a file by what it holds, whatever it is called."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from gpcal._io.formats.delimited import read_delimited
from gpcal._io.formats.excel import read_excel
from gpcal._io.formats.folder import read_folder
from gpcal._io.formats.numpy import read_npy, read_npz
from gpcal._io.formats.records import read_json
from gpcal._io.formats.text import find_encoding, read_lines
from gpcal._io.table import (
    MAX_COLUMNS,
    Batch,
    FileError,
    Table,
    check_unpacked_size,
    damaged,
    rows_per_chunk,
)
from gpcal._utils.progress import if_slow

PICKLE = "it is a pickle, which can run code and so is never loaded. Save it as CSV or .npz."
REFUSED = {
    rb"\x80[\x02-\x05]": PICKLE,
    rb"\xd0\xcf\x11\xe0": "it is an old or encrypted Excel file. Save it as .xlsx or CSV.",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "only gzip is unpacked. Unpack it first.",
}


@contextmanager
def open_table(path: str, encoding: str | None = None, sheet: str | None = None) -> Iterator[Table]:
    """The table in `path`, or on standard input for "-"."""
    if os.path.isdir(path):
        yield read_folder(path, partial(open_table, encoding=encoding, sheet=sheet))
        return
    with ExitStack() as stack:
        if path == "-" or not os.path.isfile(path):
            path = _spool(path, stack)
        try:
            table = _read(path, encoding, sheet, stack)
        except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
            raise damaged(error) from None
        rows_per_chunk(len(table.names))
        counted = if_slow(table.batches, "Rows read", size=lambda batch: len(batch.rows))
        table.batches = stack.enter_context(closing(counted))  # which removes a bar before an error
        yield table


def _spool(path: str, stack: ExitStack) -> str:
    """Copy a pipe to disk, where it can be read twice."""
    source = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    copy = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "input")
    with open(copy, "wb") as file:
        shutil.copyfileobj(source, file)
    return copy


def _read(path: str, encoding: str | None, sheet: str | None, stack: ExitStack) -> Table:
    file: Any = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    start = file.peek(16)[:16]
    if start.startswith(b"PK\x03\x04"):
        return _read_archive(file, sheet, stack)
    if start.startswith(b"PAR1"):
        return read_parquet(file)
    if start.startswith(b"\x93NUMPY"):
        return read_npy(path)
    if start.startswith(b"\x1f\x8b"):
        file = _unpack(file)
        start = file.peek(16)[:16]
    for signature, cause in REFUSED.items():
        if re.match(signature, start):
            raise FileError(cause)

    chosen = encoding or find_encoding(file)
    lines = partial(read_lines, file, chosen)
    table = read_json(lines) or replace(read_delimited(lines()), encoding=chosen)
    if chosen == "cp1252" and not encoding:
        table.notes.insert(0, "read as Windows-1252; pass --encoding if names look wrong")
    return table


def _unpack(file: IO[bytes]) -> gzip.GzipFile:
    """Run through it once, so that damage or an absurd size shows before any work is done."""
    unpacked = gzip.GzipFile(fileobj=file, mode="rb")
    while unpacked.read(2**20):
        check_unpacked_size(unpacked.tell(), file.tell())
    unpacked.seek(0)
    return unpacked


def _read_archive(file: IO[bytes], sheet: str | None, stack: ExitStack) -> Table:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
    check_unpacked_size(sum(member.file_size for member in members), file.seek(0, os.SEEK_END))
    file.seek(0)
    names = [member.filename for member in members]
    if any(name.startswith("xl/") for name in names):
        return read_excel(file, sheet, stack)
    if all(name.endswith(".npy") for name in names):
        return read_npz(file)
    if any(name.endswith(".pkl") for name in names):  # as torch.save writes
        raise FileError(PICKLE)
    raise FileError("it is a zip archive, but neither .xlsx nor .npz. Unpack it, or save as CSV.")


def read_parquet(file: IO[bytes]) -> Table:
    def batches() -> Iterator[Batch]:
        group, start = parquet.metadata.row_group(0), 1
        n_values = sum(group.column(i).num_values for i in range(group.num_columns))
        size = rows_per_chunk(min(n_values // max(1, group.num_rows), MAX_COLUMNS))
        try:
            for batch in parquet.iter_batches(size, use_threads=False):
                yield Batch(batch.columns, pd.RangeIndex(start, start := start + len(batch)))
        except (OSError, pa.ArrowException) as error:
            raise damaged(error) from None

    try:
        parquet = ParquetFile(file, buffer_size=2**14, pre_buffer=False)
        return Table(
            parquet.schema_arrow.names, batches() if parquet.metadata.num_rows else iter(())
        )
    except (OSError, pa.ArrowException) as error:
        raise damaged(error) from None
