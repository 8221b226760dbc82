"""`python -m experiments NAME`."""

import argparse
from importlib import import_module
from pathlib import Path

EXPERIMENTS = {
    "speed": "time and memory of the default calibrator, against peers",
    "gpflow-speed": "both engines against GPflow evaluated at every score",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments")
    names = parser.add_subparsers(dest="name", required=True)
    for name, purpose in EXPERIMENTS.items():
        command = names.add_parser(name, help=purpose, description=purpose)
        command.add_argument(
            "--data-dir", type=Path, required=True, help="a folder that holds scores/NAME.npz"
        )
        command.add_argument("--quick", action="store_true", help="small inputs, as a smoke test")
    options = parser.parse_args()
    experiment = import_module(f"experiments._{options.name.replace('-', '_')}")
    try:
        for line in experiment.run(options.data_dir, options.quick):
            print(line, flush=True)
    except (FileNotFoundError, ImportError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
