"""Read a whole file of multi-label scores with their labels."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from gpcal._io.content import MOST_OTHERS, find_ids, find_roles
from gpcal._io.formats.open import open_table
from gpcal._io.labelled import LabelledScores, in_labels_file, read_further, split_list
from gpcal._io.names import FileOptions
from gpcal._io.schema import doubts
from gpcal._io.schema.classes import typed
from gpcal._io.schema.features import (
    Further,
    TextColumn,
    dated_columns,
    divided,
    further_columns,
    with_plain_time,
)
from gpcal._io.schema.join import matching_rows, shared_columns, taken_rows
from gpcal._io.schema.kind import as_checked, kind_of_cells
from gpcal._io.schema.labels import read_cells
from gpcal._io.schema.multilabel import find_pairs, read_outcomes
from gpcal._io.schema.view import View
from gpcal._io.table import FileError, Table, listing


def multilabel_scores(table: Table, options: FileOptions) -> LabelledScores:
    for flag in ("predicted", "event"):
        if getattr(options, flag):
            raise FileError(f"--multilabel takes no --{flag}. Leave it out.")
    with ExitStack() as stack:
        view = other = View(table)
        if options.labels:
            other = View(stack.enter_context(open_table(options.labels, options.encoding)))
        options = with_plain_time(view, options)
        roles, given = find_roles(view, options), view.given_scores(options.scores)
        (features, by), elsewhere = map(further_columns, (view, other), divided(view, options))
        taken = [*roles.values(), *features, *by]
        pairs = find_pairs(view, other, given, options.label, taken, [*chain(*elsewhere)])
        ours = {c: view.names[c] for c in view.whole(view.columns) if c not in pairs.scores}
        theirs = {c: other.names[c] for c in other.columns if c not in pairs.labels}
        ids = {} if other is view else shared_columns(ours, theirs)
        own_ids = find_ids(view, options, {*taken, *pairs.scores})
        blocks, parts, outcomes, keys = [], [], [], []
        for batch in view.table.batches:
            blocks.append(view.scores(batch, pairs.scores))
            parts.append(read_cells(view, batch, list({*taken, *ids, *own_ids})))
            outcomes += [read_outcomes(view, batch, pairs)] if other is view else []
        values, cells = np.concatenate(blocks), pd.concat(parts)
        further, joined = Further.of(view, cells, features, by), Further([], [])
        with in_labels_file(options):
            for batch in other.table.batches:  # None is left if that is the file of scores.
                outcomes.append(read_outcomes(other, batch, pairs))
                keys.append(read_cells(other, batch, list({*ids.values(), *chain(*elsewhere)})))
            labels = np.concatenate(outcomes)
            if keys:
                rows = matching_rows(cells, read := pd.concat(keys), ids, view.names, options)
                labels = np.where(rows[:, None] < 0, np.float32(np.nan), labels[rows])
                joined = Further.of(other, taken_rows(read, rows), *elsewhere)

    chosen = [view.names[column] for column in pairs.scores]
    kind = options.kind or view.stated_kind(pairs.scores) or kind_of_cells(values)
    values = as_checked(values, kind, cells.index, multilabel=True)
    names = split_list(options.classes) or pairs.names
    if len(set(names)) != len(chosen):
        raise FileError(
            f"{len(chosen)} columns of scores need as many names. List them with --classes."
        )
    used = [*pairs.scores, *taken, *(ids if options.labels else pairs.labels)]
    notes = [
        f"{len(values):,} rows of {kind} in {listing(chosen)}",
        f"labels {listing(names)} in {listing(other.names[c] for c in pairs.labels)}",
        *([f"{missing:,} labels are missing"] if (missing := np.isnan(labels).sum()) else []),
        *view.table.notes,
        *doubts.of_unused(view.unused(used), "weight" in roles),
    ]
    columns = None if view.table.anonymous else chosen
    data = LabelledScores(values, labels, typed(names, names), kind == "logits", columns, notes)
    data.kind, data.unused = kind, view.unused(used)
    data.stated, data.parts = replace(options, scores=chosen, kind=kind), table.parts
    sample = read_cells(view, view.sample, [c for c in ours if c not in taken][:MOST_OTHERS])
    data.dated = dated_columns(sample, view.names)
    data.is_pending = np.isnan(labels).all(axis=1)
    data.ids = {view.names[column]: cells[column] for column in own_ids}
    read_further(
        data, further, joined, {role: TextColumn.of(view, cells, c) for role, c in roles.items()}
    )
    return data
