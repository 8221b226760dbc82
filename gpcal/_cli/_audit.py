"""`gpcal estimate` and `gpcal sample`, which read a file in which most rows lack a label."""

import os
import re
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import gpcal
from gpcal._audit.result import Estimate
from gpcal._audit.rows import CountedScores
from gpcal._cli._console import announce, check_output, file_options, print_json, print_table
from gpcal._cli._terminal import printable
from gpcal._data.events import required_event
from gpcal._data.names import as_verdicts, fold
from gpcal._io.formats.open import open_table
from gpcal._io.formats.writers import output_suffix, write_table
from gpcal._io.labelled import LabelledScores, read_labelled
from gpcal._io.large.file import LargeFile, open_scores
from gpcal._io.large.summaries import for_an_audit, sample_file
from gpcal._io.names import FileOptions, is_id_name
from gpcal._io.schema.join import SOURCE_ROW
from gpcal._io.table import Batch, Table
from gpcal._utils.types import Integers, Json

# The messages of `estimate` name its arguments, for which the command has these flags.
FLAGS = {r"chosen_by='(\w+)'": r"--chosen-by \1", r"pos_label=(?:'([^']*)')?": r"--event \1"}


def run_estimate(options: Namespace) -> None:
    given = _file_options(options, may_lack_labels=options.margin is not None)
    with open_scores(options.file, given, False, options.scheduler) as file:
        data = _checked(
            sample_file(file, for_an_audit, file.capacity, options.seed)[0]
            if isinstance(file, LargeFile)
            else file
        )
    try:
        result = _estimate(data, options)
    except ValueError as error:
        message = str(error)
        for argument, flag in FLAGS.items():
            message = re.sub(argument, flag, message)
        raise ValueError(message) from None
    needed = None if options.margin is None else result.labels_needed(options.margin)
    difference = result.difference(*options.difference) if options.difference else None
    if options.json:
        figures: Json = {k: v for k, v in vars(result).items() if not k.startswith("_")}
        figures["by_subgroup"] = (
            None if result.by_subgroup is None else result.by_subgroup.to_dict("records")
        )
        print_json(
            figures | {"labels_needed": needed, "difference": difference and difference._asdict()}
        )
        return
    print(printable(result))
    if needed is not None:
        print(f"A margin of {options.margin:.1%} takes about {needed:,} labels in all.")
    if result.by_subgroup is not None:
        print()
        print_table(_cells(result.by_subgroup))
    if difference is not None:
        (first, second), (middle, low, high) = options.difference, difference
        ends = f"between {low:+.1%} and {high:+.1%}"
        print("\n" + printable(f"{first} less {second} is {middle:+.1%}, {ends}."))


def run_sample(options: Namespace) -> None:
    check_output(options.out, options)
    if options.file == "-" or output_suffix(options.out) == ".npy":
        raise ValueError("sample reads a file and writes a table. Name both, as in scores.csv.")
    if os.path.isfile(options.out) and os.path.getsize(options.out):
        raise ValueError(f"{options.out} exists, and may hold labels. Choose another name.")
    data = _checked(read_labelled(options.file, _file_options(options, may_lack_labels=True)))
    labels = np.where(data.is_pending, np.nan, 0)
    rows = gpcal.active.draw_rows(
        data.scores, options.n_rows, labels=labels, logits=data.logits, random_state=options.seed
    )
    with open_table(options.file, options.encoding, options.sheet) as table:
        label = options.label or data.stated.label or "label"
        kept = [i for i, name in enumerate(table.names) if fold(name) != fold(label)]
        has_ids = options.key is not None or any(map(is_id_name, table.names))
        names = [*[SOURCE_ROW] * (not has_ids), *(table.names[i] for i in kept), label]
        write_table(options.out, names, _chosen(table, rows, kept, has_ids), table.encoding)
    announce(
        [
            f"wrote {len(rows):,} rows to {options.out}. Fill in the column {label!r}, and pass "
            "that file to `gpcal estimate` as --labels, with any earlier labels added to it"
        ]
    )


def _file_options(options: Namespace, may_lack_labels: bool) -> FileOptions:
    if options.multilabel:
        raise ValueError("An audit is of one label. Choose it with --scores and --label.")
    given = replace(file_options(options), may_be_pending=True, is_audit=True)
    return replace(given, may_lack_labels=may_lack_labels)


def _checked(data: LabelledScores) -> LabelledScores:
    announce(data.notes)
    if data.shares is not None:
        raise ValueError("An audit needs each labelled row's class, and these labels are shares.")
    return data


def _estimate(data: LabelledScores, options: Namespace) -> Estimate:
    labels, classes, event = None, None, None
    of = options.of or ("rate" if data.scores.shape[1] <= 2 else "accuracy")
    if not data.is_pending.all():
        classes, names = data.classes, data.classes.tolist()
        labels = np.where(data.is_pending, np.array(None), classes.astype(object)[data.indices])
        if data.event is None and (words := as_verdicts(names)):
            event = words[1]
        elif len(names) == 2:
            event = None if data.event is None else names[data.event]
        else:
            event = next(
                (n for n in names if fold(str(n)) == fold(options.event or "")), options.event
            )
        if data.predicted_classes is not None and of == "accuracy":  # The event is being right.
            of = "rate"
        if len(names) == 2 and event is None and (of != "accuracy" or options.threshold):
            required_event(None, classes, "--event {!r}")
    scores: Any = data.scores
    weights = data.weights
    if data.counts is not None and weights is not None:
        scores, weights = CountedScores(scores, data.counts), weights / data.counts
    return gpcal.estimate(
        scores,
        labels,
        of=of,
        level=options.level,
        threshold=options.threshold,
        chosen_by=options.chosen_by,
        logits=data.logits,
        classes=classes,
        pos_label=event,
        features=data.features,
        subgroups=data.subgroups,
        groups=data.groups,
        sample_weight=weights,
    )


def _cells(levels: pd.DataFrame) -> list[list[str]]:
    rows = [["Level", "Rows", "Labels", "Estimate", "Low", "High", ""]]
    for row in levels.to_dict("records"):
        figures = (f"{row[name]:.1%}" for name in ("estimate", "low", "high"))
        note = "assumed like the others" * row["is_assumed"]
        counts = f"{row['n_rows']:,}", f"{row['n_labels']:,}"
        rows.append([row["level"] or "(missing)", *counts, *figures, note])
    return rows


def _chosen(table: Table, rows: Integers, columns: list[int], has_ids: bool) -> Iterator[Batch]:
    """Yield the rows in the file's order, with an empty last column."""
    start, rows = 0, np.sort(rows)
    for batch in table.batches:
        end = start + len(batch.rows)
        if (here := rows[(start <= rows) & (rows < end)]).size:
            cells = [batch.columns[column].take(here - start) for column in columns]
            numbers, blanks = [pa.array(here + 1)] * (not has_ids), pa.nulls(len(here), pa.string())
            yield Batch([*numbers, *cells, blanks], batch.rows[here - start])
        start = end
