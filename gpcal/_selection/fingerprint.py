"""A hash that changes when the code behind an object does, which pickling by name would miss."""

import dis
import sys
import sysconfig
import zlib
from functools import cache
from pathlib import Path
from pickle import PicklingError
from site import getsitepackages, getusersitepackages
from types import CodeType, FunctionType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

INCIDENTAL = ("_abc_", "__slotnames__", "__firstlineno__", "__annotat")  # among class attributes
LIBRARIES = (
    *getsitepackages(),
    getusersitepackages(),
    sysconfig.get_path("stdlib"),
    str(Path(__file__).parents[1]),
)


def fingerprint(value: Any) -> str:
    """Of the value, and of the user's classes, functions and constants that it reaches.

    Code is read from memory, so this also holds in a notebook. Installed code counts by its file.
    """
    return _CodeHasher().hash(value)


class _CodeHasher(NumpyHasher):
    def __init__(self) -> None:
        super().__init__()
        self._described: set[int] = set()

    def save(self, value: Any) -> None:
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
    """What a class or function of the user's is made of."""
    if isinstance(value, type):
        own = {k: v for k, v in vars(value).items() if not k.startswith(INCIDENTAL)}
        members = (getattr(v, "__func__", getattr(v, "fget", v)) for _, v in sorted(own.items()))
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
    """The library's version, and a checksum of this module's file as it was first seen."""
    version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
    path = Path(getattr(sys.modules[module], "__file__", None) or "")
    return str(version), zlib.crc32(path.read_bytes()) if path.is_file() else 0
