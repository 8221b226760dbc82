"""The larger parts of a fit's rows by one feature: its commonest levels, or its quartiles."""

from typing import NamedTuple

import numpy as np

from gpcal._data.bins import Bins
from gpcal._data.features import Column
from gpcal._utils.types import Flags, Floats

N_RANGES, MOST_LEVELS = 4, 8
LEAST_SHARE = 0.05


class Segment(NamedTuple):
    column: int  # the place of its feature
    has_code: Flags
    share: float  # of the fit's rows
    words: str  # such as "age is over 60"


def segments_of(columns: list[Column], totals: list[Floats]) -> list[Segment]:
    """`totals` holds, for each column, the weight of the fit's rows with each code."""
    segments = []
    for i, (column, weights) in enumerate(zip(columns, totals, strict=True)):
        shares, codes = weights / (weights.sum() or 1), np.arange(column.size)
        if isinstance(column, Bins):
            ranges = (N_RANGES * column.ranks).astype(int)
            of_codes = ranges[column.bin_of_code]
            runs = [np.flatnonzero(ranges == number) for number in np.unique(ranges)]
            parts = [
                (np.flatnonzero(of_codes == ranges[run[0]]), column.describe(run[0], run[-1]))
                for run in runs
            ]
            parts.append((codes[-1:], "missing"))
        else:
            commonest = np.argsort(-shares[:-1], kind="stable")[:MOST_LEVELS]
            parts = [
                (codes[[k]], repr(column.levels[k]) if column.levels[k] else "missing")
                for k in commonest
            ]
        segments += [
            Segment(i, np.isin(codes, part), share, f"{column.name} is {words}")
            for part, words in parts
            if LEAST_SHARE <= (share := float(shares[part].sum())) <= 1 - LEAST_SHARE
        ]
    return segments
