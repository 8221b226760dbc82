"""JSON Lines, and JSON arrays of records."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from gpcal._io.formats.rows import to_batches
from gpcal._io.table import FileError, Table, rows_per_chunk

MAX_ARRAY = 2**27  # characters, since an array is read whole
COMMENT = re.compile(r"\s*(#|//|/\*|```|~~~)")


def read_json(lines: Callable[..., Iterator[tuple[int, str]]]) -> Table | None:
    """The records, or None if the text is not JSON."""
    start = list(islice((line for _, line in lines(MAX_ARRAY) if line.strip()), 8))
    text = "".join(line for line in start if not COMMENT.match(line)).lstrip()
    if not re.match(r"\{|\[\s*([\[{]|\]|$)", text):
        return None
    is_wrapped = re.match(r'\{\s*([\r\n]|"(data|records|results|schema)":.*\s*$)', text)
    is_array = (text[0] == "[" or is_wrapped) and not COMMENT.match(start[0])
    records: Any = _array(lines(MAX_ARRAY)).copy if is_array else partial(_objects, lines)
    fields: dict[str, Any] = {}  # a first pass, since any row may bring a new one
    for _, record in records():
        if not record.keys() <= fields.keys():
            fields |= {name: value for name, value in record.items() if name not in fields}
            rows_per_chunk(len(fields))
    size = rows_per_chunk(min(len(fields) + len(str(fields)) // 20, 2**13))

    def rows() -> Iterable[tuple[int, list[Any]]]:
        return ((number, [record.get(name) for name in fields]) for number, record in records())

    return Table(list(fields), to_batches(rows, len(fields), size) if fields else iter(()))


def _objects(lines: Callable[[], Iterator[tuple[int, str]]]) -> Iterator[tuple[int, Any]]:
    for number, line in lines():
        if COMMENT.match(line):
            raise FileError("it is a comment or a code fence, which JSON lacks. Remove it.", number)
        if line.strip():
            try:
                record = json.loads(line)
            except (RecursionError, ValueError):
                record = None
            if not isinstance(record, dict):
                raise FileError("it is not a JSON object. Put one whole object on a line.", number)
            yield number, record


def _array(lines: Iterator[tuple[int, str]]) -> list[tuple[int, Any]]:
    """The records of an array, or of the one array in an object. They count from 1."""
    parts, size = [], 0
    for _, line in lines:
        parts.append(line)
        if (size := size + len(line)) > MAX_ARRAY:
            raise FileError(f"it is over the limit of {MAX_ARRAY:,} characters. Use JSON Lines.")
    try:
        content = json.loads("".join(parts))
    except (RecursionError, ValueError) as error:
        raise FileError(f"it is not valid JSON ({error}). Correct it there.") from None
    values = [content] if isinstance(content, list) else list(content.values())
    if len(arrays := [value for value in values if isinstance(value, list)]) != 1:
        raise FileError('it holds no single array of records. Save it with orient="records".')
    return [(n, r if isinstance(r, dict) else {"score": r}) for n, r in enumerate(arrays[0], 1)]
