"""Import an optional dependency, or say how to install it."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which cannot be imported ({error}). In your clone of gpcal, "
            f'run: pip install ".[{extra}]"'
        ) from error
