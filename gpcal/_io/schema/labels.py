"""Which columns hold the true class, in the file of scores or in one of their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from gpcal._io import names as naming
from gpcal._io.schema.view import View
from gpcal._io.table import Batch, FileError, is_blank, listing, quote
from gpcal._validation.labels import stems
from gpcal._validation.names import NEGATIVES, POSITIVES, fold, tidy_label

SEVERAL_LABELS = "If a row can have several labels, add --multilabel."
MARKS = dict.fromkeys([*NEGATIVES, "0"], 0) | dict.fromkeys([*POSITIVES, "1"], 1)


def read_cells(view: View, batch: Batch, columns: Sequence[int]) -> pd.DataFrame:
    """As text, indexed by row number."""
    return pd.DataFrame({c: _texts(view, batch, c) for c in columns}, batch.rows, dtype=object)


def _texts(view: View, batch: Batch, column: int) -> Any:
    kind = batch.columns[column].type if column < len(batch.columns) else pa.null()
    if not (kind == pa.string() or pa.types.is_integer(kind)):
        return ["" if is_blank(cell) else str(cell) for cell in view.cells(batch, column)]
    texts = batch.columns[column].cast(pa.string()).fill_null("")
    return compute.if_else(compute.utf8_is_space(texts), "", texts).to_numpy(zero_copy_only=False)


def tidied(cells: pd.Series, what: str = "") -> pd.Series:
    """Cells as labels. If they are `what` a row needs, none may be blank."""
    if what and (blank := cells == "").any():
        raise FileError(f"it has no {what}. Fill it in or remove the row.", blank.idxmax())
    return cells.map({text: tidy_label(text) for text in cells.unique()})


def to_marks(cells: pd.Series) -> pd.Series:
    """1 for yes, 0 for no and NaN for anything else."""
    return cells.map({text: MARKS.get(fold(tidy_label(text)), np.nan) for text in cells.unique()})


def find_label_columns(view: View, skip: Sequence[int], given: str | None) -> list[int]:
    """One column of labels, several one-hot ones, or none."""
    if given is not None:
        return naming.select_columns(view.names, view.groups, [given], "--label")
    names = {column: view.names[column] for column in view.columns if column not in skip}
    found = [c for c, name in names.items() if naming.is_label_name(name)]
    if len(found) != 1:
        likely = [
            c for c, name in names.items() if naming.says_true(name) or naming.says_label(name)
        ]
        likely = found or [c for c in likely if not naming.says_predicted(names[c])]
        found = view.whole(likely)  # A column of scores may be for a class named "y".
    marks = read_cells(view, view.sample, found).apply(to_marks)
    if len(found) < 2 or (marks.sum(axis=1, skipna=False) == 1).mean() > 0.9:
        return found
    if len(truths := [column for column in found if naming.says_true(names[column])]) == 1:
        return truths
    remedy = f"Name it with {naming.option('--label', names[found[0]])}, or likewise."
    remedy += f" {SEVERAL_LABELS}" if marks.notna().all(axis=None) else ""
    raise FileError(f"any of {listing(map(names.get, found))} could be the label. {remedy}")


def no_label(names: Sequence[str]) -> FileError:
    return FileError(
        f"none of its columns ({listing(names)}) has a usual name for the true class. Name it "
        f"with --label, or pass a file of them with --labels. {SEVERAL_LABELS}"
    )


def to_labels(cells: pd.DataFrame, names: list[str]) -> pd.Series:
    """The cells of one column as they are, or the class that one-hot columns mark."""
    if cells.shape[1] == 1:
        return cells.iloc[:, 0]
    marks, own = cells.apply(to_marks), [names[column] for column in cells]
    if (bad := marks.sum(axis=1, skipna=False) != 1).any():
        cause = (
            f"its labels {listing(own)} are not one-hot. Mark exactly one with 1, the rest with 0. "
            f"{SEVERAL_LABELS}"
        )
        raise FileError(cause, bad.idxmax())
    return pd.Series(np.array(stems(own), object)[marks.to_numpy().argmax(axis=1)], cells.index)


def joined_labels(
    view: View, given: str | None, cells: pd.DataFrame, names: list[str]
) -> pd.Series:
    """The labels of `view` for the rows of `cells`: by id where both have one, else by position."""
    is_lone = len(view.names) == 1 and given is None
    if not (columns := [0] if is_lone else find_label_columns(view, [], given)):
        raise no_label(view.names)
    ids = shared_ids(
        {c: names[c] for c in cells}, {c: view.names[c] for c in view.columns if c not in columns}
    )
    own = pd.concat(read_cells(view, b, [*columns, *ids.values()]) for b in view.table.batches)
    labels = to_labels(own[columns], view.names)
    known = list(tidied(labels, "label"))
    if ids:
        return labels.iloc[matching_rows(cells[list(ids)], own[list(ids.values())])].set_axis(
            cells.index
        )
    is_data = (
        is_lone and not naming.is_label_name(view.names[0]) and tidy_label(view.names[0]) in known
    )
    if len(found := [*view.names[:is_data], *labels]) != len(cells):
        raise FileError(
            f"there are {len(cells):,} rows, but it has {len(found):,} labels. Pass one per row."
        )
    return pd.Series(found, cells.index, object)


def matching_rows(of_scores: pd.DataFrame, of_labels: pd.DataFrame) -> Any:
    """For each row of scores, the place of the row of labels with the same ids."""
    wanted, listed = _keys(of_scores, "scores"), _keys(of_labels, "labels")
    for lone, side in (
        (wanted.difference(listed), "label"),
        (listed.difference(wanted), "scores"),
    ):
        if len(lone):
            raise FileError(f"the id {quote(lone[0])} has no {side}. List the same ids in both.")
    return listed.get_indexer(wanted)


def shared_ids(ours: dict[int, str], theirs: dict[int, str]) -> dict[int, int]:
    """The columns that have the same name of an id in both files, or the one id of each."""
    first, second = (
        {fold(n): c for c, n in side.items() if naming.is_id_name(n)} for side in (ours, theirs)
    )
    if len(first) == len(second) == 1:
        return dict(zip(first.values(), second.values(), strict=True))
    return {column: second[name] for name, column in first.items() if name in second}


def _keys(cells: pd.DataFrame, side: str) -> Any:
    keys = pd.Index(map(", ".join, zip(*(tidied(cells[c], "id") for c in cells), strict=True)))
    if keys.has_duplicates:
        repeated = quote(keys[keys.duplicated()][0])
        raise FileError(f"the id {repeated} is repeated among the {side}. Keep one row for each.")
    return keys
