"""`gpcal monitor`."""

import os
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpcal import CalibrationMonitor, Calibrator, load
from gpcal._cli._console import (
    REPORT,
    SAVED_CALIBRATOR,
    announce,
    check_output,
    load_calibrator,
    print_json,
)
from gpcal._cli._new_rows import NewRows, locked
from gpcal._cli._sampled_rows import open_new_rows
from gpcal._cli._terminal import printable
from gpcal._decisions.watched import Subjects, check_batch
from gpcal._fits.fit import Fit
from gpcal._io.ledger import save_version
from gpcal._utils.files import write_atomically
from gpcal._utils.messages import muted
from gpcal._utils.types import Flags

ALARM, BROKEN_COLUMN = 3, 4  # the exit statuses
PICTURE = b"PNG"
COMPARED_ROWS = 2000


def run(options: Namespace) -> int:
    state = options.state or str(Path(options.model).with_suffix(".monitor.json"))
    outputs = (state, SAVED_CALIBRATOR), (options.plot, PICTURE), (options.report, REPORT)
    for output, mark in outputs:
        check_output(output, options, mark)
    with locked(state, options.model, may_write=False) as (ledger, of_model):
        calibrator = load_calibrator(options.model)
        monitor, watched = _open_monitor(state, calibrator, options), ledger.entries()
        # Rows that the model has learned cannot test it.
        entries = watched + of_model.entries()
        with open_new_rows(calibrator.fit_, options, entries) as rows:
            is_old = _counted_by_an_earlier_release(monitor, rows) & ~rows.is_seen
            rows = replace(rows, is_seen=rows.is_seen | is_old)
            if rows.is_pending.any() and not options.shuffle:
                rows.ask_about_dates("only periods with all their labels should count")
            rows = rows.with_late_labels(calibrator.fit_, options.wait, entries)
        if is_other := not _predict_alike(
            monitor.calibrator.fit_, calibrator.fit_.for_predictions(), rows
        ):
            monitor.restart(calibrator)
            announce(["the model has changed, so the bets start anew, and the history goes on"])
        _add(monitor, rows)
        if is_other or rows.is_new.any() or is_old.any() or not os.path.exists(state):
            save_version(monitor, rows.entry(is_old), ledger, ledger)
    faults = [f"The column {fault.text}." for fault in rows.faults(calibrator.fit_)]
    announce(rows.notes())
    if options.json:
        alarm = {"alarm": monitor.alarm_, "since": monitor.since_, "change": monitor.change_}
        others = {"text": monitor.summary(), "restarts": monitor.restarts_, "broken": faults}
        print_json({"n_rows": monitor.n_rows_, **alarm, **others, **rows.counts()})
    else:
        print(*map(printable, [monitor.summary(), *faults]), sep="\n")
    if options.plot or options.report:
        _draw(monitor, rows, faults, options)
    return ALARM if monitor.alarm_ else BROKEN_COLUMN if faults else 0


def _open_monitor(state: str, calibrator: Calibrator, options: Namespace) -> CalibrationMonitor:
    if not os.path.isfile(state):
        return CalibrationMonitor(calibrator, 0.05 if options.alpha is None else options.alpha)
    if not isinstance(monitor := load(state), CalibrationMonitor):
        raise ValueError(
            f"{state} is a calibrator, and no monitor's state. Choose another --state."
        )
    if options.alpha not in (None, monitor.alpha):
        raise ValueError(
            f"{state} began with --alpha {monitor.alpha:g}. To start afresh, delete it or choose "
            "another --state."
        )
    return monitor


def _predict_alike(watched: Fit, fit: Fit, rows: NewRows) -> bool:
    """Any other fit, or other class shares, change what the rows are given."""
    some = np.arange(len(rows.is_seen))[:: 1 + len(rows.is_seen) // COMPARED_ROWS]
    now = rows.predictions(fit, some)
    try:
        before = rows.predictions(watched, some)
    except ValueError:  # It reads other columns.
        return False
    is_alike = before.shape == now.shape and np.allclose(before, now, rtol=1e-9, atol=0)
    return is_alike and watched.form.classes.tolist() == fit.form.classes.tolist()


def _add(monitor: CalibrationMonitor, rows: NewRows) -> None:
    data = rows.data
    if len(new := np.flatnonzero(rows.is_new & (rows.weights is None or rows.weights > 0))):
        times = None if data.times is None else data.times[new]
        given, subjects = rows.take(new), Subjects.of(monitor.calibrator.fit_)
        if data.counts is not None:  # The bets allow for the sample, and so need no weights for it.
            given["sample_weight"] /= data.counts[new]
        with muted(True):  # The command reports broken columns itself.
            batch = check_batch(
                monitor.calibrator, subjects, **given, time=times, chances=rows.label_chances
            )
        monitor.state_ = monitor.state_.with_batch(batch, subjects, monitor.alpha)


def _counted_by_an_earlier_release(monitor: CalibrationMonitor, rows: NewRows) -> Flags:
    """Find a file that release 0.3.0 counted, which this one equals or begins with.

    That release kept the files' sizes, and a hash that depends on its libraries. So a file is
    known by its rows' forecasts, which add up to those of the periods in the history.
    """
    is_old, watched = np.zeros(len(rows.is_seen), bool), monitor.calibrator
    periods = np.sort([period.predicted for period in monitor.state_.history.periods])
    for size in sorted({n for n in monitor.state_.unlisted_files if n <= len(is_old)}):
        order, times = np.arange(size), rows.data.times
        if rows.data.is_pending[:size].any():
            break
        try:
            with muted(True):
                batch = check_batch(watched, Subjects.of(watched.fit_), **rows.take(order))
        except ValueError:
            break
        p, _, weights = batch.of_all_rows[:, : None if rows.data.is_multilabel else 1]
        for turn in [order] if times is None else [order, np.argsort(times[:size], kind="stable")]:
            sums = np.cumsum(np.append(0, (p * weights).sum(axis=0)[turn]))
            width = min(monitor.state_.history.length, size)
            windows = sums[width:] - sums[:-width]
            nearest = periods.take(np.searchsorted(periods, windows * (1 - 1e-9)), mode="clip")
            matches = np.isclose(nearest, windows, rtol=1e-8, atol=0)
            starts = range(min(width, len(matches)))
            is_old[:size] |= any(matches[start::width].all() for start in starts)
    return is_old


def _draw(
    monitor: CalibrationMonitor, rows: NewRows, faults: list[str], options: Namespace
) -> None:
    from gpcal._cli._monitor_report import draw_history, write_report  # loads matplotlib

    if options.plot and not monitor.n_rows_:
        announce([f"there are no rows yet to draw in {options.plot}"])
    elif options.plot:
        with write_atomically(options.plot) as file:
            draw_history(monitor).savefig(file, format="png", dpi=150)
        announce([f"wrote {options.plot}"])
    if options.report:
        write_report(options.report, os.path.basename(options.model), monitor, rows, faults)
        announce([f"wrote {options.report}"])
