"""Write batches in the format that a file's name asks for. What it cannot hold becomes text."""

import gzip
import json
import math
import sys
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import date
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow.parquet import ParquetWriter

from gpcal._io.table import Batch, FileError, quote
from gpcal._utils.files import write_atomically
from gpcal._utils.spreadsheets import inert

Batches = Iterable[Batch]
PLAIN = r'^(-[\d.]+([eE][+-]?\d+)?|[\pL\pN_./][^",\t\r\n]*)?$'  # text that CSV holds as it is
SHEET_ROWS, SHEET_COLUMNS, SHEET_TEXT = 2**20, 2**14, 2**15 - 1


def output_suffix(path: str) -> str:
    name = path.lower()
    suffix = Path(name.removesuffix(".gz")).suffix or ".csv"
    if suffix not in WRITERS or (name.endswith(".gz") and suffix in (".npy", ".parquet", ".xlsx")):
        raise ValueError(f"Cannot write {path}. End its name in {', '.join(WRITERS)} or .csv.gz.")
    return suffix


def write_table(path: str, names: list[str], batches: Batches) -> None:
    """Write all of it or nothing; "-" is CSV on standard output."""
    with ExitStack() as stack:
        file: Any = (
            sys.stdout.buffer if path == "-" else stack.enter_context(write_atomically(path))
        )
        if path.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        WRITERS[output_suffix(path)](file, names, batches)
        file.flush()


def _rows(batch: Batch) -> Iterator[tuple[Any, ...]]:
    return zip(*map(batch.cells, range(len(batch.columns))), strict=True)


def _plain(cell: Any) -> Any:
    """A value as data that JSON can hold."""
    if isinstance(cell, dict):
        return {key: _plain(item) for key, item in cell.items()}
    if isinstance(cell, list | tuple):
        return [_plain(item) for item in cell]
    if cell is None or isinstance(cell, str | int) or (type(cell) is float and math.isfinite(cell)):
        return cell
    return b64encode(cell).decode() if isinstance(cell, bytes) else str(cell)


def _flat(cell: Any) -> Any:
    cell = _plain(cell)
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else cell


def _write_csv(file: IO[bytes], names: list[str], batches: Batches, delimiter: str = ",") -> None:
    file.write((delimiter.join(_csv_cell(name, delimiter) for name in names) + "\r\n").encode())
    for batch in batches:
        columns = [_csv_column(batch, column, delimiter) for column in range(len(names))]
        lines = compute.binary_join_element_wise(*columns, delimiter).to_pylist()
        file.write(("\r\n".join(lines) + "\r\n").encode())


def _csv_column(batch: Batch, column: int, delimiter: str) -> Any:
    """Arrow writes the numbers, and the text that needs neither quotes nor an apostrophe."""
    array = batch.columns[column]
    if pa.types.is_floating(array.type):
        texts = array.cast(pa.float64()).cast(pa.string())
        is_whole = compute.ascii_is_decimal(compute.ascii_ltrim(texts, "-"))
        texts = compute.if_else(is_whole, compute.binary_join_element_wise(texts, ".0", ""), texts)
        return texts.fill_null("")
    if pa.types.is_integer(array.type):
        return array.cast(pa.string()).fill_null("")
    if (
        array.type == pa.string()
        and compute.all(compute.match_substring_regex(array, PLAIN)).as_py()
    ):
        return array.fill_null("")
    return pa.array([_csv_cell(cell, delimiter) for cell in batch.cells(column)], pa.string())


def _csv_cell(cell: Any, delimiter: str) -> str:
    text = "" if cell is None else str(cell if type(cell) is float else inert(_flat(cell)))
    if any(mark in text for mark in (delimiter, '"', "\r", "\n")):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode(errors="backslashreplace").decode()


def _write_json_lines(file: IO[bytes], names: list[str], batches: Batches) -> None:
    keys = _distinct(names)
    for row in chain.from_iterable(map(_rows, batches)):
        file.write(json.dumps(dict(zip(keys, _plain(row), strict=True))).encode() + b"\n")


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

    def to_cell(value: Any, row: Any) -> Any:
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


def _suits_a_workbook(value: Any) -> bool:
    """Excel keeps 15 digits, and whole seconds since 1900 without a time zone."""
    if isinstance(value, date):
        return value.year > 1900 and len(str(value)) <= len("2000-01-01 00:00:00")
    is_short = isinstance(value, int) and abs(value) < 10**15
    return value is None or is_short or (isinstance(value, float) and math.isfinite(value))


def _distinct(names: list[str]) -> list[str]:
    """For formats in which a repeated name would lose a column."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


WRITERS: dict[str, Callable[[IO[bytes], list[str], Batches], None]] = {
    ".csv": _write_csv,
    ".tsv": partial(_write_csv, delimiter="\t"),
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
    ".npy": _write_npy,
}
