"""The columns that a fit reads beside the scores, from any kind of table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpcal._data.arguments import check_length, to_numpy
from gpcal._data.bins import Bins
from gpcal._data.column_types import typed
from gpcal._data.levels import NEW_LEVEL, Levels
from gpcal._data.positions import Positions
from gpcal._data.row_counts import RowCounter
from gpcal._numerics.groups import are_named, numbered
from gpcal._utils.types import Arguments, Array, Integers, Record, TableLike

Column = Levels | Bins  # how a fit turns a column's values into codes


@dataclass(frozen=True)
class Features(Record):
    """A row for each row of scores. Subgroups are features that are all categorical."""

    argument: str  # "features" or "subgroups", for messages
    names: list[str]
    columns: list[Array]
    is_categorical: list[bool]
    by_name: bool = True  # or else the names are made up, and columns match by position
    origins: Integers | None = None  # each row's group, or the user's row that it was taken from

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, name: str) -> Array:
        return self.columns[self.names.index(name)]

    def take(self, rows: slice | Array) -> Self:
        origins = None if self.origins is None else self.origins[rows]
        if origins is None and not isinstance(rows, slice) and rows.dtype != bool:
            origins = rows  # Only a list of rows can repeat one.
        return replace(self, columns=[column[rows] for column in self.columns], origins=origins)

    def beside(self, other: "Features") -> "Features":
        """Return the columns of both."""
        names, kinds = self.names + other.names, self.is_categorical + other.is_categorical
        _refuse_repeated(names)
        columns, by_name = self.columns + other.columns, self.by_name and other.by_name
        return Features(self.argument, names, columns, kinds, by_name, self.origins)

    def followed_by(self, other: "Features") -> Self:
        """Return the rows of both, which have the same columns."""
        first, second = (
            np.arange(len(t)) if t.origins is None else t.origins for t in (self, other)
        )
        if not (are_named(first) and are_named(second)):
            first, second = numbered(first), numbered(first).max() + 1 + numbered(second)
        columns = list(map(_joined, self.columns, other.columns))
        return replace(self, columns=columns, origins=np.append(first, second))

    def matched(self, names: list[str], by_name: bool) -> Self:
        """Return the columns of a fit: by name if both have names, and else by position."""
        if by_name and self.by_name:
            if missing := [name for name in names if name not in self.names]:
                raise ValueError(f"{self.argument} lacks {missing[0]!r}. Pass the columns {names}.")
            kinds = [self.is_categorical[self.names.index(name)] for name in names]
            columns = [self[name] for name in names]
            return replace(self, names=names, columns=columns, is_categorical=kinds)
        if len(self.columns) != len(names):
            raise ValueError(
                f"{self.argument} has {len(self.columns)} columns, but the fit had {len(names)}. "
                "Pass the same ones."
            )
        return self

    def encodings(self, rows: RowCounter) -> list[Column]:
        """Return the levels or the bins of each column."""
        columns = zip(self.names, self.columns, self.is_categorical, strict=True)
        return [_encoding(*column, rows) for column in columns]

    def later_encodings(self, earlier: Sequence[Column], rows: RowCounter) -> list[Column]:
        """Extend those of a fit. A column that was empty or constant starts anew once it varies."""

        def later(old: Column, values: Array, is_categorical: bool) -> Column:
            had_one_bin = isinstance(old, Bins) and not len(old.edges)
            if had_one_bin or (old.is_empty and not is_categorical):
                new = _encoding(old.name, values, old.is_empty and is_categorical, rows)
                if len(new.edges) if isinstance(new, Bins) else not new.is_empty:
                    return new
            return old.extended(values)

        return list(map(later, earlier, self.columns, self.is_categorical))

    def codes(self, encodings: Sequence[Column]) -> list[Integers]:
        return [e.codes(column) for e, column in zip(encodings, self.columns, strict=True)]

    def with_one_new_level(self, seen: "Features") -> Self:
        """Put one level, which no fit refuses, in place of all that the `seen` rows lack."""
        columns = list(self.columns)
        for i in np.flatnonzero(self.is_categorical):
            known = Levels(self.names[i], []).extended(seen.columns[i])
            is_known = known.codes(columns[i]) < len(known.levels)
            columns[i] = np.where(is_known, _as_objects(columns[i]), NEW_LEVEL)
        return replace(self, columns=columns)


class FeatureSchema(NamedTuple):
    """The columns of a fit, which later rows must have too."""

    argument: str
    by_name: bool
    columns: list[Column]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def matched(self, features: Features | None) -> Features:
        if features is None:
            raise ValueError(
                f"This fit had {self.argument}, so its predictions depend on them. Pass "
                f"{self.argument}= with each row's {', '.join(self.names)}."
            )
        return features.matched(self.names, self.by_name)


def codes_of(schema: FeatureSchema | None, features: Features | None) -> list[Integers]:
    """Return the codes of new rows, in each column of a fit."""
    if schema is None:
        if features is not None:
            name = features.argument
            raise ValueError(f"This fit had no {name}. Pass them to fit, or leave them out.")
        return []
    features = schema.matched(features)
    codes = features.codes(schema.columns)
    for column, values, found in zip(schema.columns, features.columns, codes, strict=True):
        column.refuse_other_column(values, found)
    return codes


def check_features(
    n_rows: int,
    features: TableLike | None = None,
    subgroups: TableLike | None = None,
    is_fitted: bool = False,
) -> Features | None:
    """Return both arguments as one table, or None if neither is given."""
    given = {"features": features, "subgroups": subgroups}
    tables = [
        _read(table, n_rows, name, is_fitted) for name, table in given.items() if table is not None
    ]
    return tables[0].beside(tables[1]) if len(tables) == 2 else next(iter(tables), None)


def features_of_rows(
    positions: Positions, features: TableLike | None = None, subgroups: TableLike | None = None
) -> Features | None:
    """Return the features of each row, from those of each example."""
    table = check_features(positions.shape[0], features, subgroups)
    is_same = positions.kept is None and not positions.is_dense
    return table if table is None or is_same else table.take(positions.owners())


def feature_arguments(
    features: TableLike | None = None, subgroups: TableLike | None = None
) -> Arguments:
    """Return the keyword arguments that are given, since most estimators take neither."""
    given = {"features": features, "subgroups": subgroups}
    return {name: table for name, table in given.items() if table is not None}


def _encoding(name: str, values: Array, is_categorical: bool, rows: RowCounter) -> Column:
    return (Levels(name, []) if is_categorical else Bins.of(name, values, rows)).extended(values)


def _read(given: object, n_rows: int, argument: str, is_fitted: bool) -> Features:
    if isinstance(given, Features):
        return given
    names, series = _split(_from_records(given), argument)
    if not series or not all(map(_is_column, series)):
        raise ValueError(f"{argument} must hold one or more columns, with a value for each row.")
    _refuse_repeated(names or [])
    pairs = [typed(column, argument, is_fitted) for column in series]
    columns, is_categorical = map(list, zip(*pairs, strict=True))
    for column in columns:
        check_length(column, n_rows, argument)
    made_up = [f"{argument[:-1]}_{i}" for i in range(len(columns))]
    return Features(argument, names or made_up, columns, is_categorical, bool(names))


def _from_records(given: Any) -> Any:
    """Return one JSON record, or a list of them, as columns. A key that one lacks is a gap."""
    is_record = isinstance(given, dict) and not any(map(_has_rows, given.values()))
    records = [given] if is_record else given
    if not (isinstance(records, list) and records and all(isinstance(x, dict) for x in records)):
        return given
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _split(given: Any, argument: str) -> tuple[list[str] | None, list[Any]]:
    """Return the names, if there are any, and the columns."""
    if hasattr(given, "iloc") and given.ndim == 2:
        return list(map(str, given.columns)), [column for _, column in given.items()]
    names = list(given) if isinstance(given, dict) else getattr(given, "column_names", None)
    if names := names or getattr(given, "columns", None):  # Arrow has the first, Polars the second.
        return list(map(str, names)), [given[name] for name in names]
    if isinstance(given, list | tuple):  # NumPy would turn the numbers among texts into text.
        given = np.array(given, object)
        given = given if given.ndim > 1 else given.tolist()
    if len(getattr(given, "shape", ())) == 2:
        return None, list(to_numpy(given, argument).T)
    return [str(given.name)] if getattr(given, "name", None) else None, [given]


def _has_rows(value: Any) -> bool:
    return not isinstance(value, str | int | float) and (_is_column(value) or np.ndim(value) > 0)


def _is_column(given: Any) -> bool:
    return isinstance(given, list | tuple) or hasattr(given, "to_pandas") or np.ndim(given) == 1


def _joined(first: Array, second: Array) -> Array:
    if first.dtype.kind == second.dtype.kind:
        return np.append(first, second)
    return np.append(_as_objects(first), _as_objects(second))


def _as_objects(column: Array) -> Array:
    """NumPy would turn times in nanoseconds into integers."""
    kind = column.dtype.kind
    return (column.astype(f"{kind}8[us]") if kind in "mM" else column).astype(object)


def _refuse_repeated(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"Two columns are named {repeated!r}. Pass it once, or rename one.")
