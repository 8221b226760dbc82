"""When each row happened."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpcal._data.arguments import check_length, first_row


def check_times(time: Any, n_rows: int) -> NDArray[Any]:
    """Dates in UTC, or numbers. One value stands for every row, and dates may be ISO text."""
    import pandas as pd

    given = [time] * n_rows if np.ndim(time) == 0 else time
    cells = pd.Series(given.to_pandas() if hasattr(given, "to_pandas") else given)
    check_length(cells.to_numpy(), n_rows, "time")
    with suppress(TypeError, ValueError):
        is_number = pd.api.types.infer_dtype(cells) in (
            "floating",
            "integer",
            "mixed-integer-float",
        )
        cells = pd.to_numeric(cells) if is_number else cells
    if cells.dtype.kind in "iuf":
        times = cells.to_numpy(float, na_value=np.nan)
    else:
        dates = pd.to_datetime(cells, errors="coerce", utc=True, format="ISO8601")
        times = dates.dt.tz_localize(None).to_numpy()
    if (is_bad := pd.isna(times)).any():
        row = first_row(is_bad)
        raise ValueError(
            f"Row {row} of time is {cells.iloc[row]!r}. Give every row a number, or a date such as "
            "2026-01-31."
        )
    return times
