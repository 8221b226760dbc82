"""CSV, TSV and their relatives."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from gpcal._io.formats.header import table_from_rows
from gpcal._io.numbers import is_number
from gpcal._io.table import MAX_LINE, FileError, Row, Table, rows_per_chunk

ONE_COLUMN = "\x1f"  # a delimiter that no file uses
DELIMITERS = (",", ";", "\t", "|", " ")
DECLARATION = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)  # Excel's
SAMPLE_LINES, SAMPLE_CHARACTERS = 40, 2**17


def read_delimited(lines: Callable[[], Iterator[str]]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    sample: list[str] = []
    for line in islice(filter(str.strip, lines()), SAMPLE_LINES):
        sample.append(line)
        if len(sample) > 4 and sum(map(len, sample)) > SAMPLE_CHARACTERS:
            break
    declared = DECLARATION.match(sample[0]) if sample else None
    delimiter = declared[1] if declared else _choose_delimiter(sample)
    return table_from_rows(islice(_rows(lines(), delimiter), bool(declared), None), ragged=False)


def _choose_delimiter(sample: list[str]) -> str:
    """The one that leaves the most text inside numbers: 0,5;0,5 is two numbers, not three."""
    body = sample[len(sample) // 2 :]
    if all(map(is_number, body)) and not any(
        "," in line and not is_number(line) for line in sample
    ):
        return ONE_COLUMN  # perhaps with decimal commas

    def numeric_text(delimiter: str) -> int:
        total = 0
        with suppress(csv.Error):
            for cells in _reader(sample, delimiter, strict=False):
                rows_per_chunk(len(cells))
                if len(cells) > 1:
                    total += sum(len(cell.strip()) for cell in cells if is_number(cell))
        return total

    in_use = [mark for mark in DELIMITERS if 2 * sum(mark in line for line in body) >= len(body)]
    if in_use[-1:] == [" "] and {";", "\t", "|"} & set(in_use):
        in_use.pop()
    best = max(in_use, key=numeric_text, default=",")
    return "," if best == " " and not numeric_text(best) else best


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> "csv._reader":  # type: ignore[name-defined]
    if delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _rows(lines: Iterator[str], delimiter: str) -> Iterator[Row]:
    """Rows with the number of their first line."""
    spaces_after_quote = re.compile(rf'(?<!")" +(?=[{re.escape(delimiter)}\r\n]|$)')
    record: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            record.append(line)
            yield line

    reader, number = _reader(recorded(), delimiter, strict=True), 1
    while True:
        try:
            cells = next(reader, None)
        except csv.Error:
            cells = _parse_again(spaces_after_quote.sub('"', "".join(record)), delimiter, number)
        if cells is None:
            return
        yield number, cells
        number += len(record)
        record.clear()


def _parse_again(record: str, delimiter: str, number: int) -> list[str]:
    try:
        return next(_reader([record], delimiter, strict=True))
    except csv.Error as error:
        raise FileError(
            f'its quotation marks do not pair up ({error}). Close the quote, or write "" for one '
            "inside a cell.",
            number,
        ) from None
