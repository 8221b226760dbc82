"""What a pilot has shown of a large file, and how each piece of it is then read."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from boltons.cacheutils import cachedproperty

from gpcal._data.names import tidy_label
from gpcal._io.labelled import LabelledScores, labelled_scores, split_list
from gpcal._io.large.pieces import Source, distinct_cells, first_rows, is_plain
from gpcal._io.multilabel import multilabel_scores
from gpcal._io.names import FileOptions, find_column
from gpcal._io.schema.classes import to_indices
from gpcal._io.schema.features import TextColumn, read_times, read_weights
from gpcal._io.schema.kind import as_checked
from gpcal._io.schema.labels import are_pending, read_cells, tidied
from gpcal._io.schema.view import View
from gpcal._io.table import Batch, FileError, Table, quote
from gpcal._summaries.strata import rarest_label
from gpcal._utils.types import Array, Flags, Floats, Integers

HEAD_ROWS = 1000


class Piece(NamedTuple):
    """The columns of some rows from which summaries are made."""

    scores: Floats
    labels: Integers  # each row's class; of several labels, its rarest one
    is_pending: Flags
    weights: Floats | None
    times: Array | None


def read_table(table: Table, options: FileOptions, is_multilabel: bool) -> LabelledScores:
    return (multilabel_scores if is_multilabel else labelled_scores)(table, options)


@dataclass(frozen=True)
class Layout:
    source: Source  # It names only the columns that matter.
    options: FileOptions  # which leave nothing to work out
    head: list[Batch]  # a few of the pilot's rows
    is_multilabel: bool
    has_plain_labels: bool  # in one column, with the class of each row

    @classmethod
    def of(cls, source: Source, batches: list[Batch], pilot: LabelledScores) -> Self:
        counts, options = Counter(source.names), pilot.stated
        names = list(counts - Counter(pilot.unused) + Counter(list(pilot.ids)))
        for name in (name for name in names if counts[name] > 1):
            raise FileError(f"two of its columns are named {quote(name)}. Rename one.")
        names = [name for name in source.names if name in names]
        head = [
            _every_few(Batch([batch.columns[source.names.index(n)] for n in names], batch.rows))
            for batch in batches
        ]
        are_plain = options.label in names and not (options.predicted or options.follow_up)
        are_plain &= pilot.shares is None and not pilot.is_multilabel
        return cls(replace(source, names=names), options, head, pilot.is_multilabel, are_plain)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_view"}

    def read_whole(self, batches: list[Batch], options: FileOptions) -> LabelledScores:
        """Read some rows as a small file, behind the head so that they look like the large one."""
        table = Table(self.source.names, iter(self.head + batches))
        data = read_table(table, options, self.is_multilabel)
        return data.take(np.arange(sum(len(batch.rows) for batch in self.head), len(data.scores)))

    def read(self, piece: Batch) -> Piece:
        view, options = self._view, self.options
        if not (self.has_plain_labels and is_plain(piece.columns[self._column(options.label)])):
            plainer = replace(options, features=None, by=None, group=None, split=None)
            data = self.read_whole([piece], plainer)
            labels = rarest_label(data.indices) if self.is_multilabel else data.indices
            return Piece(data.scores, labels, data.is_pending, data.weights, data.times)
        scores = self._checked(view.scores(piece, view.given_scores(options.scores)), piece.rows)
        labels = self._by_distinct_cells(piece, options.label, self._labels)
        is_pending = labels < 0
        labels = labels.clip(0) if options.may_be_pending else labels
        return Piece(scores, labels, is_pending, self._weights(piece), self._times(piece))

    def texts(self, piece: Batch, name: str, rows: Integers) -> pd.Series:
        """Return some cells of one column."""
        return self._text(
            name, piece.columns[self._column(name)].take(rows), piece.rows[rows]
        ).cells

    @cachedproperty
    def _view(self) -> View:
        return View(Table(self.source.names, iter(self.head)), self.options.is_audit)

    def _column(self, name: str | None) -> int:
        return find_column(self.source.names, str(name), "")

    def _checked(self, scores: Floats, rows: pd.Index) -> Floats:
        kind = str(self.options.kind)
        # A piece of a sorted file may hold only logits between 0 and 1, which a whole file may not.
        if kind == "logits" and np.isfinite(scores).all():
            return scores
        is_risk = kind == "probabilities" and scores.shape[1] == 1
        if is_risk and 0 <= scores.min() <= scores.max() <= 1:
            return scores
        return as_checked(scores, kind, rows)

    def _labels(self, column: TextColumn) -> Integers:
        """Return the column of each class, or -1 where the label is pending."""
        is_known, classes = np.ones(len(column.cells), bool), split_list(self.options.classes)
        if self.options.may_be_pending:
            is_known = ~are_pending(column.cells.to_frame(), classes)
        labels = np.full(len(is_known), -1)
        labels[is_known] = to_indices(
            tidied(column.cells[is_known], "label"), list(map(tidy_label, classes))
        )
        return labels

    def _weights(self, piece: Batch) -> Floats | None:
        if (name := self.options.weight) is None:
            return None
        weights = _numbers(piece.columns[self._column(name)])
        if weights is not None and (np.isfinite(weights) & (weights >= 0)).all():
            return weights
        return self._by_distinct_cells(piece, name, read_weights)

    def _times(self, piece: Batch) -> Array | None:
        if (name := self.options.time) is None:
            return None
        cells = piece.columns[self._column(name)]
        if pa.types.is_timestamp(cells.type) and not cells.null_count:
            return cells.to_numpy()
        times = _numbers(cells)
        if times is not None and np.isfinite(times).all():
            return times
        return self._by_distinct_cells(piece, name, read_times)

    def _by_distinct_cells(
        self, piece: Batch, name: str | None, read: Callable[[TextColumn], Array]
    ) -> Array:
        distinct, places = distinct_cells(piece.columns[self._column(name)])
        try:
            values = read(self._text(name, distinct, pd.RangeIndex(len(distinct))))
        except FileError:  # Only a message needs the row in which a cell first occurs.
            values = read(self._text(name, distinct, piece.rows[first_rows(places, len(distinct))]))
        return values.take(places)

    def _text(self, name: str | None, cells: pa.Array, rows: pd.Index) -> TextColumn:
        column = self._column(name)
        batch = Batch([cells] * len(self.source.names), rows)
        return TextColumn.of(self._view, read_cells(self._view, batch, [column]), column)


def _numbers(cells: pa.Array) -> Floats | None:
    is_numeric = pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
    return cells.to_numpy(zero_copy_only=False).astype(float) if is_numeric else None


def _every_few(batch: Batch) -> Batch:
    rows = np.arange(0, len(batch.rows), 1 + len(batch.rows) // HEAD_ROWS)
    return Batch([column.take(rows) for column in batch.columns], batch.rows[rows])
