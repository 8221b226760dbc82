"""What a result depends on besides its settings: the code, the libraries and the files."""

import platform
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numpy as np

import gpcal

OWN_PACKAGES = ("classifiers", "experiments", "gpcal")
LIBRARIES = (
    "numpy scipy scikit-learn pandas betacal gpflow tensorflow torch torchvision timm pillow "
    "xgboost xgboost-cpu numba probmetrics venn-abers splinecalib"
)


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "gpcalib": gpcal.__version__}
    for name in LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def code_key(*packages: str) -> str:
    """It changes with any source file of these packages, and with any library's version."""
    return joblib.hash((versions(), [_source_key(package) for package in packages]))


def estimator_key(estimator: Any) -> str:
    """Of its parameters, and of the code of every class among them."""
    parts = [estimator, *estimator.get_params().values()]
    packages = sorted({type(part).__module__.partition(".")[0] for part in parts} - {"builtins"})
    if "__main__" in packages:  # A notebook has no source file, but its classes pickle by value.
        return joblib.hash((versions(), cloudpickle.dumps(estimator)))
    return joblib.hash((code_key(*packages), estimator))


def data_key(X: Any) -> str:
    """Paths of images count with the size and the time of their files."""
    if isinstance(X, np.ndarray) and X.dtype == object:
        stats = (Path(path).stat() for path in X)
        return joblib.hash((X, [(stat.st_size, stat.st_mtime_ns) for stat in stats]))
    return joblib.hash(X)


@cache
def _source_key(package: str) -> str:
    """A lone module counts with its neighbours, which it may import."""
    if package in sys.stdlib_module_names:
        return ""
    file = Path(import_module(package).__file__ or "")
    files = file.parent.rglob("*.py") if file.stem == "__init__" else file.parent.glob("*.py")
    return joblib.hash([path.read_bytes() for path in sorted(files)])
