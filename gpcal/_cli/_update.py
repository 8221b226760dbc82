"""`gpcal update`, and `gpcal undo`, which takes the latest update back."""

import os
from argparse import Namespace
from pathlib import Path

import numpy as np

from gpcal._cli._console import (
    SAVED_CALIBRATOR,
    announce,
    check_output,
    load_calibrator,
    print_json,
)
from gpcal._cli._new_rows import NewRows, locked
from gpcal._cli._sampled_rows import open_new_rows
from gpcal._cli._terminal import printable
from gpcal._io.ledger import checksum_of, save_version
from gpcal._io.table import FileError
from gpcal._shift.columns import NEW
from gpcal._storage.estimators import unshipped_state, with_unshipped_state
from gpcal._utils.files import write_atomically
from gpcal._utils.types import Integers

ROWS_PER_STEP, MOST_STEPS = 500, 20


def run_update(options: Namespace) -> None:
    out, previous = options.out or options.model, None if options.out else _previous(options.model)
    check_output(options.out or previous, options, SAVED_CALIBRATOR)
    with locked(out, options.model) as (target, source):
        calibrator = load_calibrator(options.model)
        if not hasattr(calibrator, "partial_fit"):
            raise ValueError(f"{options.model} cannot be updated. Fit it again, with --method gp.")
        calibrator.fit_ = with_unshipped_state(calibrator.fit_, source.private_state())
        with open_new_rows(calibrator.fit_, options, entries := source.entries()) as rows:
            if not options.shuffle:
                rows.ask_about_dates("an update should trust the latest rows most")
            rows = rows.with_late_labels(calibrator.fit_, options.wait, entries)
        for fault in rows.faults(calibrator.fit_):
            if fault.kind != NEW and not options.force:
                raise FileError(
                    f"{fault.text}, which could ruin the model. Correct the column or, if it is "
                    "right, add --force."
                )
            announce([fault.text])
        order = _in_time(rows, options.seed)
        # Several steps let it see which rate of forgetting suits the rows.
        n_steps = min(-(-len(order) // ROWS_PER_STEP), MOST_STEPS)
        for part in np.array_split(order, n_steps) if n_steps else ():
            calibrator.partial_fit(**rows.to_learn(part))
        if is_written := bool(len(order) or options.out):
            entry = rows.entry()
            save_version(
                calibrator, entry, target, source, unshipped_state(calibrator.fit_), previous
            )
    n_rows = rows.data.n_rows if rows.data.census else len(order)
    if options.json:
        forgetting = getattr(calibrator, "forgetting_", None)
        print_json({"n_rows": n_rows, "forgetting": forgetting, **rows.counts()})
    else:
        print("\n".join(map(printable, calibrator.summary().split("\n"))))
    done = f"added {n_rows:,} rows, and wrote {out}" if is_written else f"left {out} as it was"
    kept = [f"the earlier model is in {previous}, and `gpcal undo {out}` brings it back"]
    announce([*rows.notes(), done, *kept * bool(previous and is_written)])


def run_undo(options: Namespace) -> None:
    previous = _previous(options.model)
    with locked(options.model, options.model) as (ledger, _):
        if not os.path.isfile(previous) or checksum_of(previous) != ledger.parent():
            raise ValueError(
                f"There is no update to undo, since {previous} is not the model that "
                f"{options.model} replaced. Only the latest update can be undone."
            )
        with write_atomically(options.model) as file:
            file.write(Path(previous).read_bytes())
        os.remove(previous)
    announce([f"restored {options.model}. The rows of the update that was undone are new again"])


def _previous(model: str) -> str:
    return str(Path(model).with_suffix(".previous.json"))


def _in_time(rows: NewRows, seed: int) -> Integers:
    """Return the new rows by time, and otherwise in a random order that ignores the file's."""
    marks, has_weight = rows.fingerprints, rows.weights is None or rows.weights > 0
    new = np.flatnonzero(rows.is_new & has_weight)
    columns = marks.ids, marks.weights, marks.labels, marks.scores
    keys = [column[new] for column in columns if len(column) == len(marks.scores)]
    order = new[np.lexsort(keys)][np.random.default_rng(seed).permutation(len(new))]
    return order if marks.times is None else order[np.argsort(marks.times[order], kind="stable")]
