"""Sort the rows of a large file into new, seen and late ones, and sample the new ones.

One pass finds the parts that were counted before, and the times that still lack labels. A second
pass then draws the sample.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gpcal._io.formats.folder import Part
from gpcal._io.large.file import LargeFile
from gpcal._io.large.layout import Layout, Piece
from gpcal._io.large.pieces import kept_rows
from gpcal._io.large.summaries import Stratify, ids_in, key_of, landmark_labels
from gpcal._io.late_labels import Cutoff
from gpcal._io.seen_parts import (
    PartReader,
    PartRecord,
    Trail,
    counted_before,
    moved_rows,
    refuse_moved_rows,
)
from gpcal._io.seen_rows import Entry, Fingerprints, in_days
from gpcal._io.table import Batch
from gpcal._summaries.cluster import merged
from gpcal._summaries.sample import Columns, Sample, take_rows
from gpcal._utils.types import Floats, Integers


class Survey(NamedTuple):
    earlier: list[list[PartRecord]]  # for each part, the records that it equals or begins with
    trail: Trail
    ends: list[float]  # the first and the last time of each piece
    pending_times: Floats

    @classmethod
    def of(cls, layout: Layout, records: list[PartRecord], number: int, part: Part) -> Self:
        reader = PartReader(part.name, {record.n_rows for record in records})
        ends, pending = [], [np.empty(0)]
        with layout.source.pieces(part) as batches:
            for piece in map(layout.read, batches):
                reader.add(piece.scores)
                if piece.times is not None:
                    times = in_days(piece.times)
                    ends += [float(times.min()), float(times.max())]
                    pending.append(np.unique(times[piece.is_pending]))
        return cls([reader.earlier(records)], reader.trail(), ends, np.concatenate(pending))

    def merged(self, other: Self) -> Self:
        pending = np.union1d(self.pending_times, other.pending_times)
        trail = self.trail.merged(other.trail)
        return type(self)(self.earlier + other.earlier, trail, self.ends + other.ends, pending)


class NewSample(NamedTuple):
    sample: Sample  # of the new rows
    trail: Trail
    counts: Counter[str]  # of the rows of each kind

    def merged(self, other: Self) -> Self:
        sample, trail = self.sample.merged(other.sample), self.trail.merged(other.trail)
        return type(self)(sample, trail, self.counts + other.counts)


@dataclass(frozen=True)
class Sorting:
    """What decides whether a row is new."""

    layout: Layout
    key: str | None
    earlier: list[list[PartRecord]]
    landmarks: Trail  # of all earlier files that may share rows with this one
    latest: float  # the last time in those
    cutoff: Cutoff | None

    def sample(
        self, stratify: Stratify, capacity: int, seed: int, number: int, part: Part
    ) -> NewSample:
        layout, reader = self.layout, PartReader(part.name)
        sample, counts = Sample(capacity, [seed, number]), Counter[str]()
        with layout.source.pieces(part) as batches:
            for batch in batches:
                piece, start = layout.read(batch), reader.n_rows
                is_seen = counted_before(self.earlier[number], start, start + len(piece.scores))
                is_ready = ~(is_seen | piece.is_pending)
                is_new, may_be_old = is_ready.copy(), is_ready.copy()
                if piece.times is not None and self.cutoff is not None:
                    is_new &= ~self.cutoff.holds(times := in_days(piece.times))
                    may_be_old &= times <= self.latest
                ids, labels = ids_in(layout, batch, self.key), landmark_labels(layout, piece)
                refuse_moved_rows(self.landmarks, piece.scores, labels, may_be_old, ids)
                reader.count(piece.scores, labels, is_seen | is_new, ids)
                kinds = {"n_new": is_new, "n_seen": is_seen, "n_waiting": is_ready & ~is_new}
                kinds["n_pending"] = piece.is_pending & ~is_seen
                counts.update({kind: int(flags.sum()) for kind, flags in kinds.items()})
                if len(rows := np.flatnonzero(is_new)):
                    new = Piece(*(take_rows(column, rows) for column in piece))
                    strata = stratify(new, layout.options.kind == "logits")
                    sample.add(strata, partial(_kept_among, batch, number, rows))
        return NewSample(sample, reader.trail(), counts)


def sample_new_rows(
    file: LargeFile,
    rows: Fingerprints,
    entries: list[Entry],
    wait: float | None,
    stratify: Stratify,
    seed: int,
) -> tuple[NewSample, Entry]:
    """`rows` are the fingerprints of the pilot, and `entries` list what was counted before."""
    records = list({(r.digest, str(r.gaps)): r for e in entries for r in e.trail.parts}.values())
    survey = file.over_parts(partial(Survey.of, file.layout, records))
    period = [min(survey.ends), max(survey.ends)] if survey.ends else None
    near = [entry for entry in entries if entry.overlaps(period)]
    landmarks = merged(Trail(), *(entry.trail for entry in near))
    digests = {record.digest for record in landmarks.parts}
    earlier = [[r for r in found if r.digest in digests] for found in survey.earlier]
    whole = survey.trail.n_rows, survey.trail.checksum
    if not any(earlier) and any((e.n_rows, e.trail.checksum) == whole for e in near):
        raise moved_rows()
    cutoff = None
    if period is not None:
        latest = max([period[1], *(entry.times[1] for entry in entries if entry.times)])
        cutoff = Cutoff.of(survey.pending_times, wait, latest)
    until = max((entry.times[1] if entry.times else np.inf for entry in near), default=np.inf)
    sorting = Sorting(file.layout, key_of(file, rows), earlier, landmarks, until, cutoff)
    found = file.over_parts(partial(sorting.sample, stratify, file.capacity, seed))
    return found, Entry(rows.key, found.trail.n_rows, times=period, trail=found.trail)


def _kept_among(batch: Batch, number: int, rows: Integers, kept: Integers) -> Columns:
    return kept_rows(batch, number, rows[kept])
