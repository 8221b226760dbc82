"""Finished trials on disk, so that a killed run can resume."""

import dis
import json
import os
import pickle
import sys
import sysconfig
import zlib
from functools import cache
from pathlib import Path
from pickle import PicklingError
from site import getsitepackages, getusersitepackages
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
from joblib.hashing import NumpyHasher

from gpcal import __version__
from gpcal._selection.trial import UPDATED, Outcome, Study, Trial
from gpcal._utils.files import PathLike, write_atomically


class Cache:
    """One small JSON file per trial, named by a hash of everything that its outcome depends on."""

    def __init__(self, folder: PathLike, study: Study) -> None:
        self.folder, self.splits = Path(folder), study.splits
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            rows = study.scores, study.target, study.weights, study.groups, study.features
            common = fingerprint((__version__, *rows, study.ignored, study.event))
            self.keys = {
                name: fingerprint(
                    (common, study.metrics, calibrator, name.endswith(UPDATED) and study.splits)
                )
                for name, calibrator in study.calibrators.items()
            }
        except (pickle.PicklingError, TypeError) as error:
            raise ValueError(
                f"A cache cannot tell when a calibrator or metric has changed ({error}). Give them "
                "only parameters that can be pickled, or leave cache out."
            ) from error

    def read(self, trial: Trial) -> Outcome | None:
        try:
            outcome = json.loads(self._path(trial).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return outcome if isinstance(outcome, dict) and "failed" in outcome else None

    def write(self, trial: Trial, outcome: Outcome) -> None:
        """Keep a success; a failure may have a passing cause, so it is tried again."""
        if not outcome["failed"]:
            with write_atomically(self._path(trial)) as file:
                file.write(json.dumps(outcome).encode())

    def _path(self, trial: Trial) -> Path:
        rows = self.splits.rows(trial.split, trial.calibration_size)
        return self.folder / f"{joblib.hash((self.keys[trial.method], rows))}.json"


INCIDENTAL = ("_abc_", "__slotnames__", "__firstlineno__", "__annotat")  # among class attributes
OWN_PACKAGES = ("gpcal", "classifiers", "experiments")
LIBRARIES = (
    *getsitepackages(),
    getusersitepackages(),
    sysconfig.get_path("stdlib"),
    *(f"{Path(__file__).parents[2] / package}{os.sep}" for package in OWN_PACKAGES),
)


def fingerprint(value: object) -> str:
    """Hash a value together with the code that it reaches, as the key of a cache.

    Your own classes, functions and constants are read from memory, as in a notebook. An installed
    library counts by its version and its file. The hash differs between versions of Python and
    NumPy, so keep nothing under it that cannot be computed again.

    Parameters
    ----------
    value : object
        Arrays, estimators, functions, or containers of these.

    Returns
    -------
    str
        32 hexadecimal digits.
    """
    return _CodeHasher().hash(value)


class _CodeHasher(NumpyHasher):
    def __init__(self) -> None:
        super().__init__()
        self._described: set[int] = set()

    def save(self, value: object) -> None:
        if isinstance(value, frozenset):  # Its order differs from one process to the next.
            value = set(value)
        if not isinstance(value, type | FunctionType | ModuleType):
            super().save(value)
            return
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        super().save(f"{module}:{getattr(value, '__qualname__', '')}")
        if id(value) in self._described:
            return
        self._described.add(id(value))
        if _is_installed(module):
            super().save(_file_stamp(module))
            return
        for part in _parts(value):
            try:
                self.save(part)
            except (PicklingError, TypeError):  # A file or a lock says nothing of the results.
                super().save(type(part).__name__)


def _parts(value: Any) -> list[Any]:
    """Return what a class or function of the user's is made of."""
    if isinstance(value, type):
        attributes = {k: v for k, v in vars(value).items() if not k.startswith(INCIDENTAL)}
        members = (
            getattr(v, "__func__", getattr(v, "fget", v)) for _, v in sorted(attributes.items())
        )
        return [*value.__bases__, *members]
    if isinstance(value, ModuleType):  # Whoever uses it lists the attributes that it reads.
        return []
    codes = _nested(value.__code__)
    names = sorted({name for code in codes for name in code.co_names})
    loads = {i.argval for c in codes for i in dis.get_instructions(c) if i.opname == "LOAD_GLOBAL"}
    used = [value.__globals__[name] for name in sorted(loads) if name in value.__globals__]
    for module in used:  # The list grows as modules lead to further ones.
        if isinstance(module, ModuleType) and not _is_installed(module.__name__):
            found = (vars(module)[name] for name in names if name in vars(module))
            used += [item for item in found if not any(item is other for other in used)]
    constants = [
        item for code in codes for item in code.co_consts if not isinstance(item, CodeType)
    ]
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    instructions = [(code.co_code, code.co_names) for code in codes]
    return [instructions, *constants, value.__defaults__, value.__kwdefaults__, *cells, *used]


def _nested(code: CodeType) -> list[CodeType]:
    inner = (_nested(item) for item in code.co_consts if isinstance(item, CodeType))
    return [code, *(item for items in inner for item in items)]


def _is_installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return file.startswith(LIBRARIES) or module in sys.builtin_module_names


@cache
def _file_stamp(module: str) -> tuple[str, int]:
    """Return the library's version, and a checksum of this module's file as it was first seen.

    A clone of gpcal changes without a new version, so all of its files count.
    """
    package = module.partition(".")[0]
    if package in OWN_PACKAGES:  # Each of them uses those before it.
        used = OWN_PACKAGES[: OWN_PACKAGES.index(package) + 1]
        return __version__, sum(map(_own_checksum, used))
    version = getattr(sys.modules.get(package), "__version__", "")
    path = Path(getattr(sys.modules[module], "__file__", None) or "")
    return str(version), zlib.crc32(path.read_bytes()) if path.is_file() else 0


@cache
def _own_checksum(package: str) -> int:
    files = sorted((Path(__file__).parents[2] / package).rglob("*.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))
