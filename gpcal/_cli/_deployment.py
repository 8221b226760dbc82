"""The commands for a calibrator in use: `gpcal update`, `monitor` and `threshold`."""

import os
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from gpcal import CalibrationMonitor, Calibrator, choose_threshold, load
from gpcal._cli._console import (
    SAVED_CALIBRATOR,
    announce,
    check_output,
    event_column,
    file_options,
    load_calibrator,
    print_json,
)
from gpcal._cli._terminal import printable
from gpcal._data.events import required_event
from gpcal._export.tracing import feature_columns
from gpcal._io.apply import Application
from gpcal._io.formats.open import open_table
from gpcal._io.labelled import LabelledScores, read_labelled
from gpcal._io.multilabel import read_multilabel
from gpcal._io.schema.top_label import OUTCOMES
from gpcal._io.schema.view import View
from gpcal._io.table import FileError
from gpcal._storage.calibrators import describe
from gpcal._utils.files import write_atomically

ALARM = 3  # the exit status
ROWS_PER_UPDATE, MOST_UPDATES = 500, 20
PICTURE = b"PNG"


def run_update(options: Namespace) -> None:
    check_output(options.out, options, SAVED_CALIBRATOR)
    calibrator = load_calibrator(options.model)
    if not hasattr(calibrator, "partial_fit"):
        raise ValueError(f"{options.model} cannot be updated. Fit it again, with --method gp.")
    data, rows = _read_for(calibrator, options)
    order = (
        np.arange(len(data.scores)) if data.times is None else np.argsort(data.times, kind="stable")
    )
    # Several steps let it see which rate of forgetting suits the rows.
    for part in np.array_split(order, min(-(-len(order) // ROWS_PER_UPDATE), MOST_UPDATES)):
        calibrator.partial_fit(**_take(rows, part))
    calibrator.save(out := options.out or options.model)
    if options.json:
        print_json({"n_rows": len(order), "forgetting": getattr(calibrator, "forgetting_", None)})
    else:
        print("\n".join(map(printable, calibrator.summary().split("\n"))))
    announce([f"added {len(order):,} rows, and wrote {out}"])


def run_monitor(options: Namespace) -> int:
    state = options.state or str(Path(options.model).with_suffix(".monitor.json"))
    check_output(state, options, SAVED_CALIBRATOR)
    check_output(options.plot, options, PICTURE)
    calibrator = load_calibrator(options.model)
    monitor = _open_monitor(state, calibrator, options)
    data, rows = _read_for(calibrator, options)
    rows |= {} if data.times is None else {"time": data.times}

    def key(n_rows: int) -> tuple[int, str]:
        given = data.scores, data.targets, data.times
        return n_rows, joblib.hash(
            [None if x is None else np.array(x[:n_rows], order="C") for x in given]
        )

    # The file may be one that came before, or the latest with rows added to its end.
    n_rows = len(data.scores)
    known = [key(n) for n in (n_rows, *(n for n, _ in monitor._batches[-1:] if n < n_rows))]
    n_seen = max((n for n, found in known if (n, found) in monitor._batches), default=0)
    announce([f"{n_seen:,} of these rows were counted before"] * bool(n_seen))
    if n_seen < n_rows:
        monitor.update(**_take(rows, np.arange(n_seen, n_rows)))
        monitor._batches = [*monitor._batches, key(n_rows)]
        monitor.save(state)
    if options.json:
        found = {"alarm": monitor.alarm_, "since": monitor.since_, "change": monitor.change_}
        print_json({"n_rows": monitor.n_rows_, **found, "text": monitor.summary()})
    else:
        print(printable(monitor.summary()))
    if options.plot:
        _draw(monitor, options.plot)
    return ALARM if monitor.alarm_ else 0


def run_threshold(options: Namespace) -> None:
    calibrator = load_calibrator(options.model)
    with open_table(options.file, options.encoding, options.sheet) as table:
        job = Application(calibrator, View(table), file_options(options), "")
        scores, further = job.read_all(options.weight)
    promise = {name: getattr(options, name) for name in ("precision", "recall", "level")}
    if len(classes := calibrator.classes_) == 2 and not calibrator._is_multilabel:
        event = required_event(event_column(calibrator, options.event), classes, "--event {!r}")
        promise["pos_label"] = classes.tolist()[event]
    elif options.event:
        raise ValueError("--event needs a calibrator of two classes. Leave it out.")
    choice = choose_threshold(calibrator._on_rows(), scores, **promise, **further)
    if options.json:
        print_json(
            {name: value for name, value in vars(choice).items() if not name.startswith("_")}
        )
    else:
        print(printable(choice))


def _read_for(calibrator: Calibrator, options: Namespace) -> tuple[LabelledScores, dict[str, Any]]:
    """A labelled file, read as the fit's was, and its rows as the arguments of `partial_fit`."""
    given, columns = file_options(options), feature_columns(calibrator)
    names, classes = [column.name for column in columns], calibrator.classes_.tolist()
    further = [*(given.features or ()), *(given.by or ())]
    further = names if set(further) <= set(names) else further
    if len(further) != len(names):
        raise FileError(
            f"the calibrator reads {len(names)} further columns. Name as many, or none."
        )
    as_fitted = replace(
        given,
        label=given.label or calibrator._file_label,
        scores=given.scores or (calibrator._columns and list(map(str, calibrator._columns))),
        kind=given.kind
        or calibrator._file_scale
        or ("logits" if calibrator._logits else "probabilities"),
        classes=given.classes or (None if classes == OUTCOMES else list(map(str, classes))),
        by=further,
        features=None,
    )
    data = (read_multilabel if calibrator._is_multilabel else read_labelled)(
        options.file, as_fitted
    )
    announce(data.notes)
    if data.logits != calibrator._logits or (classes == OUTCOMES) != (
        data.predicted_classes is not None
    ):
        raise FileError(
            "its scores are not of the kind that the calibrator was fitted on. Check both."
        )
    is_named = hasattr(calibrator, "feature_names_in_")
    rows = {
        "X": pd.DataFrame(data.scores, columns=calibrator._columns) if is_named else data.scores,
        "y": data.targets if data.targets.ndim == 2 else calibrator.classes_[data.indices],
    }
    by_name = {column.name: column for column in data.further}
    texts = [by_name[name] for name in names] if set(names) == set(by_name) else data.further
    features = {c.name: text.read_as(c) for c, text in zip(columns, texts, strict=True)}
    rows |= {"features": pd.DataFrame(features)} if features else {}
    return data, rows | ({} if data.weights is None else {"sample_weight": data.weights})


def _take(rows: dict[str, Any], part: Any) -> dict[str, Any]:
    return {name: column.take(part, axis=0) for name, column in rows.items()}


def _open_monitor(state: str, calibrator: Calibrator, options: Namespace) -> CalibrationMonitor:
    new = CalibrationMonitor(calibrator, 0.05 if options.alpha is None else options.alpha)
    if not os.path.exists(state):
        return new
    if not isinstance(monitor := load(state), CalibrationMonitor):
        raise ValueError(
            f"{state} is a calibrator, and no monitor's state. Choose another --state."
        )
    remedy = "To start afresh, delete it or choose another --state."
    if _identity(monitor.calibrator) != _identity(new.calibrator):
        raise ValueError(f"{state} watches another fit than {options.model} now holds. {remedy}")
    if options.alpha not in (None, monitor.alpha):
        raise ValueError(f"{state} began with --alpha {monitor.alpha:g}. {remedy}")
    return monitor


def _identity(calibrator: Any) -> Any:
    """Its settings, and its summary of the rows that it has seen, which any fit changes."""
    found = describe(calibrator._cells if calibrator._is_multilabel else calibrator)
    return [found[key] for key in ("method", "parameters", "class_shares")]


def _draw(monitor: CalibrationMonitor, path: str) -> None:
    from matplotlib.figure import Figure

    from gpcal.plots import MonitorDisplay

    figure = Figure((8, 5.5), layout="constrained")
    MonitorDisplay.from_monitor(monitor).plot(figure.subplots(2, sharex=True))
    with write_atomically(path) as file:
        figure.savefig(file, format="png", dpi=150)
    announce([f"wrote {path}"])
