"""What a monitor keeps of the past: sums over periods, whose number is bounded."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from gpcal._utils.types import Record

if TYPE_CHECKING:
    import pandas as pd

FIRST_LENGTH, MOST_PERIODS = 50, 400
FEWEST_ROWS = 5  # The sums of fewer would give their forecasts and outcomes away.

Time = str | float | None  # a date as ISO text, or a number


@dataclass(frozen=True)
class Period(Record):
    end: int  # the number of its last row
    time: Time  # of that row
    weight: float
    predicted: float  # the sums of the weighted forecasts and outcomes
    observed: float
    log_evidence: float  # after its last row

    def followed_by(self, later: "Period") -> "Period":
        sums = {
            name: getattr(self, name) + getattr(later, name)
            for name in ("weight", "predicted", "observed")
        }
        return replace(later, **sums)


@dataclass(frozen=True)
class History(Record):
    """The periods end at multiples of `length`, which doubles whenever they are too many."""

    periods: tuple[Period, ...] = ()
    length: int = FIRST_LENGTH

    @property
    def n_rows(self) -> int:
        return self.periods[-1].end if self.periods else 0

    @property
    def room(self) -> int:
        """The rows until the present period ends."""
        return self.length - self.n_rows % self.length

    def with_rows(self, rows: Period) -> Self:
        """Add rows, which must fit into the present period."""
        if self.n_rows % self.length:
            history = replace(
                self, periods=(*self.periods[:-1], self.periods[-1].followed_by(rows))
            )
        else:
            history = replace(self, periods=(*self.periods, rows))
        if history.n_rows < MOST_PERIODS * self.length:
            return history
        longer = type(self)((), 2 * self.length)
        for period in history.periods:
            longer = longer.with_rows(period)
        return longer

    def without_single_rows(self) -> Self:
        """A period that has only just begun joins the one before it."""
        if len(self.periods) < 2 or self.n_rows - self.periods[-2].end >= FEWEST_ROWS:
            return self
        return replace(
            self, periods=(*self.periods[:-2], self.periods[-2].followed_by(self.periods[-1]))
        )

    def time_of(self, row: int) -> Time:
        """Return the time at the end of the period in which the row lies."""
        return next((period.time for period in self.periods if period.end >= row), None)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(
            [vars(period) for period in self.periods], columns=list(Period.__annotations__)
        )
        times = table["time"]
        is_dated = any(isinstance(time, str) for time in times)
        weights = table["weight"].astype(float).where(table["weight"] > 0)
        columns = {
            "row": table["end"],
            "time": pd.to_datetime(times, format="ISO8601") if is_dated else times.astype(float),
            "weight": table["weight"],
            "predicted": table["predicted"] / weights,
            "observed": table["observed"] / weights,
            "evidence": np.exp(table["log_evidence"].astype(float).clip(upper=700)),
        }
        return pd.DataFrame(columns)


def to_time(value: np.generic) -> Time:
    if isinstance(value, np.datetime64):
        return str(value.astype("M8[s]")).replace("T", " ").removesuffix(" 00:00:00")
    return float(value.item())
