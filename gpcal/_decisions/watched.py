"""What a monitor bets on: its subjects, and a batch of rows as their forecasts and outcomes."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from gpcal._data.arguments import to_numpy
from gpcal._data.features import check_features, feature_arguments
from gpcal._data.groups import check_groups, find_units
from gpcal._data.positions import Positions
from gpcal._data.segments import Segment
from gpcal._data.times import check_times
from gpcal._fits.fit import Fit
from gpcal._numerics.groups import numbered
from gpcal._numerics.repeats import row_keys
from gpcal._utils.types import Array, Flags, Floats, Integers, TableLike
from gpcal.base import Calibrator
from gpcal.metrics._predictions import Predictions, check_multilabel, check_predictions

MOST_CLASSES = 20  # the commonest, which are watched one by one
MOST_SEGMENTS = 64
STAKE_ON_SEGMENTS = 0.4
MOST_COUNTED_ROWS = 2**22
TINY = 1e-15  # a probability whose log-odds are still accurate


class Subjects(NamedTuple):
    """The kinds of forecast that are watched: first those of all rows, and then each segment's."""

    words: list[str]  # such as "probabilities of 'fraud'"
    stakes: Floats
    shares: Floats  # of the rows
    columns: list[int]  # the classes that are watched beside the top one
    segments: list[Segment]
    overall: str  # the words for what the history and the segments are about
    n_overall: int  # the first subjects, whose sums make up the history

    @classmethod
    def of(cls, fit: Fit) -> Self:
        words, columns = [f"probabilities of {name!r}" for name in fit.form.classes.tolist()], []
        stakes, overall = np.ones(len(words)), "probabilities of all labels"
        if not fit.is_multilabel:
            if len(words) > 2:
                columns = np.argsort(-fit.class_prior, kind="stable")[:MOST_CLASSES].tolist()
            overall = "probabilities of the top class" if columns else words[1]
            words = [overall, *(words[k] for k in columns)]
            stakes = np.array([len(columns) or 1.0, *np.ones(len(columns))])
        segments = sorted(fit.segments(), key=lambda s: -s.share)[:MOST_SEGMENTS]
        shares = np.array([segment.share for segment in segments])
        on_segments = STAKE_ON_SEGMENTS * bool(segments)
        return cls(
            words + [f"{overall} where {segment.words}" for segment in segments],
            np.append(
                (1 - on_segments) * stakes / stakes.sum(), on_segments * shares / shares.sum()
            ),
            np.append(np.ones(len(words)), shares),
            columns,
            segments,
            overall,
            len(words) if fit.is_multilabel else 1,
        )


