"""`Censored`: outcomes that take time, and the labels and weights that stand for them."""

from copy import copy
from datetime import timedelta
from itertools import compress
from numbers import Real
from typing import Any, NoReturn, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import first_row, to_numpy
from gpcal._data.features import Features, check_features
from gpcal._data.levels import Levels
from gpcal._numerics.censoring import inverse_probabilities, p_values_of_levels
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Array, Flags, Floats, Integers, TableLike

FALSE_ALARMS = 0.05  # of the test for levels whose follow-up differs


class Censored(PlainPickleMixin):
    """Whether an event came by a horizon, where some rows were not followed that long.

    It goes wherever labels of two classes go, and the event is the second class. The rows whose
    outcome is known stand in for the others, weighted by the inverse of their chance of being
    followed. That assumes that, within a subgroup, the end of follow-up says nothing of the risk.

    Parameters
    ----------
    time : array-like of shape (n,)
        How long each row was followed, as numbers or durations. It may also be a structured array
        of scikit-survival, and `event` is then left out.
    event : array-like of shape (n,)
        How that ended: 0 if censored, 1 with the event, and 2 or more with a competing event.
    horizon : float or duration
        The time by which the probabilities say that the event comes, in the unit of `time`.
    subgroups : optional
        Categorical columns, such as a site, between whose levels the follow-up may differ. A fit
        also tries its own subgroups and categorical features.

    Attributes
    ----------
    time, event : ndarray of shape (n,)
    horizon : float
        Durations are held in days.

    Notes
    -----
    The expected rate is the mean over all rows, and a net benefit takes the observed rate among the
    rows above its threshold. Bootstrap intervals draw the censored rows too, and work out the
    weights anew. The sizes in `cross_validate` count the rows whose outcome is known.

    Examples
    --------
    >>> from gpcal.metrics import observed_over_expected
    >>> y = Censored([1, 2, 3, 6, 7], [0, 1, 0, 0, 1], horizon=5)
    >>> round(observed_over_expected(y, [0.25] * 5), 3)
    1.0
    """

    ndim = 1

    def __init__(
        self,
        time: ArrayLike,
        event: ArrayLike | None = None,
        horizon: Any = None,
        *,
        subgroups: TableLike | None = None,
    ) -> None:
        times = to_numpy(time, "time")
        if event is None and len(fields := times.dtype.names or ()) == 2:
            event, times = times[fields[0]], times[fields[1]]
        if event is None or horizon is None:
            raise ValueError("Pass all three, as in Censored(time, event, horizon=1826).")
        self.time, self.horizon = _check_times(times, horizon)
        self.event = _check_events(to_numpy(event, "event"), len(self.time))
        self.subgroups = _levels_of(check_features(len(self.time), None, subgroups))

    @property
    def shape(self) -> tuple[int]:
        """The number of rows, as of an array of labels."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Any) -> Self:
        part = copy(self)
        part.time, part.event = self.time[rows], self.event[rows]
        part.subgroups = {name: levels[rows] for name, levels in self.subgroups.items()}
        return part

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "Censored outcomes do not fit into a plain array of labels. Give them to a calibrator "
            "or a metric of gpcal, with the probabilities of the event by the horizon."
        )

    def __repr__(self) -> str:
        return f"<Censored: {describe_follow_up(self)}>"


def describe_follow_up(y: Censored) -> str:
    n_competing = np.sum((y.event > 1) & (y.time <= y.horizon))
    return (
        f"by {y.horizon:g}, {outcomes_of(y).sum():,} of {len(y):,} rows had the event, "
        f"{n_competing:,} had a competing one, and {_is_censored(y).sum():,} were censored"
    )


def outcomes_of(y: Censored) -> Integers:
    """Return 1 where the event is known to have come by the horizon, and else 0."""
    return ((y.event == 1) & (y.time <= y.horizon)).astype(np.intp)


def with_subgroups(y: Censored, features: Features | None) -> Censored:
    """Return the outcomes with any categorical features among their subgroups."""
    wider = copy(y)
    wider.subgroups = y.subgroups | _levels_of(features)
    return wider


def with_strata(y: Censored, weights: Floats) -> Censored:
    """Return the outcomes with only those subgroups whose follow-up differs, as one column.

    Each of them must reach the horizon, or its rows cannot stand in for one another.
    """
    time, is_censored, used = y.time.clip(max=y.horizon), _is_censored(y), weights > 0
    strata, places, least = np.zeros(len(y), int), [""], FALSE_ALARMS
    for name, levels in y.subgroups.items():
        texts, codes = np.unique(levels, return_inverse=True)
        p_values = np.ones(len(texts))
        found = p_values_of_levels(time[used], is_censored[used], codes[used])
        p_values[: len(found)] = found * len(texts) * len(y.subgroups)
        if p_values.min() < least:
            places = ["", *(f" where {name} is {text!r}" for text in texts.tolist())]
            strata, least = (codes + 1) * (p_values < FALSE_ALARMS)[codes], p_values.min()
    for stratum in np.unique(strata[used]):
        rows = used & (strata == stratum)
        if is_censored[rows & (time == time[rows].max())].any():
            raise ValueError(
                f"The horizon is {y.horizon:g}, but the follow-up{places[stratum]} ends at "
                f"{time[rows].max():g}, so nothing tells what happens until then. Choose an "
                "earlier horizon, in the unit of the times"
                + (", or leave that subgroup out." if (strata != stratum).any() else ".")
            )
    stratified = copy(y)
    stratified.subgroups = {"": strata}
    return stratified


def passed_on(stratified: Censored, weights: Floats) -> Floats:
    """Return the weights after the censored rows have passed theirs on, within `with_strata`."""
    time, is_censored = stratified.time.clip(max=stratified.horizon), _is_censored(stratified)
    strata, result = stratified.subgroups[""], np.array(weights, float)
    for rows in (strata == k for k in np.unique(strata)):
        result[rows] *= inverse_probabilities(time[rows], is_censored[rows], weights[rows])
    return result


def _is_censored(y: Censored) -> Flags:
    return (y.event == 0) & (y.time < y.horizon)


def _levels_of(table: Features | None) -> dict[str, Array]:
    """Return each row's level in each categorical column."""
    found = {}
    for name in compress(table.names, table.is_categorical) if table else ():
        column = Levels(name, []).extended(values := cast(Features, table)[name])
        found[name] = np.array([*column.levels, ""])[column.codes(values)]
    return found


