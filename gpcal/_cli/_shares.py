"""The commands on class shares: `gpcal adapt` and `gpcal check-shift`."""

from argparse import Namespace
from collections.abc import Sequence

from gpcal._cli._console import (
    SAVED_CALIBRATOR,
    announce,
    check_output,
    event_column,
    file_options,
    load_calibrator,
    print_json,
    print_table,
)
from gpcal._cli._new_rows import locked
from gpcal._cli._terminal import printable
from gpcal._cli._verdict import percent
from gpcal._data.arguments import preview
from gpcal._data.events import required_event
from gpcal._data.positions import find_class_axis
from gpcal._io.apply import Application
from gpcal._io.formats.open import open_table
from gpcal._io.ledger import save_version
from gpcal._io.schema.view import View
from gpcal._io.seen_rows import Entry
from gpcal._shift.prior import MORE_THAN_SHARES, NO_SHIFT
from gpcal._utils.messages import muted
from gpcal._utils.types import Arguments, Floats
from gpcal.base import Calibrator


def run_adapt(options: Namespace) -> None:
    check_output(options.out, options, SAVED_CALIBRATOR)
    if (options.file is None) == (options.class_prior is None):
        raise ValueError("Give either a file of new scores or --class-prior.")
    with locked(options.out, options.model) as (target, source):
        adapted = _adapted(calibrator := load_calibrator(options.model), options)
        save_version(adapted, Entry(), target, source, source.private_state())
    if options.json:
        print_json(
            {"classes": adapted.classes_.tolist(), "class_prior": adapted.class_prior_.tolist()}
        )
    else:
        print_table(share_cells(calibrator, adapted.class_prior_, "Now"))
    announce([f"wrote {options.out}"])


def _adapted(calibrator: Calibrator, options: Namespace) -> Calibrator:
    if options.file is None:
        return with_stated_shares(calibrator, options.class_prior)
    scores, further, _ = read_unlabelled(calibrator, options)
    try:
        return calibrator.adapt(scores, force=options.force, **further)
    except ValueError as error:
        cause = str(error).replace("force=True", "--force")
        raise ValueError(cause.replace("with_class_prior", "--class-prior")) from None


def run_check_shift(options: Namespace) -> None:
    calibrator = load_calibrator(options.model)
    scores, further, faults = read_unlabelled(calibrator, options)
    with muted(True):  # The command reports broken columns itself.
        check = calibrator.check_shift(scores, **further)
    if options.json:
        shares = {
            "classes": calibrator.classes_.tolist(),
            "class_prior": check.class_prior.tolist(),
        }
        print_json(check._asdict() | shares | {"broken": faults})
        return
    print_table(share_cells(calibrator, check.class_prior, "Estimated"))
    if faults:
        finding = printable(" ".join([*faults, "Check where it comes from."]))
    elif check.label_shift_p_value < MORE_THAN_SHARES:
        finding = "More than the class shares has changed. Fit again with new labels."
    elif check.p_value < NO_SHIFT:
        finding = "The class shares have changed. `gpcal adapt` corrects for that."
    else:
        finding = "No sign of a change."
    print(
        f"\n{finding}\nThe test for any change gives p = {check.p_value:.2g}, and the test for "
        f"more than the shares p = {check.label_shift_p_value:.2g}."
    )


def read_unlabelled(
    calibrator: Calibrator, options: Namespace
) -> tuple[Floats, Arguments, list[str]]:
    """Return the scores, any features as a keyword argument, and a sentence on each broken one."""
    with open_table(options.file, options.encoding, options.sheet) as table:
        job = Application(calibrator.fit_, View(table), file_options(options), "")
        scores, further = job.read_all(weight=None)
    announce([f"read {len(scores):,} rows of {job.kind}", *table.notes])
    return (
        scores.T if find_class_axis(2, calibrator.class_axis) == 0 else scores,
        further,
        [f"The column {fault.text}." for fault in job.check.faults()],
    )


def with_stated_shares(calibrator: Calibrator, texts: Sequence[str]) -> Calibrator:
    """Apply `--class-prior`: shares or percentages, in the classes' order or as CLASS=SHARE."""
    classes = {str(label): label for label in calibrator.classes_.tolist()}
    names, _, numbers = zip(*(text.rpartition("=") for text in texts), strict=True)
    if len(texts) == 1 and len(classes) == 2 and not names[0]:
        event = required_event(
            event_column(calibrator, None), calibrator.classes_, "--class-prior {}=SHARE"
        )
        names = (list(classes)[event],)
    try:
        shares = [float(text.removesuffix("%")) / 100 ** text.endswith("%") for text in numbers]
        if not any(names):
            return calibrator.with_class_prior(shares)
        named = {classes[name]: share for name, share in zip(names, shares, strict=True)}
        return calibrator.with_class_prior(named)
    except KeyError as error:
        raise ValueError(
            f"--class-prior names {error}. Name each of {preview(calibrator.classes_)}."
        ) from None
    except ValueError as error:
        raise ValueError(f"--class-prior takes shares such as 0.01 or 1%: {error}") from None


def share_cells(calibrator: Calibrator, new: Floats, title: str) -> list[list[str]]:
    rows = zip(calibrator.classes_, calibrator.class_prior_, new, strict=True)
    return [["Class", "Assumed", title], *([str(k), percent(a), percent(b)] for k, a, b in rows)]
