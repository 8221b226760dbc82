"""Workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import IO, Any

from gpcal._io.formats.header import SAMPLE_ROWS, find_header, wrong_width
from gpcal._io.formats.records import to_batches
from gpcal._io.numbers import holds_numbers
from gpcal._io.table import FileError, Row, Table, damaged, is_blank, listing, quote, rows_per_chunk

DAMAGE = (KeyError, IndexError, OSError, SyntaxError, TypeError, ValueError)  # XML's is SyntaxError


def read_excel(file: IO[bytes], name: str | None, stack: ExitStack) -> Table:
    """Read the sheet of that name, or the only one with numbers.

    A formula gives its saved value.
    """
    import openpyxl

    stack.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except DAMAGE as error:
        raise damaged(error) from None
    stack.callback(book.close)
    if name is not None:
        sheets = [sheet for sheet in book.worksheets if sheet.title.lower() == name.lower()]
    else:
        sheets = list(filter(_has_numbers, book.worksheets)) or book.worksheets
    if len(sheets) != 1:
        raise FileError(f"it has the sheets {listing(book.sheetnames)}. Name one with --sheet.")
    rows = [row for row in _rows(sheets[0]) if not all(map(is_blank, row[1]))]
    table, start = find_header(rows[:SAMPLE_ROWS], ragged=True)
    width, body = len(table.names), rows[start:]
    for number, cells in body:
        if not all(map(is_blank, cells[width:])):
            raise wrong_width(len(cells), width, number)
        cells[:] = (cells + [None] * width)[:width]
    table.batches = to_batches(body.copy, width, rows_per_chunk(width))
    if len(book.worksheets) > 1:
        table.notes.append(f"read the sheet {quote(sheets[0].title)}")
    return table


def _has_numbers(sheet: Any) -> bool:
    return sum(any(map(holds_numbers, cells)) for _, cells in islice(_rows(sheet), 50)) > 1


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state them wrongly, which would lose rows
    try:
        for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
            # A formatted empty cell pads its row, by up to thousands of cells.
            filled = (place for place, cell in enumerate(cells, 1) if cell is not None)
            width = max(islice(filled, len(cells) - cells.count(None)), default=0)
            yield number, list(cells[:width])
    except DAMAGE as error:
        raise damaged(error) from None
