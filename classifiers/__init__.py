"""Models that produce scores, behind scikit-learn's interface.

Each loads on first use, and says which extra it needs if that is missing.
"""

from pkgutil import extend_path

import lazy_loader

__path__ = extend_path(__path__, __name__)  # A user's own folder of this name keeps working.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