def _check_times(times: Array, horizon: Any) -> tuple[Floats, float]:
    import pandas as pd

    if times.ndim != 1 or not len(times):
        raise ValueError(f"time has shape {times.shape}. Pass one time for each row.")
    if times.dtype.kind == "M":
        raise ValueError("time holds dates. Subtract the date on which each row's follow-up began.")
    are_durations = pd.api.types.infer_dtype(times).startswith("timedelta")
    if are_durations != isinstance(horizon, timedelta | np.timedelta64):
        raise ValueError("Pass time and horizon both as numbers in one unit, or both as durations.")
    if are_durations:
        day = pd.Timedelta(days=1)
        times, horizon = np.asarray(pd.to_timedelta(times) / day), pd.Timedelta(horizon) / day
    numbers = pd.to_numeric(pd.Series(times), errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~(np.isfinite(numbers) & (numbers >= 0))).any():
        row = first_row(bad)
        raise ValueError(f"Row {row} of time is {times[row]}. Give it a time of at least 0.")
    if not (isinstance(horizon, Real) and 0 < float(horizon) < np.inf):
        raise ValueError(f"horizon is {horizon!r}. Pass a positive number, in the unit of time.")
    # In single precision, a time of 0.7 lies just below that horizon, and must still reach it.
    numbers = np.where(np.isclose(numbers, float(horizon), 1e-7, 0), float(horizon), numbers)
    return numbers, float(horizon)


def _check_events(events: Array, n_rows: int) -> Integers:
    import pandas as pd

    if events.shape != (n_rows,):
        raise ValueError(f"event has shape {events.shape}. Pass one for each of {n_rows} times.")
    codes = pd.to_numeric(pd.Series(events), errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~(np.isfinite(codes) & (codes >= 0) & (codes == np.rint(codes)))).any():
        raise ValueError(
            f"Row {first_row(bad)} of event is {events[first_row(bad)]}. Write 0 for a censored "
            "row, 1 for the event, and 2 for a competing one."
        )
    if codes.min() == 1 and codes.max() == 2:
        raise ValueError(
            "The events are all 1 or 2, which in R stand for censored rows and events. If they do "
            "here, subtract 1. If 2 competes and no row is censored, use plain labels."
        )
    return codes.astype(np.intp)
