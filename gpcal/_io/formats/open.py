"""Open a file by what it holds, whatever it is called."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from io import StringIO, TextIOWrapper
from itertools import chain
from typing import IO, Any

import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow.parquet import ParquetFile

from gpcal._io.formats.delimited import read_delimited
from gpcal._io.formats.excel import read_excel
from gpcal._io.formats.folder import read_folder
from gpcal._io.formats.numpy import read_npy, read_npz
from gpcal._io.formats.records import read_json
from gpcal._io.table import (
    MAX_COLUMNS,
    MAX_LINE,
    Batch,
    FileError,
    Table,
    check_unpacked_size,
    damaged,
    rows_per_chunk,
)
from gpcal._utils.messages import if_slow

NARROW, WIDE = ["ascii", "utf_8", "cp1252"], ["utf_16", "utf_16_be", "utf_16_le", "utf_32"]
SAMPLE_BYTES, BLOCK_CHARACTERS = 2**26, 2**16
REMEDY = "Name its encoding with --encoding, or save it as UTF-8."


def find_encoding(file: IO[bytes]) -> str:
    sample = file.read(SAMPLE_BYTES)
    while sample[-1:] > b"\x7f" and (more := file.read(4)):  # End it after a whole character.
        sample += more
    # Digits have zero bytes in UTF-16, which would otherwise win on text with control characters.
    best = from_bytes(sample, cp_isolation=NARROW + WIDE * (b"\0" in sample), threshold=1.0).best()
    found = "utf_8" if best is None or best.encoding == "ascii" else best.encoding
    return "utf_8_sig" if found == "utf_8" and sample.startswith(BOM_UTF8) else found


def read_lines(file: IO[bytes], encoding: str, limit: int = MAX_LINE) -> Iterator[tuple[int, str]]:
    """Yield each line from the start of `file`, with its number and its ending."""
    return chain.from_iterable(_numbered_blocks(file, encoding, limit))


def _numbered_blocks(file: IO[bytes], encoding: str, limit: int) -> Iterator[Any]:
    file.seek(0)
    try:
        text, first = TextIOWrapper(file, encoding, newline=""), 1
    except LookupError:
        raise FileError(f"there is no encoding {encoding!r}. Try utf-8 or cp1250.") from None
    try:
        while block := text.read(BLOCK_CHARACTERS) + text.readline(limit + 1):
            lines = StringIO(block, newline="").readlines()
            if len(lines[-1]) > limit:
                cause = f"it is over the limit of {limit:,} characters."
                raise FileError(
                    f"{cause} Put each example on its own line.", first + len(lines) - 1
                )
            if "\0" in block:
                number = next(i for i, line in enumerate(lines, first) if "\0" in line)
                raise FileError(f"it holds zero bytes, so it is not text. {REMEDY}", number)
            if "\ufeff" in block:
                lines = [line.removeprefix("\ufeff") for line in lines]
            yield enumerate(lines, first)
            first += len(lines)
    except UnicodeError:
        raise FileError(f"it is not text in {encoding}. {REMEDY}") from None
    finally:
        if not file.closed:
            text.detach()


PICKLE = "it is a pickle, which can run code and so is never loaded. Save it as CSV or .npz."
REFUSED = {
    rb"\x80[\x02-\x05]": PICKLE,
    rb"\xd0\xcf\x11\xe0": "it is an old or encrypted Excel file. Save it as .xlsx or CSV.",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "only gzip is unpacked. Unpack it first.",
}


@contextmanager
def open_table(
    path: str,
    encoding: str | None = None,
    sheet: str | None = None,
    needed: Collection[str] | None = None,
) -> Iterator[Table]:
    """Open the table in `path`, or on standard input for "-".

    Of a Parquet file, only the `needed` columns are read.
    """
    if os.path.isdir(path):
        yield read_folder(path, partial(open_table, encoding=encoding, sheet=sheet))
        return
    with ExitStack() as stack:
        path = on_disk(path, stack)
        try:
            table = _read(path, encoding, sheet, needed, stack)
        except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
            raise damaged(error) from None
        rows_per_chunk(len(table.names))
        counted = if_slow(table.batches, "Rows read", size=lambda batch: len(batch.rows))
        table.batches = stack.enter_context(closing(counted))  # which removes a bar before an error
        yield table


def on_disk(path: str, stack: ExitStack) -> str:
    """Return a path that can be read twice. A pipe is copied to disk for that."""
    if path != "-" and (os.path.isfile(path) or os.path.isdir(path)):
        return path
    source = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    copy = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "input")
    with open(copy, "wb") as file:
        shutil.copyfileobj(source, file)
    return copy


def _read(
    path: str,
    encoding: str | None,
    sheet: str | None,
    needed: Collection[str] | None,
    stack: ExitStack,
) -> Table:
    file: Any = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    start = file.peek(16)[:16]
    if start.startswith(b"PK\x03\x04"):
        return _read_archive(file, sheet, stack)
    if start.startswith(b"PAR1"):
        return read_parquet(file, needed)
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


def read_parquet(file: IO[bytes], needed: Collection[str] | None) -> Table:
    def batches() -> Iterator[Batch]:
        group, start = parquet.metadata.row_group(0), 1
        n_values = sum(group.column(i).num_values for i in range(group.num_columns))
        size = rows_per_chunk(min(n_values // max(1, group.num_rows), MAX_COLUMNS))
        try:
            for batch in parquet.iter_batches(size, columns=columns or None, use_threads=False):
                yield Batch(batch.columns, pd.RangeIndex(start, start := start + len(batch)))
        except (OSError, pa.ArrowException) as error:
            raise damaged(error) from None

    try:
        parquet = ParquetFile(file, buffer_size=2**14, pre_buffer=False)
        names, n_rows = parquet.schema_arrow.names, parquet.metadata.num_rows
        # Arrow takes a dot in a name for a path into a nested column.
        can_choose = needed is not None and not any("." in name for name in needed)
        columns = [name for name in names if name in (needed or ())] if can_choose else None
        return Table(columns or names, batches() if n_rows else iter(()), n_rows=n_rows)
    except (OSError, pa.ArrowException) as error:
        raise damaged(error) from None
