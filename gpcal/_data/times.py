"""When each row happened."""

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import check_length, first_row, to_numpy
from gpcal._data.column_types import QUANTITIES, typed
from gpcal._utils.types import Array


def check_times(time: ArrayLike, n_rows: int) -> Array:
    """Return dates in UTC, or numbers.

    One value stands for every row, and dates may be ISO text.
    """
    import pandas as pd

    time = to_numpy(time, "time") if hasattr(time, "cpu") else time  # a tensor, on any device
    time = time[()] if isinstance(time, np.ndarray) else time
    given = [time] * n_rows if np.ndim(time) == 0 else time
    values = typed(given, "time")[0]
    cells = pd.Series(values)
    check_length(values, n_rows, "time")
    if QUANTITIES.get(pd.api.types.infer_dtype(cells)) == "numbers":
        times = pd.to_numeric(cells).to_numpy(float, na_value=np.nan)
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
