"""Parquet."""

from collections.abc import Iterator
from typing import IO

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from gpcal._io.table import MAX_COLUMNS, Batch, Table, damaged, rows_per_chunk


def read_parquet(file: IO[bytes]) -> Table:
    def batches() -> Iterator[Batch]:
        group, start = parquet.metadata.row_group(0), 1
        n_values = sum(group.column(i).num_values for i in range(group.num_columns))
        size = rows_per_chunk(min(n_values // max(1, group.num_rows), MAX_COLUMNS))
        try:
            for batch in parquet.iter_batches(size, use_threads=False):
                yield Batch(batch.columns, pd.RangeIndex(start, start := start + len(batch)))
        except (OSError, pa.ArrowException) as error:
            raise damaged(error) from None

    try:
        parquet = ParquetFile(file, buffer_size=2**14, pre_buffer=False)
        return Table(
            parquet.schema_arrow.names, batches() if parquet.metadata.num_rows else iter(())
        )
    except (OSError, pa.ArrowException) as error:
        raise damaged(error) from None
