"""`CalibrationMonitor`: an alarm for drift that may be checked as often as one likes."""

from typing import TYPE_CHECKING, Self

from numpy.typing import ArrayLike

from gpcal._data.arguments import check_level
from gpcal._decisions.format_3 import upgraded_state
from gpcal._decisions.state import MonitorState
from gpcal._decisions.watched import Subjects, check_batch
from gpcal._storage.estimators import encode_part
from gpcal._storage.file import encode, write_file
from gpcal._utils.files import PathLike
from gpcal._utils.locks import lock_of
from gpcal._utils.pickles import PlainPickleMixin, is_from_earlier_release, to_plain, unpickled
from gpcal._utils.types import Attributes, TableLike
from gpcal.base import Calibrator, for_predictions

if TYPE_CHECKING:
    import pandas as pd


class CalibrationMonitor(PlainPickleMixin):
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
    >>> import numpy as np
    >>> from gpcal import GPCalibration
    >>> rng = np.random.default_rng(0)
    >>> p = rng.uniform(0.1, 0.6, 3000)
    >>> monitor = CalibrationMonitor(GPCalibration().fit(p, rng.random(3000) < p))
    >>> monitor.update(p, rng.random(3000) < p).alarm_ is None
    True
    >>> monitor.update(p, rng.random(3000) < p + 0.2).change_
    'too low'
    """

    def __init__(self, calibrator: Calibrator, alpha: float = 0.05) -> None:
        self.alpha, self.calibrator = check_level(alpha, "alpha"), _frozen(calibrator)
        self.state_ = MonitorState.start(self.calibrator.fit_)

    @property
    def alarm_(self) -> int | None:
        """The number of the row that raised the alarm."""
        return alarm.row if (alarm := self.state_.alarm) else None

    @property
    def since_(self) -> int | None:
        """The number of the row at which the change most likely began."""
        return alarm.since_row if (alarm := self.state_.alarm) else None

    @property
    def change_(self) -> str | None:
        """What the probabilities have become."""
        return alarm.change if (alarm := self.state_.alarm) else None

    @property
    def n_rows_(self) -> int:
        """The rows so far."""
        return self.state_.history.n_rows

    @property
    def restarts_(self) -> list[int]:
        """The number of rows before each restart."""
        return [restart.row for restart in self.state_.restarts]

    @property
    def history_(self) -> "pd.DataFrame":
        """The rates and the evidence of each period."""
        return self.state_.history.to_frame()

    def update(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
        time: ArrayLike | None = None,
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
        with lock_of(self):
            subjects, further = (
                Subjects.of(self.calibrator.fit_),
                (features, subgroups, time, groups),
            )
            batch = check_batch(self.calibrator, subjects, X, y, sample_weight, *further)
            self.state_ = self.state_.with_batch(batch, subjects, self.alpha)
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
        watched = _frozen(calibrator)
        with lock_of(self):
            self.calibrator, self.state_ = watched, self.state_.restarted(watched.fit_)
        return self

    def summary(self) -> str:
        """Whether there is an alarm and, if so, what has changed and since when.

        Returns
        -------
        str
            One or two sentences.
        """
        state = self.state_
        if state.alarm is not None:
            return str(state.alarm)
        if not state.restarts:
            return f"No alarm in {state.history.n_rows:,} rows."
        n_since = state.history.n_rows - state.restarts[-1].row
        return f"No alarm in {n_since:,} rows since the calibrator changed."

    def save(self, path: PathLike) -> None:
        """Write the monitor and its calibrator to one JSON file, which `gpcal.load` reads.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced only once the new one is complete.
        """
        with lock_of(self):
            calibrator, state = self.calibrator, self.state_.without_single_rows()
        parts = {"calibrator": encode_part(calibrator), "state": encode(state)}
        write_file(path, {"method": CalibrationMonitor.__name__, "alpha": self.alpha} | parts)

    def __getstate__(self) -> Attributes:
        with lock_of(self):
            return super().__getstate__() | {"state_": to_plain(self.state_.without_single_rows())}

    def __setstate__(self, state: Attributes) -> None:
        attributes = unpickled(state)
        if is_from_earlier_release(state):
            upgraded = upgraded_state(attributes, attributes["calibrator"].fit_)
            attributes = {name: attributes[name] for name in ("alpha", "calibrator")}
            attributes["state_"] = upgraded
        vars(self).update(attributes)


def _frozen(calibrator: Calibrator) -> Calibrator:
    if not isinstance(calibrator, Calibrator):
        raise ValueError(
            f"{type(calibrator).__name__} is no gpcal calibrator. Pass one, such as the "
            "calibrator_ of a CalibratedClassifier, and update the monitor with its scores."
        )
    return for_predictions(calibrator)
