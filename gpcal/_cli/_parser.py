"""The commands and their options."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpcal import __version__
from gpcal._registry import DEFAULT_METHODS, METHODS, method_names

FILE_HELP = (
    "scores with one row per example: CSV, TSV, JSON or JSON Lines (also gzipped), Parquet, xlsx, "
    ".npz, .npy or a folder of part files; - for standard input"
)


def modules_to_import(arguments: Sequence[str] | None) -> list[str]:
    """Return the values of --import, which are needed before the methods' names can be checked."""
    parser = ArgumentParser(prog="gpcal", add_help=False, allow_abbrev=False)
    _add_import(parser)
    return parser.parse_known_args(arguments)[0].modules


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="gpcal",
        description="Turn a classifier's scores into trustworthy probabilities.",
        epilog="Start with: gpcal compare scores.csv --report report.html",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"gpcal {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, declare in [
        ("evaluate", "say whether a model is miscalibrated", _evaluate),
        ("compare", "find the method that recalibrates it best, by cross-validation", _compare),
        ("estimate", "estimate a rate or an accuracy from a few labelled rows", _estimate),
        ("sample", "choose the rows to label for such an estimate", _sample),
        ("fit", "fit a calibrator and save it", _fit),
        ("apply", "add calibrated probabilities to a file of any size", _apply),
        ("update", "add new labelled rows to a saved calibrator", _update),
        ("undo", "bring back the calibrator that the latest update replaced", _add_model),
        ("monitor", "raise an alarm if new labelled rows show drift", _monitor),
        (
            "threshold",
            "choose a threshold for a precision, a recall, costs or a capacity",
            _threshold,
        ),
        ("check-shift", "test whether new scores differ from the calibration rows", _check_shift),
        ("adapt", "correct a saved calibrator for changed class shares", _adapt),
        ("export", "write a saved calibrator as ONNX, Python, SQL or a table", _export),
        ("demo", "calibrate a random forest on bundled digits, and show the result", _demo),
    ]:
        title = f"{purpose[0].upper()}{purpose[1:]}."
        declare(commands.add_parser(name, help=purpose, description=title, allow_abbrev=False))
    return parser


def _evaluate(command: ArgumentParser) -> None:
    _add_labelled_file(command)
    _add_follow_up(command)
    _add_level(command)
    command.add_argument(
        "--report", metavar="PAGE.html", help="for two classes, also write a validation to submit"
    )


def _estimate(command: ArgumentParser) -> None:
    _add_labelled_file(command)
    _add_level(command)
    add = command.add_argument
    add(
        "--of",
        choices=("rate", "accuracy", "precision", "recall"),
        help="what to estimate (default: the rate of two classes, and else the accuracy)",
    )
    add("--threshold", type=float, help="the probability from which a row counts as predicted")
    add(
        "--chosen-by",
        choices=("score", "label"),
        help="how the labelled rows were chosen, if not at random or by gpcal sample",
    )
    add("--margin", type=float, help="also say how many labels this margin takes, such as 0.02")
    add("--difference", nargs=2, metavar="LEVEL", help="also compare these two levels of --by")


def _sample(command: ArgumentParser) -> None:
    _add_labelled_file(command)
    command.add_argument(
        "-n", "--n-rows", type=int, required=True, metavar="N", help="rows to draw"
    )
    command.add_argument(
        "-o", "--out", default="-", help="a table (default: CSV on standard output)"
    )


def _compare(command: ArgumentParser) -> None:
    _add_labelled_file(command)
    _add_follow_up(command)
    add = command.add_argument
    add("--report", metavar="PAGE.html", help="also write a page with the table and plots")
    add(
        "--methods",
        nargs="+",
        choices=method_names(),
        metavar="NAME",
        help=f"from {', '.join(METHODS)}, or an imported class (default: "
        f"{', '.join(DEFAULT_METHODS)})",
    )
    add("--n-splits", type=int, default=10, metavar="N", help="(default: %(default)s)")
    add(
        "--calibration-size",
        nargs="+",
        type=_size,
        metavar="SIZE",
        help="rows, or a share (default: half); several give a learning curve",
    )
    add("--test-size", type=_size, metavar="SIZE", help="rows, or a share (default: the rest)")
    add("--split", metavar="COLUMN", help="one fixed split: 1 marks calibration rows, 0 test rows")
    when = command.add_mutually_exclusive_group()
    when.add_argument("--time", metavar="COLUMN", help="fit on the past and test on the future")
    when.add_argument(
        "--shuffle", action="store_true", help="split at random, although it has dates"
    )
    add(
        "--n-jobs", type=int, metavar="N", help="processes; -1 for all cores (default: by the size)"
    )
    add("--cache", metavar="FOLDER", help="keep finished fits here, so that a run can resume")
    _add_import(command)


