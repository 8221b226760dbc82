"""Which columns hold the label and the scores, when the user has not said."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpcal._data.names import Family, find_families, fold
from gpcal._io.names import is_no_score_name, is_one_score_name, option, says_confidence, says_score
from gpcal._io.schema.kind import evident_kind
from gpcal._io.schema.view import View
from gpcal._io.table import FileError, column_numbers, listing, quote
from gpcal._utils.types import Floats

SAMPLE_CELLS, MOST_CHOICES = 2**20, 30
REMEDY = "Name the columns of scores with --scores."


@dataclass(frozen=True)
class ColumnSample:
    """Some rows of the columns that mostly hold numbers."""

    names: dict[int, str]
    numbers: pd.DataFrame

    @classmethod
    def of(cls, names: list[str], numbers: pd.DataFrame) -> "ColumnSample":
        numbers = numbers.iloc[:: 1 + numbers.size // SAMPLE_CELLS]
        return cls({column: names[column] for column in column_numbers(numbers)}, numbers)

    def values(self, columns: Sequence[int]) -> Floats:
        return self.numbers[list(columns)].to_numpy()

    def fractional(self, columns: Sequence[int]) -> list[int]:
        """Return the columns with a fraction somewhere, which counts, codes and ids never have."""
        values = np.nan_to_num(self.values(columns))
        return [c for c, has in zip(columns, (values % 1).any(axis=0), strict=True) if has]

    def sums_to_one(self, columns: Sequence[int]) -> bool:
        return len(columns) > 1 and evident_kind(self.values(columns)) is not None

    def listing(self, columns: Sequence[int]) -> str:
        return listing(self.names[column] for column in columns)

    def are_named(self, columns: Sequence[int]) -> bool:
        return all(says_score(self.names[column]) for column in columns[:9])

    def ambiguity(self, choices: list[list[int]]) -> FileError:
        choices = sorted(choices, key=self.are_named, reverse=True)[:MOST_CHOICES]
        options = (option("--scores", *(self.names[c] for c in choice)) for choice in choices)
        cause = "several columns could be" if len(choices) > 1 else "no name says which column has"
        return FileError(f"{cause} the scores. Add {' or '.join(options)}.")


def candidate_columns(view: View, skip: Sequence[int]) -> list[int]:
    """Return the numeric columns, without lists such as embeddings where anything else suggests
    scores.
    """
    columns = view.numeric([column for column in view.columns if column not in skip])
    idle = {
        column
        for name, group in view.groups.items()
        if not (says_score(name) or evident_kind(view.numbers(view.sample, group)))
        for column in group
    }
    if len(view.groups.keys() & {"rawPrediction", "probability"}) == 2:  # Spark writes both.
        idle.update(view.groups["rawPrediction"])
    others = [column for column in columns if column not in idle]
    is_suggested = any(says_score(view.names[c]) or c >= len(view.table.names) for c in others)
    return others if is_suggested else columns


def find_score_columns(
    sample: ColumnSample, labels: Sequence[str], is_plain: bool = False
) -> list[int]:
    """`labels` are the distinct ones, the commonest first. If their column `is_plain`, it is
    named "label", and one named "score" is the score.
    """
    keys = set(map(fold, labels))
    fractional = set(sample.fractional(list(sample.names)))
    names = {
        column: name
        for column, name in sample.names.items()
        if not is_no_score_name(name) or (column in fractional and _ends_in(fold(name), keys))
    }
    families = find_families(names, labels)
    choices = [list(family.classes) for family in families]
    grouped = set().union(*choices)
    singles = [[c] for c in names if c in fractional and c not in grouped and says_score(names[c])]
    # Features are often numbered too, so such a family is no better than a single named column.
    are_features = all(f.marked and next(iter(f.classes.values())).isdigit() for f in families)
    are_features &= not any(map(sample.are_named, choices))
    if is_plain and are_features and (plain := [c for c in names if fold(names[c]) == "score"]):
        return plain
    if len(families) > 1 or (families and are_features and singles and len(labels) <= 2):
        raise sample.ambiguity(choices + singles)
    if families:
        return _members(families[0], sample)
    if sample.sums_to_one(list(names)):
        return list(names)
    stated = [column for column, name in names.items() if says_confidence(name)]  # in whole percent
    return _unnamed(sample, [column for column in names if column in fractional] or stated, keys)


def _ends_in(name: str, keys: set[str]) -> bool:
    return name in keys or name.rpartition(" ")[2] in keys


def _members(family: Family, sample: ColumnSample) -> list[int]:
    """Decide whether columns that no label names are rare classes or something else."""
    everything, labelled = list(family.classes), family.labelled
    inner = [column for column in everything if labelled[0] <= column <= labelled[-1]]
    likely = sorted({*labelled, *sample.fractional(everything)})
    for columns in (likely, everything, inner, labelled):
        totals = sample.values(columns).clip(-1e9, 1e9).sum(axis=1)
        if sample.sums_to_one(columns) and totals.std() < 0.011:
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


def _unnamed(sample: ColumnSample, columns: list[int], labels: set[str]) -> list[int]:
    """Return the scores among `columns`, whose names do not match the labels."""
    if not columns:
        raise FileError(f"none of its columns looks like scores. {REMEDY}")
    if len(columns) == 1 or sample.sums_to_one(columns):
        return columns
    by_stem = defaultdict(list)
    for column in columns:
        by_stem[re.sub(r"(?<= )\S+$|\d+$", "", fold(sample.names[column]))].append(column)
    groups = [group for group in by_stem.values() if len(group) >= max(2, len(labels))]
    groups = [group for group in groups if sample.sums_to_one(group)] or [
        group for group in groups if len(labels) > 2 or not evident_kind(sample.values(group[:1]))
    ]
    named = [column for column in columns if says_score(sample.names[column])]
    if len(labels) <= 2 or not groups:
        likely = [c for c in named if not groups and evident_kind(sample.values([c]))]
        groups += [[c] for c in columns if c in likely or is_one_score_name(sample.names[c])]
    if len(labels) <= 2 and groups and not any(map(sample.are_named, groups)):
        groups += [[column] for column in named]
    if len(groups) == 1:
        return groups[0]
    values = sample.values(columns)
    alike = (np.nanmin(values, axis=0) < 0).all() or np.nanmax(values) <= 1
    if not groups and len(columns) == len(labels) and alike:
        return columns
    others = [c for c in named if not any(c in group for group in groups)]
    if len(labels) <= 2 and not groups:  # A risk lies between 0 and 1, whatever it is called.
        others += [c for c in columns if c not in others and evident_kind(sample.values([c]))]
    raise sample.ambiguity(groups + [[c] for c in others] or [[columns[0]], columns])
