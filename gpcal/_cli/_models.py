"""The commands that make and use a saved calibrator: `gpcal fit`, `apply` and `export`."""

from argparse import Namespace
from dataclasses import replace

import pandas as pd
from sklearn.utils.validation import has_fit_parameter

import gpcal
from gpcal._cli._console import (
    EXPORTED_TABLE,
    SAVED_CALIBRATOR,
    announce,
    check_output,
    describe,
    file_options,
    load_calibrator,
    open_labelled,
    print_json,
)
from gpcal._cli._new_rows import locked
from gpcal._cli._shares import with_stated_shares
from gpcal._cli._terminal import printable
from gpcal._data.dense import with_census
from gpcal._fits.fit import BayesianFit
from gpcal._io.apply import Application
from gpcal._io.formats.open import open_table
from gpcal._io.formats.writers import output_suffix, write_table
from gpcal._io.labelled import LabelledScores
from gpcal._io.large.file import LargeFile
from gpcal._io.large.summaries import summarise
from gpcal._io.ledger import save_version
from gpcal._io.schema.view import View
from gpcal._io.seen_rows import Entry, Fingerprints
from gpcal._io.table import listing
from gpcal._registry import make_calibrator
from gpcal._selection.adapter import configure, takes_features
from gpcal._storage.estimators import unshipped_state
from gpcal._summaries.bins import FITTED_BINS
from gpcal._utils.types import Arguments


def run_fit(options: Namespace) -> None:
    check_output(options.out, options, SAVED_CALIBRATOR)
    data, entry = _read_for_a_fit(options)
    _require(options.method == "gp" or not data.is_multilabel, "--multilabel", options.method)
    if data.is_multilabel and options.increasing is False:
        raise ValueError("With --multilabel, the map always rises. Leave out --no-increasing.")
    calibrator = (
        gpcal.MultilabelCalibration() if data.is_multilabel else make_calibrator(options.method)
    )
    configure(calibrator, random_state=options.seed)
    calibrator.set_params(logits=data.logits, classes=data.classes)
    named = data.columns is not None and len(set(data.columns)) == len(data.columns)
    scores = pd.DataFrame(data.scores, columns=data.columns, copy=False) if named else data.scores
    if options.increasing is not None and not data.is_multilabel:
        _require("increasing" in calibrator.get_params(), "--increasing", options.method)
        calibrator.set_params(increasing=options.increasing)
    for flag, columns in {"--by": data.subgroups, "--features": data.features}.items():
        _require(columns is None or takes_features(calibrator), flag, options.method)
    given: Arguments = {"sample_weight": data.weights, "groups": data.groups}
    given |= {"subgroups": data.subgroups, "features": data.features}
    _require(
        data.groups is None or has_fit_parameter(calibrator, "groups"), "--group", options.method
    )
    arguments = {name: value for name, value in given.items() if value is not None}
    scores = with_census(scores, data.named_targets, data.weights, data.census)
    calibrator.fit(scores, data.named_targets, **arguments)
    scale = data.kind if data.kind in ("percentages", "counts") else None
    named_columns = {"file_label": options.label, "file_group": options.group}
    named_columns |= {"file_follow_up": options.follow_up, "file_horizon": options.horizon}
    form = replace(calibrator.fit_.form, file_scale=scale, **named_columns)
    if data.is_risk:
        # Classes that are listed would make the second the event.
        form = replace(form, file_event=data.event, are_classes_listed=data.event is not None)
        calibrator.set_params(classes=calibrator.classes if form.are_classes_listed else None)
    calibrator.fit_ = replace(calibrator.fit_, form=form)
    if options.class_prior:
        calibrator = with_stated_shares(calibrator, options.class_prior)
    with locked(options.out) as (ledger, _):
        fit = calibrator.fit_
        private = unshipped_state(fit) if isinstance(fit, BayesianFit) else None
        save_version(calibrator, entry, ledger, None, private)
    if options.json:
        temperature = getattr(calibrator, "temperature_", None)
        print_json(describe(data) | {"method": options.method, "temperature": temperature})
    elif hasattr(calibrator, "summary"):
        print("\n".join(map(printable, calibrator.summary().split("\n"))))
    elif hasattr(calibrator, "temperature_"):
        print(f"Temperature {calibrator.temperature_:.3g}")
    elif isinstance(calibrator, gpcal.PlattScaling) and calibrator.fit_.is_binary:
        print(f"Intercept {calibrator.intercept_:.4f}, slope {calibrator.slope_:.4f}")
    announce([f"wrote {options.out}"])


def _read_for_a_fit(options: Namespace) -> tuple[LabelledScores, Entry]:
    with open_labelled(options) as file:
        if isinstance(file, LargeFile):
            data, entry = summarise(file, options.seed, FITTED_BINS, options.key)
        else:
            data, rows = file, Fingerprints.of(file, options.key, None)
            entry = rows.entry(data, ~data.is_pending, data.is_pending)
    announce(data.notes)
    return data, entry


def _require(is_possible: bool, flag: str, method: str) -> None:
    if not is_possible:
        raise ValueError(f"The method {method} does not take {flag}. Use --method gp.")


def run_apply(options: Namespace) -> None:
    check_output(options.out, options)
    calibrator = load_calibrator(options.model)
    with open_table(options.file, options.encoding, options.sheet) as table:
        output = output_suffix(options.out), options.explain
        job = Application(calibrator.fit_, View(table), file_options(options), *output)
        n_escaped = write_table(options.out, job.names(), job.batches(), table.encoding)
    read = listing(job.view.names[column] for column in job.columns)
    counts = {
        "rows have a level that is new or rare, and got no correction for it": job.n_new_levels,
        "cells got a leading apostrophe, so that no spreadsheet runs them": n_escaped,
    }
    remarks = [f"{count:,} {text}" for text, count in counts.items() if count]
    announce([f"calibrated {job.n_rows:,} rows of {job.kind} in {read}", *table.notes, *remarks])
    announce(f"WARNING: the column {fault.text}" for fault in job.check.faults())


def run_export(options: Namespace) -> None:
    check_output(options.out, options, EXPORTED_TABLE * options.out.lower().endswith(".csv"))
    calibrator = load_calibrator(options.model)
    calibrator.export(options.out, precision=options.precision, score_column=options.column)
    scale = calibrator.fit_.form.file_scale
    reads = f", which reads {scale} as the fit did" if scale else ""
    announce([f"wrote {options.out}{reads}"])
