"""`python -m experiments NAME`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from experiments._catalogue import (
    EXPERIMENTS,
    OPTIONS,
    OWN_EXPERIMENT,
    Experiment,
    default_data_dir,
    display_name,
)

NAMES_HELP = "how tables and figures call a method or a classifier, as in gp=Ours"


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    own = {name: OWN_EXPERIMENT for name in arguments[:1] if ":" in name}
    options = vars(_parser(EXPERIMENTS | own).parse_args(arguments))
    name, quick = options.pop("name"), options.pop("quick")
    out = options.pop("out") or Path("results", name.replace(":", "-") + "-quick" * quick)
    if (general := (EXPERIMENTS | own)[name].setting_of) is not None:
        name, options["data"] = general, name
    try:
        from experiments._run import Run, perform

        run = Run.of(options.pop("data_dir"), out, quick=quick, **options)
        perform(resolve_name(name if own else f"experiments._{name.replace('-', '_')}:main"), run)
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


def _parser(experiments: dict[str, Experiment] = EXPERIMENTS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m experiments",
        epilog="NAME may also be module:function, for an experiment of your own.",
        allow_abbrev=False,
    )
    names = parser.add_subparsers(dest="name", required=True, metavar="NAME")
    for name, (purpose, own_options, changes, _) in experiments.items():
        add = names.add_parser(
            name, help=purpose, description=purpose, allow_abbrev=False
        ).add_argument
        add(
            "--data-dir",
            type=Path,
            default=default_data_dir(),
            metavar="DIR",
            help="where data are read from and downloaded to (default: $GPCAL_DATA, or data)",
        )
        add("--out", type=Path, metavar="FOLDER", help="for results (default: results/NAME)")
        add("--quick", action="store_true", help="small inputs, as a smoke test")
        add("--n-jobs", type=int, metavar="N", help="cores to use (default: all)", default=-1)
        add("--names", type=display_name, nargs="+", metavar="NAME=SHOWN", help=NAMES_HELP)
        for option in own_options.split():
            settings = OPTIONS[option] | changes.get(option, {})
            aliases = [f"--{settings.pop('alias')}"] if "alias" in settings else []
            add(f"--{option}", *aliases, **settings)
    return parser


if __name__ == "__main__":
    raise SystemExit(main())
