"""`gpcal threshold`."""

from argparse import Namespace

import numpy as np

from gpcal import choose_threshold
from gpcal._cli._console import (
    event_column,
    file_options,
    load_calibrator,
    print_json,
)
from gpcal._cli._terminal import printable
from gpcal._data.events import required_event
from gpcal._io.apply import Application
from gpcal._io.formats.open import open_table
from gpcal._io.schema.view import View
from gpcal.metrics._resampling import Interval


def run(options: Namespace) -> None:
    is_promise = options.precision is not None or options.recall is not None
    if is_promise == (options.costs is not None or options.capacity is not None):
        raise ValueError("Ask for one thing: --precision or --recall, or --costs or --capacity.")
    calibrator = load_calibrator(options.model)
    with open_table(options.file, options.encoding, options.sheet) as table:
        job = Application(calibrator.fit_, View(table), file_options(options), "")
        scores, further = job.read_all(options.weight, options.costs)
    promise = {
        name: getattr(options, name) for name in ("precision", "recall", "capacity", "level")
    }
    if calibrator.fit_.is_binary:
        classes = calibrator.classes_
        event = required_event(event_column(calibrator, options.event), classes, "--event {!r}")
        promise["pos_label"] = classes.tolist()[event]
    elif options.event:
        raise ValueError("--event needs a calibrator of two classes. Leave it out.")
    calibrator.class_axis = -1  # A file holds rows, whatever the fit was given.
    choice = choose_threshold(calibrator, scores, **promise, **further)
    if options.json:
        figures = {name: value for name, value in vars(choice).items() if not name.startswith("_")}
        figures["threshold"] = np.asarray(choice.threshold).tolist()
        if choice.outlook is not None:
            figures["outlook"] = {
                name: Interval(*x)._asdict() for name, x in choice.outlook.items()
            }
        print_json(figures)
    else:
        print(printable(choice))
