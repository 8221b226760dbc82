"""An offset and a slope for each level of some categorical columns, on top of the common map.

With lp the common log-probabilities, a row's latent value for class k is

    lp_k + Σ_columns (b_k + a·(lp_k − centre_k))

at its levels' b and a. The offsets of a column share one prior variance, and so do its slopes. The
estimates are averaged over that variance, so a small level borrows from the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax

from gpcal._map.stages import AffineStage, Codes
from gpcal._utils.records import Record
from gpcal._utils.types import Floats, Integers
from gpcal._validation.subgroups import Subgroups, refuse_unknown_column

OFFSET_SCALE, SLOPE_SCALE = 0.1, 0.05  # of the half-Cauchy priors on the deviations
DEVIATIONS = np.append(0, np.geomspace(0.01, 3, 24))  # A deviation of 0 has half of the prior.
LOWEST_LOG = -30.0  # as a feature of the slopes
MOST_SWEEPS, MOST_OFFSETS = 30, 2**22


@dataclass(frozen=True)
class SubgroupEffects(Record, AffineStage):
    """For each column, one entry per level and then zeros for a new or missing level."""

    least_slope: ClassVar[float] = 0.1  # in all, which keeps the order of the scores
    names: list[str] | None
    levels: list[list[str]]
    offsets: list[Floats]  # each (levels + 1, K), with the slopes' centre taken in
    slopes: list[Floats]  # each (levels + 1,)

    @classmethod
    def fit(cls, subgroups: Subgroups, p: Floats, labels: Integers, weights: Floats) -> Self:
        levels = subgroups.levels()
        if (size := sum(map(len, levels)) * p.shape[1]) > MOST_OFFSETS:
            raise ValueError(
                f"subgroups would need {size:,} offsets, one per level and class, and the limit is "
                f"{MOST_OFFSETS:,}. Merge rare levels, and leave out ids."
            )
        sizes = [len(own) + 1 for own in levels]
        effects = fit_effects(subgroups.codes(levels), sizes, p, labels, weights)
        return cls(subgroups.names, levels, *effects)

    def codes(self, subgroups: Subgroups) -> list[Integers]:
        subgroups = subgroups.matched(self.names, len(self.levels))
        codes = subgroups.codes(self.levels)
        for own in zip(self.column_names(), subgroups.columns, codes, self.levels, strict=True):
            refuse_unknown_column(*own)
        return codes

    def coefficients(
        self, codes: Codes, constant: Callable[[Floats], Any] = np.asarray
    ) -> tuple[Any, Any]:
        slopes = (constant(a).take(c, axis=0) for a, c in zip(self.slopes, codes, strict=True))
        offsets = (constant(b.T).take(c, axis=1) for b, c in zip(self.offsets, codes, strict=True))
        return np.maximum(1 + sum(slopes), self.least_slope), sum(offsets)

    def column_names(self) -> list[str]:
        return self.names or [f"subgroup_{i}" for i in range(len(self.levels))]

    def describe(self) -> list[str]:
        names = self.column_names()
        return [
            f"{'by ' + name:20} {len(levels):,} levels, with slopes from {1 + a.min():.2f} to "
            f"{1 + a.max():.2f} and offsets up to {np.ptp(b, axis=1).max():.2f}"
            for name, levels, b, a in zip(
                names, self.levels, self.offsets, self.slopes, strict=True
            )
        ]


def fit_effects(
    codes: list[Integers], sizes: list[int], p: Floats, labels: Integers, weights: Floats
) -> tuple[list[Floats], list[Floats]]:
    """Each column's offsets and slopes, by backfitting. Its last code stands for no level."""
    with np.errstate(divide="ignore"):
        latent = np.log(p)
    features, information = latent.clip(LOWEST_LOG), weights[:, None] * p * (1 - p) + 1e-300
    centre = np.average(features, axis=0, weights=information)
    rows = _Rows(latent, features - centre, np.eye(p.shape[1])[labels], weights)
    offsets = [np.zeros((size, p.shape[1])) for size in sizes]
    slopes = [np.zeros(size) for size in sizes]
    for _ in range(MOST_SWEEPS):
        steps = [
            *map(rows.update_offsets, codes, offsets),
            *map(rows.update_slopes, codes, slopes),
        ]
        if max(steps) < 1e-3:
            break
    offsets = [b - a[:, None] * centre for b, a in zip(offsets, slopes, strict=True)]
    return offsets, slopes


@dataclass
class _Rows:
    """The calibration rows during backfitting. An update returns the size of its largest step."""

    latent: Floats
    features: Floats
    outcomes: Floats
    weights: Floats

    def update_offsets(self, codes: Integers, offsets: Floats) -> float:
        p, step = softmax(self.latent, axis=1), np.zeros_like(offsets)
        free = slice(1, 2) if p.shape[1] == 2 else slice(None)  # Only differences matter.
        parts = (self._sum(codes, len(step), v[:, free]) for v in (self.outcomes - p, p * (1 - p)))
        damping = 1 if p.shape[1] == 2 else 1 - 1 / p.shape[1]  # All classes move at once.
        step[:-1, free] = damping * _step(offsets[:-1, free], *parts, scale=OFFSET_SCALE)
        offsets += step
        self.latent += step[codes]
        return float(np.abs(step).max())

    def update_slopes(self, codes: Integers, slopes: Floats) -> float:
        p, step = softmax(self.latent, axis=1), np.zeros_like(slopes)
        x = self.features - (p * self.features).sum(axis=1, keepdims=True)
        moments = (self.outcomes * x).sum(axis=1), (p * x**2).sum(axis=1)
        parts = (self._sum(codes, len(step), values) for values in moments)
        step[:-1] = _step(slopes[:-1], *parts, scale=SLOPE_SCALE).clip(-0.3, 0.3)
        slopes += step
        self.latent += step[codes, None] * self.features
        return float(np.abs(step).max())

    def _sum(self, codes: Integers, size: int, values: Floats) -> Floats:
        sums = [np.bincount(codes, own * self.weights, size) for own in np.atleast_2d(values.T)]
        return np.array(sums, float).T.reshape(size, *values.shape[1:])[:-1]


def _step(current: Floats, score: Floats, information: Floats, *, scale: float) -> Floats:
    """To the posterior mean under the likelihood's quadratic approximation at `current`."""
    pull = score + information * current
    gains = [d**2 / (1 + d**2 * information) for d in DEVIATIONS]
    evidence = [(g * pull**2 + np.log1p(-g * information)).sum() / 2 for g in gains]
    density = DEVIATIONS[1:] / (1 + (DEVIATIONS[1:] / scale) ** 2)
    chances = softmax(evidence + np.log(np.append(1, density / density.sum())))
    return (pull * np.tensordot(chances, gains, 1) - current).clip(-1, 1)
