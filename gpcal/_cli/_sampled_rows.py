"""Open the file of a scheduled run. Of a large one, the run gets a sample of the new rows."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from gpcal._cli._console import announce
from gpcal._cli._new_rows import NewRows, check_as_fitted, options_as_fitted, usual_key
from gpcal._fits.fit import Fit
from gpcal._io.labelled import LabelledScores
from gpcal._io.large.file import LargeFile, open_scores
from gpcal._io.large.layout import Piece
from gpcal._io.large.new_rows import sample_new_rows
from gpcal._io.large.summaries import Stratify, at_random, usual_strata
from gpcal._io.seen_rows import Entry
from gpcal._summaries.sample import Strata
from gpcal._summaries.strata import of_labels
from gpcal._utils.types import Arguments, Flags, Floats

KINDS = ("n_new", "n_seen", "n_pending", "n_waiting", "n_changed")


@contextmanager
def open_new_rows(fit: Fit, options: Namespace, entries: list[Entry]) -> Iterator[NewRows]:
    """`entries` list the rows that were counted before."""
    as_fitted = options_as_fitted(fit, options, options.key or usual_key(entries))
    with open_scores(options.file, as_fitted, fit.is_multilabel, options.scheduler) as file:
        if isinstance(file, LargeFile):
            check_as_fitted(fit, file.pilot, options)
            pilot = NewRows.of(fit, file.pilot, options.key, [Entry(usual_key(entries))])
            yield PilotRows(**_fields_of(pilot), file=file, options=options)
        else:
            announce(file.notes)
            check_as_fitted(fit, file, options)
            yield NewRows.of(fit, file, options.key, entries)


@dataclass(frozen=True)
class PilotRows(NewRows):
    """A few rows of a large file, which answer any questions before all of it is read."""

    file: LargeFile
    options: Namespace

    def with_late_labels(self, fit: Fit, wait: float | None, entries: list[Entry]) -> NewRows:
        super().with_late_labels(fit, wait, entries)  # It stops if the rows need a time.
        stratify, seed = self._strata(), self.options.seed
        found, entry = sample_new_rows(self.file, self.fingerprints, entries, wait, stratify, seed)
        chances = None
        if stratify is _by_label_alone and not found.sample.is_complete:
            chances = found.sample.chances(of_labels(np.arange(len(self.data.classes))).ways)
        data = self.file.rows_of(found.sample, entry.n_rows)
        announce(data.notes)
        return SampledRows.of_new(fit, data, self, entry, found.counts, chances)

    def _strata(self) -> Stratify:
        """A monitor can allow for a sample that favours some classes, but for no other."""
        data = self.data
        if self.options.command != "monitor":
            return usual_strata(data)
        has_one_class = data.shares is None and data.censored is None and not data.is_multilabel
        return _by_label_alone if has_one_class else at_random


@dataclass(frozen=True)
class SampledRows(NewRows):
    """A sample of the new rows of a large file."""

    whole: Entry  # of that file
    totals: Counter[str]  # its rows of each kind
    chances: Floats | None

    @classmethod
    def of_new(
        cls,
        fit: Fit,
        data: LabelledScores,
        pilot: NewRows,
        entry: Entry,
        totals: Counter[str],
        chances: Floats | None,
    ) -> Self:
        if len(data.scores):
            rows = _fields_of(NewRows.of(fit, replace(data, ids={}), None, []))
        else:  # The pilot stands in, so that a changed model can still be told.
            every = np.ones(len(pilot.is_seen), bool)
            rows = _fields_of(
                replace(pilot, is_seen=every, data=replace(pilot.data, notes=data.notes))
            )
        return cls(**rows, whole=entry, totals=totals, chances=chances)

    @property
    def label_chances(self) -> Floats | None:
        return self.chances

    def entry(self, also_counted: Flags | bool = False) -> Entry:
        return self.whole

    def counts(self) -> dict[str, int]:
        return {kind: self.totals[kind] for kind in KINDS}

    def notes(self) -> list[str]:
        counted, _, *others = super().notes()
        return [counted, "the rows of so large a file are known by their part files", *others]


def _by_label_alone(piece: Piece, logits: bool) -> Strata:
    return of_labels(piece.labels)


def _fields_of(rows: NewRows) -> Arguments:
    return {field.name: getattr(rows, field.name) for field in fields(NewRows)}
