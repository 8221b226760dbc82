"""Conversion of lists, frames and tensors to arrays."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def to_numpy(data: Any, name: str) -> NDArray[Any]:
    """A list, frame, tensor or memory map as an array, without a copy where possible."""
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
    """The first row of a one- or two-dimensional array that holds a True."""
    return int(np.argmax(flags.reshape(len(flags), -1).any(axis=1)))


def check_length(values: NDArray[Any], n_rows: int, name: str) -> None:
    """Raise unless there is one of `values` for each row of scores."""
    if len(values) != n_rows:
        raise ValueError(
            f"The scores have {n_rows} rows but {name} has {len(values)}, so row "
            f"{min(n_rows, len(values))} has no partner. Pass the same rows of both."
        )


def preview(labels: NDArray[Any]) -> str:
    """The first few labels, for a message."""
    shown = ", ".join(repr(label) for label in labels[:8].tolist())
    return f"[{shown}, ...]" if len(labels) > 8 else f"[{shown}]"
