"""CSV, TSV and their relatives. Arrow parses the records, once they are numbered and tidied."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from itertools import chain, islice
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gpcal._io.formats.header import SAMPLE_ROWS, find_header, wrong_width
from gpcal._io.numbers import is_number
from gpcal._io.table import MAX_LINE, Batch, FileError, Table, rows_per_chunk

Lines = Iterator[tuple[int, str]]

ONE_COLUMN = "\x1f"  # a delimiter that no file uses
DECLARATION = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)  # Excel's
OPENED = r'"[^"]*+(?:""[^"]*+)*+'  # a quoted cell, up to its closing mark
SAMPLE_CHARACTERS = 2**17


def read_delimited(lines: Lines) -> Table:
    sample, lines = _look_ahead(lines, 40)
    declared = DECLARATION.match(next((text for _, text in sample if text.strip()), ""))
    delimiter = declared[1] if declared else _choose_delimiter("".join(text for _, text in sample))
    sample, _ = _look_ahead(islice(_records(lines, delimiter), bool(declared), None))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    rows = [(number, next(csv.reader([text], delimiter=delimiter))) for number, text in sample]
    table, start = find_header(rows, ragged=False)
    unread = chain(((number, f"{text}\n") for number, text in sample[start:]), lines)
    table.batches = _batches(unread, delimiter, len(table.names))
    return table


def _look_ahead(lines: Lines, most: int = SAMPLE_ROWS) -> tuple[list[tuple[int, str]], Lines]:
    sample, size, filled = [], 0, 0
    while (
        filled < most and (filled < 7 or size < SAMPLE_CHARACTERS) and (line := next(lines, None))
    ):
        sample.append(line)
        size, filled = size + len(line[1]), filled + bool(line[1].strip())
    return sample, chain(sample, lines)


def _choose_delimiter(text: str) -> str:
    """The one that leaves the most text inside numbers: 0,5;0,5 is two numbers, not three."""
    text = re.sub(
        r"\[[^\[\]]*\]|\([\d., e-]+\)", "0", text
    )  # Nothing in a list or in quotes separates cells.
    text = re.sub(f'{OPENED}"', lambda m: "0" * len(m[0]) if is_number(m[0][1:-1]) else "x", text)
    sample = list(filter(str.strip, text.splitlines()))
    body = sample[len(sample) // 2 :]
    if all(map(is_number, body)) and all("," not in line or is_number(line) for line in sample):
        return ONE_COLUMN  # perhaps with decimal commas

    def numeric_text(mark: str) -> int:
        rows = [line.strip().split(mark) for line in sample if mark in line]
        rows_per_chunk(max((sum(map(bool, row)) for row in rows), default=0))
        return sum(len(cell.strip(", ")) for row in rows for cell in row if is_number(cell))

    in_use = [mark for mark in ",;\t| " if 2 * sum(mark in line for line in body) >= len(body)]
    if in_use[-1:] == [" "] and {";", "\t", "|"} & set(in_use):
        in_use.pop()
    best = max(in_use, key=numeric_text, default=",")
    return "," if best == " " and not numeric_text(best) else best


def _records(lines: Lines, delimiter: str, further: Iterable[tuple[int, str]] = ()) -> Lines:
    """Each record with content and the number of its first line, without spaces around quotes.

    The last may run on into the `further` lines.
    """
    following = chain(lines, further)
    mark = re.escape(delimiter)
    cell = rf'(?: *+{OPENED}" *?|(?! *")[^{mark}]*+)'
    is_whole = re.compile(rf"(?:{cell}{mark})*+{cell}\s*").fullmatch
    is_open = re.compile(rf"(?:{cell}{mark})*+ *{OPENED}").fullmatch
    quoted = re.compile(rf'(?:^|(?<={mark})) *({OPENED}") *' if delimiter != " " else "(?!)()")
    is_empty = re.compile(rf'[\s{mark}]*+(?:"\s*"[\s{mark}]*+)*').fullmatch
    for number, text in lines:
        while '"' in text and not is_whole(text):
            parts, size = [text], len(text) if is_open(text) else MAX_LINE
            while size < MAX_LINE and (line := next(following, None)):
                parts.append(line[1])
                size = MAX_LINE if '"' in line[1].replace('""', "") else size + len(line[1])
            if len(parts) == 1 or len(text := "".join(parts)) > MAX_LINE:
                remedy = 'Close the quote, or write "" for one inside a cell.'
                raise FileError(f"its quotation marks do not pair up. {remedy}", number)
        if delimiter == " ":
            text = " ".join(re.findall(rf'{OPENED}"|\S+', text))
        if not is_empty(text):
            yield number, (quoted.sub(r"\1", text) if '"' in text else text).rstrip("\r\n")


def _batches(lines: Lines, delimiter: str, width: int) -> Iterator[Batch]:
    names = list(map(str, range(width)))
    parsing = arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))

    def parse(text: str) -> list[pa.Array]:
        content = text.encode()
        reading = arrow_csv.ReadOptions(
            use_threads=False, block_size=len(content), column_names=names
        )
        table = arrow_csv.read_csv(BytesIO(content), reading, parsing, as_text)
        return [column.combine_chunks() for column in table.columns]

    while part := list(islice(lines, rows_per_chunk(width))):
        columns = None
        if _is_tidy(text := "".join(map(itemgetter(1), part)), delimiter):
            with suppress(pa.ArrowInvalid):
                columns = parse(text)
        if columns is None and (part := list(_records(iter(part), delimiter, lines))):
            try:
                columns = parse("".join(f"{text}\n" for _, text in part))
            except pa.ArrowInvalid:
                columns = parse("".join(f"{_trimmed(*own, delimiter, width)}\n" for own in part))
        if columns is not None:
            yield Batch(columns, pd.Index(np.fromiter(map(itemgetter(0), part), int, len(part))))


def _is_tidy(text: str, delimiter: str) -> bool:
    """Whether each line is a record with content, whose quotes enclose whole cells."""
    mark = re.escape(delimiter)
    if delimiter == " " or text.count("\r") != text.count("\r\n"):
        return False
    if '"' in text and '"' in re.sub(rf'"(?<![^{mark}\n]")[^"\n]*"(?![^{mark}\r\n])', "", text):
        return False
    return not re.search(rf'\n[\s{mark}"]*?\n', "\n" + text.removesuffix("\n") + "\n")


def _trimmed(number: int, text: str, delimiter: str, width: int) -> str:
    """A record without the empty cells that follow its last column."""
    cells = next(csv.reader([text], delimiter=delimiter))
    if text.startswith("```"):
        raise FileError("it is a code fence, not data. Remove it.", number)
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise wrong_width(len(cells), width, number)
    return text.rsplit(delimiter, len(cells) - width)[0]
