"""`gpcal export`."""

from argparse import Namespace
from pathlib import Path

from gpcal import load
from gpcal._cli._console import announce, check_output
from gpcal._export.targets import SUFFIXES


def run(options: Namespace) -> None:
    check_output(options.out, options)
    calibrator = load(options.model)
    if Path(options.out).suffix.lower() in SUFFIXES:
        calibrator.export(options.out, precision=options.precision, score_column=options.column)
        announce([f"wrote {options.out}"])
    else:
        calibrator.export_onnx(options.out, precision=options.precision)
        announce([f"wrote {options.out} as ONNX, since it ends in none of {', '.join(SUFFIXES)}"])
