"""Which rows get a label: the plan that `draw_rows` follows, and the chances that labels reveal."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from boltons.cacheutils import cachedproperty
from scipy.optimize import isotonic_regression
from scipy.special import expit, kolmogorov, ndtr

from gpcal._utils.types import Flags, Floats, Integers

EVEN_SHARE = 0.3  # of a plan, which guards against scores that are sure and wrong
SOFTENING = 1.5  # of the log-odds, since most scores are too sure
ON_PLAN = 2.5  # labels by which drawn rows may be ahead of the plan, or behind it
N_CELLS, N_COSINES = 200, 6  # for the chance of a label, as a function of the score's rank
VARIANCES = (0.03, 0.1, 0.3, 1.0)  # of that function's weights
END_GAP, INNER_GAP = 10.0, 3.0  # how much longer than usual a range without labels must be


class Gap(NamedTuple):
    """A range of log-odds in which no row has a label."""

    low: float
    high: float


@dataclass(frozen=True)
class Ranking:
    """The rows by the log-odds from which they are drawn. Equal ones form a tie."""

    values: Floats  # of each tie, ascending
    sizes: Floats
    ties: Integers  # of each row

    @classmethod
    def of(cls, log_odds: Floats, counts: Floats | None = None) -> Self:
        """`counts` are the rows that each line stands for, if these are a sample."""
        values, ties = np.unique(log_odds, return_inverse=True)
        return cls(values, np.bincount(ties, counts).astype(float), ties)

    @cachedproperty
    def n_rows(self) -> float:
        return float(self.sizes.sum())

    @cachedproperty
    def _importance(self) -> Floats:
        """The best chance of a label follows the standard deviation of the row's outcome."""
        p = expit(self.values / SOFTENING)
        spread = np.sqrt(p * (1 - p)) + 1e-3
        return EVEN_SHARE + (1 - EVEN_SHARE) * spread / np.average(spread, weights=self.sizes)

    def planned(self, n_labels: float) -> Floats:
        """Return the chance of a label in each tie, if that many are drawn. None exceeds 1."""
        chances, is_full = np.ones(len(self.sizes)), np.zeros(len(self.sizes), bool)
        while not is_full.all():
            left, free = n_labels - self.sizes[is_full].sum(), self._importance * ~is_full
            chances = np.where(is_full, 1, free * left / (free @ self.sizes))
            if chances.max() <= 1:
                break
            is_full |= chances >= 1
        return chances.clip(max=1)

    def draw(self, n_rows: int, has_label: Flags, rng: np.random.Generator) -> Integers:
        """Return a systematic sample, with which all labelled rows follow the plan if they can."""
        shuffled = rng.permutation(len(self.ties))
        order = shuffled[np.argsort(self.ties[shuffled], kind="stable")]
        plan = self.planned(n_rows + has_label.sum())[self.ties[order]]
        lacking = isotonic_regression(np.cumsum(plan - has_label[order])).x.clip(0, n_rows)
        free, steps = ~has_label[order], np.arange(n_rows)
        places = np.searchsorted(lacking[free], rng.random() + steps)
        # Where two steps meet one row, the second takes the next.
        places = np.maximum.accumulate(places - steps).clip(max=free.sum() - n_rows) + steps
        return rng.permutation(order[free][places])

    def are_drawn(self, rows: Integers) -> bool:
        """Return whether the labelled rows follow the plan, which chance would not make them do."""
        ahead = np.cumsum(self._counts(rows) - self.planned(len(rows)) * self.sizes)
        return bool(np.abs(ahead).max() <= ON_PLAN)

    def p_value_of_random(self, rows: Integers, n_independent: float) -> float:
        """Test the labelled rows' ranks: their mean, their spread, and their whole distribution."""
        shares, counts = self.sizes / self.sizes.sum(), self._counts(rows) / len(rows)
        scale = np.sqrt(n_independent / max(1 - len(rows) / self.n_rows, 1e-9))
        p_values = [kolmogorov(scale * np.abs(np.cumsum(counts - shares)).max())]
        for values in (self._ranks, self._ranks_of_doubt):
            deviation = np.sqrt(shares @ (values - shares @ values) ** 2) + 1e-9
            p_values.append(2 * ndtr(-scale * abs((counts - shares) @ values) / deviation))
        return float(min(1, 3 * min(p_values)))

    def gaps(self, rows: Integers, n_independent: float) -> list[Gap]:
        """Return the ranges without labels that are far longer than uneven sampling would leave."""
        ends = np.concatenate([[-1], np.unique(self.ties[rows]), [len(self.sizes)]])
        below = np.append(0, np.cumsum(self.sizes)) / self.n_rows
        lengths = (below[ends[1:]] - below[ends[:-1] + 1]) * n_independent
        longest = np.full(len(lengths), INNER_GAP * (np.log(n_independent) + 3))
        longest[[0, -1]] = END_GAP
        return [
            Gap(float(self.values[ends[i] + 1]), float(self.values[ends[i + 1] - 1]))
            for i in np.flatnonzero(lengths > longest)
        ]

    def estimated(self, rows: Integers, n_independent: float, is_covered: Flags) -> Floats:
        """Return the chance of a label in each tie: a smooth function of its rank, or a flat one.

        That is a Poisson regression on cosines, averaged over their prior variance by the evidence.
        """
        cells, sizes = (self._ranks * N_CELLS).astype(int), self.sizes * is_covered
        totals = np.bincount(cells, sizes, N_CELLS).astype(float)
        counts = np.bincount(cells, self._counts(rows), N_CELLS) * (n_independent / len(rows))
        inputs = (
            np.bincount(cells, self.sizes * ranks, N_CELLS)
            / np.bincount(cells, self.sizes, N_CELLS).clip(1)
            for ranks in (self._ranks, self._ranks_of_doubt)
        )
        orders = np.arange(1, N_COSINES + 1)
        basis = np.hstack([np.cos(np.pi * np.outer(x, orders)) / orders for x in inputs])
        fits = [_fit_intensity(basis * np.sqrt(v), totals, counts) for v in (0, *VARIANCES)]
        evidence = np.array([nats for _, nats in fits])
        evidence[0] += np.log(len(VARIANCES))  # A flat one is as likely as all others together.
        weights = np.exp(evidence - evidence.max())
        intensity = np.exp(weights @ np.array([logs for logs, _ in fits]) / weights.sum())[cells]
        return (intensity * len(rows) / (intensity @ sizes)).clip(max=1)

    @cachedproperty
    def _ranks(self) -> Floats:
        return (np.cumsum(self.sizes) - self.sizes / 2) / self.n_rows

    @cachedproperty
    def _ranks_of_doubt(self) -> Floats:
        distances = np.unique(np.abs(self.values), return_inverse=True)[1]
        sizes = np.bincount(distances, self.sizes)
        return ((np.cumsum(sizes) - sizes / 2) / self.n_rows)[distances]

    def _counts(self, rows: Integers) -> Integers:
        return np.bincount(self.ties[rows], minlength=len(self.sizes))


def _fit_intensity(basis: Floats, totals: Floats, counts: Floats) -> tuple[Floats, float]:
    """Return the most probable log-intensity in each cell, and Laplace's log evidence."""
    weights, n_labels = np.zeros(basis.shape[1]), counts.sum()
    for _ in range(50):
        logs = basis @ weights
        logs -= np.log(totals @ np.exp(logs) / totals.sum())
        shares = totals * np.exp(logs) / totals.sum()
        centred = basis - shares @ basis
        hessian = n_labels * (centred.T * shares) @ centred + np.eye(len(weights))
        step = np.linalg.solve(hessian, counts @ centred - weights)
        if (size := np.abs(basis @ step).max()) < 1e-3:
            break
        weights = weights + step / max(1, size)
    return logs, float(counts @ logs - (weights @ weights + np.linalg.slogdet(hessian)[1]) / 2)
