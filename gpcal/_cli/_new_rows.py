"""The file of a scheduled run: read as the fit's was, and sorted into new, seen and late rows."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from os import W_OK, access, path
from typing import Self

import numpy as np
import pandas as pd
from boltons.cacheutils import cachedproperty

from gpcal._cli._console import announce, file_options
from gpcal._data.censored import passed_on, with_strata
from gpcal._data.dataset import Census
from gpcal._data.dense import with_census
from gpcal._data.names import fold
from gpcal._fits.fit import Fit
from gpcal._io.labelled import LabelledScores
from gpcal._io.late_labels import Cutoff, depend_on_outcomes
from gpcal._io.ledger import Ledger, open_ledger
from gpcal._io.names import FileOptions, option
from gpcal._io.schema.top_label import OUTCOMES
from gpcal._io.seen_rows import Entry, Fingerprints
from gpcal._io.table import FileError, quote
from gpcal._shift.columns import ColumnCheck, Fault
from gpcal._utils.types import Arguments, Flags, Floats, Integers


@contextmanager
def locked(
    target: str, source: str | None = None, may_write: bool = True
) -> Iterator[tuple[Ledger, Ledger]]:
    """Hold the ledgers of a file that will be written, and of any model that it is made from."""

    def on_wait(name: str) -> None:
        announce([f"waiting for another run that uses {name}"])

    if source is not None:
        path.getsize(source)  # A model that is missing gets an error, and no ledger.
    real = {name: path.realpath(name) for name in (target, source or target)}
    with ExitStack() as stack:
        ledgers = {}
        # One order for all runs rules out deadlock.
        for name in sorted(real, key=real.__getitem__):
            is_writable = may_write and access(path.dirname(real[name]), W_OK)
            to_write = real[name] == real[target] or is_writable
            if real[name] not in ledgers:
                ledgers[real[name]] = stack.enter_context(open_ledger(name, on_wait, to_write))
        yield ledgers[real[target]], ledgers[real[source or target]]


@dataclass(frozen=True)
class NewRows:
    """Each row is seen, pending, waiting or new: the first of these that applies."""

    data: LabelledScores
    arguments: Arguments  # of `partial_fit`, for all rows
    fingerprints: Fingerprints
    is_seen: Flags
    is_changed: Flags  # a seen row whose label differs
    is_waiting: Flags  # for the labels of other rows

    @classmethod
    def of(cls, fit: Fit, data: LabelledScores, key: str | None, entries: list[Entry]) -> Self:
        """`key` is the column of ids, if it is stated. `entries` list what was counted before."""
        fingerprints = Fingerprints.of(data, key, usual_key(entries))
        is_seen, is_changed = fingerprints.find(entries)
        is_seen |= fingerprints.repeats() | fingerprints.in_large_files(data, entries)
        fingerprints.refuse_moved_rows(data, ~(is_seen | data.is_pending), entries)
        arguments, nothing = _arguments(fit, data), np.zeros(len(is_seen), bool)
        return cls(data, arguments, fingerprints, is_seen, is_changed & ~data.is_pending, nothing)

    @property
    def label_chances(self) -> Floats | None:
        """The chance that a row of each class is among these, if they are a sample by label."""
        return None

    def entry(self, also_counted: Flags | bool = False) -> Entry:
        return self.fingerprints.entry(self.data, self.is_new | also_counted, self.is_seen)

    @property
    def is_pending(self) -> Flags:
        return self.data.is_pending & ~self.is_seen

    @property
    def is_new(self) -> Flags:
        return ~(self.is_seen | self.data.is_pending | self.is_waiting)

    def ask_about_dates(self, reason: str) -> None:
        """Stop if a column looks like a time, but was not taken for one."""
        if self.data.dated and self.data.times is None:
            dated = self.data.dated[0]
            raise FileError(
                f"{quote(dated)} seems to say when each row was, and {reason}. Add "
                f"{option('--time', dated)}, or --shuffle."
            )

    def with_late_labels(self, fit: Fit, wait: float | None, entries: list[Entry]) -> "NewRows":
        """Let those rows wait whose period still lacks labels."""
        if (times := self.fingerprints.times) is not None:
            latest = max([times.max(), *(entry.times[1] for entry in entries if entry.times)])
            is_held = Cutoff.of(times[self.is_pending], wait, latest).holds(times)
            return replace(self, is_waiting=is_held & self.is_new)
        if wait is not None:
            raise ValueError("--wait needs each row's time. Name its column with --time.")
        if self.is_pending.any() and self.is_new.any() and self._seem_chosen_by_label(fit):
            remedy = option("--time", *self.data.dated[:1] or ["COLUMN"])
            raise FileError(
                f"{self.is_pending.sum():,} rows lack a label, and one class seems to get its "
                f"labels first. Add {remedy}, so that only complete periods count, or leave out "
                "the rows that will never get a label."
            )
        return self

    @cachedproperty
    def weights(self) -> Floats | None:
        """The rows' weights. New rows stand in for the censored ones among themselves."""
        if self.data.censored is None or not self.is_new.any():
            return self.data.weights
        weights = self.is_new * (1.0 if self.data.weights is None else self.data.weights)
        return passed_on(with_strata(self.data.censored, weights), weights)

    def take(self, rows: Integers) -> Arguments:
        given = self.arguments | ({} if self.weights is None else {"sample_weight": self.weights})
        return {name: column.take(rows, axis=0) for name, column in given.items()}

    def to_learn(self, rows: Integers) -> Arguments:
        """Return the arguments of `partial_fit`."""
        given = self.take(rows)
        if self.data.counts is not None:
            whole_counts = np.diff(np.rint(np.cumsum(self.data.counts)), prepend=0)
            census = Census(int(whole_counts[rows].sum()))
            given["X"] = with_census(given["X"], given["y"], given["sample_weight"], census)
        return given

    def predictions(self, fit: Fit, rows: Integers) -> Floats:
        names = {"X", "features"} & set(self.arguments)
        return fit.predict_proba(**{n: self.arguments[n].take(rows, axis=0) for n in names})

    def faults(self, fit: Fit) -> list[Fault]:
        """Compare the features of the rows that were not seen before with those of the fit."""
        rows = ~self.is_seen & ~(self.data.is_pending & self.data.has_features_with_labels)
        table = self.arguments.get("features", pd.DataFrame(index=range(len(rows))))[rows]
        check = ColumnCheck.start(*fit.feature_totals())
        return check.with_rows([column.to_numpy() for _, column in table.items()]).faults()

    def counts(self) -> dict[str, int]:
        flags = {
            "n_new": self.is_new,
            "n_seen": self.is_seen,
            "n_pending": self.is_pending,
            "n_waiting": self.is_waiting,
            "n_changed": self.is_changed,
        }
        return {name: int(np.sum(rows)) for name, rows in flags.items()}

    def notes(self) -> list[str]:
        n_new, n_seen, n_pending, n_waiting, n_changed = self.counts().values()
        key = self.fingerprints.key
        notes = [
            f"{n_new:,} rows are new, {n_seen:,} were counted before, and {n_pending:,} are still "
            "without a label",
            f"rows are known by {quote(key)} and their scores"
            if key
            else "no column of ids was found, so rows are known by their files. --key can name one",
        ]
        if n_waiting:
            notes.append(
                f"{n_waiting:,} labelled rows wait for the other labels of their period, so give "
                "them again later. --wait says how long a label may take"
            )
        if n_changed:
            notes.append(
                f"{n_changed:,} rows that were counted before now have another label. They stay "
                "counted with the earlier one"
            )
        return notes

    def _seem_chosen_by_label(self, fit: Fit) -> bool:
        if self.data.is_multilabel:
            return False
        rows = np.flatnonzero(self.is_new | self.is_pending)
        p, is_new = self.predictions(fit, rows), self.is_new[rows]
        targets = self.data.indices if self.data.shares is None else self.data.shares
        targets = targets[rows[is_new]]
        outcomes = targets if targets.ndim == 2 else np.equal.outer(targets, range(p.shape[1]))
        return depend_on_outcomes(p[is_new], outcomes, p[~is_new])


