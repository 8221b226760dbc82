"""What every format returns, and the limits that all of them keep."""

import json
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

MAX_COLUMNS = 100_000
MAX_LINE = 2**24  # characters
MAX_UNPACKED = 2**34  # bytes
MAX_PACKING, FREELY_PACKED = 500, 2**26  # the ratio counts only past that many bytes
MAX_LABEL = 1000  # characters
CHUNK_CELLS = 2**17

Row = tuple[int, list[Any]]  # its number as an editor shows it, and its cells


class FileError(ValueError):
    """What is wrong with a file. The message leaves out its name, which the command adds."""

    def __init__(self, cause: str, row: Hashable = None) -> None:
        super().__init__(cause if row is None else f"row {row}: {cause}")
        self.row = row


class MissingLabelError(FileError):
    """A row has no label, where all rows need one."""


def column_numbers(cells: pd.DataFrame) -> list[int]:
    """Return the places in the file of the columns that a frame of its cells holds."""
    return list(map(int, cells.columns))


def damaged(error: Exception) -> FileError:
    return FileError(f"it is truncated or damaged ({error}). Save it again.")


class Batch(NamedTuple):
    columns: list[pa.Array]  # Arrow arrays; one that no other type would hold exactly is JSON text
    rows: pd.Index  # their numbers, for messages

    def cells(self, column: int) -> list[Any]:
        array = self.columns[column]
        if array.type == pa.json_():
            return [None if text is None else json.loads(text) for text in array.to_pylist()]
        return array.to_pylist()


@dataclass
class Table:
    names: list[str]
    batches: Iterator[Batch]
    anonymous: bool = False  # The names are made up, so they say nothing about classes.
    kind: str | None = None  # of the scores, where the file says so
    scores: dict[str, list[int]] = field(default_factory=dict)  # likewise their name and columns
    notes: list[str] = field(default_factory=list)
    encoding: str = "utf_8"  # of a CSV file
    n_rows: int = 0  # as far as the file declares them
    parts: list[tuple[str, int]] = field(default_factory=list)  # each one's name and rows so far

    def peek(self) -> Batch:
        """Return the first batch, which stays in `batches`."""
        if (first := next(self.batches, None)) is None:
            cause = "it has no rows of data" if self.names else "it is empty"
            raise FileError(f"{cause}. Check that this is the right file.")
        self.batches = chain([first], self.batches)
        return first


def rows_per_chunk(width: int) -> int:
    if width > MAX_COLUMNS:
        raise FileError(
            f"it has {width:,} columns, over the limit of {MAX_COLUMNS:,}. Check that each row "
            "is one example and each column one class."
        )
    return max(16, CHUNK_CELLS // max(width, 1))


def check_unpacked_size(unpacked: int, packed: int) -> None:
    if unpacked > min(MAX_UNPACKED, max(FREELY_PACKED, MAX_PACKING * packed)):
        raise FileError(
            f"it unpacks to over {unpacked // 2**20:,} MiB, past the limit of {MAX_PACKING} times "
            f"its size or {MAX_UNPACKED // 2**30} GiB. If it is genuine, save it as plain CSV or "
            ".npy."
        )


def is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and cell != cell)


def quote(cell: object) -> str:
    """Return a cell or a name for a message: short, and on one line."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listing(names: Iterable[object], limit: int = 6) -> str:
    shown = [quote(name) for name in names]
    if len(shown) > limit:
        shown = [*shown[: limit - 2], "...", shown[-1]]
    return ", ".join(shown)
