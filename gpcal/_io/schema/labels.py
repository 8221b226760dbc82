"""Which columns hold the true class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from gpcal._data.cells import GAP_MARKS
from gpcal._data.names import NEGATIVES, POSITIVES, fold, tidy_label
from gpcal._data.votes import doubt_about_votes, stems
from gpcal._io import names as naming
from gpcal._io.numbers import parse_cells
from gpcal._io.schema.view import View
from gpcal._io.table import (
    MAX_LABEL,
    Batch,
    FileError,
    MissingLabelError,
    column_numbers,
    is_blank,
    listing,
)
from gpcal._utils.types import Flags, Floats

SEVERAL_LABELS = "If a row can have several labels, add --multilabel."
MARKS = dict.fromkeys([*NEGATIVES, "0"], 0) | dict.fromkeys([*POSITIVES, "1"], 1)


def read_cells(view: View, batch: Batch, columns: Sequence[int]) -> pd.DataFrame:
    """Read the cells as text, indexed by row number."""
    return pd.DataFrame({c: _texts(view, batch, c) for c in columns}, batch.rows, dtype=object)


def _texts(view: View, batch: Batch, column: int) -> Any:
    kind = batch.columns[column].type if column < len(batch.columns) else pa.null()
    if not (kind == pa.string() or pa.types.is_integer(kind)):
        return ["" if is_blank(cell) else str(cell) for cell in view.cells(batch, column)]
    texts = batch.columns[column].cast(pa.string()).fill_null("")
    return compute.if_else(compute.utf8_is_space(texts), "", texts).to_numpy(zero_copy_only=False)


def tidied(cells: pd.Series, what: str = "") -> pd.Series:
    """Return cells as labels. If they are `what` a row needs, none may be blank."""
    if what and (blank := cells == "").any():
        cause = f"it has no {what}. Fill it in or remove the row"
        if what != "label":
            raise FileError(f"{cause}.", blank.idxmax())
        censored = "unless it was not followed long enough, which --follow-up allows for"
        raise MissingLabelError(f"{cause}, {censored}.", blank.idxmax())
    if len(longest := max(distinct := cells.unique(), key=len, default="")) > MAX_LABEL and what:
        cause = f"its {what} is over the limit of {MAX_LABEL:,} characters. Shorten or remove it."
        raise FileError(cause, (cells == longest).idxmax())
    return cells.map({text: tidy_label(text[:MAX_LABEL]) for text in distinct})


def to_marks(cells: pd.Series) -> pd.Series:
    """Return 1 for yes, 0 for no and NaN for anything else."""
    return cells.map(
        {text: MARKS.get(fold(tidy_label(text[:20])), np.nan) for text in cells.unique()}
    )


def full_columns(view: View) -> list[int]:
    """Return the columns that are named like labels, and are filled in nine rows of ten."""
    tests = naming.is_label_name, naming.says_true, naming.says_label
    named = [c for c in view.columns if any(test(view.names[c]) for test in tests)]
    cells = read_cells(view, view.table.peek(), named)
    return [c for c in named if cells[c].str.strip().str.lower().isin(GAP_MARKS).mean() < 0.1]


def find_label_columns(
    view: View, skip: Sequence[int], given: str | None, may_be_blank: bool = False
) -> list[int]:
    """Return one column of labels, several one-hot ones, or none."""
    if given is not None:
        return naming.select_columns(view.names, view.groups, [given], "--label")
    names = {column: view.names[column] for column in view.columns if column not in skip}
    found = [c for c, name in names.items() if naming.is_label_name(name)]
    likely = [c for c, name in names.items() if naming.says_true(name) or naming.says_label(name)]
    likely = [c for c in likely if not naming.says_predicted(names[c])]
    cells = read_cells(view, view.table.peek(), [*found, *likely])
    found = [c for c in found if cells[c].any()] or found * may_be_blank
    likely = [c for c in likely if cells[c].any()] or likely * (may_be_blank and not found)
    if any(naming.says_true(names[c]) for c in view.whole(likely)):  # "category" is then a topic.
        found = [c for c in found if fold(names[c]) != "category"]
    if len(found) != 1:
        found = view.whole(found or likely)  # A column of scores may be for a class named "y".
    if {"label", "score"} <= set(map(fold, names.values())):
        for label in (c for c in found if fold(names[c]) == "label"):  # unless another is like it
            found = alike(cells[found], cells[label]) if len(found) > 1 else found
    marks = read_cells(view, view.sample, found).apply(to_marks)
    if len(found) < 2 or (marks.sum(axis=1, skipna=False) == 1).mean() > 0.9:
        return found
    if len(truths := [column for column in found if naming.says_true(names[column])]) == 1:
        return truths
    remedy = f"Name it with {naming.option('--label', names[found[0]])}, or likewise."
    remedy += f" {SEVERAL_LABELS}" if marks.notna().all(axis=None) else ""
    raise FileError(f"any of {listing(map(names.get, found))} could be the label. {remedy}")


def comparable(cells: pd.Series) -> pd.Series:
    labels = tidied(cells)
    return labels.map({label: fold(label) for label in labels.unique()})


def alike(cells: pd.DataFrame, labels: pd.Series) -> list[int]:
    """Return the columns that mostly hold the same classes as `labels`, and often in
    the same rows.
    """
    classes = set(truth := comparable(labels.iloc[:2000]))
    others = {column: comparable(cells[column].iloc[:2000]) for column in column_numbers(cells)}
    least = 0.5 / len(classes)
    return [
        c
        for c in others
        if others[c].isin(classes).mean() > 0.5 and (others[c] == truth).mean() > least
    ]


def no_label(names: Sequence[str], likely: Sequence[str] = ()) -> FileError:
    options = " or ".join(naming.option("--label", name) for name in likely) or "--label"
    return FileError(
        f"none of its columns ({listing(names)}) has a usual name for the true class. Name it "
        f"with {options}, or pass a file of them with --labels. {SEVERAL_LABELS}"
    )


def are_pending(cells: pd.DataFrame, classes: Sequence[str]) -> Flags:
    """Return whether each row's labels are blank, or marks such as "NA" that name no class."""
    marks = GAP_MARKS - {name.strip().lower() for name in classes} if classes else {""}
    is_gap = cells.apply(lambda column: column.str.strip().str.lower().isin(marks))
    return is_gap.all(axis=1).to_numpy()


