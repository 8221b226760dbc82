"""What every reader returns, and the limits that all of them keep."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

MAX_COLUMNS = 100_000
MAX_LINE = 2**24  # characters
MAX_UNPACKED = 2**34  # bytes
MAX_PACKING, FREELY_PACKED = 500, 2**26  # the ratio counts only past that many bytes
CHUNK_CELLS = 2**17

Row = tuple[int, list[Any]]  # its number as an editor shows it, and its cells


class FileError(ValueError):
    """What is wrong with a file. The message leaves out its name, which the command adds."""

    def __init__(self, cause: str, row: int | None = None) -> None:
        super().__init__(cause if row is None else f"row {row}: {cause}")


def damaged(error: Exception) -> FileError:
    return FileError(f"it is truncated or damaged ({error}). Save it again.")


@dataclass
class Table:
    """A file's rows in chunks, whose columns count from 0 and whose index holds row numbers."""

    names: list[str]
    chunks: Iterator[pd.DataFrame]
    anonymous: bool = False  # the names are made up, so they say nothing about classes
    kind: str | None = None  # of the scores, where the file says so
    score_columns: list[int] | None = None  # likewise
    notes: list[str] = field(default_factory=list)

    def peek(self) -> pd.DataFrame:
        """The first chunk, which stays in `chunks`."""
        first = next(self.chunks, None)
        if first is None:
            raise FileError("it has no rows of data. Check that this is the right file.")
        self.chunks = chain([first], self.chunks)
        return first


def rows_per_chunk(width: int) -> int:
    if width > MAX_COLUMNS:
        raise FileError(
            f"it has {width:,} columns, over the limit of {MAX_COLUMNS:,}. Check that each row "
            "is one example and each column one class."
        )
    return max(16, CHUNK_CELLS // max(width, 1))


def to_chunks(rows: Iterable[Row], width: int, size: int = 0) -> Iterator[pd.DataFrame]:
    """Frames that hold the cells as they are: "NA" and "007" stay text."""
    rows, size = iter(rows), size or rows_per_chunk(width)
    while batch := list(islice(rows, size)):
        flat = chain.from_iterable(cells for _, cells in batch)
        cells = np.fromiter(flat, object, len(batch) * width).reshape(-1, width)
        yield pd.DataFrame(cells, [number for number, _ in batch], dtype=object)


def check_unpacked_size(unpacked: int, packed: int) -> None:
    if unpacked > min(MAX_UNPACKED, max(FREELY_PACKED, MAX_PACKING * packed)):
        raise FileError(
            f"it unpacks to over {unpacked // 2**20:,} MiB, past the limit of {MAX_PACKING} times "
            f"its size or {MAX_UNPACKED // 2**30} GiB. If it is genuine, save it as plain CSV or "
            ".npy."
        )


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell is pd.NA or (isinstance(cell, float) and cell != cell)


def quote(cell: Any) -> str:
    """A cell or a name for a message: short, and on one line."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listing(names: Iterable[Any], limit: int = 6) -> str:
    shown = [quote(name) for name in names]
    if len(shown) > limit:
        shown = [*shown[: limit - 2], "...", shown[-1]]
    return ", ".join(shown)
