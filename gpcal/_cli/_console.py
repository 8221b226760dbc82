"""What the commands share. Results go to standard output, and remarks to standard error."""

import json
import math
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from gpcal import Calibrator, load
from gpcal._cli._terminal import printable
from gpcal._data.events import find_event
from gpcal._io.labelled import LabelledScores
from gpcal._io.large.file import LargeFile, open_scores
from gpcal._io.large.summaries import summarise
from gpcal._io.names import FileOptions
from gpcal._io.schema.classes import event_named
from gpcal._utils.types import Json

SAVED_CALIBRATOR, REPORT, EXPORTED_TABLE = b'"format_version"', b"<html", b"score,probability\r\n"


def file_options(options: Namespace) -> FileOptions:
    given = {f.name: getattr(options, f.name) for f in fields(FileOptions) if f.name in options}
    return FileOptions(**given, id_column=given.get("key"))


def load_calibrator(path: str) -> Any:
    if not isinstance(loaded := load(path), Calibrator):
        raise ValueError(f"{path} is the state of a monitor. Pass the file that `gpcal fit` wrote.")
    return loaded


def event_column(calibrator: Calibrator, text: str | None) -> int | None:
    """Return the event's place among the two classes of a model, given any value of --event."""
    if text is not None:
        return event_named(calibrator.classes_, text)
    form = calibrator.fit_.form
    if form.file_event is None and form.n_columns == 2:
        return find_event(form.classes)  # The order of two columns does not tell it.
    return form.event


def open_labelled(options: Namespace) -> AbstractContextManager[LabelledScores | LargeFile]:
    if options.multilabel and (options.follow_up or options.horizon):
        raise ValueError("--follow-up is about one event. Leave out --multilabel.")
    return open_scores(options.file, file_options(options), options.multilabel, options.scheduler)


def read_scores(options: Namespace) -> LabelledScores:
    """Return the file's rows or, if they are too many, a summary of them."""
    with open_labelled(options) as file:
        data = summarise(file, options.seed)[0] if isinstance(file, LargeFile) else file
    announce(data.notes)
    return data


def announce(notes: Iterable[str]) -> None:
    sys.stdout.flush()
    for note in notes:
        print(printable(f"{note[0].upper()}{note[1:]}."), file=sys.stderr)


def describe(data: LabelledScores) -> Json:
    classes = data.classes if data.predicted_classes is None else data.predicted_classes
    return {
        "n_rows": data.n_rows,
        "kind": "logits" if data.logits else "probabilities",
        "classes": classes.tolist(),
    }


def check_output(output: str | None, options: Namespace, mark: bytes = b"") -> None:
    """Refuse, before any work is done, an output that is an input or cannot be created.

    An existing file is replaced only if it has the `mark` of what the command writes.
    """
    if output is None or output == "-":
        return
    for source in filter(None, (getattr(options, n, None) for n in ("file", "labels", "model"))):
        if os.path.isdir(source) and Path(output).resolve().is_relative_to(Path(source).resolve()):
            raise ValueError(f"{output} would become a part of {source}. Write it elsewhere.")
        with suppress(OSError):
            read = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
            if os.path.samestat(read, os.stat(output)):
                raise ValueError(f"{output} is an input, and is never overwritten. Choose another.")
    if os.path.isdir(output) or not os.path.isdir(os.path.dirname(output) or "."):
        raise ValueError(f"{output} is a folder, or in one that does not exist. Choose another.")
    if mark and os.path.isfile(output):
        with open(output, "rb") as file:
            start = file.read(2**20).replace(b"\0", b"")  # as UTF-16 has between letters
        if start.strip() and mark not in start:
            cause = f"{output} holds something else, which would be lost."
            raise ValueError(f"{cause} Choose another name, or delete it first.")


def print_json(content: Json) -> None:
    print(json.dumps(_without_nan(content), indent=2, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print the first column on the left, and the others on the right."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())


def _without_nan(value: object) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
