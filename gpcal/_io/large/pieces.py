"""The parts of a large file, the pieces of each part, and the threads or workers that read them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from gpcal._io.formats.folder import Part
from gpcal._io.formats.open import open_table
from gpcal._io.table import Batch
from gpcal._numerics.blocks import THREADED_ENTRIES, in_threads
from gpcal._summaries.cluster import Summary, merged, merged_on_workers
from gpcal._summaries.sample import Columns, take_rows
from gpcal._utils.types import Integers

if TYPE_CHECKING:
    from distributed import Client

BATCHES_PER_PIECE = 16  # which make about two million cells


@dataclass(frozen=True)
class Source:
    """What it takes to read any part of a file, here or on a worker."""

    names: list[str]  # of the columns that are read
    encoding: str | None
    sheet: str | None

    @contextmanager
    def pieces(self, part: Part) -> Iterator[Iterator[Batch]]:
        with (
            part.named_in_errors(),
            open_table(part.path, self.encoding, self.sheet, set(self.names)) as table,
        ):
            batches = part.batches(table, self.names)
            yield map(joined, iter(lambda: list(islice(batches, BATCHES_PER_PIECE)), []))


def over_parts(
    work: Callable[[int, Part], Summary], parts: list[Part], client: "Client | None"
) -> Summary:
    """Return the merged results of `work` on each part with its number."""
    if client is not None:
        from dask import delayed

        shared = delayed(work, traverse=False)
        tasks = [shared(number, delayed(part, traverse=False)) for number, part in enumerate(parts)]
        return merged_on_workers(tasks).compute(scheduler=client)
    size = THREADED_ENTRIES * (len(parts) > 1)
    results = in_threads(lambda pair: work(*pair), enumerate(parts), size, are_large=True)
    return reduce(merged, results)


def kept_rows(piece: Batch, part_number: int, rows: Integers) -> Columns:
    """Return some rows as a sample holds them."""
    cells = [take_rows(column, rows) for column in piece.columns]
    return [*cells, piece.rows[rows].to_numpy(), np.full(len(rows), part_number, np.int32)]


def as_batch(kept: Columns, parts: list[Part]) -> Batch:
    """Undo `kept_rows`."""
    *columns, rows, part_numbers = kept
    return parts[part_numbers[0]].numbered(Batch(columns, pd.Index(rows)))


def distinct_cells(column: pa.Array) -> tuple[pa.Array, Integers]:
    """Return the distinct cells of a column, and each row's place among them."""
    if pa.types.is_dictionary(column.type):  # It may list values that no row has.
        column = column.dictionary_decode()
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, encoded.indices.fill_null(0).to_numpy()


def first_rows(places: Integers, size: int) -> Integers:
    """Return the first row with each place."""
    rows = np.zeros(size, np.intp)
    rows[places[::-1]] = np.arange(len(places))[::-1]
    return rows


def is_plain(column: pa.Array) -> bool:
    """Return whether Arrow can tell the cells of a column apart."""
    return not (pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType))


def joined(batches: list[Batch]) -> Batch:
    columns = zip(*(batch.columns for batch in batches), strict=True)
    rows = batches[0].rows.append([batch.rows for batch in batches[1:]])
    return Batch([pa.concat_arrays(column) for column in columns], rows)
