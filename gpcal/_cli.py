"""The `gpcal` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from gpcal import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="gpcal", description="Turn a classifier's scores into trustworthy probabilities."
    )
    parser.add_argument("--version", action="version", version=f"gpcal {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    purpose = "calibrate a random forest on bundled digits, and show the result"
    demo = commands.add_parser("demo", help=purpose, description=purpose)
    demo.add_argument(
        "-o",
        "--out",
        type=Path,
        default=Path("gpcal-demo"),
        metavar="FOLDER",
        help="where to write (default: %(default)s)",
    )
    options = parser.parse_args(arguments)

    from gpcal._demo import run_demo  # loads matplotlib

    try:
        run_demo(options.out)
    except OSError as error:
        print(f"gpcal: {error}. Choose another folder with --out.", file=sys.stderr)
        return 1
    return 0
