"""Read a whole file of scores with their labels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpcal._data.censored import Censored, describe_follow_up, outcomes_of
from gpcal._data.dataset import Census, Dataset, check_weights
from gpcal._data.dense import FlatRows
from gpcal._data.events import find_event
from gpcal._data.multilabel import check_label_matrix
from gpcal._data.names import as_verdicts, fold, tidy_label
from gpcal._data.scores import check_scores
from gpcal._io.content import load_content
from gpcal._io.formats.open import open_table
from gpcal._io.names import FileOptions
from gpcal._io.schema import doubts, follow_up, top_label
from gpcal._io.schema import labels as labelling
from gpcal._io.schema.classes import event_named, find_classes, to_indices, typed, with_event_second
from gpcal._io.schema.columns import ColumnSample, find_score_columns
from gpcal._io.schema.features import (
    Further,
    TextColumn,
    dated_columns,
    divided,
    read_times,
    read_weights,
    with_plain_time,
)
from gpcal._io.schema.join import joined_labels
from gpcal._io.schema.kind import as_checked, as_scores, detect_kind
from gpcal._io.schema.view import View
from gpcal._io.table import FileError, Table, column_numbers, listing, quote
from gpcal._summaries.sample import take_rows
from gpcal._utils.types import Array, Flags, Floats, Integers

TWO_CLASSES = ["0", "1"]
OF_ROWS = """
    scores indices is_calibration weights groups subgroups features shares times ids is_pending
    censored counts
""".split()  # noqa: SIM905  These fields have an entry for each row.


@dataclass
class LabelledScores:
    """What a file holds, and how it was understood."""

    scores: Floats
    indices: Array  # of each row's true class; for several labels, (n, L) of 0, 1 and NaN
    classes: Array
    logits: bool
    columns: list[str] | None  # the file's names for the scores
    notes: list[str] = field(default_factory=list)  # how the file was understood
    is_calibration: NDArray[np.bool_] | None = None
    weights: Floats | None = None
    groups: Array | None = None
    predicted_classes: Array | None = None  # if the scores are the confidence in a label
    subgroups: dict[str, pd.Series] | None = None
    features: dict[str, Array] | None = None
    further: list[TextColumn] = field(default_factory=list)  # both of those, still as text
    unused: list[str] = field(default_factory=list)  # the names of the other columns
    shares: Floats | None = None  # (n, K) soft labels; `indices` then has the largest of each
    times: Array | None = None
    dated: list[str] = field(default_factory=list)  # other columns that seem to say when a row was
    kind: str = ""  # as the file has them, such as "percentages"
    ids: dict[str, pd.Series] = field(default_factory=dict)  # the columns that may identify rows
    is_pending: Flags = field(default_factory=lambda: np.zeros(0, bool))  # without a label so far
    has_features_with_labels: bool = False  # so that a pending row lacks them too
    event: int | None = 1  # its place among two classes, if anything tells it
    censored: Censored | None = None  # `indices` then says whether the event came by the horizon
    stated: FileOptions = field(default_factory=FileOptions)  # that leave nothing to work out
    parts: list[tuple[str, int]] = field(default_factory=list)  # of a folder: names and sizes
    census: Census | None = None  # of the file's rows, if these lines are a summary of them
    counts: Floats | None = None  # the rows that each of those lines stands for

    @property
    def n_rows(self) -> int:
        return self.census.n_rows if self.census else len(self.scores)

    def count(self, lines: Flags) -> int:
        """Return the number of the file's rows that some lines stand for."""
        return round(float(lines.sum() if self.counts is None else self.counts @ lines))

    def take(self, rows: Integers) -> Self:
        further = [text._replace(cells=take_rows(text.cells, rows)) for text in self.further]
        columns = {name: take_rows(getattr(self, name), rows) for name in OF_ROWS}
        return replace(self, further=further, **columns)

    def standing_for(self, counts: Floats, census: Census | None) -> Self:
        """Let each line stand for several rows, if there is a `census` of those."""
        if census is None:
            return self
        weights = counts if self.weights is None else counts * self.weights
        counts = counts if self.counts is None else counts * self.counts
        return replace(self, weights=weights, counts=counts, census=census)

    @property
    def targets(self) -> Any:
        """What the metrics take for labels, with each class known by its column."""
        if self.censored is not None:
            return self.censored
        return self.indices if self.shares is None else self.shares

    @property
    def named_targets(self) -> Any:
        """What a calibrator of these `classes` takes for labels."""
        is_plain = self.targets is self.indices and not self.is_multilabel
        return self.classes[self.indices] if is_plain else self.targets

    def dataset(self) -> Dataset:
        rows = FlatRows.of(self.scores, self.targets, self.weights, None)
        rows = rows.with_features(self.features, self.subgroups).with_groups(self.groups)
        if self.is_multilabel:
            return check_label_matrix(rows, self.logits, None, None)[0]
        scores = check_scores(self.scores, logits=self.logits)
        return rows.dataset(scores, range(scores.n_classes))[0]

    @property
    def is_risk(self) -> bool:
        """Whether the scores are for the positive class of two."""
        return len(self.classes) == 2 and self.predicted_classes is None and not self.is_multilabel

    def with_event_last(self) -> "LabelledScores":
        """Swap two classes if the event is the first."""
        if self.event != 0:
            return self
        others = -self.scores if self.logits else 1 - self.scores
        return replace(
            self,
            scores=others if self.scores.shape[1] == 1 else self.scores[:, ::-1],
            indices=1 - self.indices,
            classes=self.classes[::-1],
            shares=None if self.shares is None else self.shares[:, ::-1],
            event=1,
        )

    @property
    def is_multilabel(self) -> bool:
        return self.indices.ndim == 2


