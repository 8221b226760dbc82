"""Write batches in the format that a file's name asks for. What it cannot hold becomes text."""

import codecs
import gzip
import json
import math
import re
import sys
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import date
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow.compute import binary_join_element_wise as join
from pyarrow.parquet import ParquetWriter

from gpcal._io.table import Batch, FileError, quote
from gpcal._utils.files import FORMULA, write_atomically

Batches = Iterable[Batch]
DELIMITERS = {".csv": ",", ".tsv": "\t"}
SHEET_ROWS, SHEET_COLUMNS, SHEET_TEXT = 2**20, 2**14, 2**15 - 1


def output_suffix(path: str) -> str:
    name = path.lower()
    suffix = Path(name.removesuffix(".gz")).suffix or ".csv"
    if suffix not in WRITERS or (name.endswith(".gz") and suffix in (".npy", ".parquet", ".xlsx")):
        raise ValueError(f"Cannot write {path}. End its name in {', '.join(WRITERS)} or .csv.gz.")
    return suffix


def write_table(path: str, names: list[str], batches: Batches, encoding: str) -> int:
    """Write all of it or nothing; "-" is CSV on standard output. Return the cells escaped."""
    with ExitStack() as stack:
        is_pipe = path == "-"
        file: Any = sys.stdout.buffer if is_pipe else stack.enter_context(write_atomically(path))
        if path.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        suffix = output_suffix(path)
        encoding = "utf_8" if is_pipe and len("a".encode(encoding)) > 1 else encoding
        options = [DELIMITERS[suffix], encoding] if suffix in DELIMITERS else []
        n_escaped = WRITERS[suffix](file, names, batches, *options)
        file.flush()
    return n_escaped or 0


def _rows(batch: Batch) -> Iterator[tuple[object, ...]]:
    return zip(*map(batch.cells, range(len(batch.columns))), strict=True)


def _plain(cell: object) -> object:
    """Return a value as data that JSON can hold."""
    if isinstance(cell, dict):
        return {key: _plain(item) for key, item in cell.items()}
    if isinstance(cell, list | tuple):
        return [_plain(item) for item in cell]
    if cell is None or isinstance(cell, str | int) or (type(cell) is float and math.isfinite(cell)):
        return cell
    return b64encode(cell).decode() if isinstance(cell, bytes) else str(cell)


def _flat(cell: object) -> object:
    cell = _plain(cell)
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else cell


def _write_csv(
    file: IO[bytes], names: list[str], batches: Batches, mark: str, encoding: str
) -> int:
    """Return how many cells got an apostrophe, so that no spreadsheet runs them."""
    encode, n_escaped = codecs.getincrementalencoder(encoding)().encode, 0
    parts = ([_csv_texts(batch, column) for column in range(len(names))] for batch in batches)
    for columns in chain([[pa.array([name]) for name in names]], parts):
        cells, n_rows = pa.concat_arrays(columns).fill_null(""), len(columns[0])
        if re.search(f'[=(|!"\r\n{mark}]'.encode(), cells.buffers()[2]):  # Most batches need none.
            runs = compute.match_substring_regex(cells, FORMULA)
            cells = compute.if_else(runs, join("'", cells, ""), cells)
            quoted = join('"', compute.replace_substring(cells, '"', '""'), '"', "")
            needs_quotes = compute.match_substring_regex(cells, f'["\r\n{mark}]')
            cells = compute.if_else(needs_quotes, quoted, cells)
            n_escaped += runs.true_count
        lines = join(*(cells.slice(k * n_rows, n_rows) for k in range(len(names))), mark)
        try:
            file.write(encode("\r\n".join(lines.to_pylist()) + "\r\n"))
        except UnicodeEncodeError as error:
            cause = f"its encoding, {encoding}, cannot hold {quote(error.object[error.start])}."
            raise FileError(f"{cause} Save it as UTF-8, or write Parquet or xlsx.") from None
    return n_escaped


def _csv_texts(batch: Batch, column: int) -> pa.Array:
    array = batch.columns[column]
    if pa.types.is_floating(array.type):
        texts = array.cast(pa.float64()).cast(pa.string())
        is_whole = compute.ascii_is_decimal(compute.ascii_ltrim(texts, "-"))
        return compute.if_else(is_whole, join(texts, ".0", ""), texts)
    if pa.types.is_integer(array.type) or array.type == pa.string():
        return array.cast(pa.string())
    texts = ("" if cell is None else str(_flat(cell)) for cell in batch.cells(column))
    return pa.array([text.encode(errors="backslashreplace") for text in texts], pa.string())


def _write_json_lines(file: IO[bytes], names: list[str], batches: Batches) -> None:
    keys = _distinct(names)
    for row in chain.from_iterable(map(_rows, batches)):
        file.write(json.dumps(dict(zip(keys, map(_plain, row), strict=True))).encode() + b"\n")


def _write_npy(file: IO[bytes], names: list[str], batches: Batches) -> None:
    """NumPy pads the header so that the row count can grow in place."""
    n_rows, header = 0, {"descr": "<f8", "fortran_order": False}
    np.lib.format.write_array_header_1_0(file, header | {"shape": (0, len(names))})
    for batch in batches:
        file.write(np.column_stack(batch.columns).astype("<f8", copy=False).tobytes())
        n_rows += len(batch.rows)
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header | {"shape": (n_rows, len(names))})


def _write_parquet(file: IO[bytes], names: list[str], batches: Batches) -> None:
    with ExitStack() as stack:
        writer = None
        for batch in batches:
            table = pa.table(batch.columns, _distinct(names))
            writer = writer or stack.enter_context(ParquetWriter(file, table.schema))
            try:
                writer.write_table(table.cast(writer.schema))
            except pa.ArrowException as error:  # The parts of a folder may differ.
                cause = f"a column changes its type ({error}). Write CSV or JSON Lines."
                raise FileError(cause, batch.rows[0]) from None


def _write_xlsx(file: IO[bytes], names: list[str], batches: Batches) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def to_cell(value: object, row: Any) -> Any:
        if _suits_a_workbook(value):
            return value
        text = str(_flat(value))
        text = json.dumps(text) if ILLEGAL_CHARACTERS_RE.search(text) else text
        if len(text) > SHEET_TEXT:
            raise FileError(f"{quote(text)} is too long for a workbook. Write CSV.", row)
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # never a formula
        return cell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("calibrated")
    numbered = chain.from_iterable(zip(b.rows, _rows(b), strict=True) for b in batches)
    try:
        for count, (number, row) in enumerate(chain([(1, names)], numbered)):
            if count >= SHEET_ROWS or len(names) > SHEET_COLUMNS:
                raise FileError("it has more rows or columns than a workbook can. Write CSV.")
            sheet.append([to_cell(value, number) for value in row])
    except BaseException:
        sheet.close()
        raise
    book.save(file)


def _suits_a_workbook(value: object) -> bool:
    """Excel keeps 15 digits, and whole seconds since 1900 without a time zone."""
    if isinstance(value, date):
        return value.year > 1900 and len(str(value)) <= len("2000-01-01 00:00:00")
    is_short = isinstance(value, int) and abs(value) < 10**15
    return value is None or is_short or (isinstance(value, float) and math.isfinite(value))


def _distinct(names: list[str]) -> list[str]:
    """Make the names distinct, for formats in which a repeated name would lose a column."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


WRITERS: dict[str, Callable[..., int | None]] = {
    ".csv": _write_csv,
    ".tsv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
    ".npy": _write_npy,
}
