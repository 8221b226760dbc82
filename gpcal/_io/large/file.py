"""Open a file of labelled scores: a small one whole, and a large one as a plan for reading it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

from gpcal._io.formats.folder import Part, list_parts
from gpcal._io.formats.open import on_disk, open_table
from gpcal._io.labelled import OF_ROWS, LabelledScores
from gpcal._io.large.layout import Layout, read_table
from gpcal._io.large.pieces import Source, as_batch, over_parts
from gpcal._io.large.pilot import Pilot
from gpcal._io.names import FileOptions
from gpcal._io.schema.view import View
from gpcal._io.table import Batch, Table
from gpcal._summaries.cluster import Summary, connected
from gpcal._summaries.sample import Sample, usual_capacity

if TYPE_CHECKING:
    from distributed import Client

MOST_WHOLE_ROWS, MOST_WHOLE_CELLS = 2**21, 2**28  # of a file that is read whole
MOST_WATCHED = 100  # columns that may hold classes


class TooLargeError(Exception):
    pass


@dataclass(frozen=True)
class LargeFile:
    parts: list[Part]
    pilot: LabelledScores  # a few of its rows, which show how it is understood
    layout: Layout
    client: "Client | None"

    @classmethod
    def of(
        cls, path: str, options: FileOptions, is_multilabel: bool, client: "Client | None"
    ) -> Self:
        with open_table(path, options.encoding, options.sheet) as table:
            view, parts = View(table), list_parts(path)
            watched = view.whole([c for c in view.columns if c < len(table.names)])[:MOST_WATCHED]
        source = Source(table.names, options.encoding, options.sheet)
        work = partial(Pilot.of, source, watched, len(view.names), table.n_rows)
        batches = over_parts(work, parts, client).batches(parts)
        pilot = read_table(replace(table, batches=iter(batches)), options, is_multilabel)
        return cls(parts, pilot, Layout.of(source, batches, pilot), client)

    @property
    def capacity(self) -> int:
        """The rows of a sample."""
        return usual_capacity(self.pilot.scores.shape[1], len(self.pilot.further))

    def over_parts(self, work: Callable[[int, Part], Summary]) -> Summary:
        return over_parts(work, self.parts, self.client)

    def rows_of(self, sample: Sample, n_rows: int) -> LabelledScores:
        """Return the rows of a sample of this file, which has `n_rows` in all."""
        counts = sample.counts() if sample.n_kept else None
        batches = [as_batch(chunk, self.parts) for chunk in sample.drained()]
        data = self.layout.read_whole(batches, self.layout.options)
        columns = {name: getattr(data, name) for name in [*OF_ROWS, "further"]}
        data = replace(self.pilot, **columns, notes=self.notes(n_rows))
        if counts is None or sample.is_complete:
            return data
        data.notes.append(f"read in pieces, and kept a weighted sample of {len(counts):,} rows")
        return data.standing_for(counts, sample.census)

    def notes(self, n_rows: int) -> list[str]:
        """Return the pilot's notes, but for those that count its own rows."""
        first, *others = self.pilot.notes
        others = [note for note in others if not note.endswith(COUNTED_IN_NOTES)]
        return [f"{n_rows:,} {first.split(' ', 1)[1]}", *others]


COUNTED_IN_NOTES = ("were censored", "labels are missing", "count as wrong")


@contextmanager
def open_scores(
    path: str, options: FileOptions, is_multilabel: bool, scheduler: str | None = None
) -> Iterator[LabelledScores | LargeFile]:
    """A file of labels is joined in memory, so the file of scores is then read whole."""
    with ExitStack() as stack:
        path, found = on_disk(path, stack), None
        client = stack.enter_context(connected(scheduler)) if scheduler else None
        with suppress(TooLargeError), open_table(path, options.encoding, options.sheet) as table:
            found = read_table(table if options.labels else _bounded(table), options, is_multilabel)
        yield LargeFile.of(path, options, is_multilabel, client) if found is None else found


def _bounded(table: Table) -> Table:
    def batches() -> Iterator[Batch]:
        n_rows = 0
        for batch in table.batches:
            if max(n_rows := n_rows + len(batch.rows), table.n_rows) > most:
                raise TooLargeError
            yield batch

    most = min(MOST_WHOLE_ROWS, MOST_WHOLE_CELLS // len(View(table).names))
    return replace(table, batches=batches())
