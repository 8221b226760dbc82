"""The `gpcal` command."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pkgutil import resolve_name

from gpcal._cli._parser import build_parser, modules_to_import
from gpcal._cli._terminal import printable, stopping_cleanly
from gpcal._utils.messages import as_one_task

# Each is imported only when it runs, so the help is instant.
COMMANDS = {
    "adapt": "_shares:run_adapt",
    "apply": "_models:run_apply",
    "check-shift": "_shares:run_check_shift",
    "compare": "_compare:run",
    "demo": "_demo:run",
    "estimate": "_audit:run_estimate",
    "evaluate": "_evaluate:run",
    "export": "_models:run_export",
    "fit": "_models:run_fit",
    "monitor": "_monitor:run",
    "sample": "_audit:run_sample",
    "threshold": "_threshold:run",
    "undo": "_update:run_undo",
    "update": "_update:run_update",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Whatever the user can fix ends in one line and a status of 1."""
    for module in modules_to_import(arguments):
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            import_module(module.removesuffix(".py"))
        except (ImportError, SyntaxError, TypeError, ValueError) as error:
            return _fail(
                f"{module} cannot be imported ({error}). Give --import the name of a module that "
                "is installed or in the current folder."
            )
    options = build_parser().parse_args(arguments)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Only now is NumPy needed.
    command = resolve_name(f"gpcal._cli.{COMMANDS[options.command]}")
    from gpcal._io.table import FileError

    gc.freeze()  # or each collection among a file's rows would scan the libraries again
    try:
        with warnings.catch_warnings(), as_one_task(), stopping_cleanly():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _show_warning
            status = command(options)
    except FileError as error:
        return _fail(f"{'standard input' if options.file == '-' else options.file}: {error}")
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f"{error.filename}: {error.strerror}. Check the path, or choose another."
        return _fail(place if error.filename else error)
    except (ImportError, ValueError) as error:
        return _fail(error)
    except MemoryError:
        return _fail("Out of memory. Use a sample of the rows, or a machine with more.")
    except KeyboardInterrupt:
        return 130
    finally:
        gc.unfreeze()
    return status or 0


def _show_warning(message: object, *_: object, **__: object) -> None:
    print(f"gpcal: warning: {printable(message)}", file=sys.stderr)


def _fail(cause: object) -> int:
    print("gpcal:", printable(" ".join(str(cause).splitlines())), file=sys.stderr)
    return 1
