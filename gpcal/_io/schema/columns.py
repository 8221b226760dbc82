"""Which columns hold the label and the scores, when the user has not said."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpcal._io.names import is_label_name, is_no_score_name, is_one_score_name
from gpcal._io.numbers import parse_columns
from gpcal._io.schema.kind import evident_kind
from gpcal._io.table import FileError, listing, quote
from gpcal._utils.types import Floats
from gpcal._validation.families import Family, find_families
from gpcal._validation.names import fold

SAMPLE_CELLS = 2**20
REMEDY = "Name the columns of scores with --scores."


@dataclass(frozen=True)
class Sample:
    """Some rows of the columns that mostly hold numbers."""

    names: dict[int, str]
    numbers: pd.DataFrame

    @classmethod
    def of(cls, names: list[str], numbers: pd.DataFrame) -> "Sample":
        numbers = numbers.iloc[:: 1 + numbers.size // SAMPLE_CELLS]
        return cls({column: names[column] for column in numbers}, numbers)

    def values(self, columns: Sequence[int]) -> Floats:
        return self.numbers[list(columns)].to_numpy()

    def fractional(self, columns: Sequence[int]) -> list[int]:
        """Those with a fraction somewhere, which counts, codes and ids never have."""
        values = np.nan_to_num(self.values(columns))
        return [c for c, has in zip(columns, (values % 1).any(axis=0), strict=True) if has]

    def sums_to_one(self, columns: Sequence[int]) -> bool:
        return len(columns) > 1 and evident_kind(self.values(columns)) is not None

    def listing(self, columns: Sequence[int]) -> str:
        return listing(self.names[column] for column in columns)


def numeric_columns(chunk: pd.DataFrame) -> list[int]:
    values = parse_columns(chunk.iloc[:200])
    return [int(c) for c in chunk.columns[np.isnan(values).mean(axis=0) < 0.7]]


def find_label_column(names: list[str], chunk: pd.DataFrame, skip: Sequence[int]) -> int:
    found = [i for i, name in enumerate(names) if is_label_name(name) and i not in skip]
    if len(found) > 1:  # a class may be called "gold" or "y"
        values = np.nan_to_num(parse_columns(chunk[found].iloc[:200]))
        found = [i for i, column in zip(found, values.T, strict=True) if not (column % 1).any()]
    if len(found) > 1:
        raise FileError(
            f"any of {listing(names[i] for i in found)} could be the label. Name it with --label."
        )
    if not found:
        raise FileError(
            f"none of its columns ({listing(names)}) has a usual name for the true class. Name it "
            "with --label, or pass a file of them with --labels."
        )
    return found[0]


def find_score_columns(sample: Sample, labels: Sequence[str]) -> list[int]:
    """`labels` are the distinct ones, the commonest first."""
    keys = set(map(fold, labels))
    fractional = set(sample.fractional(list(sample.names)))
    names = {
        column: name
        for column, name in sample.names.items()
        if not is_no_score_name(name) or (column in fractional and _ends_in(fold(name), keys))
    }
    families = find_families(names, labels)
    if len(families) > 1:
        options = " or ".join(f"({sample.listing(family.labelled)})" for family in families[:3])
        raise FileError(f"the scores could be {options}. {REMEDY}")
    if families:
        return _members(families[0], sample)
    if sample.sums_to_one(list(names)):
        return list(names)
    return _unnamed(sample, [column for column in names if column in fractional], keys)


def _ends_in(name: str, keys: set[str]) -> bool:
    return name in keys or name.rpartition(" ")[2] in keys


def _members(family: Family, sample: Sample) -> list[int]:
    """Decide whether columns that no label names are rare classes or something else."""
    everything, labelled = list(family.classes), family.labelled
    inner = [column for column in everything if labelled[0] <= column <= labelled[-1]]
    likely = sorted({*labelled, *sample.fractional(everything)})
    for columns in (likely, everything, inner, labelled):
        if sample.sums_to_one(columns) and sample.values(columns).sum(axis=1).std() < 0.011:
            return columns
    if all(name.isdigit() for name in family.classes.values()) or family.marked:
        return everything
    if doubtful := [column for column in likely if column not in inner]:
        if sample.sums_to_one(likely):
            return likely
        span = quote(f"{sample.names[labelled[0]]}:{sample.names[labelled[-1]]}")
        raise FileError(
            f"no label names {sample.listing(doubtful)}, which may or may not be classes. Name "
            f"the columns of scores, as in --scores {span}."
        )
    return likely


def _unnamed(sample: Sample, columns: list[int], labels: set[str]) -> list[int]:
    """The scores among `columns`, whose names do not match the labels."""
    if not columns:
        raise FileError(f"none of its columns looks like scores. {REMEDY}")
    if len(columns) == 1 or sample.sums_to_one(columns):
        return columns
    by_stem = defaultdict(list)
    for column in columns:
        by_stem[re.sub(r"(?<= )\S+$|\d+$", "", fold(sample.names[column]))].append(column)
    groups = [group for group in by_stem.values() if len(group) >= max(2, len(labels))]
    groups = [group for group in groups if sample.sums_to_one(group)] or groups
    if len(labels) <= 2:
        groups += [[c] for c in columns if is_one_score_name(sample.names[c])]
    if len(groups) == 1:
        return groups[0]
    values = sample.values(columns)
    alike = (np.nanmin(values, axis=0) < 0).all() or np.nanmax(values) <= 1
    if not groups and len(columns) == len(labels) and alike:
        return columns
    raise FileError(f"it is unclear which of {sample.listing(columns)} are classes. {REMEDY}")