def usual_key(entries: list[Entry]) -> str | None:
    return next((entry.key for entry in entries if entry.key), None)


def options_as_fitted(fit: Fit, options: Namespace, key: str | None) -> FileOptions:
    given, classes = file_options(options), fit.form.classes.tolist()
    names = [column.name for column in fit.feature_columns]
    further = [*(given.features or ()), *(given.by or ())]
    further = names if set(further) <= set(names) else further
    if len(further) != len(names):
        raise FileError(
            f"the calibrator reads {len(names)} further columns. Name as many, or none."
        )
    as_fitted = replace(
        given,
        label=given.label or fit.form.file_label,
        group=given.group or fit.form.file_group,
        follow_up=given.follow_up or fit.form.file_follow_up,
        horizon=given.horizon or fit.form.file_horizon,
        scores=given.scores or list(map(str, fit.form.columns or ())) or None,
        kind=given.kind
        or fit.form.file_scale
        or ("logits" if fit.form.logits else "probabilities"),
        classes=given.classes or (None if classes == OUTCOMES else list(map(str, classes))),
        by=further,
        features=None,
        id_column=key,
        may_be_pending=True,
        finds_time=not options.shuffle,
    )
    if fit.form.file_horizon not in (None, as_fitted.horizon):
        raise FileError(f"the calibrator has a horizon of {fit.form.file_horizon:g}. Keep that.")
    return as_fitted


def check_as_fitted(fit: Fit, data: LabelledScores, options: Namespace) -> None:
    if options.key and not options.labels and fold(options.key) not in map(fold, data.ids):
        raise FileError(f"it has no column of ids named {quote(options.key)}. Correct --key.")
    is_confidence = data.predicted_classes is not None
    if data.logits != fit.form.logits or (fit.form.classes.tolist() == OUTCOMES) != is_confidence:
        raise FileError(
            "its scores are not of the kind that the calibrator was fitted on. Check both."
        )


def _arguments(fit: Fit, data: LabelledScores) -> Arguments:
    is_named, columns = fit.form.has_named_columns, fit.feature_columns
    arguments = {
        "X": pd.DataFrame(data.scores, columns=fit.form.columns) if is_named else data.scores,
        "y": data.targets if data.targets.ndim == 2 else fit.form.classes[data.indices],
    }
    by_name, names = {text.name: text for text in data.further}, [c.name for c in columns]
    texts = [by_name[name] for name in names] if set(names) == set(by_name) else data.further
    if features := {c.name: text.read_as(c) for c, text in zip(columns, texts, strict=True)}:
        arguments["features"] = pd.DataFrame(features)
    return arguments | ({} if data.groups is None else {"groups": data.groups})