def _fit(command: ArgumentParser) -> None:
    _add_labelled_file(command)
    _add_follow_up(command)
    _add_import(command)
    command.add_argument("-o", "--out", required=True, metavar="MODEL.json")
    command.add_argument(
        "--method",
        choices=method_names(),
        default="gp",
        metavar="NAME",
        help=f"one of {', '.join(METHODS)}, or an imported class (default: %(default)s)",
    )
    command.add_argument(
        "--increasing",
        action=BooleanOptionalAction,
        help="for two classes, whether a higher score never gets a lower risk (default: unless "
        "the rows clearly say otherwise)",
    )
    _add_class_prior(command)


def _apply(command: ArgumentParser) -> None:
    _add_model(command)
    _add_file(command)
    _add_further_columns(command)
    command.add_argument(
        "-o",
        "--out",
        default="-",
        help="a .csv, .tsv, .jsonl (also .gz), .parquet, .xlsx or .npy file "
        "(default: CSV on standard output)",
    )
    command.add_argument(
        "--explain", action="store_true", help="also add why each probability moved"
    )


def _update(command: ArgumentParser) -> None:
    _add_new_rows(command)
    command.add_argument("-o", "--out", metavar="NEW.json", help="(default: replace MODEL.json)")
    command.add_argument(
        "--force", action="store_true", help="update although a column seems broken"
    )


def _monitor(command: ArgumentParser) -> None:
    _add_new_rows(command)
    add = command.add_argument
    add("--state", metavar="STATE.json", help="what it has seen (default: MODEL.monitor.json)")
    add("--alpha", type=float, help="the chance of ever raising a false alarm (default: 0.05)")
    add("--plot", metavar="PICTURE.png", help="also draw the rates and the evidence over time")
    add("--report", metavar="PAGE.html", help="also write a page with the whole history")
    command.epilog = (
        "The exit status is 3 after an alarm, and otherwise 4 if a column seems broken."
    )


def _threshold(command: ArgumentParser) -> None:
    _add_model(command)
    _add_file(command)
    _add_further_columns(command)
    promise = command.add_mutually_exclusive_group()
    promise.add_argument("--precision", type=float, help="the share of accepted rows to be right")
    promise.add_argument("--recall", type=float, help="the share of all events to be accepted")
    add = command.add_argument
    add(
        "--costs",
        nargs=2,
        metavar=("FALSE_ALARM", "MISS"),
        help="instead, what each mistake costs: a number, or a column",
    )
    add("--capacity", type=int, metavar="N", help="the most cases that can be accepted")
    add("--level", type=float, default=0.9, help="the promise's probability (default: %(default)s)")
    add("--weight", metavar="COLUMN", help="a weight for each row")
    _add_event(command)
    _add_json(command)


def _check_shift(command: ArgumentParser) -> None:
    _add_model(command)
    _add_file(command)
    _add_further_columns(command)
    _add_json(command)


def _adapt(command: ArgumentParser) -> None:
    _add_model(command)
    _add_file(command, nargs="?")
    _add_further_columns(command)
    _add_class_prior(command)
    command.add_argument("-o", "--out", required=True, metavar="ADAPTED.json")
    command.add_argument("--force", action="store_true", help="adapt whatever the tests say")
    _add_json(command)


def _export(command: ArgumentParser) -> None:
    _add_model(command)
    command.add_argument(
        "-o", "--out", required=True, help="an .onnx or .py file; for two classes also .sql or .csv"
    )
    command.add_argument("--column", help="the score that SQL reads (default: as named in fit)")
    command.add_argument(
        "--precision",
        choices=("float32", "float64"),
        default="float32",
        help="of ONNX's input and output (default: %(default)s)",
    )


def _demo(command: ArgumentParser) -> None:
    command.add_argument(
        "-o",
        "--out",
        type=Path,
        default=Path("gpcal-demo"),
        metavar="FOLDER",
        help="where to write (default: %(default)s)",
    )
    _add_json(command)


