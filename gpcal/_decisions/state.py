"""`MonitorState`: one frozen value with all that a monitor has seen. Each batch makes a new one."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from gpcal._decisions.betting import REACH, BetRows, Correction, Wealth
from gpcal._decisions.dependence import Dependence
from gpcal._decisions.history import History, Period, Time, to_time
from gpcal._decisions.watched import Subjects, WatchedRows
from gpcal._fits.fit import Fit
from gpcal._utils.types import Floats, Record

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


@dataclass(frozen=True)
class MonitorState(Record):
    # These belong to the present calibrator.
    correction: Correction
    wealth: Wealth
    sums: Floats  # (3, subjects) of the weights, the forecasts and the outcomes
    alarm: Alarm | None = None
    unlisted_files: tuple[int, ...] = ()  # the sizes of counted files that no ledger lists

    # These go on through a restart.
    history: History = field(default_factory=History)
    dependence: Dependence = field(default_factory=Dependence)
    restarts: tuple[Restart, ...] = ()

    @classmethod
    def start(cls, fit: Fit, n_rows: int = 0) -> Self:
        """Place new bets on a fit, after `n_rows` earlier rows."""
        subjects = Subjects.of(fit)
        correction = Correction.start(fit.n_independent_rows * subjects.shares)
        wealth = Wealth.start(subjects.stakes, n_rows)
        return cls(correction, wealth, np.zeros((3, len(subjects.words))))

    def restarted(self, fit: Fit) -> Self:
        n_rows, restarts = self.history.n_rows, self.restarts
        if n_rows > (restarts[-1].row if restarts else 0):
            restarts += (Restart(n_rows, self.history.time_of(n_rows), self.alarm),)
        new = self.start(fit, n_rows)
        return replace(new, history=self.history, dependence=self.dependence, restarts=restarts)

    def without_single_rows(self) -> Self:
        return replace(self, history=self.history.without_single_rows())

    def with_batch(self, batch: WatchedRows, subjects: Subjects, alpha: float) -> Self:
        batch = batch.in_fair_order(seed=self.history.n_rows)
        dependence, trust = self.dependence.after(batch, subjects.words)
        state, most = replace(self, dependence=dependence), BLOCK_ENTRIES // len(subjects.words)
        start = 0
        while start < batch.n_rows:
            end = min(start + min(state.history.room, max(1, most)), batch.n_rows)
            part = batch.take(rows := slice(start, end))
            p, outcomes, weights = part.of_every_subject()
            tilts = part.tilts_of_every_subject()
            log_odds, counted = logit(p) - tilts, weights * part.counts
            block = BetRows(log_odds.clip(-REACH, REACH), outcomes, *trust.of(weights, rows), tilts)
            forecasts = np.where(tilts == 0, p, expit(log_odds))
            sums = np.sum([counted, counted * forecasts, counted * outcomes], axis=2)
            state, start = state.with_block(block, sums, part, subjects, alpha), end
        return state

    def with_block(
        self, block: BetRows, sums: Floats, part: WatchedRows, subjects: Subjects, alpha: float
    ) -> Self:
        """Bet on rows that lie within one period of the history."""
        (wealth, path), alarm = self.wealth.after(block, self.correction), self.alarm
        if alarm is None and (is_high := path >= -np.log(alpha)).any():
            alarm = self._alarm_at(int(np.argmax(is_high)), block, part, subjects)
        time = None if part.times is None else to_time(part.times[-1])
        weight, predicted, observed = sums[:, : subjects.n_overall].sum(axis=1).tolist()
        period = Period(wealth.n_rows, time, weight, predicted, observed, float(path[-1]))
        history, correction = self.history.with_rows(period), self.correction.with_rows(block)
        return replace(
            self,
            correction=correction.refitted() if history.room == history.length else correction,
            wealth=wealth,
            sums=self.sums + sums,
            alarm=alarm,
            history=history,
        )

    def _alarm_at(self, place: int, block: BetRows, part: WatchedRows, subjects: Subjects) -> Alarm:
        until_then = BetRows(*(array[:, : place + 1] for array in block))
        wealth, _ = self.wealth.after(until_then, self.correction)
        event, change, since = wealth.leader()
        time = None if part.times is None else to_time(part.times[place])
        since_time = self.history.time_of(since) or time
        return Alarm(wealth.n_rows, time, subjects.words[event], change, since, since_time)


def place_of(row: int, time: Time) -> str:
    when = f"{time:.10g}" if isinstance(time, float) else time
    return f"row {row:,}" + ("" if time is None else f" ({when})")
