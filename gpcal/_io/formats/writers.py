"""Write calibrated chunks in the format that a file's name asks for."""

import csv
import gzip
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from io import StringIO
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from gpcal._io.numbers import is_number
from gpcal._io.table import FileError, quote
from gpcal._utils.files import write_atomically
from gpcal._utils.types import Floats

Chunks = Iterable[tuple[pd.DataFrame, Floats]]  # all columns, and the probabilities alone
Writer = Callable[[IO[bytes], list[str], Chunks], None]

SHEET_ROWS, SHEET_COLUMNS, SHEET_TEXT = 2**20, 2**14, 2**15 - 1


def write_table(path: str, names: list[str], chunks: Chunks) -> None:
    """Write all of it or nothing; "-" is CSV on standard output."""
    if path == "-":
        _write_csv(sys.stdout.buffer, names, chunks)
        sys.stdout.buffer.flush()
        return
    name = path.lower()
    suffix = Path(name.removesuffix(".gz")).suffix or ".csv"
    if suffix not in WRITERS or (name.endswith(".gz") and suffix in (".npy", ".parquet", ".xlsx")):
        raise ValueError(f"Cannot write {path}. End its name in {', '.join(WRITERS)} or .csv.gz.")
    with ExitStack() as stack:
        file: Any = stack.enter_context(write_atomically(path))
        if name.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        WRITERS[suffix](file, names, chunks)


def as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and len(cell) > 1 and not is_number(cell) else cell


def _rows(frame: pd.DataFrame) -> list[list[Any]]:
    """Plain Python values, with None for the missing ones."""
    return np.where(frame.isna(), np.array(None), frame.astype(object)).tolist()


def _flat(cell: Any) -> Any:
    return json.dumps(cell, default=str) if isinstance(cell, list | dict) else cell


def _write_csv(file: IO[bytes], names: list[str], chunks: Chunks, delimiter: str = ",") -> None:
    def write(rows: Iterable[Iterable[Any]]) -> None:
        text = StringIO()
        csv.writer(text, delimiter=delimiter).writerows(rows)
        file.write(text.getvalue().encode(errors="backslashreplace"))

    write([map(as_text, names)])
    for frame, _ in chunks:
        write([c if type(c) is float else as_text(_flat(c)) for c in row] for row in _rows(frame))


def _write_tsv(file: IO[bytes], names: list[str], chunks: Chunks) -> None:
    _write_csv(file, names, chunks, "\t")


def _write_json_lines(file: IO[bytes], names: list[str], chunks: Chunks) -> None:
    keys = _distinct(names)
    for frame, _ in chunks:
        for row in _rows(frame):
            cells = (str(cell) if cell in (np.inf, -np.inf) else cell for cell in row)
            file.write(
                json.dumps(dict(zip(keys, cells, strict=True)), default=str).encode() + b"\n"
            )


def _write_npy(file: IO[bytes], names: list[str], chunks: Chunks) -> None:
    """Only the probabilities. NumPy pads the header so that the row count can grow in place."""
    n_rows, header = 0, {"descr": "<f8", "fortran_order": False}
    for _, probabilities in chunks:
        width = probabilities.shape[1]
        if not n_rows:
            np.lib.format.write_array_header_1_0(file, header | {"shape": (0, width)})
        file.write(probabilities.astype("<f8", copy=False).tobytes())
        n_rows += len(probabilities)
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header | {"shape": (n_rows, width)})


def _write_parquet(file: IO[bytes], names: list[str], chunks: Chunks) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def to_arrow(cells: pd.Series, kind: Any) -> Any:
        """The first chunk fixes each type; a column that starts mixed or empty is text."""
        try:
            array = pa.array(cells)
            if kind is not None or not pa.types.is_null(array.type):
                return array if kind is None else array.cast(kind)
        except (OverflowError, pa.ArrowException):
            if kind not in (None, pa.string()):
                raise FileError(
                    f"{quote(names[cells.name])} changes its type here or soon after, which "
                    "Parquet cannot hold. Write CSV or JSON Lines.",
                    cells.index[0],
                ) from None
        return pa.array([None if c is None else str(_flat(c)) for c in cells], pa.string())

    with ExitStack() as stack:
        writer, kinds = None, [None] * len(names)
        for frame, _ in chunks:
            arrays = [to_arrow(frame[i], kind) for i, kind in enumerate(kinds)]
            table = pa.table(arrays, _distinct(names))
            writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
            writer.write_table(table)
            kinds = table.schema.types


def _write_xlsx(file: IO[bytes], names: list[str], chunks: Chunks) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, KNOWN_TYPES, WriteOnlyCell

    def to_cells(row: list[Any], number: int) -> Iterator[Any]:
        for value in row:
            awkward = value in (np.inf, -np.inf) or getattr(value, "tzinfo", None)
            long = isinstance(value, int) and abs(value) >= 10**15  # Excel keeps 15 digits
            if isinstance(value, KNOWN_TYPES) and not (isinstance(value, str) or awkward or long):
                yield value
                continue
            text = str(_flat(value))
            if len(text) > SHEET_TEXT or ILLEGAL_CHARACTERS_RE.search(text):
                raise FileError(f"a workbook cannot hold {quote(text)}. Write CSV.", number)
            cell = WriteOnlyCell(sheet, text)
            cell.data_type = "s"  # never a formula
            yield cell

    book = Workbook(write_only=True)
    sheet, n_rows = book.create_sheet("calibrated"), 1
    try:
        sheet.append(list(to_cells(names, 1)))
        for frame, _ in chunks:
            n_rows += len(frame)
            if n_rows > SHEET_ROWS or len(names) > SHEET_COLUMNS:
                raise FileError("it has more rows or columns than a workbook can. Write CSV.")
            for number, row in zip(frame.index, _rows(frame), strict=True):
                sheet.append(list(to_cells(row, number)))
    except BaseException:
        sheet.close()
        raise
    book.save(file)


def _distinct(names: list[str]) -> list[str]:
    """For formats in which a repeated name would lose a column."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


WRITERS: dict[str, Writer] = {
    ".csv": _write_csv,
    ".tsv": _write_tsv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
    ".npy": _write_npy,
}
