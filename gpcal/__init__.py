"""Turn a classifier's scores into probabilities that can be trusted.

The public names, which `__init__.pyi` lists, load on first use, so `import gpcal` is instant.
"""

import lazy_loader

from gpcal._storage import old_pickles as _old_pickles

__version__ = "0.4.0"

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "gpflow"]  # which needs an extra, and seconds
_old_pickles.add_placeholders()


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _new(name: str) -> object:
    """Return an empty object of one of our classes.

    Pickles call this function, so it keeps its name.
    """
    from gpcal._utils.pickles import find_class

    return object.__new__(find_class(name))
