"""Which rows of a large file were counted before, without a fingerprint of each.

A part file is known by a digest of its scores, also once rows were added at its end. Rows that have
moved elsewhere cannot be told from new ones. But a few landmarks show that some have, and the
command then stops, so that none counts twice.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Iterable, Sequence
from hashlib import sha256
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from gpcal._io.fingerprints import Hashes, hash_ids, hash_numbers, mixed
from gpcal._io.table import FileError
from gpcal._utils.types import Array, Flags, Floats, Integers

LANDMARK_SPACING = 4096  # rows
DOUBLINGS = 6
WINDOW = 2**DOUBLINGS  # consecutive rows, whose scores and labels make a landmark
TELLING_CHANGES = 40  # of the score from row to row, which chance does not repeat

Ids = Callable[[Integers], pd.Series]  # the ids of some rows


class PartRecord(NamedTuple):
    """What a ledger keeps of one part file."""

    name: str
    n_rows: int
    digest: str
    is_telling: bool  # whether its scores vary so much that no other part begins with them
    gaps: list[tuple[int, int, str]]  # the start, length and flags of each run with uncounted rows

    def counted(self, start: int, stop: int) -> Flags:
        """Return whether each of these rows was counted."""
        is_counted = np.arange(start, stop) < self.n_rows
        for first, length, text in self.gaps:
            if (low := max(first, start)) < (high := min(first + length, stop)):
                flags = np.unpackbits(np.frombuffer(zlib.decompress(b64decode(text)), np.uint8))
                is_counted[low - start : high - start] = flags[low - first : high - first]
        return is_counted


class Trail(NamedTuple):
    """What a ledger keeps of a file of any size."""

    parts: Sequence[PartRecord] = ()
    checksum: int = 0  # of the scores in any order
    windows: Sequence[int] = ()  # the landmarks of consecutive rows
    ids: Sequence[tuple[int, int]] = ()  # those of single rows: hashes of the id and of the scores

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Self:
        return cls([PartRecord(*part) for part in fields[0]], *fields[1:])

    @property
    def n_rows(self) -> int:
        return sum(part.n_rows for part in self.parts)

    def merged(self, other: Self) -> Self:
        return type(self)(
            [*self.parts, *other.parts],
            (self.checksum + other.checksum) % 2**64,
            [*self.windows, *other.windows],
            [*self.ids, *other.ids],
        )


class PartReader:
    """It follows the scores of one part, and notes their digest after each of some `lengths`."""

    def __init__(self, name: str, lengths: Collection[int] = ()) -> None:
        self.name, self.lengths, self.hash = name, np.array(sorted(lengths), int), sha256()
        self.n_rows = self.n_changes = self.checksum = 0
        self.digests: dict[int, str] = {}
        self.gaps: list[tuple[int, int, str]] = []
        self.windows: list[int] = []
        self.ids: list[tuple[int, int]] = []

    def add(self, scores: Floats) -> None:
        with np.errstate(over="ignore"):
            single = np.add(scores, 0, dtype="<f4", order="C")  # Adding 0 turns −0 into 0.
        ends, done = self.lengths - self.n_rows, 0
        for end in ends[(ends > 0) & (ends <= len(single))].tolist():
            self.hash.update(single[done:end].data)
            self.digests[self.n_rows + end], done = self.hash.hexdigest(), end
        self.hash.update(single[done:].data)
        bits = single.view("<u4").ravel()
        self.checksum += int(np.einsum("i,i", bits, bits, dtype=np.uint64))
        self.n_changes += int(np.count_nonzero(single[1:, -1] != single[:-1, -1]))
        self.n_rows += len(single)

    def count(self, scores: Floats, labels: Array, is_counted: Flags, ids: Ids | None) -> None:
        """Add rows, of which some have been counted, in this run or before."""
        if not is_counted.all():
            flags = b64encode(zlib.compress(np.packbits(is_counted).tobytes())).decode()
            self.gaps.append((self.n_rows, len(is_counted), flags))
        self.add(scores)
        rows = np.arange(0, len(scores) - WINDOW + 1, LANDMARK_SPACING)[:, None] + np.arange(WINDOW)
        rows = rows[is_counted[rows].all(axis=1)]
        rows = rows[np.count_nonzero(np.diff(scores[rows, -1]), axis=1) >= TELLING_CHANGES].ravel()
        self.windows += _of_windows(scores[rows], labels[rows])[::WINDOW].tolist()
        if ids is not None and len(rows := np.flatnonzero(is_counted)[::LANDMARK_SPACING]):
            hashes = hash_ids(ids(rows)).tolist(), hash_numbers(scores[rows]).tolist()
            self.ids += zip(*hashes, strict=True)

    def trail(self) -> Trail:
        is_telling = self.n_changes >= TELLING_CHANGES
        record = PartRecord(self.name, self.n_rows, self.hash.hexdigest(), is_telling, self.gaps)
        return Trail([record], self.checksum % 2**64, self.windows, self.ids)

    def earlier(self, records: Iterable[PartRecord]) -> list[PartRecord]:
        """Return the records of the parts that this one equals or begins with."""
        return [
            record
            for record in records
            if self.digests.get(record.n_rows) == record.digest
            and (record.is_telling or (record.name, record.n_rows) == (self.name, self.n_rows))
        ]


def counted_before(records: Iterable[PartRecord], start: int, stop: int) -> Flags:
    is_counted = np.zeros(stop - start, bool)
    for record in records:
        is_counted |= record.counted(start, stop)
    return is_counted


def refuse_moved_rows(
    earlier: Trail, scores: Floats, labels: Array, is_new: Flags, ids: Ids | None
) -> None:
    """Stop if a row that seems new is one of the landmarks."""
    if not is_new.any() or not (earlier.windows or earlier.ids):
        return
    windows = pd.Index(_of_windows(scores, labels))
    is_found = is_new[: len(windows)] & windows.isin(np.array(earlier.windows, np.uint64))
    if ids is not None and earlier.ids:
        (of_ids, of_scores), hashes = np.array(earlier.ids, np.uint64).T, hash_numbers(scores)
        rows = np.flatnonzero(is_new & pd.Index(hashes).isin(of_scores))
        found = pd.Index(mixed(hash_ids(ids(rows)), hashes[rows])).isin(mixed(of_ids, of_scores))
        is_found = np.append(is_found, found)
    if is_found.any():
        raise moved_rows()


def moved_rows() -> FileError:
    return FileError(
        "it holds rows that were counted before, but in another order or in other part files. "
        "Among millions of rows, those cannot be told from new ones. Give only the new rows, or "
        "keep each earlier part file as it was and add the new rows at its end or beside it."
    )


def _of_windows(scores: Floats, labels: Array) -> Hashes:
    """Return a hash of the window that begins at each row."""
    hashes = mixed(hash_numbers(scores), labels)
    for step in 2 ** np.arange(DOUBLINGS):
        hashes = mixed(hashes[:-step], hashes[step:])
    return hashes
