"""Start TensorFlow safely and quietly. Only `gpcal.gpflow` calls this."""

import ctypes
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from gpcal._utils.messages import warn

INSTALL = 'pip install ".[gpflow]" in your clone of gpcal (it needs Python 3.11 or 3.12)'
WITH_CUDA = 'pip install "tensorflow[and-cuda]<2.22"'
CUDA_LIBRARIES = (  # TensorFlow skips every GPU unless it can load each of these.
    *("libcudart.so.12", "libcublas.so.12", "libcublasLt.so.12", "libcufft.so.11"),
    *("libcusolver.so.11", "libcusparse.so.12", "libcudnn.so.9"),
)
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
            _load_cusolver()
            import_module("gpflow")
            import_module("tensorflow").config.list_physical_devices()
    except ImportError as error:
        raise ImportError(f"The GPflow engine cannot start: {error}. Run: {INSTALL}") from error
    _started_in = os.getpid()
    if _n_nvidia_gpus() and (obstacles := gpu_obstacles()):
        warn(f"TensorFlow does not use this machine's GPU. {' '.join(obstacles)}")


def gpu_obstacles() -> list[str]:
    """Say what keeps TensorFlow, and so the GPflow engine, from using a GPU.

    Returns
    -------
    list of str
        A sentence for each cause, with its remedy. The list is empty if TensorFlow has a GPU.
    """
    tensorflow = import_module("tensorflow")
    if tensorflow.config.list_physical_devices("GPU"):
        return []
    obstacles = []
    if not _n_nvidia_gpus():
        obstacles.append(
            "No NVIDIA driver reports a GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        )
    if not tensorflow.test.is_built_with_cuda():
        obstacles.append(f"This build of TensorFlow has no CUDA. On Linux, run: {WITH_CUDA}")
    elif missing := [name for name in CUDA_LIBRARIES if not (_in_wheels(name) or _load(name))]:
        obstacles.append(f"It cannot find {', '.join(missing)}. Run: {WITH_CUDA}")
    return obstacles or [f"Set {LOG_LEVEL}=0 to see its own reason."]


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


def _load_cusolver() -> None:
    """TensorFlow 2.21 does not search the folder of cuSOLVER's wheel, and then skips every GPU."""
    for path in _in_wheels("libcusolver.so.11"):
        _load(str(path))


def _in_wheels(library: str) -> list[Path]:
    package = find_spec("nvidia")
    folders = (package and package.submodule_search_locations) or []
    return [path for folder in folders for path in Path(folder).glob(f"*/lib/{library}")]


def _load(library: str) -> ctypes.CDLL | None:
    with suppress(OSError):
        return ctypes.CDLL(library)
    return None


def _n_nvidia_gpus() -> int:
    count = ctypes.c_int(0)
    if (driver := _load("libcuda.so.1")) is not None and driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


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
