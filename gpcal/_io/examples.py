"""Read the rows that a classifier learns from: features, and a label for each."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpcal._data.cells import value_of
from gpcal._data.column_types import are_gaps, as_numbers
from gpcal._data.features import check_features
from gpcal._data.groups import find_units
from gpcal._data.names import fold
from gpcal._data.unfit_features import ID_NAME, determines, is_identifier, value_codes
from gpcal._io.formats.open import open_table
from gpcal._io.names import FileOptions, find_column, option, select_columns
from gpcal._io.numbers import MISSING
from gpcal._io.schema.features import TextColumn
from gpcal._io.schema.labels import read_cells, tidied
from gpcal._io.schema.view import View
from gpcal._io.table import FileError, listing, quote
from gpcal._utils.files import PathLike
from gpcal._utils.types import Array, Integers

FEWEST_ROWS_PER_CLASS = 4  # on average
FEWEST_GROUPS = 20
FEWEST_WORDS = 3  # in the median cell of free text


class Examples(NamedTuple):
    features: pd.DataFrame
    labels: Array
    groups: Array | None
    identifiers: list[str]


def read_examples(
    data: "PathLike | pd.DataFrame",
    label: str,
    *,
    features: Sequence[str] | None = None,
    by: Sequence[str] | None = None,
    group: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Examples:
    """Read a classifier's training data from any file that the commands read.

    Columns of identifiers are left out, since in a sorted file they would reveal the label. A
    column that gives every label away is refused.

    Without `group`, the groups are an identifier that repeats, such as "patient_id", or else the
    rows that agree in two fine-grained numeric features.

    Parameters
    ----------
    data : path or DataFrame
        A row for each example.
    label : str
        The column of the true class.
    features : list of str, optional
        Names, wildcards or ranges "first:last"; by default, all other columns.
    by : list of str, optional
        Columns to read as categories, even if they hold numbers.
    group : str, optional
        A column whose equal values mark rows that a split must keep together.
    encoding, sheet : str, optional
        The encoding of a text file, and the sheet of a workbook.

    Returns
    -------
    Examples
        The `features` as floats, dates, categories and strings of free text, with NaN for a gap;
        the `labels` and any `groups` as text; and the names of the `identifiers`.
    """
    options = FileOptions(label=label, features=features, by=by, group=group)
    try:
        if isinstance(data, pd.DataFrame):
            return _from_frame(data, options)
        with open_table(os.fspath(data), encoding, sheet) as table:
            return _from_file(View(table), options)
    except FileError as error:
        source = "data" if isinstance(data, pd.DataFrame) else data
        raise ValueError(f"{source}: {error}") from None


class Roles(NamedTuple):
    label: int
    group: int | None
    by: list[int]
    features: list[int]  # without those of `by`

    @classmethod
    def of(
        cls, names: list[str], lists: dict[str, list[int]], usable: Sequence[int], options: Any
    ) -> "Roles":
        label = find_column(names, options.label, "--label")
        group = None if options.group is None else find_column(names, options.group, "--group")
        by = select_columns(names, lists, options.by or (), "--by")
        chosen = select_columns(names, lists, options.features or (), "--features") or usable
        by = [column for column in by if column != label]
        return cls(label, group, by, [c for c in chosen if c not in (label, group, *by)])


def _from_file(view: View, options: FileOptions) -> Examples:
    roles = Roles.of(view.names, view.groups, view.columns, options)
    group = [] if roles.group is None else [roles.group]
    wanted = list({roles.label, *roles.by, *roles.features, *group})
    cells = pd.concat(read_cells(view, batch, wanted) for batch in view.table.batches)
    for column in (*roles.by, *roles.features):
        find_column(view.names, view.names[column], "--features")  # Its name must be unique.
    columns = {view.names[c]: TextColumn.of(view, cells, c).typed() for c in roles.features}
    columns |= {view.names[c]: cells[c].str.strip().to_numpy() for c in roles.by}
    return _examples(columns, cells, roles, view.names)


def _from_frame(frame: pd.DataFrame, options: FileOptions) -> Examples:
    names = list(map(str, frame.columns))
    roles = Roles.of(names, {}, range(len(names)), options)
    columns = {names[c]: frame.iloc[:, c] for c in roles.features}
    columns |= {names[c]: frame.iloc[:, c].astype("category") for c in roles.by}
    texts = {c: frame.iloc[:, c] for c in (roles.label, roles.group) if c is not None}
    return _examples(
        columns, pd.DataFrame(texts).astype("string").fillna("").astype(object), roles, names
    )


def _examples(
    columns: dict[str, Any], cells: pd.DataFrame, roles: Roles, names: list[str]
) -> Examples:
    labels = _labels(cells[roles.label])
    indices, kept, identifiers = pd.factorize(labels)[0], {}, []
    if table := check_features(len(labels), columns or None):
        for name, values, is_text in zip(
            table.names, table.columns, table.is_categorical, strict=True
        ):
            column = _feature(name, values, is_text)
            if column is None:
                identifiers.append(name)
            else:
                kept[name] = column
    frame, stated = pd.DataFrame(kept), [names[column] for column in roles.by]
    if roles.group is not None:
        groups: Array | None = tidied(cells[roles.group], "group").to_numpy()
    elif repeating := _repeating_identifier(frame.drop(columns=stated, errors="ignore")):
        identifiers.append(repeating)
        places = pd.factorize(frame.pop(repeating))[0]
        groups = np.where(places < 0, -1 - np.arange(len(places)), places).astype(str)
    elif table and (units := find_units(table)) is not None:
        groups = pd.factorize(units)[0].astype(str)
    else:
        groups = None
        _ask_about_groups(frame.drop(columns=stated, errors="ignore"), indices)
    if frame.empty:
        raise FileError("it has no column of features beside the label. Check the file.")
    rows = np.arange(len(frame)) if groups is None else np.unique(groups, return_index=True)[1]
    _refuse_leaks(frame.iloc[rows], indices[rows])
    return Examples(frame, labels, groups, identifiers)


def _repeating_identifier(features: pd.DataFrame) -> str | None:
    """A few values under such a name, as of "store_id", are a category like any other."""
    names = [n for n in map(str, features) if ID_NAME.fullmatch(n) and _are_names(features[n])]
    if len(names) > 1:
        raise FileError(
            f"its columns {listing(names)} seem to say which rows belong together. Name the one "
            "whose rows must never be separated with --group."
        )
    return next(iter(names), None)


def _are_names(column: pd.Series) -> bool:
    is_whole = column.dtype.kind == "f" and bool((column.dropna() % 1 == 0).all())
    return (is_whole or column.dtype == "category") and column.nunique() >= FEWEST_GROUPS


def _ask_about_groups(features: pd.DataFrame, labels: Integers) -> None:
    """Stop if rows with one value share their label far more often than those of adjacent ones."""
    for name in (name for name in map(str, features) if _are_names(features[name])):
        codes = pd.factorize(features[name], sort=True)[0]
        order = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))
        order = order[np.argsort(codes[order], kind="stable")]
        is_same, differs = np.diff(codes[order]) == 0, np.diff(labels[order]) != 0
        is_common = is_same.mean() > 1 / 3 and differs[~is_same].sum() >= FEWEST_GROUPS / 2
        if is_common and differs[is_same].mean() < differs[~is_same].mean() / 4:
            raise FileError(
                f"the rows with one value of {quote(name)} nearly always share their label, as a "
                f"patient's visits do. Add {option('--group', name)} or, if new rows will have "
                f"the same values, {option('--by', name)}."
            )


def _labels(cells: pd.Series) -> Array:
    """Words that differ only in case are one class. Single letters may be two."""
    labels = tidied(cells, "label")
    gaps = MISSING - {"none"}  # That can name a class, and so can "-" beside "+".
    if (labels == "+").any():
        gaps -= {"-"}
    for row, cell in labels[labels.str.lower().isin(gaps)].items():
        raise FileError(f"its label is {quote(cell)}. Fill it in or remove the row.", row)
    keys = labels.map({text: fold(text) if len(text) > 1 else text for text in labels.unique()})
    if not 2 <= (n_classes := keys.nunique()) <= len(keys) / FEWEST_ROWS_PER_CLASS:
        raise FileError(
            f"its {len(keys):,} rows have {n_classes:,} different labels. Give --label a column "
            "with two or more classes, and many rows of each."
        )
    return labels.groupby(keys.to_numpy()).transform("min").to_numpy(object)


def _feature(name: str, values: Array, is_text: bool) -> pd.Series | None:
    """Return the column in its final type, or None if it identifies the rows."""
    column: pd.Series[Any] = pd.Series(values)
    if is_text:
        texts = column.astype("string").fillna("").str.strip()
        column = texts.mask(are_gaps(texts))
        is_varied = column.nunique() > column.count() / 10
        if is_varied and column.dropna().str.count(r"\S+").median() >= FEWEST_WORDS:
            return column
        levels = {text: value_of(" ".join(text.split())) for text in column.dropna().unique()}
        column = column.astype(object).map(levels).astype("category")
        values = column.to_numpy()
    elif values.dtype.kind != "M":
        column = (
            column.dt.total_seconds()
            if values.dtype.kind == "m"
            else pd.Series(as_numbers(name, values))
        )
    return (
        None if is_identifier(name, values, is_text, value_codes(name, values, is_text)) else column
    )


def _refuse_leaks(features: pd.DataFrame, labels: Integers) -> None:
    for name, column in features.items():
        is_text = column.dtype == "category"
        if isinstance(column.dtype, pd.StringDtype):  # Free text differs in every row.
            continue
        if determines(value_codes(str(name), column.to_numpy(), is_text), labels, is_text):
            raise FileError(
                f"its column {quote(name)} gives the label of every row away. Remove it, or name "
                "the others with --features."
            )
