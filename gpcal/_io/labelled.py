"""Read a whole file of scores with their labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpcal._io.formats.open import open_table
from gpcal._io.names import find_column, is_label_name, select_columns
from gpcal._io.numbers import not_a_number, parse_columns
from gpcal._io.options import FileOptions
from gpcal._io.schema import classes as class_matching
from gpcal._io.schema.columns import Sample, find_label_column, find_score_columns, numeric_columns
from gpcal._io.schema.kind import as_checked, detect_kind
from gpcal._io.table import FileError, Table, listing, quote
from gpcal._utils.types import Floats, Integers
from gpcal._validation.names import fold, tidy_label

MARKS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass(frozen=True)
class LabelledScores:
    scores: Floats
    indices: Integers  # of each row's true class
    classes: NDArray[Any]
    logits: bool
    columns: list[str] | None  # the file's names for the scores
    notes: list[str]  # how the file was understood
    is_calibration: NDArray[np.bool_] | None = None


def read_labelled(path: str, options: FileOptions) -> LabelledScores:
    with open_table(path, options.encoding, options.sheet) as table:
        names, first = table.names, table.peek()
        given = select_columns(names, options.scores) if options.scores else table.score_columns
        roles = _find_roles(table, first, options, given or [])
        candidates = [c for c in given or numeric_columns(first) if c not in roles.values()]
        numbers, cells, faults = _load(table, candidates, list(roles.values()))
    if options.labels is None:
        labels = class_matching.tidy_labels(cells[roles["label"]])
    else:
        labels = _read_labels(options.labels, options, numbers.index)

    seen = _split_list(options.classes) or class_matching.by_frequency(labels)
    columns = candidates if given else find_score_columns(Sample.of(names, numbers), seen)
    if not columns:
        raise FileError("--scores leaves no column but the label. Name the columns of scores.")
    if broken := [faults[column] for column in columns if column in faults]:
        raise min(broken, key=lambda fault: fault[0])[1]
    values, chosen = np.ascontiguousarray(numbers[columns]), [names[c] for c in columns]
    kind = options.kind or table.kind or detect_kind(values, chosen)
    values = as_checked(values, kind, numbers.index)

    classes = _split_list(options.classes) or class_matching.find_classes(
        chosen, values, labels, table.anonymous
    )
    if len(classes) != max(2, len(columns)):
        raise FileError(
            f"--classes lists {len(classes)}, but the scores {listing(chosen)} are for "
            f"{max(2, len(columns))} classes. List one for each, or choose others with --scores."
        )
    indices = class_matching.to_indices(labels, classes)
    used = {*columns, *roles.values()}
    notes = [
        f"{len(values):,} rows of {kind} in {listing(chosen)}",
        f"labels in {quote(options.labels or names[roles['label']])}, classes {listing(classes)}"
        + (f"; the scores are for {quote(classes[1])}" if len(columns) == 1 else ""),
        *table.notes,
    ]
    if ignored := [name for column, name in enumerate(names) if column not in used]:
        notes.append(f"did not use {listing(ignored)}")
    notes += _doubt_the_matching(values, indices)
    return LabelledScores(
        values,
        indices,
        class_matching.typed(classes),
        kind == "logits",
        None if table.anonymous else chosen,
        notes,
        _to_mask(cells[roles["split"]]) if "split" in roles else None,
    )


def _find_roles(
    table: Table, first: pd.DataFrame, options: FileOptions, scores: list[int]
) -> dict[str, int]:
    roles = {}
    if options.split is not None:
        roles["split"] = find_column(table.names, options.split, "--split")
    if options.labels is None and options.label is not None:
        roles["label"] = find_column(table.names, options.label, "--label")
    elif options.labels is None:
        skip = scores if len(scores) < len(table.names) else []
        roles["label"] = find_label_column(table.names, first, skip)
    return roles


def _load(
    table: Table, numeric: list[int], others: list[int]
) -> tuple[pd.DataFrame, pd.DataFrame, dict[int, tuple[int, FileError]]]:
    """The numbers, the other cells, and the row and fault of each column's first bad number."""
    blocks, cells, faults = [], [], {}
    for chunk in table.chunks:
        blocks.append(parse_columns(chunk[numeric]))
        cells.append(chunk[others])
        bad = np.isnan(blocks[-1])
        for place in np.flatnonzero(bad.any(axis=0)):
            column, row = numeric[place], chunk.index[bad[:, place].argmax()]
            if column not in faults:
                faults[column] = row, not_a_number(chunk.at[row, column], table.names[column], row)
    kept = pd.concat(cells)
    return pd.DataFrame(np.concatenate(blocks), kept.index, numeric, copy=False), kept, faults


def _read_labels(path: str, options: FileOptions, rows: pd.Index) -> pd.Series:
    """Labels from a file of their own, numbered as the `rows` of scores."""
    try:
        with open_table(path, options.encoding) as table:
            names, first = table.names, table.peek()
            if options.label is not None:
                column = find_column(names, options.label, "--label")
            else:
                column = 0 if len(names) == 1 else find_label_column(names, first, [])
            labels = list(
                class_matching.tidy_labels(pd.concat(chunk[column] for chunk in table.chunks))
            )
    except FileError as error:
        raise FileError(f"its labels in {path}: {error}") from None
    if len(names) == 1 and not is_label_name(names[0]) and tidy_label(names[0]) in labels:
        labels.insert(0, tidy_label(names[0]))  # it was no header
    if len(labels) != len(rows):
        raise FileError(
            f"it has {len(rows):,} rows, but {path} has {len(labels):,} labels. Pass one per row."
        )
    return pd.Series(labels, rows)


def _split_list(given: Any) -> list[str]:
    items = given[0].split(",") if given and len(given) == 1 else given or []
    return [tidy_label(item) for item in items]


def _to_mask(cells: pd.Series) -> NDArray[np.bool_]:
    marks = cells.map(lambda cell: MARKS.get(fold(tidy_label(cell))))
    if (bad := marks.isna()).any():
        raise FileError(
            f"--split found {quote(cells[bad].iloc[0])}. Mark calibration rows 1 and test rows 0.",
            bad.idxmax(),
        )
    return marks.to_numpy(bool)


def _doubt_the_matching(values: Floats, indices: Integers) -> list[str]:
    """A note unless a class's score is higher in its own rows than in the others."""
    columns = np.column_stack([-values, values]) if values.shape[1] == 1 else values
    step = 1 + columns.size // 2**21
    ranks, indices = pd.DataFrame(columns[::step]).rank(pct=True).to_numpy(), indices[::step]
    lift = ranks[np.arange(len(indices)), indices].mean() - ranks.mean()
    if len(indices) < 50 or lift > 0 or len(set(indices)) < 2:
        return []
    return ["WARNING: the scores do no better than chance. Check the classes and their order"]
