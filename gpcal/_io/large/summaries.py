"""Summarise all rows of a file, for a fit, a comparison or an audit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from gpcal._audit.rows import confidence_of
from gpcal._data.scores import check_scores
from gpcal._io.formats.folder import Part
from gpcal._io.labelled import LabelledScores
from gpcal._io.large.file import LargeFile
from gpcal._io.large.layout import Layout, Piece
from gpcal._io.large.pieces import kept_rows
from gpcal._io.seen_parts import Ids, PartReader, Trail
from gpcal._io.seen_rows import Entry, Fingerprints
from gpcal._io.table import Batch
from gpcal._numerics.checked_scores import Scores
from gpcal._summaries import strata
from gpcal._summaries.bins import MOST_BINS, ScoreBins
from gpcal._summaries.sample import Sample, Strata
from gpcal._utils.types import Integers

Stratify = Callable[[Piece, bool], Strata]  # The flag says whether the scores are logits.


def by_labels(piece: Piece, logits: bool) -> Strata:
    return strata.of_labels(piece.labels, piece.weights)


def by_losses(piece: Piece, logits: bool) -> Strata:
    return strata.of_labelled_rows(_scores(piece, logits), piece.labels, piece.weights)


def for_an_audit(piece: Piece, logits: bool) -> Strata:
    return strata.of_audited_rows(confidence_of(_scores(piece, logits)), ~piece.is_pending)


def at_random(piece: Piece, logits: bool) -> Strata:
    return strata.of_any_rows(len(piece.labels))


def usual_strata(data: LabelledScores) -> Stratify:
    return by_labels if data.is_multilabel else by_losses


class Summarised(NamedTuple):
    """The summary of some parts, and what a ledger keeps of them."""

    summary: ScoreBins | Sample
    trail: Trail

    def merged(self, other: Self) -> Self:
        summary = self.summary.merged(other.summary)  # type: ignore[arg-type]
        return type(self)(summary, self.trail.merged(other.trail))


def summarise(
    file: LargeFile, seed: int, n_bins: int = MOST_BINS, key: str | None = None
) -> tuple[LabelledScores, Entry]:
    """Return the bins of plain rows of two classes, or else a sample, and the ledger's entry."""
    pilot, rows = file.pilot, Fingerprints.of(file.pilot, key, None)
    further = pilot.shares, pilot.censored, pilot.groups, pilot.features, pilot.subgroups
    if len(pilot.classes) == 2 and not pilot.is_multilabel and all(x is None for x in further):
        start = ScoreBins.start(pilot.scores, pilot.logits)
        bins, trail = file.over_parts(partial(_bin_part, file.layout, key_of(file, rows), start))
        assert isinstance(bins, ScoreBins)
        data = _as_lines(file, bins, n_bins, trail.n_rows)
    else:
        data, trail = sample_file(
            file, usual_strata(pilot), file.capacity, seed, key_of(file, rows)
        )
    return data, Entry(rows.key, trail.n_rows, trail=trail)


def sample_file(
    file: LargeFile, stratify: Stratify, capacity: int, seed: int, key: str | None = None
) -> tuple[LabelledScores, Trail]:
    work = partial(_sample_part, file.layout, key, stratify, capacity, seed)
    sample, trail = file.over_parts(work)
    assert isinstance(sample, Sample)
    return file.rows_of(sample, trail.n_rows), trail


def sample_rows(
    data: LabelledScores, stratify: Stratify, capacity: int, seed: int
) -> LabelledScores:
    """Return a sample of rows that are in memory."""
    labels = strata.rarest_label(data.indices) if data.is_multilabel else data.indices
    piece, sample = (
        Piece(data.scores, labels, data.is_pending, data.weights, None),
        Sample(capacity, seed),
    )
    sample.add(stratify(piece, data.logits), lambda rows: [rows])
    ((rows,),) = sample.chunks()
    return data.take(rows).standing_for(sample.counts(), sample.census)


def key_of(file: LargeFile, rows: Fingerprints) -> str | None:
    """Return the column of ids, unless it counts the rows and so may start afresh in each file."""
    if rows.key is None:
        return None
    with file.layout.source.pieces(file.parts[0]) as pieces:
        first = [file.layout.texts(piece, rows.key, np.arange(1)) for piece in islice(pieces, 1)]
    return (
        None if first and first[0].iloc[0] in ("0", "1") and not file.pilot.stated.key else rows.key
    )


def ids_in(layout: Layout, batch: Batch, key: str | None) -> Ids | None:
    return None if key is None else partial(layout.texts, batch, key)


def landmark_labels(layout: Layout, piece: Piece) -> Integers:
    """A landmark ignores a matrix of labels."""
    return np.zeros_like(piece.labels) if layout.is_multilabel else piece.labels


def _bin_part(
    layout: Layout, key: str | None, bins: ScoreBins, number: int, part: Part
) -> Summarised:
    reader = PartReader(part.name)
    with layout.source.pieces(part) as batches:
        for batch in batches:
            scores, labels, is_pending, weights, _ = layout.read(batch)
            reader.count(scores, labels, ~is_pending, ids_in(layout, batch, key))
            bins = bins.merged(ScoreBins.of(scores, bins.logits, labels, weights, bins.shift))
    return Summarised(bins, reader.trail())


def _sample_part(
    layout: Layout,
    key: str | None,
    stratify: Stratify,
    capacity: int,
    seed: int,
    number: int,
    part: Part,
) -> Summarised:
    sample, reader = Sample(capacity, [seed, number]), PartReader(part.name)
    with layout.source.pieces(part) as batches:
        for batch in batches:
            piece = layout.read(batch)
            ids, labels = ids_in(layout, batch, key), landmark_labels(layout, piece)
            reader.count(piece.scores, labels, ~piece.is_pending, ids)
            of_rows = stratify(piece, layout.options.kind == "logits")
            sample.add(of_rows, partial(kept_rows, batch, number))
    return Summarised(sample, reader.trail())


def _as_lines(file: LargeFile, bins: ScoreBins, n_bins: int, n_rows: int) -> LabelledScores:
    scores, labels, weights, census = bins.lines(n_bins)
    return replace(
        file.pilot,
        scores=scores,
        indices=labels,
        weights=weights,
        is_pending=np.zeros(len(labels), bool),
        ids={},
        census=census,
        counts=weights * (census.n_rows / weights.sum()),
        notes=[*file.notes(n_rows), "read in pieces, and kept the counts in narrow bins"],
    )


def _scores(piece: Piece, logits: bool) -> Scores:
    return check_scores(piece.scores, logits=logits, trusted=True)
