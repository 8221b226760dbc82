"""Checks of arguments: lists, frames and tensors as arrays, and flags, counts and choices."""

import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpcal._utils.types import Array, RandomState


def to_numpy(data: Any, name: str) -> Array:
    """Return a list, frame, tensor or memory map as an array, without a copy where possible."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(data, torch.Tensor):
        data = data.detach().cpu()
        data = (data.float() if data.dtype == torch.bfloat16 else data).numpy()
    elif torch is not None and isinstance(data, list | tuple) and data and torch.is_tensor(data[0]):
        data = [to_numpy(row, name) for row in data]
    if np.ma.is_masked(data):
        row = first_row(np.ma.getmaskarray(data))
        raise ValueError(f"{name} has a masked value in row {row}. Fill it in or drop the row.")
    try:
        return np.asarray(data)
    except ValueError as error:
        lengths = [np.size(row) for row in data]
        row = int(np.argmax(np.not_equal(lengths, lengths[0])))
        raise ValueError(
            f"The rows of {name} must be equally long, but row {row} has length {lengths[row]} "
            f"and row 0 has length {lengths[0]}. Give every row the same columns."
        ) from error


def first_row(flags: NDArray[np.bool_]) -> int:
    """Return the first row of a one- or two-dimensional array that holds a True."""
    return int(np.argmax(flags.reshape(len(flags), -1).any(axis=1)))


def check_length(values: Array, n_rows: int, name: str) -> None:
    """Raise unless there is one of `values` for each row of scores."""
    if len(values) != n_rows:
        raise ValueError(
            f"The scores have {n_rows} rows but {name} has {len(values)}, so row "
            f"{min(n_rows, len(values))} has no partner. Pass the same rows of both."
        )


def preview(labels: Array) -> str:
    """Return the first few labels, for a message."""
    shown = ", ".join(repr(label) for label in labels[:8].tolist())
    return f"[{shown}, ...]" if len(labels) > 8 else f"[{shown}]"


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_count(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_bins(n_bins: object, binning: object = "equal_width") -> None:
    check_count("n_bins", n_bins)
    check_choice("binning", binning, ("equal_width", "equal_mass"))


def check_level(value: object, name: str = "level") -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.9 for 90%, not {value!r}.")
    return float(value)


def draw_seed(random_state: RandomState) -> int:
    """Return an integer seed from None, an integer or a NumPy generator; global state is left
    alone.
    """
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    return check_count("random_state", random_state, minimum=0)
