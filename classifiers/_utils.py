"""Types, parameter checks and optional imports."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
PathLike = str | os.PathLike[str]
SEEDS = 2**31 - 1


@contextmanager
def from_extra(extra: str) -> Iterator[None]:
    """Say which extra to install if an import in the block fails."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f'{error}. In your clone of gpcal, run: pip install ".[{extra}]"'
        ) from error


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")


def draw_seed(random_state: Any) -> int:
    """An integer seed from None, an integer or either kind of NumPy generator."""
    match random_state:
        case np.random.RandomState():
            return int(random_state.randint(SEEDS))
        case np.random.Generator() | None:
            return int(np.random.default_rng(random_state).integers(SEEDS))
    return check_count("random_state", random_state, least=0)
