"""Labels in a file of their own, and which of its rows belongs to each row of scores."""

from typing import Any

import numpy as np
import pandas as pd

from gpcal._data.names import fold, tidy_label
from gpcal._io.names import FileOptions, is_id_name, is_label_name, option
from gpcal._io.schema.features import Further, further_columns
from gpcal._io.schema.labels import find_label_columns, no_label, read_cells, tidied
from gpcal._io.schema.view import View
from gpcal._io.table import FileError, MissingLabelError, column_numbers, quote
from gpcal._utils.types import Integers

SOURCE_ROW = "source_row"  # from 1; `gpcal sample` writes it for a file without ids


def joined_labels(
    view: View, options: FileOptions, cells: pd.DataFrame, names: list[str]
) -> tuple[pd.DataFrame, Further]:
    """Return the cells of labels and the further columns of `view` for the rows of `cells`.

    The columns of `cells` are numbers among `names`.
    """
    features, by = further_columns(view, options)
    is_lone = len(view.names) == 1 and options.label is None
    skip, is_partial = features + by, options.may_be_pending
    columns = [0] if is_lone else []
    if options.is_audit and not is_lone:  # Its file repeats the other columns of the drawn rows.
        repeated = [column for column in view.columns if view.names[column] in names]
        columns = find_label_columns(view, skip + repeated, options.label, is_partial)
    columns = columns or find_label_columns(view, skip, options.label, is_partial)
    if not columns:
        raise no_label(view.names)
    theirs = {c: view.names[c] for c in view.columns if c not in columns}
    shared = shared_columns({c: names[c] for c in column_numbers(cells)}, theirs)
    sources = [c for c, name in theirs.items() if name == SOURCE_ROW and name not in names]
    wanted = list({*columns, *shared.values(), *features, *by, *sources})
    read = pd.concat(read_cells(view, batch, wanted) for batch in view.table.batches)
    may_lack_header = is_lone and not is_label_name(first := view.names[0])
    if may_lack_header and tidy_label(first) in set(tidied(read[0])):
        read = pd.DataFrame([first, *read[0]], pd.RangeIndex(1, len(read) + 2), dtype=object)
    if sources:
        rows = _by_source_row(cells, read, sources[0], shared, is_partial)
    else:
        rows = matching_rows(cells, read, shared, names, options)
    joined = taken_rows(read, rows)
    return joined[columns], Further.of(view, joined, features, by)


def taken_rows(cells: pd.DataFrame, rows: Integers) -> pd.DataFrame:
    """Return these rows, with blank cells for the row -1."""
    return cells.iloc[rows].mask(np.tile(rows[:, None] < 0, cells.shape[1]), "")


def shared_columns(ours: dict[int, str], theirs: dict[int, str]) -> dict[int, int]:
    """Return the columns that have the same name in both files, and the one id of each."""
    place = {fold(name): c for c, name in theirs.items() if name and "Unnamed" not in name}
    ids = [[c for c, name in side.items() if is_id_name(name)] for side in (ours, theirs)]
    lone = {ids[0][0]: ids[1][0]} if len(ids[0]) == len(ids[1]) == 1 else {}
    return lone | {c: place[fold(name)] for c, name in ours.items() if fold(name) in place}


def matching_rows(
    ours: pd.DataFrame,
    theirs: pd.DataFrame,
    shared: dict[int, int],
    names: list[str],
    options: FileOptions,
) -> Integers:
    """Return the place of each row of scores among the labels, or -1 if that is pending.

    That is by --key or a shared column that is unique in both, else by ids, and else by position.
    """
    key, is_partial = options.key, options.may_be_pending
    pairs = {c: (tidied(ours[c]), tidied(theirs[other])) for c, other in shared.items()}
    unique = [c for c, sides in pairs.items() if all(side.is_unique for side in sides)]
    keys = [[c] for c in unique if set(pairs[c][0]) == set(pairs[c][1])]
    ids = [c for c in shared if is_id_name(names[c])] or unique[:1]
    if key is not None and not (keys := [[c] for c in shared if fold(names[c]) == fold(key)]):
        raise FileError(f"the files share no column {quote(key)}. Give --key one that both have.")
    if keys := keys or [ids] * bool(ids):
        found = [
            _places(ours[group], theirs[[shared[c] for c in group]], is_partial) for group in keys
        ]
        if any((places != found[0]).any() for places in found):
            flags = " or ".join(option("--key", names[group[0]]) for group in keys)
            raise FileError(f"several columns could join the files, but disagree. Add {flags}.")
        return found[0]
    if len(ours) != len(theirs):
        cause = f"there are {len(ours):,} rows, but it has {len(theirs):,} labels."
        raise FileError(f"{cause} Pass one per row.")
    for name in (names[c] for c, (a, b) in pairs.items() if list(a) != list(b)):
        cause = f"{quote(name)} is in both files, but is not unique and differs from row to row."
        raise FileError(f"{cause} Give both files a unique id, or rename that column in one.")
    return np.arange(len(ours))


def _by_source_row(
    ours: pd.DataFrame, theirs: pd.DataFrame, source: int, shared: dict[int, int], is_partial: bool
) -> Integers:
    numbers = pd.DataFrame({0: np.arange(1, len(ours) + 1).astype(str).astype(object)})
    rows = _places(numbers, theirs[[source]], is_partial)
    found = rows[rows >= 0]
    pairs = ((ours[c][rows >= 0], theirs[other].iloc[found]) for c, other in shared.items())
    if len(found) < len(theirs) or any(list(tidied(a)) != list(tidied(b)) for a, b in pairs):
        raise FileError(
            f"its column {SOURCE_ROW} does not suit the file of scores. Pass the file from which "
            "the rows were drawn, in its earlier order."
        )
    return rows


def _places(of_scores: pd.DataFrame, of_labels: pd.DataFrame, is_partial: bool) -> Integers:
    wanted, listed = _keys(of_scores, "scores"), _keys(of_labels, "labels")
    for keys, other, side in ((wanted, listed, "label"), (listed, wanted, "scores")):
        if not is_partial and len(lone := keys.difference(other)):
            kind = MissingLabelError if side == "label" else FileError
            raise kind(f"the id {quote(lone[0])} has no {side}. List the same ids in both.")
    return listed.get_indexer(wanted)


def _keys(cells: pd.DataFrame, side: str) -> Any:
    keys = pd.Index(map(", ".join, zip(*(tidied(cells[c], "id") for c in cells), strict=True)))
    if keys.has_duplicates:
        repeated = quote(keys[keys.duplicated()][0])
        raise FileError(f"the id {repeated} is repeated among the {side}. Keep one row for each.")
    return keys
