"""Read a whole file of multi-label scores with their labels."""

from contextlib import ExitStack

import numpy as np
import pandas as pd

from gpcal._io.content import find_roles
from gpcal._io.formats.open import open_table
from gpcal._io.labelled import LabelledScores, read_roles, split_list
from gpcal._io.options import FileOptions
from gpcal._io.schema import doubts
from gpcal._io.schema.classes import typed
from gpcal._io.schema.kind import as_checked, kind_of_cells
from gpcal._io.schema.labels import matching_rows, read_cells, shared_ids
from gpcal._io.schema.multilabel import Pairs, find_pairs, read_outcomes
from gpcal._io.schema.view import View
from gpcal._io.table import FileError, listing
from gpcal._utils.types import Floats


def read_multilabel(path: str, options: FileOptions) -> LabelledScores:
    if options.predicted or options.by:
        raise FileError("--multilabel takes neither --predicted nor --by. Leave them out.")
    with ExitStack() as stack:
        view = other = View(stack.enter_context(open_table(path, options.encoding, options.sheet)))
        if options.labels:
            other = View(stack.enter_context(open_table(options.labels, options.encoding)))
        roles, given = find_roles(view, options), view.given_scores(options.scores)
        pairs = find_pairs(view, other, given, options.label, list(roles.values()))
        ids = (
            {}
            if other is view
            else shared_ids(dict(enumerate(view.names)), dict(enumerate(other.names)))
        )
        parts, outcomes = [], []
        for batch in view.table.batches:
            parts.append(
                (view.scores(batch, pairs.scores), read_cells(view, batch, [*roles.values(), *ids]))
            )
            outcomes += [read_outcomes(view, batch, pairs)] if other is view else []
        values, cells = (
            np.concatenate([own for own, _ in parts]),
            pd.concat(own for _, own in parts),
        )
        labels = (
            np.concatenate(outcomes) if outcomes else _joined(other, pairs, cells, ids, options)
        )

    chosen = [view.names[column] for column in pairs.scores]
    kind = options.kind or view.stated_kind(pairs.scores) or kind_of_cells(values)
    values, names = (
        as_checked(values, kind, cells.index, multilabel=True),
        split_list(options.classes) or pairs.names,
    )
    if len(set(names)) != len(chosen):
        raise FileError(
            f"{len(chosen)} columns of scores need as many names. List them with --classes."
        )
    unused = view.unused(
        [*pairs.scores, *roles.values(), *(ids if options.labels else pairs.labels)]
    )
    notes = [
        f"{len(values):,} rows of {kind} in {listing(chosen)}",
        f"labels {listing(names)} in {listing(other.names[c] for c in pairs.labels)}",
        *([f"{missing:,} labels are missing"] if (missing := np.isnan(labels).sum()) else []),
        *view.table.notes,
        *doubts.of_unused([view.names[column] for column in unused], "weight" in roles),
    ]
    columns = None if view.table.anonymous else chosen
    data = LabelledScores(values, labels, typed(names, names), kind == "logits", columns, notes)
    read_roles(data, {role: cells[column] for role, column in roles.items()})
    return data


def _joined(
    view: View, pairs: Pairs, cells: pd.DataFrame, ids: dict[int, int], options: FileOptions
) -> Floats:
    """The labels in a file of their own, by id where both files have one and else by position."""
    try:
        parts = [
            (read_outcomes(view, b, pairs), read_cells(view, b, [*ids.values()]))
            for b in view.table.batches
        ]
        outcomes = np.concatenate([own for own, _ in parts])
        if ids:
            return outcomes[matching_rows(cells[list(ids)], pd.concat(own for _, own in parts))]
        if len(outcomes) != len(cells):
            raise FileError(f"it has {len(outcomes):,} rows for {len(cells):,}. Pass one for each.")
    except FileError as error:
        raise FileError(f"its labels in {options.labels}: {error}") from None
    return outcomes
