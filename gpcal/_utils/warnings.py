"""Warnings that point at the user's line, however deep in the package they arise."""

import sys
import warnings
from pathlib import Path

PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]  # with the trailing separator


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning attributed to the nearest caller outside gpcal."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
