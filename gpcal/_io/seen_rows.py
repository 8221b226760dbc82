"""Which rows of a file were counted before: by their ids and scores, or else by their files."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpcal._data.names import fold, tidy_label
from gpcal._io.fingerprints import Hashes, digest, hash_numbers, hash_texts, mixed, tidy_ids
from gpcal._io.labelled import LabelledScores
from gpcal._io.seen_parts import Ids, PartReader, Trail, counted_before, refuse_moved_rows
from gpcal._io.table import FileError, quote
from gpcal._summaries.cluster import merged
from gpcal._utils.types import Array, Flags, Floats, Integers

MOST_ROWS_PER_ID = 20  # on average; a column with fewer values, such as a shop's id, is no row's id
CHANCE = 1e-6  # below which a match is no coincidence
FINE_SCORES = 0.05  # the chance, at most, that such a score recurs in an unrelated file


class Entry(NamedTuple):
    """What one run keeps: fingerprints of the rows that it counted, and of its file as a whole."""

    key: str | None = None  # the name of the column of ids
    n_rows: int = 0
    in_order: str = ""  # a digest of the file's scores
    in_any_order: str = ""  # a digest of its scores and labels
    times: list[float] | None = None  # the first and the last
    trail: Trail = Trail()  # of its parts, which is all that a large file leaves
    is_counted: Flags = np.empty(0, bool)  # for each row of the file, in this run or before
    ids: Hashes = np.empty(0, np.uint64)
    scores: Hashes = np.empty(0, np.uint64)
    labels: NDArray[np.uint32] = np.empty(0, np.uint32)

    @property
    def is_large(self) -> bool:
        return len(self.is_counted) < self.n_rows

    def overlaps(self, times: Sequence[float] | None) -> bool:
        """Return whether its file may share rows with one that has this first and last time."""
        if times is None or self.times is None:
            return self.n_rows > 0
        return self.times[0] <= times[1] and times[0] <= self.times[1]


class Fingerprints(NamedTuple):
    """The fingerprints of each row of a file."""

    key: str | None
    is_row_number: bool  # whether the ids count from 0 or 1, and so may start afresh in each file
    ids: Hashes  # empty without a key
    scores: Hashes
    labels: NDArray[np.uint32]
    weights: Hashes
    times: Floats | None

    @classmethod
    def of(cls, data: LabelledScores, stated_key: str | None, usual_key: str | None) -> Self:
        """The key is the one that the user states, else that of earlier runs, else the finest."""
        scores = hash_numbers(data.scores)
        if data.targets.ndim == 1:  # By name, since files may order the classes differently.
            names = hash_texts(fold(tidy_label(name)) for name in data.classes.tolist())
            labels = names[data.indices].astype(np.uint32)
        else:
            labels = hash_numbers(data.targets).astype(np.uint32)
        weights = hash_numbers(np.ones(1) if data.weights is None else data.weights)
        times = None if data.times is None else in_days(data.times)
        rows = cls(None, False, np.empty(0, np.uint64), scores, labels, weights, times)
        named = {fold(name): name for name in data.ids}
        if stated_key and fold(stated_key) in named:
            return rows._with_ids(stated_key, data.ids[named[fold(stated_key)]], is_stated=True)
        by_fineness = sorted(
            data.ids, key=lambda n: (fold(n) != fold(usual_key), -data.ids[n].nunique())
        )
        found = (rows._with_ids(name, data.ids[name], is_stated=False) for name in by_fineness)
        return next((each for each in found if each.key), rows)

    def repeats(self) -> Flags:
        """Return whether each row repeats the id and the scores of an earlier line."""
        if self.key is None:
            return np.zeros(len(self.scores), bool)
        return pd.Series(mixed(self.ids, self.scores)).duplicated().to_numpy()

    @property
    def period(self) -> list[float] | None:
        return None if self.times is None else [float(self.times.min()), float(self.times.max())]

    def entry(self, data: LabelledScores, is_new: Flags, is_seen: Flags) -> Entry:
        is_counted, trail = is_new | is_seen, Trail()
        for reader, rows in _parts_of(data):
            reader.count(
                data.scores[rows], _labels_of(data)[rows], is_counted[rows], self._ids(data, rows)
            )
            trail = trail.merged(reader.trail())
        digests = digest(self._lines()), self._content()
        ids = self.ids[is_new] if self.key else self.ids
        scores, labels = self.scores[is_new], self.labels[is_new]
        facts = self.key, len(is_new), *digests, self.period, trail
        return Entry(*facts, is_counted, ids, scores, labels)

    def in_large_files(self, data: LabelledScores, entries: list[Entry]) -> Flags:
        """Return whether each row was counted as part of a large file."""
        is_seen, earlier = np.zeros(len(self.scores), bool), self._large_trail(entries)
        if not earlier.parts:
            return is_seen
        for reader, rows in _parts_of(data, {part.n_rows for part in earlier.parts}):
            reader.add(data.scores[rows])
            is_seen[rows] = counted_before(reader.earlier(earlier.parts), 0, reader.n_rows)
        return is_seen

    def refuse_moved_rows(self, data: LabelledScores, is_new: Flags, entries: list[Entry]) -> None:
        earlier, ids = self._large_trail(entries), self._ids(data, slice(None))
        refuse_moved_rows(earlier, data.scores, _labels_of(data), is_new, ids)

    def find(self, entries: list[Entry]) -> tuple[Flags, Flags]:
        """Return whether each row was counted before, and whether it then had another label."""
        keyed = [e for e in entries if self.key and fold(e.key) == fold(self.key) and len(e.ids)]
        is_seen, is_changed = np.zeros((2, len(self.scores)), bool)
        if keyed:
            ids, scores, labels = (
                np.concatenate([getattr(e, n) for e in keyed]) for n in Entry._fields[-3:]
            )
            known = pd.Series(labels, mixed(ids, scores))
            known = known[~known.index.duplicated()]
            places = known.index.get_indexer(pd.Index(mixed(self.ids, self.scores)))
            if self.is_row_number and (np.isin(self.ids, ids) & (places < 0)).any():
                keyed = []  # The same number is on another score, so the numbers start afresh.
            else:
                is_seen = places >= 0
                is_changed = is_seen & (known.to_numpy()[places] != self.labels)
        period = self.period
        small = [e for e in entries if not e.is_large and e.overlaps(period)]
        others = [e for e in small if not any(e is other for other in keyed)]
        return is_seen | self._in_same_file(others) | self._by_content(others), is_changed

    def _with_ids(self, name: str, cells: pd.Series, is_stated: bool) -> Self:
        """Return the rows with these ids, or unchanged if the column cannot tell them apart."""
        places, distinct = pd.factorize(cells)
        texts = tidy_ids(distinct)
        ids = hash_texts(texts)[places]
        lines = pd.DataFrame(
            {"row": mixed(ids, self.scores), "label": self.labels, "time": self.times}
        )
        is_unclear = (lines["row"].duplicated() & ~lines.duplicated()).to_numpy() | (cells == "")
        if is_stated and is_unclear.any():
            cell, row = cells[is_unclear].iloc[0], cells.index[is_unclear][0]
            cause = (
                f"{quote(cell)} has the same score with another label or time"
                if cell
                else "it has no id"
            )
            raise FileError(f"{cause}. Give --key a column that is unique, and never empty.", row)
        if is_unclear.any() or (not is_stated and len(cells) > MOST_ROWS_PER_ID * len(texts)):
            return self
        counts_rows = ({"0", "1"} & set(texts) and str(len(texts) - 1) in texts) or len(texts) == 1
        return self._replace(key=name, is_row_number=bool(counts_rows) and not is_stated, ids=ids)

    def _large_trail(self, entries: list[Entry]) -> Trail:
        """Return what is known of the large files that may share rows with this one."""
        period = self.period
        return merged(Trail(), *(e.trail for e in entries if e.is_large and e.overlaps(period)))

    def _ids(self, data: LabelledScores, part: slice) -> Ids | None:
        if self.key is None or self.is_row_number:
            return None
        cells = next(cells for name, cells in data.ids.items() if fold(name) == fold(self.key))
        return cells.iloc[part].take

    def _lines(self) -> Hashes:
        return mixed(self.scores, self.weights)

    def _content(self) -> str:
        return digest(np.sort(mixed(self._lines(), self.labels)))

    def _in_same_file(self, entries: list[Entry]) -> Flags:
        """Find the rows of an earlier file that this one equals, begins with or ends with."""
        is_seen = np.zeros(n_rows := len(self.scores), bool)
        if not entries:
            return is_seen
        lines, content = self._lines(), self._content()
        _, places, counts = np.unique(lines, return_inverse=True, return_counts=True)
        surprises = np.log(n_rows / counts)[places]
        for entry in (entry for entry in entries if entry.n_rows <= n_rows):
            is_equal = entry.in_any_order == content
            if is_equal and entry.is_counted.all():
                return np.ones(n_rows, bool)
            for rows in (slice(entry.n_rows), slice(n_rows - entry.n_rows, None)):
                is_telling = is_equal or surprises[rows].sum() > -np.log(CHANCE)
                if is_telling and digest(lines[rows]) == entry.in_order:
                    is_seen[rows] |= entry.is_counted
        return is_seen

    def _by_content(self, entries: list[Entry]) -> Flags:
        """Find earlier rows anywhere in the file, if chance cannot explain so many equal ones."""
        if not entries:
            return np.zeros(len(self.scores), bool)
        lines = mixed(self.scores, self.labels)
        distinct, places, counts = np.unique(lines, return_inverse=True, return_counts=True)
        # A row of another file has an equal here as often as a row of this one does (Good-Turing).
        chance = max(1 - np.mean(counts[places] == 1), 1 / (len(lines) + 1))
        left, earlier = counts.copy(), [(entry.scores, entry.labels) for entry in entries]
        pooled = np.concatenate([s for s, _ in earlier]), np.concatenate([y for _, y in earlier])
        for scores, labels in [pooled, *earlier]:
            found = pd.Index(distinct).get_indexer(pd.Index(mixed(scores, labels)))
            matches = np.minimum(np.bincount(found[found >= 0], minlength=len(left)), left)
            n_found, by_chance = matches.sum(), chance * len(scores)
            is_contained = n_found == len(scores) and chance**n_found < CHANCE
            # The same cases may be scored again. Their new labels then differ from the old ones.
            agree = np.isin(scores, self.scores).sum() <= n_found + 2 * by_chance + 2
            overlaps = chance < FINE_SCORES and n_found > 3 * by_chance + 5 and agree
            if is_contained or overlaps:
                left -= matches
                if scores is pooled[0]:
                    break
        return pd.Series(places).groupby(places).cumcount().to_numpy() < (counts - left)[places]


def _parts_of(
    data: LabelledScores, lengths: Collection[int] = ()
) -> Iterator[tuple[PartReader, slice]]:
    end = 0
    for name, size in data.parts or [("", len(data.scores))]:
        yield PartReader(name, lengths), slice(end, end := end + size)


def _labels_of(data: LabelledScores) -> Integers:
    """A landmark ignores a matrix of labels."""
    return np.zeros(len(data.scores), int) if data.is_multilabel else data.indices


def in_days(times: Array) -> Floats:
    """Return dates as days since 1970 began, and numbers as they are."""
    if times.dtype.kind == "M":
        return (times - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return times.astype(float)
