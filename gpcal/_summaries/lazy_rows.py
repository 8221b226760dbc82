"""Labelled rows that Dask holds, as the summary that its workers make of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import to_numpy
from gpcal._data.censored import Censored, outcomes_of
from gpcal._data.dataset import check_weights
from gpcal._data.dense import FlatRows, flatten, is_ignored
from gpcal._data.features import Features
from gpcal._data.multilabel import is_multilabel
from gpcal._data.scores import as_float_matrix, check_scores
from gpcal._data.soft_labels import match_targets
from gpcal._numerics.groups import are_named
from gpcal._summaries import strata
from gpcal._summaries.bins import MOST_BINS, ScoreBins
from gpcal._summaries.cluster import merged_on_workers
from gpcal._summaries.partitions import Given, Partitions, joined_rows, taken_rows
from gpcal._summaries.sample import Sample, Strata, take_rows, usual_capacity
from gpcal._utils.types import Floats, IgnoreIndex, Integers

PILOT_ROWS, PILOT_SCORES = 2**13, 2**20
MOST_UNBINNED = 2**17  # rows
NO_LABEL = "No row has a label. Pass the true label of each row."


class Reading(NamedTuple):
    """How a calibrator or a metric reads its arguments."""

    logits: bool
    classes: ArrayLike | None
    class_axis: int
    ignore_index: IgnoreIndex
    is_multilabel: bool | None  # None leaves it to the rows.

    def rows(self, given: Given) -> FlatRows | None:
        """Return the rows of one partition, or None if it has none with a label."""
        if is_ignored(to_numpy(given.y, "y"), self.ignore_index).all():
            return None
        rows = flatten(given.X, given.y, given.sample_weight, self.class_axis, self.ignore_index)
        return rows.with_features(given.features, given.subgroups).with_groups(given.groups)


class Pilot(NamedTuple):
    """A few rows, with each label among them, or no rows."""

    rows: FlatRows | None

    @classmethod
    def of(cls, reading: Reading, given: Given, start: int) -> Self:
        return cls((rows := reading.rows(given)) and _few(rows))

    def merged(self, other: Self) -> Self:
        if self.rows is None or other.rows is None:
            return other if self.rows is None else self
        X, y = joined_rows([self.rows[:2], other.rows[:2]])
        return type(self)(_few(self.rows._replace(X=X, y=y)))


@dataclass(frozen=True)
class Plan:
    """How the workers read each partition."""

    reading: Reading
    labels: Any  # each distinct label once, if they are hard labels
    columns: Integers  # of their classes

    @classmethod
    def of(cls, reading: Reading, pilot: FlatRows) -> Self:
        if reading.is_multilabel is None:
            reading = reading._replace(is_multilabel=is_multilabel(pilot.y, pilot.X, -1, None))
        if (first := _first_of_each(pilot.y)) is None:
            return cls(reading, None, np.zeros(0, int))
        scores = check_scores(pilot.X, logits=reading.logits)
        if scores.n_classes == len(first) == 2:  # Then it does not matter here which is which.
            return cls(reading, take_rows(pilot.y, first), np.arange(2))
        target, _ = match_targets(pilot.y, scores, pilot.X, reading.classes, np.ones(len(scores)))
        return cls(reading, take_rows(pilot.y, first), target.labels[first])

    def bins(self, given: Given, start: int) -> ScoreBins:
        logits, rows = self.reading.logits, self.reading.rows(given)
        if rows is None:
            return ScoreBins.start(np.zeros((0, given.widths()[0])), logits)
        check_scores(scores := as_float_matrix(rows.X, "X"), logits=logits, trusted=True)
        bins = ScoreBins.start(scores[: 2 * MOST_BINS], logits)
        return ScoreBins.of(scores, logits, self._places(rows), _weights(rows), bins.shift)

    def sample(self, capacity: int, given: Given, start: int) -> Sample:
        sample = Sample(capacity, start)
        if (rows := self.reading.rows(given)) is not None:
            examples, features = start + rows.positions.owners(), rows.features
            groups = rows.groups if rows.groups is None or are_named(rows.groups) else examples
            columns = [rows.X, rows.y, _weights(rows), groups, examples]
            columns += features.columns if features else []
            sample.add(self._strata(rows), partial(taken_rows, columns))
        return sample

    def _places(self, rows: FlatRows) -> Integers:
        import pandas as pd

        return pd.Index(to_numpy(self.labels, "y")).get_indexer(pd.Index(to_numpy(rows.y, "y")))

    def _strata(self, rows: FlatRows) -> Strata:
        if self.labels is not None:
            labels = self.columns[self._places(rows)]
        else:
            shares = as_float_matrix(rows.y, "y")
            if self.reading.is_multilabel:
                return strata.of_labels(strata.rarest_label(shares), _weights(rows))
            labels = shares.argmax(axis=1) if shares.shape[1] > 1 else 1 * (shares[:, 0] > 0.5)
        scores = check_scores(rows.X, logits=self.reading.logits, trusted=True)
        return strata.of_labelled_rows(scores, labels.clip(0, scores.n_classes - 1), _weights(rows))


def summarised(given: Given, reading: Reading, n_bins: int = MOST_BINS) -> FlatRows:
    """Return the bins of many plain rows of two classes, and otherwise a weighted sample."""
    if given.y is None:
        raise ValueError(NO_LABEL)
    censored = given.y if isinstance(given.y, Censored) else None
    partitions = Partitions.of(
        given if censored is None else given._replace(y=outcomes_of(censored))
    )

    def computed(work: Callable[[Given, int], Any]) -> Any:
        return merged_on_workers(partitions.map(work)).compute()

    if (pilot := computed(partial(Pilot.of, reading)).rows) is None:
        raise ValueError(NO_LABEL)
    plan, width = Plan.of(reading, pilot), as_float_matrix(pilot.X, "X").shape[1]
    is_plain = censored is None and pilot.features is None and pilot.groups is None
    is_binary = width <= 2 and 1 <= len(plan.columns) <= 2
    if is_plain and is_binary and sum(partitions.lengths) > MOST_UNBINNED:
        scores, places, weights, census = computed(plan.bins).lines(n_bins)
        rows = FlatRows.of(_like(pilot.X, scores), take_rows(plan.labels, places), weights, None)
        return rows._replace(census=census)
    capacity = usual_capacity(width, len(pilot.features.names) if pilot.features else 0)
    return _rows_of(computed(partial(plan.sample, capacity)), pilot.features, censored)


def _rows_of(sample: Sample, features: Features | None, censored: Censored | None) -> FlatRows:
    X, y, weights, groups, examples, *columns = joined_rows(sample.chunks())
    if not sample.is_complete:
        weights = sample.counts() * (1 if weights is None else weights)
    rows = FlatRows.of(X, y if censored is None else censored[examples], weights, groups)
    features = features and replace(features, columns=columns, origins=examples)
    return rows._replace(features=features, census=sample.census)


def _weights(rows: FlatRows) -> Floats | None:
    if rows.sample_weight is None:
        return None
    weights = to_numpy(rows.sample_weight, "sample_weight")
    return check_weights(weights, len(rows.X)) if weights.any() else np.zeros(len(rows.X))


def _first_of_each(y: Any) -> Integers | None:
    """Return the first row with each label, or None unless these are hard labels."""
    import pandas as pd

    labels = to_numpy(y, "y")
    if labels.ndim > 1 or (labels.dtype.kind == "f" and (np.nan_to_num(labels) % 1).any()):
        return None
    return np.flatnonzero(~pd.Index(labels).duplicated())


def _few(rows: FlatRows) -> FlatRows:
    """Keep some rows, each label, and a fraction if there is one. The rest only shows its form."""
    labels, n_rows = to_numpy(rows.y, "y"), len(rows.X)
    size = min(PILOT_ROWS, PILOT_SCORES // int(np.prod(np.shape(rows.X)[1:])))
    kept, first = np.arange(0, n_rows, 1 + n_rows // size), _first_of_each(labels)
    if first is None and labels.ndim == 1:
        first = np.flatnonzero(np.nan_to_num(labels) % 1)[:1]
    kept = kept if first is None else np.union1d(kept, first)
    X, y = taken_rows(rows[:2], kept)
    few = FlatRows.of(X, y, None, take_rows(rows.groups, np.arange(1)))
    return few._replace(features=rows.features and rows.features.take(np.arange(1)))


def _like(example: Any, scores: Floats) -> Any:
    """Return the scores with the shape and any names of the `example`."""
    if hasattr(example, "columns"):
        return type(example)(scores, columns=example.columns)
    if hasattr(example, "iloc"):
        return type(example)(scores[:, 0], name=example.name)
    return scores.reshape(-1, *example.shape[1:])
