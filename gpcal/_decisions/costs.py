"""Decisions by cost or by capacity, and what to expect of them.

Accepting a row saves its probability times the cost of a miss, less the rest times that of a false
alarm. The rows that save most come first, until none saves anything or the capacity is full.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from gpcal._data.arguments import to_numpy
from gpcal._utils.types import Flags, Floats

Outlook = dict[str, tuple[float, float, float]]  # by quantity: what to expect, and an interval


class Costs(NamedTuple):
    """Each is one number, or a flat array with an entry for each row."""

    false_alarm: Floats
    miss: Floats

    @classmethod
    def of(cls, costs: Any, shape: tuple[int, ...]) -> Self:
        if not hasattr(costs, "__len__") or len(costs) != 2:
            raise ValueError("costs must be a pair: that of a false alarm, and that of a miss.")
        pair = [to_numpy(cost, "costs").astype(float) for cost in costs]
        for cost in pair:
            if cost.ndim and cost.shape != shape:
                raise ValueError(f"A cost has shape {cost.shape}. Pass a number, or shape {shape}.")
            if not (np.isfinite(cost) & (cost >= 0)).all():
                raise ValueError("Costs must be finite and not negative. Correct or fill them in.")
        return cls(*(cost.ravel() if cost.ndim else cost for cost in pair))

    @property
    def differ_by_row(self) -> bool:
        return bool(self.false_alarm.ndim or self.miss.ndim)

    def savings(self, chances: Floats) -> Floats:
        return chances * self.miss - (1 - chances) * self.false_alarm

    def thresholds(self, least_saving: float) -> Floats:
        """Return the probability from which a row saves that much. It may exceed 1."""
        total = self.false_alarm + self.miss
        shares = (self.false_alarm + least_saving) / np.where(total > 0, total, 1)
        return np.where(total > 0, shares, np.inf)

    def least_saving(self, chances: Floats, weights: Floats, capacity: float) -> float:
        """Return a saving between those of the last row that fits and the first that does not.

        Rows that tie are all taken or all left, so the capacity is never exceeded.
        """
        negated, places = np.unique(-self.savings(chances), return_inverse=True)
        n_fitting = np.searchsorted(np.cumsum(np.bincount(places, weights)), capacity, "right")
        if n_fitting == len(negated) or negated[n_fitting] > 0:
            return 0.0
        savings = np.append(1e-6 - (1 + 1e-6) * negated[0], -negated)
        return float(savings[n_fitting : n_fitting + 2].mean())

    def outlook(
        self,
        chances: Floats,
        is_accepted: Flags,
        weights: Floats,
        draws: Iterable[Floats],
        level: float,
    ) -> Outlook:
        """The intervals allow for luck and for the posterior's `draws`, and are NaN without any."""
        taken, left = 1.0 * is_accepted, 1.0 - is_accepted
        # Each quantity counts so much for a row without the event, and so much for one with it.
        counts = {
            "accepted": (taken, taken),
            "hits": (0 * taken, taken),
            "false_alarms": (taken, 0 * taken),
            "misses": (0 * taken, left),
            "cost": (taken * self.false_alarm, left * self.miss),
        }
        without, with_event = np.array(list(counts.values())).swapaxes(0, 1)
        gains = with_event - without
        means = (without + gains * chances) @ weights
        squares = [(gains @ (weights * (p - chances))) ** 2 for p in draws] or [np.nan * means]
        # A weight stands for so many cases, each with its own luck.
        variances = gains**2 @ (weights * chances * (1 - chances)) + np.mean(squares, axis=0)
        margins = ndtri((1 + level) / 2) * np.sqrt(variances)
        least, most = np.sort([without, with_event], axis=0) @ weights
        ends = np.clip([means, means - margins, means + margins], least, most)
        return {name: tuple(of_it) for name, of_it in zip(counts, ends.T.tolist(), strict=True)}
