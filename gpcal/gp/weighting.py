"""How much each row counts: from the weights that are given to a number of independent rows."""

from dataclasses import dataclass, field, replace
from typing import Self

from gpcal._data.dataset import Dataset, WeightScale
from gpcal._numerics.groups import Clustering
from gpcal._numerics.repeats import NEGLIGIBLE, Tally, count_repeats, row_keys
from gpcal._utils.types import Floats, Record

TALLIED_BY_FIT, TALLIED_BY_STREAM = 80, 1000  # clusters of rows


@dataclass(frozen=True)
class Weighting(Record):
    """The `scale` turns weights into rows, and the `discount` turns those into independent ones."""

    scale: WeightScale
    discount: float = 1.0
    clustering: Clustering = field(default_factory=Clustering)  # of any groups
    tally: Tally | None = None  # a sample of the rows, by which a stream recognises copies
    before_tally: tuple[float, float] = (1.0, 0.0)  # the discount and the weight of earlier rows

    @classmethod
    def of(cls, scale: WeightScale, rows: Dataset) -> Self:
        """The weights of `rows` must already be on that scale."""
        if rows.census is not None and rows.census.discount is not None:
            return cls(scale, rows.census.discount)
        of_copies, tally = count_repeats(*rows.arrays, TALLIED_BY_FIT, not scale.are_whole)
        clustering = Clustering.of(*rows.arrays)
        return cls(scale, max(of_copies, clustering.design_effect()), clustering, tally)

    def discounted(self, rows: Dataset) -> Dataset:
        return rows if self.discount == 1 else rows.with_weights(rows.weights / self.discount)

    def rescaled(self, later: WeightScale) -> Self:
        """Allow for further weights. If their mean changes the unit, the earlier rows follow it."""
        scale = self.scale.joined(later)
        factor = self.scale.unit / scale.unit
        discount, total = self.before_tally if self.tally else (self.discount, self.scale.total)
        return type(self)(
            scale,
            factor * self.discount,
            self.clustering.scaled(factor),
            self.tally and self.tally.scaled(factor),
            (factor * discount, total),
        )

    def with_rows(self, rows: Dataset, predicted: Floats | None) -> Self:
        """Count the copies among further rows, given any probabilities `predicted` for them."""
        tally = Tally.of(*rows.arrays, row_keys(rows.scores.values))
        tally = tally if self.tally is None else self.tally.joined(tally)
        clustering = self.clustering.joined(Clustering.of(*rows.arrays, predicted))
        discount = max(self._discount_for_copies(tally), clustering.design_effect())
        sample = tally.sample(TALLIED_BY_STREAM)
        return replace(self, discount=discount, clustering=clustering, tally=sample)

    def without_rows(self) -> Self:
        return type(self)(self.scale, self.discount, replace(self.clustering, followed=None))

    def _discount_for_copies(self, tally: Tally) -> float:
        """A design effect is a mean over the rows, so that of saved rows counts by their weight.

        If later rows repeat more, as many of the saved ones may be among their copies.
        """
        discount, weight = self.before_tally
        share = weight / self.scale.total
        if (later := tally.discount(not self.scale.are_whole)) > discount:
            share = max(2 * share - 1, 0)
        mean = share * discount + (1 - share) * later
        return mean if mean > NEGLIGIBLE else 1.0
