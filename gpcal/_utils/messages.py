"""Tell users of a missing extra, and warn them at their own line of code."""

import sys
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which cannot be imported ({error}). In your clone of gpcal, "
            f'run: pip install ".[{extra}]"'
        ) from error


PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]  # with the trailing separator


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning attributed to the nearest caller outside gpcal."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
