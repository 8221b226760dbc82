"""`gpcal apply`."""

from argparse import Namespace

from gpcal import load
from gpcal._cli._console import announce, check_output, file_options
from gpcal._io.apply import Application
from gpcal._io.formats.open import open_table
from gpcal._io.formats.writers import output_suffix, write_table
from gpcal._io.schema.view import View
from gpcal._io.table import listing


def run(options: Namespace) -> None:
    check_output(options.out, options)
    calibrator = load(options.model)
    with open_table(options.file, options.encoding, options.sheet) as table:
        job = Application(
            calibrator, View(table), file_options(options), output_suffix(options.out)
        )
        n_escaped = write_table(options.out, job.names(), job.batches(), table.encoding)
    read = listing(job.view.names[column] for column in job.columns)
    counts = {
        "rows have a level that the fit never saw, and got no correction for it": job.n_new_levels,
        "cells got a leading apostrophe, so that no spreadsheet runs them": n_escaped,
    }
    remarks = [f"{count:,} {text}" for text, count in counts.items() if count]
    announce([f"calibrated {job.n_rows:,} rows of {job.kind} in {read}", *table.notes, *remarks])