class WatchedRows(NamedTuple):
    """Labelled rows. Each of the first two arrays stacks forecasts, outcomes and weights."""

    of_all_rows: Floats  # (3, subjects, n)
    overall: Floats  # (3, n) for the history and the segments: the first subject, or all labels
    members: Flags  # (segments, n)
    times: Array | None
    groups: Integers | None
    tilts: Floats  # (subjects, n) by which sampling has raised the log-odds of the first forecasts
    counts: Floats  # (n,) the rows that each stands for in the history

    @classmethod
    def of(
        cls,
        predictions: Predictions,
        subjects: Subjects,
        codes: list[Integers],
        times: Array | None,
        groups: Integers | None,
    ) -> Self:
        parts = (
            list(predictions.of_each_label())
            if predictions.label_names is not None
            else [predictions]
        )
        events = [(*next(part.events("auto")), part.weights) for part in parts]
        p, weights = predictions.probabilities, predictions.weights
        events += [(p[:, k], predictions.outcomes(k), weights) for k in subjects.columns]
        stacked = np.array(events).transpose(1, 0, 2)
        cells = stacked[:, : len(parts)]
        totals = cells[2].sum(axis=0)
        means = (cells[:2] * cells[2]).sum(axis=1) / np.where(totals > 0, totals, 1)
        overall = cells[:, 0] if len(parts) == 1 else np.vstack([means, totals / len(parts)])
        members = np.array([s.has_code[codes[s.column]] for s in subjects.segments], bool)
        unsampled = np.zeros(stacked.shape[1:]), np.ones(len(totals))
        return cls(stacked, overall, members.reshape(-1, len(totals)), times, groups, *unsampled)

    def as_sampled(self, predictions: Predictions, subjects: Subjects, chances: Floats) -> Self:
        """Allow for a sample that took the rows of each class with these `chances`.

        The forecasts become those of a row that is known to be in it, so the bets stay fair.
        """
        p, (forecasts, *others) = predictions.probabilities, self.of_all_rows
        first = p.argmax(axis=1) if subjects.columns else np.ones(len(p), int)
        of_events = np.array(
            [chances[first], *(np.full(len(p), chances[k]) for k in subjects.columns)]
        )
        tilted = (forecasts * of_events / (p @ chances)).clip(0, 1)
        tilts = logit(tilted.clip(TINY, 1 - TINY)) - logit(forecasts.clip(TINY, 1 - TINY))
        stacked, counts = np.array([tilted, *others]), 1 / chances[predictions.labels]
        return self._replace(of_all_rows=stacked, overall=stacked[:, 0], tilts=tilts, counts=counts)

    def tilts_of_every_subject(self) -> Floats:
        return np.vstack([self.tilts, self.tilts[:1].repeat(len(self.members), axis=0)])

    @property
    def n_rows(self) -> int:
        return self.overall.shape[1]

    def take(self, rows: Integers | slice) -> Self:
        times, groups = (None if keys is None else keys[rows] for keys in (self.times, self.groups))
        arrays = self.of_all_rows[..., rows], self.overall[:, rows], self.members[:, rows]
        return type(self)(*arrays, times, groups, self.tilts[:, rows], self.counts[rows])

    def of_subject(self, subject: int) -> Floats:
        """Return its (3, n) forecasts, outcomes and weights."""
        if subject < (n_plain := self.of_all_rows.shape[1]):
            return self.of_all_rows[:, subject]
        return np.vstack([self.overall[:2], self.overall[2] * self.members[subject - n_plain]])

    def of_every_subject(self) -> Floats:
        """Return the (3, subjects, n) forecasts, outcomes and weights."""
        of_segments = np.repeat(self.overall[:, None], len(self.members), axis=1)
        of_segments[2] *= self.members
        return np.concatenate([self.of_all_rows, of_segments], axis=1)

    def hashes(self) -> tuple[Integers, Integers]:
        """Return one of each row's forecasts and weights, and one of its outcomes."""
        forecasts, outcomes, weights = self.of_all_rows
        return row_keys(np.vstack([forecasts, weights]).T), row_keys(outcomes.T)

    def in_fair_order(self, seed: int) -> Self:
        """Sort the rows by time, with each group together, and shuffle those that this leaves tied.

        Bets are fair only if the order does not depend on the outcomes. The rows are first sorted
        by their content, so that the result does not depend on the order in which they came.
        """
        rng, zeros = np.random.default_rng(seed), np.zeros(self.n_rows, int)
        times, groups = (zeros if keys is None else keys for keys in (self.times, self.groups))
        order = np.lexsort([*self.hashes(), *self.members, groups, times])
        order = order[rng.permutation(self.n_rows)]
        order = order[np.argsort(times[order], kind="stable")]
        if self.groups is None:
            return self.take(order)
        _, first, places = np.unique(groups[order], return_index=True, return_inverse=True)
        turns = np.lexsort([rng.permutation(len(first)), times[order[first]]]).argsort()[places]
        return self.take(order[np.argsort(turns, kind="stable")])._replace(groups=np.sort(turns))


def check_batch(
    calibrator: Calibrator,
    subjects: Subjects,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    features: TableLike | None = None,
    subgroups: TableLike | None = None,
    time: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    chances: Floats | None = None,
) -> WatchedRows:
    """The positions of an example form a group, unless `groups` or the features join several.

    If the rows are a sample by label, `chances` has that of each class.
    """
    p = calibrator.predict_proba(X, **feature_arguments(features, subgroups))
    check = check_multilabel if calibrator.fit_.is_multilabel else check_predictions
    layout = calibrator.classes_, calibrator.class_axis, calibrator.ignore_index
    predictions = check(y, p, sample_weight, *layout)
    positions = predictions.positions or Positions(predictions.labels.shape)
    n_examples, owners = positions.shape[0], positions.owners()
    table = check_features(n_examples, features, subgroups)
    codes = calibrator.fit_.checked_codes(table)
    times = None if time is None else check_times(time, n_examples)[owners]
    units = positions.examples()
    if groups is not None:
        units = _sorted_codes(groups, n_examples)[owners]
    elif table is not None and (found := find_units(table)) is not None:
        units = numbered(found)[owners]
    batch = WatchedRows.of(
        predictions, subjects, [column[owners] for column in codes], times, units
    )
    if chances is not None:
        return batch.as_sampled(predictions, subjects, chances)
    may_be_counts = not calibrator.fit_.is_multilabel and predictions.weights.max() > 1
    if may_be_counts and np.isfinite(predictions.observations().unit):
        return _as_single_rows(batch, predictions.observations().counts(predictions.weights))
    return batch


def _sorted_codes(groups: ArrayLike, n_rows: int) -> Integers:
    """Number the groups by their names, and not by where they first occur."""
    _, first, places = np.unique(check_groups(groups, n_rows), True, True)
    return to_numpy(groups, "groups")[first].astype(str).argsort().argsort()[places]


def _as_single_rows(table: WatchedRows, counts: Integers) -> WatchedRows:
    if counts.sum() > MOST_COUNTED_ROWS:
        raise ValueError(
            f"The weights count {counts.sum():,} rows, and a batch may stand for at most "
            f"{MOST_COUNTED_ROWS:,}. Thin them with numpy.random.binomial(sample_weight, share)."
        )
    batch = table.take(np.arange(table.n_rows).repeat(counts))
    batch.of_all_rows[2] /= counts.repeat(counts)
    batch.overall[2] /= counts.repeat(counts)
    return batch
