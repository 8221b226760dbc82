"""Hashes of rows, from BLAKE2 and plain integer arithmetic, so that no upgrade changes them.

Numbers enter in single precision, so that a row is the same in CSV and in Parquet.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpcal._data.names import tidy_label
from gpcal._utils.types import Array, Integers

Hashes = NDArray[np.uint64]


def tidy_ids(cells: Iterable[str]) -> list[str]:
    return [text if text.isdigit() and text[0] != "0" else tidy_label(text) for text in cells]


def hash_ids(cells: pd.Series) -> Hashes:
    return hash_texts(tidy_ids(cells))


def hash_texts(texts: Iterable[str]) -> Hashes:
    digests = (blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def hash_numbers(values: Array) -> Hashes:
    """Return a hash of each row."""
    hashes = np.zeros(len(values), np.uint64)
    with np.errstate(over="ignore"):
        for column in (values[:, None] if values.ndim == 1 else values).T:
            # Adding 0 turns −0 into 0.
            single = np.nan_to_num(column.astype(np.float32), nan=-1) + np.float32(0)
            hashes = mixed(hashes, single.view(np.uint32))
    return hashes


def mixed(first: Hashes, second: Hashes | Integers) -> Hashes:
    """Combine two hashes with the finaliser of SplitMix64."""
    mixed = first * np.uint64(0x9E3779B97F4A7C15) + second.astype(np.uint64) + np.uint64(1)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def digest(hashes: Hashes) -> str:
    return blake2b(hashes.astype("<u8").tobytes(), digest_size=16).hexdigest()
