"""`gpcal export`."""

from argparse import Namespace

from gpcal import load
from gpcal._cli._console import announce, check_output


def run(options: Namespace) -> None:
    check_output(options.out, options)
    load(options.model).export_onnx(options.out, precision=options.precision)
    announce([f"wrote {options.out}"])
