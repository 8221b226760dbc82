"""`gpcal export`."""

from argparse import Namespace

from gpcal import load
from gpcal._cli._console import EXPORTED_TABLE, announce, check_output


def run(options: Namespace) -> None:
    check_output(options.out, options, EXPORTED_TABLE * options.out.lower().endswith(".csv"))
    calibrator = load(options.model)
    calibrator.export(options.out, precision=options.precision, score_column=options.column)
    scale = calibrator._file_scale
    reads = f", which reads {scale} as the fit did" if scale else ""
    announce([f"wrote {options.out}{reads}"])
