"""A first pass over a large file, for a few rows that show what it holds.

They are a random sample, and the first row with each value of any column that may hold classes. So
neither a sorted file nor a rare class can mislead the rules that read a small file.
"""

from collections import Counter
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from gpcal._io.formats.folder import Part
from gpcal._io.large.pieces import (
    Source,
    as_batch,
    distinct_cells,
    first_rows,
    is_plain,
    joined,
    kept_rows,
)
from gpcal._io.table import Batch
from gpcal._summaries.sample import Columns, Sample, take_rows
from gpcal._summaries.strata import of_any_rows

MOST_ROWS, MOST_CELLS = 2**17, 2**22
LEAST_STRIDE = 13  # between the rows from which the sample is drawn
OTHER_SPELLINGS = 50  # that a column of classes may hold, beside a value for each column


class Pilot(NamedTuple):
    sample: Sample
    firsts: dict[tuple[int, str], Columns]  # the first row with each column's each value
    most_values: int  # in a column that may hold classes

    @classmethod
    def of(
        cls, source: Source, watched: list[int], width: int, n_rows: int, number: int, part: Part
    ) -> Self:
        """`watched` are the columns that may hold classes, and `width` counts a row's cells.

        `n_rows` are those of all parts, as far as they declare them.
        """
        sample = Sample(min(MOST_ROWS, MOST_CELLS // width), number)
        pilot = cls(sample, {}, width + OTHER_SPELLINGS)
        stride = max(LEAST_STRIDE, (n_rows // sample.capacity + 1) | 1)
        with source.pieces(part) as pieces:
            for piece in pieces:
                watched = [column for column in watched if pilot.watch(piece, column, number)]
                pilot.draw(piece, stride, number)
        return pilot

    def merged(self, other: Self) -> Self:
        sample = self.sample.merged(other.sample)
        counts = Counter(column for column, _ in self.firsts)
        later = {key: row for key, row in other.firsts.items() if counts[key[0]] < self.most_values}
        return self._replace(sample=sample, firsts=later | self.firsts)

    def batches(self, parts: list[Part]) -> list[Batch]:
        """Return the sample in the file's order, and then each first row that it lacks."""
        chunks = self.sample.chunks()
        taken = {
            row for chunk in chunks for row in zip(*(x.tolist() for x in chunk[-2:]), strict=True)
        }
        firsts = {(row[-2][0], row[-1][0]): row for row in self.firsts.values()}
        chunks += [row for place, row in firsts.items() if place not in taken]
        return _in_few_batches([as_batch(chunk, parts) for chunk in chunks])

    def draw(self, piece: Batch, stride: int, number: int) -> None:
        rows = np.arange(self.sample.rng.integers(stride), len(piece.rows), stride)
        self.sample.add(of_any_rows(len(rows)), lambda kept: kept_rows(piece, number, rows[kept]))

    def watch(self, piece: Batch, column: int, number: int) -> bool:
        """Keep a row for each new value. Return False if the values are too many for classes."""
        cells = piece.columns[column]
        if not is_plain(cells) or len(values := cells.unique()) > self.most_values:
            return False
        if any((column, str(value)) not in self.firsts for value in values.to_pylist()):
            values, places = distinct_cells(cells)
            rows = kept_rows(piece, number, first_rows(places, len(values)))
            for i, value in enumerate(values.to_pylist()):
                if (column, str(value)) not in self.firsts:
                    self.firsts[column, str(value)] = [take_rows(x, np.array([i])) for x in rows]
        return sum(key[0] == column for key in self.firsts) <= self.most_values


def _in_few_batches(batches: list[Batch]) -> list[Batch]:
    """Join those that have the same types, since a file's first batch decides how it is read."""
    groups: dict[tuple[pa.DataType, ...], list[Batch]] = {}
    for batch in batches:
        groups.setdefault(tuple(column.type for column in batch.columns), []).append(batch)
    return [joined(group) for group in groups.values()]
