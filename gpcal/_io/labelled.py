"""Read a whole file of scores with their labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpcal._data.dataset import check_weights
from gpcal._data.events import find_event
from gpcal._data.names import fold, tidy_label
from gpcal._io.content import load_content
from gpcal._io.formats.open import open_table
from gpcal._io.names import FileOptions
from gpcal._io.schema import doubts, top_label
from gpcal._io.schema import labels as labelling
from gpcal._io.schema.classes import event_named, find_classes, to_indices, typed, with_event_second
from gpcal._io.schema.columns import Sample, find_score_columns
from gpcal._io.schema.features import (
    Further,
    TextColumn,
    dated_columns,
    divided,
    read_times,
    read_weights,
)
from gpcal._io.schema.join import joined_labels
from gpcal._io.schema.kind import as_checked, as_scores, detect_kind
from gpcal._io.schema.view import View
from gpcal._io.table import FileError, listing, quote
from gpcal._utils.types import Floats

TWO_CLASSES = ["0", "1"]


@dataclass
class LabelledScores:
    scores: Floats
    indices: NDArray[Any]  # of each row's true class; for several labels, (n, L) of 0, 1 and NaN
    classes: NDArray[Any]
    logits: bool
    columns: list[str] | None  # the file's names for the scores
    notes: list[str] = field(default_factory=list)  # how the file was understood
    is_calibration: NDArray[np.bool_] | None = None
    weights: Floats | None = None
    groups: NDArray[Any] | None = None
    predicted_classes: NDArray[Any] | None = None  # if the scores are the confidence in a label
    subgroups: dict[str, pd.Series] | None = None
    features: dict[str, NDArray[Any]] | None = None
    further: list[TextColumn] = field(default_factory=list)  # both of those, still as text
    unused: list[str] = field(default_factory=list)  # the names of the other columns
    shares: Floats | None = None  # (n, K) soft labels; `indices` then has the largest of each
    times: NDArray[Any] | None = None
    dated: list[str] = field(default_factory=list)  # other columns that seem to say when a row was
    kind: str = ""  # as the file has them, such as "percentages"
    event: int | None = 1  # its place among two classes, if anything tells it

    @property
    def targets(self) -> NDArray[Any]:
        return self.indices if self.shares is None else self.shares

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


def read_labelled(path: str, options: FileOptions) -> LabelledScores:
    with open_table(path, options.encoding, options.sheet) as table:
        view = View(table)
        given, (ours, theirs) = view.given_scores(options.scores), divided(view, options)
        content = load_content(view, given, ours)
    names, roles, others = view.names, content.roles, content.cells[content.others]
    further = Further.of(view, content.cells, content.features, content.by)
    if options.labels:
        with in_labels_file(options), open_table(options.labels, options.encoding) as other:
            keys = content.cells.drop(columns=list(set(roles.values()) - {roles.get("group")}))
            label, (targets, joined) = [], joined_labels(View(other), theirs, keys, names)
        further = further.beside(joined)
    else:
        label = content.label or top_label.find_truth(others, content.numbers, names)
        targets = labelling.to_labels(content.cells[label], names)
    written, votes = targets.iloc[:, 0], targets.iloc[:, 1:]
    listed, sample = split_list(options.classes), Sample.of(names, content.numbers)
    is_plain = [fold(names[column]) for column in label] == ["label"]

    def score_columns(classes: list[str]) -> list[int]:
        return list(content.numbers) if given else find_score_columns(sample, classes, is_plain)

    if list(votes) == TWO_CLASSES:
        # Fractions are classes, as a draw in chess is, if each has a column of scores.
        ends = tuple(f"{mark}{tidy_label(text)}" for text in written.unique()[:9] for mark in "_ ")
        n_named = sum(name.endswith(ends) for name in sample.names.values())
        votes = votes[[]] if n_named > 2 or len(score_columns(TWO_CLASSES)) > 2 else votes
        written = votes.idxmax(axis=1).astype(object) if votes.size else written
    labels = labelling.tidied(written, "label")
    voted = labelling.tidied(pd.Series(list(votes), dtype=object))
    occurring = list(dict.fromkeys([*labels.value_counts().index, *voted]))
    seen = list(map(tidy_label, listed)) or occurring
    columns = score_columns(seen)
    values, chosen = content.scores(columns), [names[column] for column in columns]
    others = others.drop(columns=[*label, *columns], errors="ignore")
    if len(columns) > 1 and "predicted" in roles:
        raise FileError("--predicted needs one column of confidence. Name it with --scores.")
    if len(columns) == 1 and "predicted" not in roles and not listed and not len(voted):
        roles |= top_label.find_predicted(values[:, 0], chosen[0], labels, others, names)
    kind = options.kind or view.stated_kind(columns)
    kind = kind or detect_kind(values, chosen, is_confidence="predicted" in roles)
    values = as_checked(values, kind, labels.index)

    texts = {role: TextColumn.of(view, content.cells, column) for role, column in roles.items()}
    weights = check_weights(
        read_weights(texts["weight"]) if "weight" in roles else None, len(values)
    )
    spellings, own_names = [*listed, *written.unique(), *votes], [] if table.anonymous else chosen
    shares = None
    if "predicted" in roles and len(voted):
        raise FileError("soft labels need a score for each class. Name them with --scores.")
    if "predicted" in roles:
        indices, every, n_missing = top_label.outcomes(labels, content.cells[roles["predicted"]])
        table.notes += [f"{n_missing:,} answers are missing, and count as wrong"] * bool(n_missing)
        classes, predicted_classes = np.array(top_label.OUTCOMES), typed(every, spellings)
        meaning = f"the scores are the confidence in {quote(names[roles['predicted']])}"
    else:
        scores = as_scores(values, kind)
        if listed and len(listed) != scores.n_classes:
            cause = f"--classes lists {len(listed)}, but the scores are for {scores.n_classes}"
            raise FileError(f"{cause} classes. List one for each, or choose others with --scores.")
        if options.event and not listed and len(columns) == 1:
            listed = with_event_second(occurring, options.event, own_names)
        found = list(map(tidy_label, listed)) or find_classes(own_names, scores, labels, weights)
        indices, classes = to_indices(labels, found), typed(found, spellings)
        predicted_classes = None
        if len(voted):
            shares = np.zeros(scores.values.shape)
            shares[:, to_indices(voted, found)] = votes
            table.notes += ["the labels are soft, and each row counts once"]
        if not (given or options.kind):
            doubts.refuse_features(scores, indices, own_names, found)
        if not (options.label or options.labels):
            doubts.ask_about_the_label(scores, indices, labels, others, names, names[label[0]])
        meaning = f"classes {listing(classes)}"
        meaning += f"; the scores are for {quote(classes[1])}" if len(columns) == 1 else ""

    if "weight" not in roles:
        doubts.ask_about_counts(values, indices, others, names)
    doubts.ask_about_models(labels, others, names)
    unused = view.unused([*columns, *label, *roles.values(), *content.by, *content.features])
    notes = [
        f"{len(values):,} rows of {kind} in {listing(chosen)}",
        f"labels in {listing([names[c] for c in label] or [options.labels])}, {meaning}",
        *table.notes,
        *doubts.remarks(values, indices, weights, unused, "weight" in roles),
    ]
    data = LabelledScores(values, indices, classes, kind == "logits", own_names or None, notes)
    data.predicted_classes, data.kind, data.shares = predicted_classes, kind, shares
    if data.is_risk:
        names_of_scores = own_names or [""] * len(columns)
        data.event = find_event(classes, are_listed=bool(listed), score_names=names_of_scores)
        data.event = event_named(classes, options.event) if options.event else data.event
    elif options.event:
        raise FileError("--event needs the scores of two classes. Leave it out.")
    data.unused, data.dated = unused, dated_columns(others, names)
    read_further(data, further, texts)
    return data


@contextmanager
def in_labels_file(options: FileOptions) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise FileError(f"its labels in {options.labels}: {error}") from None


def read_further(data: LabelledScores, further: Further, roles: dict[str, TextColumn]) -> None:
    """Add the columns that options name."""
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


def split_list(given: Any) -> list[str]:
    return given[0].split(",") if given and len(given) == 1 else list(given or [])
