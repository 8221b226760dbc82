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
import pyarrow as pa
from numpy.lib import format as npy

from gpcal._io.names import is_label_name
from gpcal._io.table import Batch, FileError, Table, damaged, quote, rows_per_chunk
from gpcal._utils.types import Array

KINDS = ("logits", "probabilities")


def read_npy(path: str) -> Table:
    with _explained(), open(path, "rb") as file:
        _check_declared_size(file, os.path.getsize(path))
        # It is mapped anew for each batch, which frees its pages.
        return _to_table("scores", partial(np.load, path, "r", allow_pickle=False), {})


def read_npz(file: IO[bytes]) -> Table:
    """Read the arrays that have one entry per row, and an optional `kind`."""
    with _explained(), np.load(file, allow_pickle=False) as archive:
        for member in archive.zip.infolist():
            with archive.zip.open(member) as content:
                _check_declared_size(content, member.file_size)
        arrays = {name: np.asarray(archive[name]) for name in archive}
    kind = "".join(arrays.pop("kind").astype(str).ravel()) if "kind" in arrays else None
    if kind not in (None, *KINDS):
        raise FileError(f"its kind is {quote(kind)}. Make it {' or '.join(KINDS)}.")
    name = next((name for name in ("scores", *KINDS, "probs", "y_prob") if name in arrays), "")
    largest = arrays.get(name, max(arrays.values(), key=np.size, default=np.empty(0)))
    others = {k: v for k, v in arrays.items() if k != name and v.shape[:1] == largest.shape[:1]}
    if labels := [k for k in arrays.keys() - others.keys() - {name} if is_label_name(k)]:
        shapes = f"{quote(labels[0])} has shape {arrays[labels[0]].shape} and the scores"
        raise FileError(f"{shapes} {largest.shape}. Save one label per row.")
    table = _to_table(name, lambda: largest, others)
    table.kind = kind or (name if name in KINDS else None)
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
    except FileError:
        raise
    except (MemoryError, OverflowError, TokenError, ValueError) as error:
        if "object" in str(error).lower():
            raise FileError(
                "it holds pickled objects, which are never loaded. Save numbers, and text with "
                "astype(str)."
            ) from None
        raise damaged(error) from None


def _to_table(name: str, fetch: Callable[[], Array], others: dict[str, Any]) -> Table:
    """The array of scores is spread over columns if it has a `name`, and else is among `others`."""
    array = fetch()
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufSU" or not array.size:
        raise FileError(
            f"its array has shape {array.shape} and type {array.dtype}. Save real numbers, with "
            "one row per example and one column per class."
        )
    n_rows, width = len(array), array.size // len(array) if name else 0
    size = rows_per_chunk(array.size // n_rows)

    def batches() -> Iterator[Batch]:
        for start in range(0, n_rows, size):
            rows = slice(start, start + size)
            parts = [*fetch()[rows].reshape(-1, width).T] if name else []
            parts += [other[rows] for other in others.values()]
            yield Batch(list(map(_to_arrow, parts)), start + 1 + pd.RangeIndex(len(parts[0])))

    names = [*(f"score_{k}" for k in range(width)), *others]
    return Table(names, batches(), bool(name), scores={name: list(range(width))} if name else {})


def _to_arrow(array: Array) -> pa.Array:
    if array.ndim > 1 and array.size != len(array):
        inner = _to_arrow(array.reshape(-1, *array.shape[2:])) if array.size else pa.nulls(0)
        return pa.ListArray.from_arrays(np.arange(len(array) + 1) * len(inner) // len(array), inner)
    if array.dtype.kind not in "biufM" or array.itemsize > 8:
        is_bytes = array.dtype.kind == "S"
        return pa.array(
            (np.char.decode(array, errors="replace") if is_bytes else array.astype(str)).ravel()
        )
    half = array.dtype.kind == "f" and array.itemsize == 2
    return pa.array(np.array(array.ravel(), np.float32 if half else array.dtype.newbyteorder("=")))
