"""Workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import IO, Any

from gpcal._io.formats.header import table_from_rows
from gpcal._io.numbers import is_number
from gpcal._io.table import FileError, Row, Table, listing, quote

DAMAGE = (KeyError, IndexError, OSError, SyntaxError, TypeError, ValueError)  # XML's is SyntaxError


def read_excel(file: IO[bytes], name: str | None, stack: ExitStack) -> Table:
    """The sheet of that name, or the only one with numbers. A formula gives its saved value."""
    import openpyxl

    stack.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except DAMAGE as error:
        raise _damaged(error) from None
    stack.callback(book.close)
    if name is not None:
        sheets = [sheet for sheet in book.worksheets if sheet.title.lower() == name.lower()]
    else:
        sheets = list(filter(_has_numbers, book.worksheets)) or book.worksheets
    if len(sheets) != 1:
        raise FileError(f"it has the sheets {listing(book.sheetnames)}. Name one with --sheet.")
    table = table_from_rows(_rows(sheets[0]), ragged=True)
    if len(book.worksheets) > 1:
        table.notes.append(f"read the sheet {quote(sheets[0].title)}")
    return table


def _has_numbers(sheet: Any) -> bool:
    return sum(any(map(is_number, cells)) for _, cells in islice(_rows(sheet), 50)) > 1


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state them wrongly, which would lose rows
    try:
        yield from enumerate(map(list, sheet.iter_rows(values_only=True)), 1)
    except DAMAGE as error:
        raise _damaged(error) from None


def _damaged(error: Exception) -> FileError:
    return FileError(f"the workbook is damaged ({error}). Save it again, or as CSV.")
