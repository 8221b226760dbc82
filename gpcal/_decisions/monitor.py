"""`CalibrationMonitor`: an alarm for drift that may be checked as often as one likes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from gpcal._data.arguments import check_level
from gpcal._data.features import feature_arguments
from gpcal._data.positions import Positions
from gpcal._data.times import check_times
from gpcal._decisions.betting import REACH, Block, Correction, Wealth
from gpcal._decisions.history import History, Period, Time, to_time
from gpcal._utils.files import PathLike
from gpcal._utils.pickles import PlainPickleMixin, to_plain
from gpcal._utils.snapshots import SnapshotMixin, reads_one_state
from gpcal._utils.types import Floats, Record, TableLike
from gpcal.base import Calibrator
from gpcal.metrics._predictions import Predictions, check_multilabel, check_predictions, options_of

if TYPE_CHECKING:
    import pandas as pd

MOST_CLASSES = 20  # the commonest, which are watched one by one
BLOCK_ENTRIES = 2**16


@dataclass(frozen=True)
class Alarm(Record):
    row: int
    time: Time
    subject: str
    change: str
    since_row: int
    since_time: Time


class CalibrationMonitor(PlainPickleMixin, SnapshotMixin):
    """Watch a deployed calibrator, and raise an alarm once its probabilities have drifted.

    Without drift, the chance of ever raising one is at most about `alpha`, however long it runs and
    however often one looks. The calibrator's own error of estimation does not count as drift. The
    monitor keeps sums, and no rows.

    Parameters
    ----------
    calibrator : Calibrator
        A fitted one. The monitor watches it as it is now, whatever it goes on to learn.
    alpha : float
        The chance of a false alarm.

    Attributes
    ----------
    alarm_ : int or None
        The number of the row that raised the alarm, counted from 1. An alarm stays raised.
    since_ : int or None
        The number of the row at which the change most likely began.
    change_ : {"too high", "too low", "too sharp", "too flat"} or None
        What the probabilities have become.
    n_rows_ : int
        The rows so far.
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

    _private_state = ("_correction", "_wealth", "_history", "_alarm", "_largest_weight", "_batches")

    def __init__(self, calibrator: Calibrator, alpha: float = 0.05) -> None:
        if not isinstance(calibrator, Calibrator):
            raise ValueError(
                f"{type(calibrator).__name__} is no gpcal calibrator. Pass one, such as the "
                "calibrator_ of a CalibratedClassifier, and update the monitor with its scores."
            )
        check_is_fitted(calibrator)
        self.calibrator, self.alpha = calibrator._for_predictions(), check_level(alpha, "alpha")
        stakes = np.ones(len(self._subjects()))
        stakes[0] = 1 if calibrator._is_multilabel else max(len(stakes) - 1, 1)
        self._correction = Correction.start(len(stakes), calibrator._n_independent_rows())
        self._wealth, self._history = Wealth.start(stakes / stakes.sum()), History()
        self._alarm: Alarm | None = None
        self._largest_weight = 0.0
        self._batches: list[tuple[int, str]] = []  # the rows and the hash of each file of a command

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
    ) -> Self:
        """Add rows whose labels have come in. How they are cut into batches does not matter.

        Parameters
        ----------
        X, y, subgroups, features
            As in the calibrator's `fit`. Rows must be independent, and not chosen by their label.
        sample_weight : array-like of shape (n,), optional
            The largest weight so far counts as one row, and the others as less.
        time : array-like of shape (n,), or one value, optional
            Dates or numbers, for the history and the summary. A batch is taken in their order.

        Returns
        -------
        self
            The updated monitor.
        """
        calibrator = self.calibrator
        p, layout = (
            calibrator.predict_proba(X, **feature_arguments(features, subgroups)),
            options_of(calibrator),
        )
        check = check_multilabel if calibrator._is_multilabel else check_predictions
        predictions = check(
            y, p, sample_weight, layout["classes"], calibrator.class_axis, calibrator.ignore_index
        )
        positions = predictions.positions or Positions(predictions.labels.shape)
        times = None if time is None else check_times(time, positions.shape[0])[positions.owners()]
        events = self._events(predictions)
        if times is not None:
            order = np.argsort(times, kind="stable")
            events, times = events[..., order], times[order]
        with self._all_or_nothing() as trial:
            trial._add(events, times, np.bincount(positions.owners()).max())
        return self

    @reads_one_state
    def summary(self) -> str:
        """Whether there is an alarm and, if so, what has changed and since when.

        Returns
        -------
        str
            One or two sentences.
        """
        if (alarm := self._alarm) is None:
            return f"No alarm in {self.n_rows_:,} rows."
        when, since = _place(alarm.row, alarm.time), _place(alarm.since_row, alarm.since_time)
        return f"Alarm at {when}. Since about {since}, the {alarm.subject} are {alarm.change}."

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

    def _watched_columns(self) -> list[int]:
        shares = self.calibrator.class_prior_
        return np.argsort(-shares, kind="stable")[:MOST_CLASSES].tolist()

    def _subjects(self) -> list[str]:
        """What each event's forecasts are."""
        names = [f"probabilities of {name!r}" for name in self.calibrator.classes_.tolist()]
        if self.calibrator._is_multilabel:
            return names
        if len(names) == 2:
            return names[1:]
        return ["probabilities of the top class", *(names[k] for k in self._watched_columns())]

    def _events(self, predictions: Predictions) -> Floats:
        """The forecasts, the outcomes and the weights, each of shape (E, n)."""
        parts = predictions.of_each_label() if self.calibrator._is_multilabel else [predictions]
        events = [(*next(part.events("auto")), part.weights) for part in parts]
        if predictions.probabilities.shape[1] > 2:
            p, weights = predictions.probabilities, predictions.weights
            events += [(p[:, k], predictions.outcomes(k), weights) for k in self._watched_columns()]
        return np.array(events).transpose(1, 0, 2)

    def _add(self, events: Floats, times: NDArray[Any] | None, n_positions: int) -> None:
        """An image's or a text's positions may all err together, so they share one row's risk."""
        self._largest_weight = max(self._largest_weight, events[2].max())
        most, start = max(1, BLOCK_ENTRIES // events.shape[1]), 0
        while start < events.shape[-1]:
            end = min(start + min(self._history.room, most), events.shape[-1])
            p, outcomes, weights = events[..., start:end]
            risked = weights / self._largest_weight / n_positions
            block = Block(logit(p).clip(-REACH, REACH), outcomes, risked)
            wealth, path = self._wealth.after(block, self._correction)
            if self._alarm is None and path.max() >= -np.log(self.alpha):
                self._raise_alarm(block, int(np.argmax(path >= -np.log(self.alpha))), times, start)
            shown = slice(None if self.calibrator._is_multilabel else 1)
            total, predicted, observed = (
                float(np.sum(weights[shown] * x[shown])) for x in (p**0, p, outcomes)
            )
            time = None if times is None else to_time(times[end - 1])
            self._history = self._history.with_rows(
                Period(wealth.n_rows, time, total, predicted, observed, float(path[-1]))
            )
            self._wealth, self._correction, start = wealth, self._correction.with_rows(block), end
            if self._history.room == self._history.length:
                self._correction = self._correction.refitted()

    def _raise_alarm(
        self, block: Block, place: int, times: NDArray[Any] | None, start: int
    ) -> None:
        """At that place in a block, which begins at `start` in its batch."""
        wealth, _ = self._wealth.after(
            Block(*(part[:, : place + 1] for part in block)), self._correction
        )
        event, change, since = wealth.leader()
        time = None if times is None else to_time(times[start + place])
        since_time = self._history.time_of(since) or time
        self._alarm = Alarm(wealth.n_rows, time, self._subjects()[event], change, since, since_time)


def _place(row: int, time: Time) -> str:
    return f"row {row:,}" + (
        "" if time is None else f" ({time:.10g})" if isinstance(time, float) else f" ({time})"
    )
