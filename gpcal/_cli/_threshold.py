"""`gpcal threshold`."""

from argparse import Namespace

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


def run(options: Namespace) -> None:
    calibrator = load_calibrator(options.model)
    with open_table(options.file, options.encoding, options.sheet) as table:
        job = Application(calibrator.fit_, View(table), file_options(options), "")
        scores, further = job.read_all(options.weight)
    promise = {name: getattr(options, name) for name in ("precision", "recall", "level")}
    if calibrator.fit_.is_binary:
        classes = calibrator.classes_
        event = required_event(event_column(calibrator, options.event), classes, "--event {!r}")
        promise["pos_label"] = classes.tolist()[event]
    elif options.event:
        raise ValueError("--event needs a calibrator of two classes. Leave it out.")
    calibrator.class_axis = -1  # A file holds rows, whatever the fit was given.
    choice = choose_threshold(calibrator, scores, **promise, **further)
    if options.json:
        print_json(
            {name: value for name, value in vars(choice).items() if not name.startswith("_")}
        )
    else:
        print(printable(choice))
