"""The migration of a monitor from release 0.3.0, whose state lay in its attributes."""

from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from gpcal._decisions.betting import Correction, Wealth
from gpcal._decisions.dependence import Dependence
from gpcal._decisions.state import MonitorState
from gpcal._fits.fit import Fit
from gpcal._utils.types import Attributes

BySubject = TypeVar("BySubject", Wealth, Correction)


def upgraded_state(attributes: Attributes, fit: Fit) -> MonitorState:
    """The bets on all rows go on, and those on the segments start here."""
    new = MonitorState.start(fit)
    wealth = _extended(attributes["_wealth"], new.wealth)
    correction = _extended(attributes["_correction"], new.correction)
    return replace(
        new,
        wealth=replace(wealth, stakes=new.wealth.stakes),
        correction=replace(correction, n_fitted=new.correction.n_fitted),
        history=attributes["_history"],
        alarm=attributes["_alarm"],
        dependence=Dependence(attributes["_largest_weight"]),
        unlisted_files=tuple(n_rows for n_rows, _ in attributes["_batches"]),
    )


def _extended(old: BySubject, new: BySubject) -> BySubject:
    """Return the old record, with the new one's entries for the subjects that it lacks."""
    names = [field.name for field in fields(old) if np.ndim(getattr(old, field.name))]
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in names}
    arrays: dict[str, Any] = {n: np.concatenate([a, b[len(a) :]]) for n, (a, b) in pairs.items()}
    return replace(old, **arrays)
