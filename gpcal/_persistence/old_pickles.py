"""All that pickles of earlier releases need.

A pickle names each class and function by its module. For every module that has since gone, a
placeholder in `sys.modules` leads those names to their present homes, importing them on demand.
"""

import sys
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pkgutil import resolve_name

# The module of release 0.1.0, and for each name in it, what stands for that name today.
MOVED = {
    "gpcal._comparison": {},
    "gpcal._comparison._cross_validate": {"cross_validate": "gpcal:cross_validate"},
    "gpcal._comparison._result": {"Comparison": "gpcal:Comparison"},
    "gpcal._saving": {},
    "gpcal._saving._file": {"load": "gpcal:load"},
    "gpcal.active._queries": {"uncertainty": "gpcal.active:uncertainty"},
    "gpcal.gp._dormant": {"Dormant": "gpcal.gp._pickled_object:PickledObject"},
    "gpcal._wrapper": {"CalibratedClassifier": "gpcal:CalibratedClassifier"},
}
# Likewise for the classes whose fields may have changed: the kind of each in JSON format 1.
MIGRATED = {
    "gpcal.gp._curve": {"Curve": "curve"},
    "gpcal.gp._layout": {"Layout": "layout"},
    "gpcal.gp._model": {"Model": "model"},
    "gpcal.gp._posterior": {"Posterior": "posterior"},
    "gpcal.gp._stream": {"Stream": "stream"},
    "gpcal.gp._summary": {"Summary": "summary"},
}


class OldObject:
    """Becomes the object of today as soon as the unpickler hands it its old fields."""

    kind: str

    def __setstate__(self, fields: dict[str, object]) -> None:
        new = resolve_name("gpcal._persistence.format_1:KINDS")[self.kind](**fields)
        self.__dict__ = vars(new)
        self.__class__ = type(new)


def add_placeholders() -> None:
    for name in MOVED | MIGRATED:
        module = module_from_spec(ModuleSpec(name, loader=None, is_package=True))
        vars(module)["__getattr__"] = partial(_find, name)
        sys.modules[name] = module


def _find(module: str, name: str) -> object:
    if name in MOVED.get(module, ()):
        return resolve_name(MOVED[module][name])
    if name in MIGRATED.get(module, ()):
        return type(name, (OldObject,), {"kind": MIGRATED[module][name]})
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
