"""Load those columns of a file that may matter, before it is known which of them do."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpcal._data.names import fold
from gpcal._io.names import FileOptions, find_column, is_id_name, says_predicted
from gpcal._io.schema.columns import candidate_columns
from gpcal._io.schema.features import further_columns
from gpcal._io.schema.labels import find_label_columns, full_columns, read_cells
from gpcal._io.schema.view import View
from gpcal._io.table import FileError, column_numbers
from gpcal._utils.types import Floats

ROLES = ("predicted", "weight", "group", "split", "time", "follow_up")
MOST_OTHERS, LONGEST_LABEL = 100, 60  # columns, and characters on average


class Content(NamedTuple):
    numbers: pd.DataFrame  # the columns that may be scores
    cells: pd.DataFrame  # as text: the labels, the roles and the `others`
    faults: dict[int, tuple[int, Callable[[], FileError]]]  # of each column's first bad number
    label: list[int]
    roles: dict[str, int]  # the columns that options name
    others: list[int]  # ids, and columns that may hold classes
    by: list[int]  # the columns of subgroups
    features: list[int]
    ids: list[int]  # the columns that may identify rows

    def scores(self, columns: list[int]) -> Floats:
        if not columns:
            raise FileError("--scores leaves no column but the label. Name the columns of scores.")
        if broken := [self.faults[column] for column in columns if column in self.faults]:
            raise min(broken, key=lambda fault: fault[0])[1]()
        return np.ascontiguousarray(self.numbers[columns])


def load_content(view: View, given: list[int], options: FileOptions) -> Content:
    """`given` are the columns of scores, if they are known."""
    roles = find_roles(view, options)
    features, by = further_columns(view, options)
    skip = [*roles.values(), *by, *features, *(given if len(given) < len(view.names) else ())]
    label = [] if options.labels else _find_label(view, skip, options)
    taken = [*roles.values(), *by, *features, *label]
    numeric = [c for c in given if c not in taken] if given else candidate_columns(view, taken)
    others, ids = _other_columns(view, {*taken, *given}), find_ids(view, options, {*taken, *given})

    blocks, cells, faults, done = [], [], {}, 0
    for batch in view.table.batches:
        blocks.append(view.numbers(batch, numeric))
        cells.append(read_cells(view, batch, list({*taken, *others, *ids})))
        bad = np.isnan(blocks[-1])
        for place in np.flatnonzero(bad.any(axis=0)):
            if (column := numeric[place]) not in faults:
                row = int(bad[:, place].argmax())
                faults[column] = done + row, partial(view.fault, batch, row, column)
        done += len(batch.rows)
    kept = pd.concat(cells)
    numbers = pd.DataFrame(np.concatenate(blocks), kept.index, numeric, copy=False)
    return Content(numbers, kept, dict(faults), label, roles, others, by, features, ids)


def _find_label(view: View, skip: list[int], options: FileOptions) -> list[int]:
    """An audit's labels are mostly blank, so a full column such as "answer" does not hold them."""
    if options.is_audit:
        full = [column for column in full_columns(view) if fold(view.names[column]) != "label"]
        found = find_label_columns(view, skip + full, options.label, may_be_blank=True)
        if found or options.may_lack_labels:
            return found
    return find_label_columns(view, skip, options.label, options.may_be_pending)


def find_roles(view: View, options: FileOptions) -> dict[str, int]:
    named = {role: name for role in ROLES if (name := getattr(options, role)) is not None}
    flags = {role: "--" + role.replace("_", "-") for role in named}
    return {role: find_column(view.names, name, flags[role]) for role, name in named.items()}


def find_ids(view: View, options: FileOptions, skip: set[int]) -> list[int]:
    """Return the columns that are named like ids and have no other role, and any that is stated."""
    names = dict(enumerate(view.table.names))
    named = view.whole([c for c, name in names.items() if c not in skip and is_id_name(name)])
    stated = [
        c
        for c, name in names.items()
        if options.id_column and fold(name) == fold(options.id_column)
    ]
    return list(dict.fromkeys([*stated, *named]))


def _other_columns(view: View, skip: set[int]) -> list[int]:
    columns = view.whole([c for c in view.columns if c not in skip and not view.is_listed(c)])
    named = [c for c in columns if says_predicted(view.names[c]) or is_id_name(view.names[c])]
    cells = read_cells(view, view.sample, columns[:MOST_OTHERS])
    return sorted(
        {*named, *(c for c in column_numbers(cells) if cells[c].str.len().mean() < LONGEST_LABEL)}
    )
