"""Checks of constructor and keyword arguments."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_bins(n_bins: Any, binning: Any = "equal_width") -> None:
    check_count("n_bins", n_bins)
    check_choice("binning", binning, ("equal_width", "equal_mass"))


def check_level(value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9 for 90%, not {value!r}.")
    return float(value)


def draw_seed(random_state: Any) -> int:
    """An integer seed from None, an integer or a NumPy generator; global state is left alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    return check_count("random_state", random_state, minimum=0)
