"""Pickles that hold plain, versioned data, so that moving a class never breaks them."""

from importlib import import_module
from typing import Any, SupportsIndex

import gpcal
from gpcal._utils.types import Attributes, Record

FORMAT_VERSION = 4  # of saved files and of pickles
KIND, VERSION = "gpcal_kind", "gpcal_format_version"

# Where to look for a pickled class, by its name alone. A move changes only this list.
HOMES = ("gpcal", "gpcal.plots", "gpcal.active", "gpcal._selection.adapter", "gpcal._export.torch")


def find_class(name: str) -> type:
    modules = map(import_module, HOMES)
    return next(getattr(module, name) for module in modules if name in dir(module))


class PlainPickleMixin:
    """A pickle names the class without its module, and holds each `Record` as a dict."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if type(self).__module__.startswith("gpcal."):
            return gpcal._new, (type(self).__name__,), self.__getstate__()
        return super().__reduce_ex__(protocol)  # A user's subclass is named by its own module.

    def __getstate__(self) -> Attributes:
        attributes: Any = super().__getstate__()
        plain = {name: to_plain(value) for name, value in attributes.items()}
        return plain | {VERSION: FORMAT_VERSION}

    def __setstate__(self, state: Attributes) -> None:
        vars(self).update(unpickled(state))


def unpickled(state: Attributes) -> Attributes:
    """Return the attributes in a pickle's state."""
    if (version := state.get(VERSION, 0)) > FORMAT_VERSION:
        raise ValueError(
            f"This pickle has format version {version}, which is newer than the "
            f"{FORMAT_VERSION} that gpcal {gpcal.__version__} reads. Upgrade gpcal."
        )
    return {name: from_plain(value) for name, value in state.items() if name != VERSION}


def is_from_earlier_release(state: Attributes) -> bool:
    return state.get(VERSION, 0) < FORMAT_VERSION  # Releases 0.1.0 and 0.2.0 wrote no version.


def to_plain(value: Any) -> Any:
    """Return records as dicts, also in a list or tuple of them. Anything else stays as it is."""
    if isinstance(value, Record):
        fields = {name: to_plain(field) for name, field in value.__getstate__().items()}
        return {KIND: type(value).__name__, **fields}
    if type(value) in (list, tuple) and value and isinstance(value[0], Record):
        return type(value)(map(to_plain, value))
    return value


def from_plain(value: Any) -> Any:
    if _is_record(value):
        fields = {name: from_plain(field) for name, field in value.items() if name != KIND}
        return Record.kinds[value[KIND]](**fields)
    if type(value) in (list, tuple) and value and _is_record(value[0]):
        return type(value)(map(from_plain, value))
    return value


def _is_record(value: object) -> bool:
    return type(value) is dict and KIND in value
