"""Start TensorFlow safely and quietly. Only `gpcal.gpflow` calls this."""

import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module, metadata

import numpy as np

INSTALL = 'pip install ".[gpflow]" in your clone of gpcal (it needs Python 3.11 or 3.12)'
LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
CHATTER = re.compile(
    r"I\d{4} |\d{4}-\S+ \S+: I |WARNING: All log messages before absl|To enable the following"
    r"|.*(failed call to cuInit|Unable to register cu\w+ factory|computation placer already)"
)
_started_in: int | None = None  # a process id


def start_tensorflow() -> None:
    """Import GPflow and set up its devices, or raise an ImportError that says what to install."""
    global _started_in
    _refuse_crashing_versions()
    if "tensorflow" not in sys.modules:  # It would claim all of a GPU's memory at its first use.
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    try:
        with _without_chatter(), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            _load_triton_first()
            import_module("gpflow")
            import_module("tensorflow").config.list_physical_devices()
    except ImportError as error:
        raise ImportError(f"The GPflow engine cannot start: {error}. Run: {INSTALL}") from error
    _started_in = os.getpid()


def refuse_forked_process() -> None:
    if os.getpid() != _started_in:
        raise RuntimeError(
            "This process was forked after TensorFlow started, so a GPflow fit would hang. "
            "Use joblib's default workers or multiprocessing.get_context('spawn')."
        )


def _load_triton_first() -> None:
    """PyTorch loads triton on first use, which crashes the process once TensorFlow is there."""
    if "tensorflow" not in sys.modules:
        with suppress(ImportError, OSError):
            import_module("triton")


def _refuse_crashing_versions() -> None:
    for name in ("tensorflow", "tensorflow-cpu"):
        try:
            version = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
        if tuple(map(int, version.split(".")[:2])) >= (2, 22) and np.__version__.startswith("1."):
            raise ImportError(
                f"TensorFlow {version} crashes on NumPy {np.__version__}. To get versions that "
                f"work together, run: {INSTALL}"
            )


@contextmanager
def _without_chatter() -> Iterator[None]:
    """Filter what native code writes to stderr, unless the user has chosen a log level.

    TensorFlow reads its level once, and prints a few lines whatever it is.
    """
    if LOG_LEVEL in os.environ or sys.stderr is None:
        yield
        return
    sys.stderr.flush()
    with tempfile.TemporaryFile() as captured:
        terminal = os.dup(2)
        os.dup2(captured.fileno(), 2)
        os.environ[LOG_LEVEL] = "2"  # errors only
        try:
            yield
        finally:
            os.environ.pop(LOG_LEVEL, None)
            sys.stderr.flush()
            os.dup2(terminal, 2)
            os.close(terminal)
            captured.seek(0)
            lines = captured.read().decode(errors="replace").splitlines(keepends=True)
            sys.stderr.writelines(line for line in lines if not CHATTER.match(line))
