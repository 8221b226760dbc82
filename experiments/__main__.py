"""`python -m experiments NAME`."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from experiments._catalogue import EXPERIMENTS, OPTIONS


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    name, quick = options.pop("name"), options.pop("quick")
    out = options.pop("out") or Path("results", f"{name}-quick" if quick else name)
    from experiments._run import Run

    run = Run(options.pop("data_dir"), out, quick, options.pop("n_jobs"), options)
    try:
        import_module(f"experiments._{name.replace('-', '_')}").main(run)
    except ModuleNotFoundError as error:
        print(f'experiments: {error}. Run: pip install ".[experiments,benchmark]"', file=sys.stderr)
        return 1
    except (ImportError, OSError, ValueError) as error:
        print(f"experiments: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        return 130
    print(f"Wrote {out}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m experiments", allow_abbrev=False)
    names = parser.add_subparsers(dest="name", required=True, metavar="NAME")
    for name, (purpose, own_options) in EXPERIMENTS.items():
        add = names.add_parser(
            name, help=purpose, description=purpose, allow_abbrev=False
        ).add_argument
        add(
            "--data-dir",
            type=Path,
            default=Path(os.environ.get("GPCAL_DATA") or "data"),
            metavar="DIR",
            help="where data are read from and downloaded to (default: $GPCAL_DATA, or data)",
        )
        add("--out", type=Path, metavar="FOLDER", help="for results (default: results/NAME)")
        add("--quick", action="store_true", help="small inputs, as a smoke test")
        add("--n-jobs", type=int, metavar="N", help="processes (default: all cores)", default=-1)
        for option in own_options:
            add(f"--{option}", **OPTIONS[option])
    return parser


if __name__ == "__main__":
    raise SystemExit(main())
