"""`CalibrationMonitor`: an alarm for drift that may be checked as often as one likes."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from gpcal._data.arguments import check_level
from gpcal._decisions.betting import REACH, Block, Correction, Wealth
from gpcal._decisions.dependence import Dependence
from gpcal._decisions.history import History, Period, Time, to_time
from gpcal._decisions.watched import Batch, Subjects, check_batch
from gpcal._utils.files import PathLike
from gpcal._utils.pickles import PlainPickleMixin, to_plain
from gpcal._utils.snapshots import SnapshotMixin, reads_one_state
from gpcal._utils.types import Record, TableLike
from gpcal.base import Calibrator

if TYPE_CHECKING:
    import pandas as pd

BLOCK_ENTRIES = 2**16


@dataclass(frozen=True)
class Alarm(Record):
    row: int
    time: Time
    subject: str
    change: str
    since_row: int
    since_time: Time

    def __str__(self) -> str:
        when, since = place_of(self.row, self.time), place_of(self.since_row, self.since_time)
        return f"Alarm at {when}. Since about {since}, the {self.subject} are {self.change}."


@dataclass(frozen=True)
class Restart(Record):
    """The end of the watch over one calibrator."""

    row: int  # the last that it was judged on
    time: Time
    alarm: Alarm | None


class CalibrationMonitor(PlainPickleMixin, SnapshotMixin):
    """Watch a deployed calibrator, and raise an alarm once its probabilities have drifted.

    Without drift, the chance of ever raising one is at most about `alpha`, however long it runs and
    however often one looks. The calibrator's own error of estimation does not count as drift. The
    monitor keeps sums, and no rows. If the fit had features, it also watches their larger levels
    and ranges, within the same `alpha`.

    Parameters
    ----------
    calibrator : Calibrator
        A fitted one. The monitor watches it as it is now, whatever it goes on to learn.
    alpha : float
        The chance of a false alarm.

    Attributes
    ----------
    alarm_ : int or None
        The number of the row that raised the alarm, counted from 1. It stays until `restart`.
    since_ : int or None
        The number of the row at which the change most likely began.
    change_ : {"too high", "too low", "too sharp", "too flat"} or None
        What the probabilities have become.
    n_rows_ : int
        The rows so far.
    restarts_ : list of int
        The number of rows before each `restart`.
    history_ : DataFrame
        For each period, its last `row` and `time`, its `weight`, the `predicted` and the `observed`
        rate, and the `evidence` of drift after it, which raises the alarm at 1 / `alpha`. The rate
        is that of the second of two classes, of a right top class among more, or of all labels.

    Examples
    --------
    >>> from gpcal import GPCalibration
    >>> rng = np.random.default_rng(0)
    >>> p = rng.uniform(0.1, 0.6, 3000)
    >>> monitor = CalibrationMonitor(GPCalibration().fit(p, rng.random(3000) < p))
    >>> monitor.update(p, rng.random(3000) < p).alarm_ is None
    True
    >>> monitor.update(p, rng.random(3000) < p + 0.2).change_
    'too low'
    """

    _private_state = (
        "_correction",
        "_wealth",
        "_history",
        "_alarm",
        "_dependence",
        "_sums",
        "_restarts",
        "_batches",
    )

    def __init__(self, calibrator: Calibrator, alpha: float = 0.05) -> None:
        self.alpha, self._history = check_level(alpha, "alpha"), History()
        self._restarts: list[Restart] = []
        self._dependence = Dependence()
        self._watch(calibrator)

    @property
    def alarm_(self) -> int | None:
        """The number of the row that raised the alarm."""
        return self._alarm.row if self._alarm else None

    @property
    def since_(self) -> int | None:
        """The number of the row at which the change most likely began."""
        return self._alarm.since_row if self._alarm else None

    @property
    def change_(self) -> str | None:
        """What the probabilities have become."""
        return self._alarm.change if self._alarm else None

    @property
    def n_rows_(self) -> int:
        """The rows so far."""
        return self._history.n_rows

    @property
    def restarts_(self) -> list[int]:
        """The number of rows before each restart."""
        return [restart.row for restart in self._restarts]

    @property
    def history_(self) -> "pd.DataFrame":
        """The rates and the evidence of each period."""
        return self._history.to_frame()

    def update(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
        time: Any = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Add rows whose labels have come in. Their order means nothing, unless they have a `time`.

        Parameters
        ----------
        X, y, subgroups, features
            As in the calibrator's `fit`. Rows must not be chosen by their label. Copies of a row
            within the batch count once.
        sample_weight : array-like of shape (n,), optional
            The largest weights count as one row, and the others as less. A table of counts stands
            for its rows.
        time : array-like of shape (n,), or one value, optional
            Dates or numbers. A batch is taken in their order, so that an alarm can say since when.
        groups : array-like of shape (n,), optional
            Rows with the same value may share their luck, as those of one day do. The monitor
            learns how far they do. Give all rows of a group in one batch.

        Returns
        -------
        self
            The updated monitor.
        """
        with self._all_or_nothing() as trial:
            subjects = Subjects.of(trial.calibrator)
            further = features, subgroups, time, groups
            batch = check_batch(trial.calibrator, subjects, X, y, sample_weight, *further)
            trial._add(batch.in_fair_order(seed=trial.n_rows_), subjects)
        return self

    def restart(self, calibrator: Calibrator) -> Self:
        """Watch another calibrator from here on, with new bets and no alarm, and keep the history.

        `alpha` stays the chance of any false alarm in the monitor's whole life.

        Parameters
        ----------
        calibrator : Calibrator
            A fitted one, such as the watched one after `partial_fit`.

        Returns
        -------
        self
            The restarted monitor.
        """
        with self._all_or_nothing() as trial:
            n_rows, restarts = trial.n_rows_, trial._restarts
            if n_rows > (restarts[-1].row if restarts else 0):
                time = trial._history.time_of(n_rows)
                trial._restarts = [*restarts, Restart(n_rows, time, trial._alarm)]
            trial._watch(calibrator)
        return self

    @reads_one_state
    def summary(self) -> str:
        """Whether there is an alarm and, if so, what has changed and since when.

        Returns
        -------
        str
            One or two sentences.
        """
        if self._alarm is not None:
            return str(self._alarm)
        if not self._restarts:
            return f"No alarm in {self.n_rows_:,} rows."
        n_since = self.n_rows_ - self._restarts[-1].row
        return f"No alarm in {n_since:,} rows since the calibrator changed."

    @reads_one_state
    def save(self, path: PathLike) -> None:
        """Write the monitor and its calibrator to one JSON file, which `gpcal.load` reads.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced only once the new one is complete.
        """
        from gpcal._storage.calibrators import save_monitor

        save_monitor(self, path)

    @reads_one_state
    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_history": to_plain(self._history.without_single_rows())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._restore(dict(vars(self)))

    def _restore(self, state: dict[str, Any]) -> None:
        """Take a stored state. One of release 0.3.0 gets bets on the segments from here on."""
        if "_dependence" not in state:
            new = CalibrationMonitor(self.calibrator, self.alpha)
            wealth, correction = (
                _extended(state[n], vars(new)[n]) for n in ("_wealth", "_correction")
            )
            vars(self).pop("_largest_weight", None)
            state = (
                vars(new)
                | state
                | {
                    "_wealth": replace(wealth, stakes=new._wealth.stakes),
                    "_correction": replace(correction, n_fitted=new._correction.n_fitted),
                    "_dependence": Dependence(state["_largest_weight"]),
                }
            )
        vars(self).update({name: state[name] for name in self._private_state})

    def _watch(self, calibrator: Calibrator) -> None:
        if not isinstance(calibrator, Calibrator):
            raise ValueError(
                f"{type(calibrator).__name__} is no gpcal calibrator. Pass one, such as the "
                "calibrator_ of a CalibratedClassifier, and update the monitor with its scores."
            )
        check_is_fitted(calibrator)
        self.calibrator = calibrator._for_predictions()
        subjects = Subjects.of(self.calibrator)
        self._correction = Correction.start(calibrator._n_independent_rows() * subjects.shares)
        self._wealth = Wealth.start(subjects.stakes, self.n_rows_)
        self._sums = np.zeros((3, len(subjects.words)))  # of the weights, forecasts and outcomes
        self._alarm: Alarm | None = None
        self._batches: list[tuple[int, str]] = []  # of the files that release 0.3.0 counted

    def _add(self, batch: Batch, subjects: Subjects) -> None:
        self._dependence, trust = self._dependence.after(batch, subjects.words)
        most, start = max(1, BLOCK_ENTRIES // len(subjects.words)), 0
        while start < batch.n_rows:
            rows = slice(start, start := min(start + min(self._history.room, most), batch.n_rows))
            part = batch.take(rows)
            p, outcomes, weights = part.of_every_subject()
            block = Block(logit(p).clip(-REACH, REACH), outcomes, *trust.of(weights, rows))
            wealth, path = self._wealth.after(block, self._correction)
            if self._alarm is None and (is_high := path >= -np.log(self.alpha)).any():
                self._raise_alarm(block, int(np.argmax(is_high)), part.times, subjects)
            sums = np.sum([weights, weights * p, weights * outcomes], axis=2)
            shown = sums[:, : part.of_all_rows.shape[1] if self.calibrator._is_multilabel else 1]
            time = None if part.times is None else to_time(part.times[-1])
            weight, predicted, observed = shown.sum(axis=1).tolist()
            period = Period(wealth.n_rows, time, weight, predicted, observed, float(path[-1]))
            self._history, self._sums = self._history.with_rows(period), self._sums + sums
            self._wealth, self._correction = wealth, self._correction.with_rows(block)
            if self._history.room == self._history.length:
                self._correction = self._correction.refitted()

    def _raise_alarm(
        self, block: Block, place: int, times: NDArray[Any] | None, subjects: Subjects
    ) -> None:
        """Raise it at that place in a block, whose rows have these times."""
        wealth, _ = self._wealth.after(
            Block(*(part[:, : place + 1] for part in block)), self._correction
        )
        event, change, since = wealth.leader()
        time = None if times is None else to_time(times[place])
        since_time = self._history.time_of(since) or time
        self._alarm = Alarm(wealth.n_rows, time, subjects.words[event], change, since, since_time)


def _extended(old: Any, new: Any) -> Any:
    """Return the old record, with the new one's entries for the subjects that it lacks."""
    arrays = (field.name for field in fields(old) if np.ndim(getattr(old, field.name)))
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in arrays}
    return replace(
        old, **{name: np.concatenate([a, b[len(a) :]]) for name, (a, b) in pairs.items()}
    )


def place_of(row: int, time: Time) -> str:
    return f"row {row:,}" + (
        "" if time is None else f" ({time:.10g})" if isinstance(time, float) else f" ({time})"
    )
