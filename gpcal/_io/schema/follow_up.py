"""Outcomes that take time: a column of times, and labels that say how each follow-up ended."""

import numpy as np
import pandas as pd

from gpcal._data.events import required_event
from gpcal._data.names import tidy_label
from gpcal._io.names import FileOptions
from gpcal._io.schema.features import DURATION, TextColumn
from gpcal._io.table import FileError, quote
from gpcal._utils.types import Array, Flags, Floats


def check_follow_up(options: FileOptions) -> None:
    if (options.follow_up is None) != (options.horizon is None):
        raise FileError("--follow-up and --horizon need each other. Add the other one.")
    if options.follow_up is not None and options.predicted is not None:
        raise FileError("--follow-up needs the risk of an event. Leave out --predicted.")


def without_competing_events(written: pd.Series) -> tuple[pd.Series, Flags]:
    """Return the labels with 0 for each code from 2 on, and which rows had such a code."""
    codes = written.map({text: tidy_label(text) for text in written.unique()})
    if not all(str(code).isdecimal() for code in codes.unique()):
        return written, np.zeros(len(written), bool)
    competes = ~codes.isin(["0", "1"])
    return written.mask(competes, "0"), competes.to_numpy()


def read_follow_up(column: TextColumn, is_pending: Flags) -> Floats:
    """Return the times. Durations count in days."""
    if column.cells.str.fullmatch(DURATION).any():
        times = column.quantities("durations") / np.timedelta64(1, "D")
    else:
        times = column.quantities("numbers")
    times = np.where(is_pending, 0, times)
    for row, cell in column.cells[~(np.isfinite(times) & (times >= 0))].items():
        raise FileError(f"--follow-up found {quote(cell)}. Give a time of at least 0.", row)
    return times


def check_event(classes: Array, event: int | None, has_soft_labels: bool) -> None:
    if len(classes) != 2 or has_soft_labels:
        raise FileError(
            "with --follow-up, the labels say how each follow-up ended. Write 0 if it was "
            "censored, 1 for the event, and 2 for a competing one."
        )
    if required_event(event, classes, "--event {!r}") != 1:
        raise FileError("--follow-up needs the risk of the event. Name its column with --scores.")