class Matched(NamedTuple):
    """The labels of the rows that have one, matched to the columns of scores."""

    indices: Integers
    classes: Array
    are_listed: bool = True  # by the user, with the event second
    shares: Floats | None = None
    predicted_classes: Array | None = None


def read_labelled(path: str, options: FileOptions) -> LabelledScores:
    with open_table(path, options.encoding, options.sheet) as table:
        return labelled_scores(table, options)


def labelled_scores(table: Table, options: FileOptions) -> LabelledScores:
    follow_up.check_follow_up(options)
    view = View(table, options.is_audit and bool(options.scores))
    options = with_plain_time(view, options)
    given, (ours, theirs) = view.given_scores(options.scores), divided(view, options)
    content = load_content(view, given, ours)
    names, roles, others = view.names, content.roles, content.cells[content.others]
    further, joined = Further.of(view, content.cells, content.features, content.by), Further([], [])
    label: list[int] = []
    if options.labels:
        with in_labels_file(options), open_table(options.labels, options.encoding) as other:
            keys = content.cells.drop(columns=list(set(roles.values()) - {roles.get("group")}))
            cells, joined = joined_labels(labels_view := View(other), theirs, keys, names)
            known, targets = _known_labels(cells, labels_view.names, options)
        targets = targets.set_axis(others.index[known])
    elif options.may_lack_labels and not content.label:
        known, targets = np.zeros(len(others), bool), pd.DataFrame({0: []}, dtype=object)
    else:
        label = content.label or top_label.find_truth(others, content.numbers, names)
        known, targets = _known_labels(content.cells[label], names, options)
    written, votes = targets.iloc[:, 0], targets.iloc[:, 1:]
    if options.follow_up:
        written, competes = follow_up.without_competing_events(written)
    listed, sample = split_list(options.classes), ColumnSample.of(names, content.numbers)
    is_plain = [fold(names[column]) for column in label] == ["label"]

    def score_columns(classes: list[str]) -> list[int]:
        return (
            column_numbers(content.numbers)
            if given
            else find_score_columns(sample, classes, is_plain)
        )

    if list(votes) == TWO_CLASSES:
        # Fractions are classes, as a draw in chess is, if each has a column of scores.
        ends = tuple(f"{mark}{tidy_label(text)}" for text in written.unique()[:9] for mark in "_ ")
        n_named = sum(name.endswith(ends) for name in sample.names.values())
        votes = votes[[]] if n_named > 2 or len(score_columns(TWO_CLASSES)) > 2 else votes
        written = votes.idxmax(axis=1).astype(object) if votes.size else written
    labels = labelling.tidied(written, "label")
    voted = labelling.tidied(pd.Series(list(votes), dtype=object))
    occurring = list(dict.fromkeys([*labels.value_counts().index, *voted]))
    columns = score_columns(list(map(tidy_label, listed)) or occurring)
    values, chosen = content.scores(columns), [names[column] for column in columns]
    others = others.drop(columns=[*label, *columns], errors="ignore")
    rows = slice(None) if known.all() else known
    if len(columns) > 1 and "predicted" in roles:
        raise FileError("--predicted needs one column of confidence. Name it with --scores.")
    if (
        len(columns) == 1
        and "predicted" not in roles
        and not listed
        and not len(voted)
        and len(labels)
    ):
        roles |= top_label.find_predicted(values[rows, 0], chosen[0], labels, others[rows], names)
    kind = options.kind or view.stated_kind(columns)
    kind = kind or detect_kind(values, chosen, is_confidence="predicted" in roles)
    values = as_checked(values, kind, others.index)

    texts = {role: TextColumn.of(view, content.cells, column) for role, column in roles.items()}
    weights = read_weights(texts["weight"]) if "weight" in roles else None
    weights = check_weights(weights, len(values))[rows]
    spellings, own_names = [*listed, *written.unique(), *votes], [] if table.anonymous else chosen
    if not len(labels):
        classes = typed(listed) if listed else np.array(top_label.OUTCOMES)
        matched = Matched(np.zeros(0, int), classes, predicted_classes=None if listed else classes)
        meaning = "none so far"
    elif "predicted" in roles:
        if len(voted):
            raise FileError("soft labels need a score for each class. Name them with --scores.")
        indices, every, n_missing = top_label.outcomes(
            labels, content.cells[roles["predicted"]][rows]
        )
        table.notes += [f"{n_missing:,} answers are missing, and count as wrong"] * bool(n_missing)
        matched = Matched(
            indices, np.array(top_label.OUTCOMES), predicted_classes=typed(every, spellings)
        )
        meaning = f"the scores are the confidence in {quote(names[roles['predicted']])}"
    else:
        scores = as_scores(values, kind).take(rows)
        if listed and len(listed) != scores.n_classes:
            cause = f"--classes lists {len(listed)}, but the scores are for {scores.n_classes}"
            raise FileError(f"{cause} classes. List one for each, or choose others with --scores.")
        if options.event and not listed and len(columns) == 1:
            listed = with_event_second(occurring, options.event, own_names)
        if options.is_audit and not listed and len(columns) == 1:
            listed = as_verdicts(occurring) or []
        found = list(map(tidy_label, listed)) or find_classes(own_names, scores, labels, weights)
        matched = Matched(to_indices(labels, found), typed(found, spellings), bool(listed))
        if len(voted):
            shares = np.zeros(scores.values.shape)
            shares[:, to_indices(voted, found)] = votes
            matched = matched._replace(shares=shares)
            table.notes += ["the labels are soft, and each row counts once"]
        if not (given or options.kind):
            doubts.refuse_features(scores, matched.indices, own_names, found)
        if not (options.label or options.labels):
            name = names[label[0]]
            doubts.ask_about_the_label(scores, matched.indices, labels, others[rows], names, name)
        meaning = f"classes {listing(matched.classes)}"
        meaning += f"; the scores are for {quote(matched.classes[1])}" if len(columns) == 1 else ""

    if "weight" not in roles and len(labels):
        doubts.ask_about_counts(values[rows], matched.indices, others[rows], names)
    doubts.ask_about_models(labels, others[rows], names)
    used = [*columns, *label, *roles.values(), *content.by, *content.features]
    unused = view.unused([*used, *content.ids * options.may_be_pending])
    source = listing([names[column] for column in label] or [options.labels])
    notes = [
        f"{len(values):,} rows of {kind} in {listing(chosen)}",
        f"labels in {source}, {meaning}" if label or options.labels else "there are no labels",
        *table.notes,
        *doubts.remarks(values[rows], matched.indices, weights, unused, "weight" in roles),
    ]
    indices, classes = _for_every_row(matched.indices, known), matched.classes
    data = LabelledScores(values, indices, classes, kind == "logits", own_names or None, notes)
    data.shares = None if matched.shares is None else _for_every_row(matched.shares, known)
    data.predicted_classes, data.kind, data.is_pending = matched.predicted_classes, kind, ~known
    if data.is_risk:
        score_names = own_names or [""] * len(columns)
        data.event = find_event(classes, are_listed=matched.are_listed, score_names=score_names)
        data.event = event_named(classes, options.event) if options.event else data.event
    elif options.event and not options.is_audit:  # An audit may be of one class among many.
        raise FileError("--event needs the scores of two classes. Leave it out.")
    data.unused, data.dated = unused, dated_columns(others, names)
    data.ids = {names[column]: content.cells[column] for column in content.ids}
    data.stated, data.parts = replace(options, scores=chosen, kind=kind), table.parts
    if "predicted" in roles:
        data.stated = replace(data.stated, predicted=names[roles["predicted"]])
    elif len(labels):
        data.stated = replace(data.stated, classes=list(map(str, classes.tolist())))
    if len(label) == 1:
        data.stated = replace(data.stated, label=names[label[0]])
    read_further(data, further, joined, texts)
    if options.follow_up:
        follow_up.check_event(classes, data.event, data.shares is not None)
        times = follow_up.read_follow_up(texts["follow_up"], data.is_pending)
        events = indices + 2 * _for_every_row(competes, known)
        data.censored = Censored(times, events, options.horizon, subgroups=data.subgroups)
        data.indices = outcomes_of(data.censored)
        notes.append(describe_follow_up(data.censored[known]))
    return data


