"""Which columns hold the scores and the outcomes of several labels, and which belong together."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpcal._data.names import find_families, fold, folding_for, tidy_label
from gpcal._data.votes import stems
from gpcal._io import names as naming
from gpcal._io.numbers import MISSING
from gpcal._io.schema.labels import read_cells, to_marks
from gpcal._io.schema.view import View
from gpcal._io.table import Batch, FileError, column_numbers, listing, quote
from gpcal._utils.types import Floats

REMEDY = "Name them with wildcards, as in --scores 'p_*' --label 'y_*'."


class Pairs(NamedTuple):
    names: list[str]  # of the labels
    scores: list[int]
    labels: list[int]  # a column for each label, or one that lists each row's by name


def find_pairs(
    scored: View,
    labelled: View,
    given: list[int],
    pattern: str | None,
    skip: Sequence[int],
    skip_there: Sequence[int],
) -> Pairs:
    """Pair scores with labels. `given` are any known columns of scores, and `pattern` is --label.

    `skip` lists the columns that have another role, and `skip_there` those in a file of labels.
    """
    skip = [*skip, *given] if labelled is scored else skip_there
    marks = _label_columns(labelled, pattern, skip)
    taken = [*skip, *marks] if labelled is scored else []
    numeric = given or _score_columns(scored, taken)
    if not (numeric and marks):
        raise FileError(
            f"it needs columns of scores, and columns of 0 and 1 for the labels. {REMEDY}"
        )
    if len(marks) == 1 < len(numeric):  # It lists each row's labels.
        columns = given or [c for c in numeric if c not in scored.whole(numeric)]
        return Pairs(stems([scored.names[c] for c in columns]), columns, marks)
    names = {column: scored.names[column] for column in numeric}
    found = [] if scored.table.anonymous else list(_by_name(names, labelled, marks))
    most = max((len(pairs.names) for pairs in found), default=0)
    best = {(*pairs.scores, *pairs.labels): pairs for pairs in found if len(pairs.names) == most}
    if len(best) > 1:
        raise FileError(f"several sets of columns could be the scores or the labels. {REMEDY}")
    if best and most >= max(len(given), len(marks) if pattern else 0):
        return next(iter(best.values()))
    ours, theirs = stems(list(names.values())), stems([labelled.names[c] for c in marks])
    is_numbered = all(map(str.isdigit, ours)) or all(map(str.isdigit, theirs)) or len(marks) == 1
    if len(numeric) != len(marks) or not (is_numbered or (given and pattern and not best)):
        raise FileError(
            f"the scores {listing(names.values())} and the labels "
            f"{listing(labelled.names[c] for c in marks)} do not pair up. {REMEDY}"
        )
    if all(map(str.isdigit, theirs)) and not scored.table.anonymous:
        return Pairs(ours, numeric, marks)
    return Pairs(theirs, numeric, marks)


def read_outcomes(view: View, batch: Batch, pairs: Pairs) -> Floats:
    """Return 0, 1, or NaN for a missing label."""
    if len(pairs.labels) < len(pairs.names):
        return _listed(view, batch, pairs)
    outcomes = view.numbers(batch, pairs.labels).astype(np.float32)
    for place in np.flatnonzero(~np.isin(outcomes, (0, 1)).all(axis=0)):
        column = pairs.labels[place]
        cells = read_cells(view, batch, [column])[column]
        outcomes[:, place] = marks = to_marks(cells)
        for row, cell in cells[marks.isna() & ~cells.str.strip().str.lower().isin(MISSING)].items():
            cause = f"{quote(cell)} in column {quote(view.names[column])} is neither 0 nor 1."
            raise FileError(f"{cause} Correct it, or leave it empty if the label is missing.", row)
    return outcomes


def _score_columns(view: View, skip: Sequence[int]) -> list[int]:
    numeric = view.numeric([column for column in view.columns if column not in skip])
    marks = _mark_columns(view, numeric)
    return [c for c in numeric if c not in marks and not naming.is_no_score_name(view.names[c])]


def _label_columns(view: View, pattern: str | None, skip: Sequence[int]) -> list[int]:
    if pattern is not None:
        return naming.select_columns(view.names, view.groups, [pattern], "--label")
    if groups := [group for name, group in view.groups.items() if naming.is_label_name(name)]:
        return groups[0]
    if view.table.anonymous and view.table.scores and not skip:  # an array of labels
        return view.given_scores(None)
    columns = [
        c for c in view.columns if c not in skip and not naming.says_predicted(view.names[c])
    ]
    named = [c for c in columns if naming.is_label_name(view.names[c])]
    marks = _mark_columns(view, columns)
    return named if len(named) == 1 and named[0] not in marks else marks


def _mark_columns(view: View, columns: list[int]) -> list[int]:
    """The scores of a rare label may be 0 in many rows, so a whole batch must lack fractions."""
    cells = read_cells(view, view.sample, columns)
    marks = [column for column in column_numbers(cells) if _are_marks(cells[column])]
    fractions = (np.nan_to_num(view.numbers(view.table.peek(), marks)) % 1).any(axis=0)
    return [column for column, has_one in zip(marks, fractions, strict=True) if not has_one]


def _are_marks(cells: pd.Series) -> bool:
    """A slip among them is named later."""
    filled = cells[~cells.str.strip().str.lower().isin(MISSING)]
    return len(filled) == 0 or to_marks(filled).notna().mean() > 0.95


def _by_name(scores: dict[int, str], view: View, marks: list[int]) -> Iterator[Pairs]:
    """The labels' names may be plain, or share an affix, which a stray column of flags lacks."""
    by_word: dict[tuple[int, str], list[int]] = {}
    for column in marks:
        words = re.split(r"[\W_]+", fold(view.names[column]))
        for end in (0, -1):
            by_word.setdefault((end, words[end]), []).append(column)
    readings = [([view.names[c] for c in marks], marks)]
    readings += [
        (stems([view.names[c] for c in group]), group)
        for group in (marks, *by_word.values())
        if len(group) > 1
    ]
    for names, columns in readings:
        key = folding_for(list(scores.values()))
        place = {key(tidy_label(name)): k for k, name in enumerate(names)}
        for family in find_families(scores, list(map(tidy_label, names))):
            if matched := [place[key(family.classes[c])] for c in family.labelled]:
                labels = [columns[k] for k in matched]
                yield Pairs([names[k] for k in matched], family.labelled, labels)


def _listed(view: View, batch: Batch, pairs: Pairs) -> Floats:
    """Read labels from cells such as "cat; dog" or ["cat", "dog"]. An empty cell has no label."""
    key, (column,) = folding_for(pairs.names), pairs.labels
    place = {key(tidy_label(name)): k for k, name in enumerate(pairs.names)}
    outcomes = np.zeros((len(batch.rows), len(pairs.names)), np.float32)
    for i, (row, cell) in enumerate(read_cells(view, batch, [column])[column].items()):
        parts = [part.strip(" '\"") for part in re.split(r"[,;|]", cell.strip().strip("[](){}"))]
        for part in filter(None, parts):
            for name in [part] if key(tidy_label(part)) in place else part.split():
                if (k := place.get(key(tidy_label(name.strip("'\""))))) is None:
                    cause = f"the label {quote(part)} is none of {listing(pairs.names)}."
                    raise FileError(f"{cause} Correct it, or choose columns with --scores.", row)
                outcomes[i, k] = 1
    return outcomes
