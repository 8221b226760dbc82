"""The papers' experiments and the benchmarks: `python -m experiments NAME`.

`cross_validation` and `active_learning` are also functions. The other names serve for experiments
of your own. Each loads on first use.
"""

from pkgutil import extend_path

import lazy_loader

__path__ = extend_path(__path__, __name__)  # A user's own folder of this name keeps working.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
