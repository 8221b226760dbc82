"""The corrections of subgroups: the stage that applies them, and how rows update it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from gpcal._data.subgroups import Subgroups, refuse_unknown_column
from gpcal._map.stages import AffineStage, Codes
from gpcal._utils.types import Floats, Integers, Record
from gpcal.gp.level_terms import LevelFit, LevelRows, Levels, common_change, fit_levels

MOST_OFFSETS = 2**22
LEAST_ROWS = 5  # The correction of a smaller level would give its rows' scores and outcomes away.


@dataclass(frozen=True)
class LevelEvidence(Record):
    """What the rows so far say of each level, so that later rows can add to it.

    The tables have a line for each level of each column, as those of `LevelFit` do.
    """

    totals: Floats  # the weight of each line's rows
    pull: Floats
    information: Floats
    variances: Floats | None
    centre: Floats  # (K,)
    centre_weights: Floats

    def weighted(self, factor: Any) -> Self:
        """With the weight of all rows multiplied by a number, or by one for each line."""
        of_tables = np.reshape(factor, (-1, 1))
        tables = {"pull": of_tables * self.pull, "information": of_tables * self.information}
        centre_weights = np.max(factor) * self.centre_weights
        return replace(self, totals=factor * self.totals, centre_weights=centre_weights, **tables)


@dataclass(frozen=True)
class SubgroupEffects(Record, AffineStage):
    """For each column, one entry per level and then zeros for a new or missing level."""

    least_slope: ClassVar[float] = 0.1  # in all, which keeps the order of the scores
    names: list[str] | None
    levels: list[list[str]]
    offsets: list[Floats]  # each (levels + 1, K), with the slopes' centre taken in
    slopes: list[Floats]  # each (levels + 1,)
    evidence: LevelEvidence | None = None  # Fits of release 0.2.0 lack it.

    @classmethod
    def before_any_rows(cls, subgroups: Subgroups, n_classes: int) -> Self:
        n, zeros = len(subgroups.columns), np.zeros(n_classes)
        table = np.zeros((n, n_classes + 1))
        evidence = LevelEvidence(np.zeros(n), table, table, None, zeros, zeros)
        return cls(subgroups.names, [[]] * n, [zeros[None]] * n, [np.zeros(1)] * n, evidence)

    def updated(
        self, subgroups: Subgroups, rows: LevelRows, has_offsets: bool, fading: float = 1.0
    ) -> Self:
        """After further `rows`. The weight of the earlier ones is multiplied by `fading`."""
        subgroups = subgroups.matched(self.names, len(self.levels))
        levels = subgroups.joined_levels(self.levels)
        sizes = [len(known) + 1 for known in levels]
        if (size := (sum(sizes) - len(sizes)) * rows.logs.shape[1]) > MOST_OFFSETS:
            raise ValueError(
                f"subgroups would need {size:,} offsets, one per level and class, and the limit is "
                f"{MOST_OFFSETS:,}. Merge rare levels, and leave out ids."
            )
        codes = subgroups.codes(levels)
        past, slopes = self._required_evidence().weighted(fading), np.concatenate(self.slopes)

        new_centre, new_weights = rows.centre()
        centre_weights = past.centre_weights + new_weights
        move = has_offsets * (new_centre - past.centre) * new_weights / centre_weights
        centre = past.centre + move
        # Measured from the new centre, the same maps have other offsets.
        start = _table(np.vstack(self.offsets) + slopes[:, None] * centre, slopes)
        pull = past.pull + past.information * _table(slopes[:, None] * move, 0 * slopes)

        tables = start, pull, past.information
        start, pull, information = (self._widened(table, sizes) for table in tables)
        so_far = LevelFit(start, pull, information, past.variances)
        fit = fit_levels(Levels(codes, sizes), rows, centre, has_offsets, so_far)
        counts = (np.bincount(c, rows.weights, n) for c, n in zip(codes, sizes, strict=True))
        totals = self._widened(past.totals, sizes) + np.concatenate(list(counts))
        table = fit.table * (totals >= LEAST_ROWS)[:, None]
        ends = np.cumsum(sizes)[:-1]
        offsets = np.split(table[:, :-1] - table[:, -1:] * centre, ends)
        evidence = LevelEvidence(totals, *fit[1:], centre, centre_weights)
        return type(self)(self.names, levels, offsets, np.split(table[:, -1], ends), evidence)

    def rebased(self, rows: LevelRows, has_offsets: bool) -> Self:
        """For a new common map. The `rows` have its logarithms, and the old map's as targets.

        What the earlier rows said of each level's whole map still holds, so its correction must
        make up for the change. The columns share that.
        """
        past = self._required_evidence()
        change = common_change(rows, past.centre, has_offsets) / len(self.levels)
        return replace(self, evidence=replace(past, pull=past.pull + past.information * change))

    def total_weight(self) -> float:
        return float(self._required_evidence().totals.sum() / len(self.levels))

    def without_small_levels(self) -> Self:
        """As it is stored: with no trace of the rows of a level that has few."""
        if (evidence := self.evidence) is None:
            return self
        return replace(self, evidence=evidence.weighted(1.0 * (evidence.totals >= LEAST_ROWS)))

    def codes(self, subgroups: Subgroups) -> list[Integers]:
        subgroups = subgroups.matched(self.names, len(self.levels))
        codes = subgroups.codes(self.levels)
        for column in zip(self.column_names(), subgroups.columns, codes, self.levels, strict=True):
            refuse_unknown_column(*column)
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
        columns = zip(self.column_names(), self.levels, self.offsets, self.slopes, strict=True)
        return [
            f"{'by ' + name:20} {len(levels):,} levels, with slopes from {1 + a.min():.2f} to "
            f"{1 + a.max():.2f} and offsets up to {np.ptp(b, axis=1).max():.2f}"
            for name, levels, b, a in columns
        ]

    def _required_evidence(self) -> LevelEvidence:
        if self.evidence is None:
            raise ValueError(
                "Release 0.2.0 made this fit, and kept too little of its subgroups to update them. "
                "Fit it again."
            )
        return self.evidence

    def _widened(self, table: Floats, sizes: list[int]) -> Floats:
        """With a line of zeros for each new level, before its column's line for a missing one."""
        old_sizes = [len(known) + 1 for known in self.levels]
        places = (np.cumsum(old_sizes) - 1).repeat(np.subtract(sizes, old_sizes))
        return np.insert(table, places, 0, axis=0)


def _table(offsets: Floats, slopes: Floats) -> Floats:
    """Of two classes, only the second has an offset."""
    return np.column_stack([offsets - offsets[:, :1] * (offsets.shape[1] == 2), slopes])