def _known_labels(
    cells: pd.DataFrame, names: list[str], options: FileOptions
) -> tuple[Flags, pd.DataFrame]:
    """Return which rows have a label, and the labels of those."""
    if not options.may_be_pending:
        return np.ones(len(cells), bool), labelling.to_labels(cells, names)
    known = ~labelling.are_pending(cells, split_list(options.classes))
    return known, labelling.to_labels(cells[known], names) if known.any() else cells.iloc[:0, :1]


def _for_every_row(values: Array, known: Flags) -> Array:
    """A pending row gets zeros."""
    if known.all():
        return values
    every = np.zeros((len(known), *values.shape[1:]), values.dtype)
    every[known] = values
    return every


@contextmanager
def in_labels_file(options: FileOptions) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise type(error)(f"its labels in {options.labels}: {error}") from None


def read_further(
    data: LabelledScores, own: Further, joined: Further, roles: dict[str, TextColumn]
) -> None:
    """Add the columns that options name. The `joined` ones are from the file of labels."""
    further, data.has_features_with_labels = own.beside(joined), any(joined)
    data.further = further.features + further.by
    data.features = {column.name: column.typed() for column in further.features} or None
    data.subgroups = {column.name: column.cells for column in further.by} or None
    if "split" in roles:
        marks = labelling.to_marks(cells := roles["split"].cells)
        for row, cell in cells[marks.isna()].items():
            remedy = "Mark calibration rows 1 and test rows 0."
            raise FileError(f"--split found {quote(cell)}. {remedy}", row)
        data.is_calibration = marks.to_numpy(bool)
    if "weight" in roles:
        data.weights = read_weights(roles["weight"])
    if "time" in roles:
        data.times = read_times(roles["time"])
    if "group" in roles:
        data.groups = labelling.tidied(roles["group"].cells, "group").to_numpy()


def split_list(given: Sequence[str] | None) -> list[str]:
    return given[0].split(",") if given and len(given) == 1 else list(given or [])
