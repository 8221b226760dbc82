"""CSV, TSV and their relatives. Arrow parses them, and Python's `csv` the parts that are untidy."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import chain, islice, repeat, tee
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gpcal._io.formats.header import SAMPLE_ROWS, find_header, wrong_width
from gpcal._io.numbers import is_number
from gpcal._io.table import MAX_LINE, Batch, FileError, Row, Table, rows_per_chunk

Lines = Iterator[tuple[int, str]]

ONE_COLUMN = "\x1f"  # a delimiter that no file uses
DECLARATION = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)  # Excel's
SAMPLE_CHARACTERS, SAMPLE_CELLS = 2**17, 500
MOST_ARROW_COLUMNS = 5000  # Arrow takes 12 KB for each, however few rows there are.


def read_delimited(lines: Lines) -> Table:
    lines, ahead = tee(lines)
    sample = _look_ahead(ahead)
    declared = DECLARATION.match(next((text for _, text in sample if text.strip()), ""))
    delimiter = declared[1] if declared else _choose_delimiter("".join(text for _, text in sample))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    rows = _records(chain(sample, ahead), delimiter, len(sample))[bool(declared) :]
    table, start = find_header(rows, ragged=False)
    for first, _ in rows[start : start + 1]:
        table.batches = _batches(islice(lines, first - 1, None), delimiter, len(table.names))
    return table


def _look_ahead(lines: Lines) -> list[tuple[int, str]]:
    sample, size, filled = [], 0, 0
    for line in lines:
        sample.append(line)
        size, filled = size + len(line[1]), filled + bool(line[1].strip())
        if filled >= SAMPLE_ROWS or (filled >= 7 and size >= SAMPLE_CHARACTERS):
            break
    return sample


def _choose_delimiter(text: str) -> str:
    """Choose the delimiter that leaves the most text inside numbers: 0,5;0,5 is two numbers."""
    # Nothing in a list or in quotes separates cells.
    text = re.sub(r"\[[^\[\]]*\]|\([\d., e-]+\)", "0", text)
    text = re.sub('"([^"]*)"', lambda m: "0" * len(m[0]) if is_number(m[1]) else "x", text)
    sample = list(filter(str.strip, text.splitlines()))
    body = sample[len(sample) // 2 :]
    if all(map(is_number, body)) and all("," not in line or is_number(line) for line in sample):
        return ONE_COLUMN  # perhaps with decimal commas

    def numeric_text(mark: str) -> int:
        cells = (cell for line in sample for cell in line.strip().split(mark)[:SAMPLE_CELLS])
        return sum(len(cell.strip(", ")) for cell in cells if is_number(cell))

    in_use = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in body) >= len(body)]
    # Commas are decimal ones between spaces only if no header has them.
    first = next((line for line in sample if "," in line), "")
    if not in_use or (in_use == [","] and any(map(is_number, first.split()[:SAMPLE_CELLS]))):
        in_use += [" "] * bool(numeric_text(" "))
    return max(in_use, key=numeric_text, default=",")


def _records(lines: Lines, delimiter: str, n_lines: int) -> list[Row]:
    """Return the numbered records with content that start in the next `n_lines`."""
    read: list[tuple[int, str]] = []

    def texts() -> Iterator[str]:
        for line in lines:
            read.append(line)
            yield line[1]

    reader, records = csv.reader(texts(), delimiter=delimiter, skipinitialspace=True), []
    try:
        while reader.line_num < n_lines and (cells := next(reader, None)) is not None:
            text = "".join(text for _, text in read)
            if '"' in text:  # An open quote would swallow rows. Spaces after one do no harm.
                tight = text if delimiter == " " else re.sub('(^|") +', r"\1", text)
                next(csv.reader([tight], reader.dialect, strict=True))
            if delimiter != " " and ' "' not in text:  # The cells keep their own spaces.
                cells = next(csv.reader([text], delimiter=delimiter))
            records += [(read[0][0], cells)] * any(map(str.strip, cells))
            read.clear()
    except csv.Error:
        remedy = 'Close the quote, or write "" for one inside a cell.'
        raise FileError(f"its quotation marks do not pair up. {remedy}", read[0][0]) from None
    return records


def _batches(lines: Lines, delimiter: str, width: int) -> Iterator[Batch]:
    while part := list(islice(lines, rows_per_chunk(width))):
        if width <= MOST_ARROW_COLUMNS and (batch := _parse_tidy(part, delimiter, width)):
            yield batch
        elif rows := _records(chain(part, lines), delimiter, len(part)):
            cells = pa.array([cell for row in rows for cell in _trimmed(*row, width)], pa.string())
            by_column = cells.take(np.arange(len(cells)).reshape(-1, width).T.ravel())
            columns = [by_column.slice(k * len(rows), len(rows)) for k in range(width)]
            yield Batch(columns, pd.Index([number for number, _ in rows]))


def _parse_tidy(part: list[tuple[int, str]], delimiter: str, width: int) -> Batch | None:
    """Parse the lines quickly, if each is one record with content and no quote follows a space."""
    texts = list(map(itemgetter(1), part))
    content, blank = "".join(texts).encode(), f'{delimiter}" \t\r\n\xa0'
    has_loose_quotes = b' "' in content or content.count(b'"') % 2
    if delimiter == " " or has_loose_quotes or not all(map(str.strip, texts, repeat(blank))):
        return None
    names = list(map(str, range(width)))
    reading = arrow_csv.ReadOptions(use_threads=False, block_size=len(content), column_names=names)
    parsing = arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    with suppress(pa.ArrowInvalid):
        table = arrow_csv.read_csv(BytesIO(content), reading, parsing, as_text)
        if len(table) == len(part):
            return Batch(
                [column.combine_chunks() for column in table.columns],
                pd.RangeIndex(part[0][0], part[-1][0] + 1),
            )
    return None


def _trimmed(number: int, cells: list[str], width: int) -> list[str]:
    """Return a record without the empty cells that follow its last column."""
    if cells[0].startswith("```"):
        raise FileError("it is a code fence, not data. Remove it.", number)
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise wrong_width(len(cells), width, number)
    return cells[:width]