def _add_model(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL.json", help="a calibrator that fit saved")
    _add_import(command)


def _add_new_rows(command: ArgumentParser) -> None:
    _add_model(command)
    _add_labelled_file(command)
    _add_follow_up(command)
    when = command.add_mutually_exclusive_group()
    when.add_argument(
        "--time", metavar="COLUMN", help="when each row was (default: a column named date or time)"
    )
    when.add_argument("--shuffle", action="store_true", help="ignore any column of dates")
    command.add_argument(
        "--wait",
        type=_wait,
        metavar="DAYS",
        help="how long a label may take, in days or in the unit of --time",
    )


def _add_class_prior(command: ArgumentParser) -> None:
    command.add_argument(
        "--class-prior",
        nargs="+",
        metavar="SHARE",
        help="the class shares where it will be used: in the classes' order, as CLASS=SHARE, or of "
        "the event alone",
    )


def _add_further_columns(command: ArgumentParser) -> None:
    _add_by(command, "the columns of subgroups (default: those named in fit)")
    _add_features(command, "the columns of features, in the order of fit (default: by their names)")


def _add_by(command: ArgumentParser, purpose: str) -> None:
    command.add_argument("--by", nargs="+", action="extend", metavar="COLUMN", help=purpose)


def _add_features(command: ArgumentParser, purpose: str) -> None:
    command.add_argument("--features", nargs="+", action="extend", metavar="COLUMN", help=purpose)


def _add_file(command: ArgumentParser, **options: Any) -> Any:
    command.add_argument("file", metavar="FILE", help=FILE_HELP, **options)
    group = command.add_argument_group("reading the file", "Each of these is detected if left out.")
    group.add_argument(
        "--scores",
        nargs="+",
        metavar="COLUMN",
        help="the columns of scores: names, a wildcard such as 'p_*', or a range first:last",
    )
    kinds = group.add_mutually_exclusive_group()
    for kind in ("logits", "probabilities", "percentages", "counts"):
        kinds.add_argument(
            f"--{kind}", dest="kind", action="store_const", const=kind, help=f"they are {kind}"
        )
    group.add_argument("--encoding", help="of a text file, such as cp1250")
    group.add_argument("--sheet", help="of a workbook")
    return group


def _add_labelled_file(command: ArgumentParser) -> None:
    group = _add_file(command)
    group.add_argument(
        "--label",
        metavar="COLUMN",
        help="the true classes; for one-hot columns or votes, a wildcard",
    )
    group.add_argument(
        "--labels",
        metavar="FILE",
        help="a file of true classes, joined by a shared column or by position",
    )
    group.add_argument(
        "--key", metavar="COLUMN", help="each row's id, which also joins --labels to FILE"
    )
    group.add_argument("--predicted", metavar="COLUMN", help="the labels that a confidence is for")
    command.add_argument(
        "--multilabel",
        action="store_true",
        help="a row may have any number of labels, each with its own score",
    )
    command.add_argument("--weight", metavar="COLUMN", help="a weight for each row")
    command.add_argument(
        "--group",
        metavar="COLUMN",
        help="rows with the same value, such as a patient, belong together",
    )
    _add_by(command, "categorical columns, such as a site, whose levels are treated apart")
    _add_features(command, "numbers, dates or categories on which the probabilities may depend")
    group.add_argument(
        "--classes",
        nargs="+",
        metavar="CLASS",
        help="the class of each column of scores; for one column, the negative and the positive",
    )
    _add_event(command)
    command.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask cluster, whose workers can read FILE"
    )
    command.add_argument(
        "--seed", type=int, default=0, help="of everything random (default: %(default)s)"
    )
    _add_json(command)


def _add_follow_up(command: ArgumentParser) -> None:
    command.add_argument(
        "--follow-up",
        metavar="COLUMN",
        help="how long each row was followed; the label is then 0 if it was censored, 1 for the "
        "event, and 2 for a competing one",
    )
    command.add_argument(
        "--horizon", type=float, metavar="TIME", help="by when the scores say that the event comes"
    )


def _add_level(command: ArgumentParser) -> None:
    command.add_argument(
        "--level", type=float, default=0.9, help="of the intervals (default: %(default)s)"
    )


def _add_event(command: ArgumentParser) -> None:
    command.add_argument(
        "--event", metavar="CLASS", help="of two classes, the one that rates and recalls are about"
    )


def _add_import(command: ArgumentParser) -> None:
    command.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="first import this Python module, which defines a calibrator of your own",
    )


def _add_json(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print the figures as JSON")


def _size(text: str) -> float:
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is no number of rows and no share such as 0.5") from None


def _wait(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise ArgumentTypeError(f"{text!r} is no number of days, such as 90")
    return float(text)
