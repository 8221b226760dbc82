"""All that pickles of earlier releases need.

A pickle names each class and function by its module. For every module that has since gone, a
placeholder in `sys.modules` leads those names to their present homes, importing them on demand.
"""

import sys
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pkgutil import resolve_name

# Each module that has gone, and the one that now has its classes and functions.
MOVED = {
    # Release 0.1.0
    "_comparison._cross_validate": "_selection.cross_validate",
    "_comparison._result": "_selection.comparison",
    "_saving._file": "_loading",
    "_wrapper": "_selection.calibrated_classifier",
    "active._queries": "active._querying",
    "gp._dormant": "gp.pickled_objects",
    # Release 0.2.0
    "_numerics.clustering": "_numerics.repeats",
    "_numerics.scores": "_numerics.checked_scores",
    "_persistence.loading": "_loading",
    "_validation.labels": "_data.labels",
    "active._switching": "active._querying",
    "active._uncertainty": "active._querying",
    "baselines._bayesian_binning": "baselines._binning",
    "baselines._beta": "baselines._sigmoids",
    "baselines._histogram": "baselines._binning",
    "baselines._no_calibration": "baselines._logit_scaling",
    "baselines._platt": "baselines._sigmoids",
    "baselines._temperature_scaling": "baselines._logit_scaling",
    "baselines._vector_scaling": "baselines._affine_scaling",
    "baselines._venn_abers": "baselines._isotonic",
    "gp._estimator": "_estimators.gp",
    "gp._increasing": "gp.increasing",
    "gp._inference.posterior": "gp.posterior",
    "gp._label_maps": "_storage.format_2",
    "gp._latent.curve": "gp.kernel",
    "gp._latent.inputs": "gp.terms",
    "gp._latent.model": "gp.model",
    "gp._latent.optional_terms": "gp.optional_terms",
    "gp._latent.temperature": "gp.terms",
    "gp._multilabel": "_estimators.multilabel",
    "gp._online.placement": "gp.stream",
    "gp._online.quadratic": "gp.quadratic",
    "gp._online.stream": "gp.stream",
    "gp._pickled_object": "gp.pickled_objects",
    "gp._subgroups": "_storage.format_2",
    "gpflow._from_numpy": "gpflow._functions",
    "metrics._scorer": "metrics._registry",
    "plots._curves": "plots._style",
    # Release 0.3.0
    "_storage.calibrators": "_loading",
    "gp.estimator": "_estimators.gp",
    "gp.multilabel": "_estimators.multilabel",
    "gp.storage": "gp.pickled_objects",
    "gpflow._feature_model": "gpflow._format_3",
}
REMOVED_PACKAGES = (
    "_comparison",
    "_persistence",
    "_saving",
    "_validation",
    "gp._inference",
    "gp._latent",
    "gp._online",
)
RENAMED = {"Dormant": "PickledObject", "Reading": "ScoreBounds"}
# The classes of release 0.1.0 whose fields have changed: the kind of each in JSON format 1.
MIGRATED = {
    "gp._curve": {"Curve": "curve"},
    "gp._layout": {"Layout": "layout"},
    "gp._model": {"Model": "model"},
    "gp._posterior": {"Posterior": "posterior"},
    "gp._stream": {"Stream": "stream"},
    "gp._summary": {"Summary": "summary"},
}


class OldObject:
    """Becomes the object of today as soon as the unpickler hands it its old fields."""

    kind: str

    def __setstate__(self, fields: dict[str, object]) -> None:
        new = resolve_name("gpcal._storage.format_1:KINDS")[self.kind](**fields)
        self.__dict__ = vars(new)
        self.__class__ = type(new)


def add_placeholders() -> None:
    for name in (*REMOVED_PACKAGES, *MOVED, *MIGRATED):
        module = module_from_spec(ModuleSpec(f"gpcal.{name}", loader=None, is_package=True))
        vars(module)["__getattr__"] = partial(_find, name)
        sys.modules[module.__name__] = module


def _find(module: str, name: str) -> object:
    if module in MOVED and not name.startswith("__"):  # Tools probe every module for such names.
        return resolve_name(f"gpcal.{MOVED[module]}:{RENAMED.get(name, name)}")
    if name in MIGRATED.get(module, ()):
        return type(name, (OldObject,), {"kind": MIGRATED[module][name]})
    raise AttributeError(f"module 'gpcal.{module}' has no attribute {name!r}")