def to_labels(cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return a first column of labels, and then for soft labels a column of shares for each class.

    One column's cells are labels as they are. Of several, the largest names the class.
    """
    headings = [names[column] for column in column_numbers(cells)]
    if (votes := _votes(cells)) is not None:
        if votes.max() > 1 and (doubt := doubt_about_votes(votes, headings)):
            raise FileError(
                f"its labels {listing(headings)} seem to hold {doubt}. If they do count votes, "
                "save each as a share of its row's sum."
            )
        if (bad := ~(np.isfinite(votes).all(1) & (votes >= 0).all(1) & votes.any(1))).any():
            cause = (
                f"its labels {listing(headings)} hold no vote, or one that is no count or share."
            )
            raise FileError(f"{cause} Correct or remove the row.", cells.index[bad.argmax()])
        classes = stems(headings) if len(headings) > 1 else ["0", "1"]
        shares = pd.DataFrame(votes, cells.index, classes)
        written = cells.iloc[:, 0] if len(headings) == 1 else shares.idxmax(axis=1).astype(object)
        return pd.concat([written, shares], axis=1)
    if cells.shape[1] == 1:
        return cells
    marks = cells.apply(to_marks)
    if (bad := marks.sum(axis=1, skipna=False) != 1).any():
        cause = f"its labels {listing(headings)} are not one-hot."
        remedy = f"Mark exactly one with 1, the rest with 0. {SEVERAL_LABELS}"
        raise FileError(f"{cause} {remedy}", bad.idxmax())
    marked = np.array(stems(headings), object)[marks.to_numpy().argmax(axis=1)]
    return pd.DataFrame(marked, cells.index)


def _votes(cells: pd.DataFrame) -> Floats | None:
    """Return votes from several columns of counts, or from one column of more than
    two fractions.
    """
    sample = cells.iloc[:: 1 + len(cells) // 2000]
    if not cells.shape[1] or np.isnan(parse_cells(list(sample.to_numpy().ravel()))).mean() > 0.1:
        return None
    places, distinct = pd.factorize(cells.to_numpy().ravel())
    found = parse_cells(list(distinct))
    known, numbers = np.unique(found[~np.isnan(found)]), found[places].reshape(cells.shape)
    if cells.shape[1] > 1:
        return None if np.isin(known, (0, 1)).all() else numbers
    are_shares = len(known) > 2 and known[0] >= 0 and known[-1] <= 1
    return np.column_stack([1 - numbers, numbers]) if are_shares else None
