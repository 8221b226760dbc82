""".npy and .npz files. Their rows count from 1, like those of every other file."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from numpy.typing import NDArray

from gpcal._io.names import is_label_name
from gpcal._io.table import FileError, Table, damaged, listing, quote, rows_per_chunk

KINDS = ("logits", "probabilities")


def read_npy(path: str) -> Table:
    mapped = partial(np.load, path, mmap_mode="r", allow_pickle=False)
    with _explained(), open(path, "rb") as file:
        _check_declared_size(file, os.path.getsize(path))
        array = mapped()
    return _to_table(array, mapped, {})  # mapped anew for each chunk, which frees its pages


def read_npz(file: IO[bytes]) -> Table:
    """`scores`, an optional `kind`, and any other arrays with one value per row."""
    with _explained(), np.load(file, allow_pickle=False) as archive:
        for member in archive.zip.infolist():
            with archive.zip.open(member) as content:
                _check_declared_size(content, member.file_size)
        arrays = {name: np.asarray(archive[name]) for name in archive}
    names = [name for name in ("scores", *KINDS, "probs", "y_prob") if name in arrays]
    if not names:
        raise FileError(f"it has no array 'scores', only {listing(arrays)}. Save it by that name.")
    scores, kind = arrays.pop(names[0]), arrays.pop("kind", None)
    others = {name: array for name, array in arrays.items() if array.shape == scores.shape[:1]}
    for name, array in arrays.items():
        if array.shape == (*scores.shape[:1], 1):
            others[name] = array[:, 0]
        elif is_label_name(name) and name not in others:
            raise FileError(
                f"{quote(name)} has shape {array.shape} and the scores {scores.shape}. Save one "
                "label per row."
            )
    table = _to_table(scores, lambda: scores, others)
    table.kind = names[0] if names[0] in KINDS else None
    if kind is not None:
        table.kind = "".join(kind.astype(str).ravel())
        if table.kind not in KINDS:
            raise FileError(f"its kind is {quote(table.kind)}. Make it {' or '.join(KINDS)}.")
    return table


def _check_declared_size(file: IO[bytes], n_bytes: int) -> None:
    """NumPy would allocate what the header declares before it finds the data missing."""
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > n_bytes:
        raise ValueError(f"it declares an array of shape {shape} in only {n_bytes:,} bytes")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (MemoryError, OverflowError, TokenError, ValueError) as error:
        if "object" in str(error).lower():
            raise FileError(
                "it holds pickled objects, which are never loaded. Save numbers, and text with "
                "astype(str)."
            ) from None
        raise damaged(error) from None


def _to_table(array: NDArray[Any], fetch: Callable[[], Any], others: dict[str, Any]) -> Table:
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufSU" or not array.size:
        raise FileError(
            f"its array has shape {array.shape} and type {array.dtype}. Save real numbers, with "
            "one row per example and one column per class."
        )
    n_rows, width = len(array), array.size // len(array)
    size = rows_per_chunk(width)

    def chunks() -> Iterator[pd.DataFrame]:
        for start in range(0, n_rows, size):
            parts = (part[start : start + size] for part in (fetch(), *others.values()))
            frame = pd.concat([pd.DataFrame(_native(p)) for p in parts], axis=1, ignore_index=True)
            yield frame.set_axis(frame.index + start + 1)

    names = [*(f"score_{k}" for k in range(width)), *others]
    return Table(names, chunks(), anonymous=True, score_columns=list(range(width)))


def _native(array: NDArray[Any]) -> NDArray[Any]:
    """A copy of a type that pandas and Arrow handle."""
    if array.dtype.kind == "S":
        return np.char.decode(array, errors="replace")
    half = array.dtype.kind == "f" and array.dtype.itemsize == 2
    return np.array(array, np.float32 if half else array.dtype.newbyteorder("="))
