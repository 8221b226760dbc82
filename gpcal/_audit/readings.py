"""How the labelled rows were chosen: at random, by a plan, by their scores or by their labels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpcal._audit.estimators import ByOutcome, ByScore, Estimator, Finding
from gpcal._audit.model import Labelled, OutcomeModel
from gpcal._audit.rows import Quantity
from gpcal._audit.sampling import Gap, Ranking
from gpcal._utils.types import Flags, Floats, Integers

NOT_RANDOM = 0.01  # the p-value below which the labelled rows do not look random
EVEN = 0.02  # Outcomes that are this near to half and half may have been chosen so.


class Reading(NamedTuple):
    """One account of how the rows came to be labelled."""

    name: str
    estimator: Estimator
    gaps: list[Gap]


@dataclass(frozen=True)
class Audit:
    labelled: Labelled
    model: OutcomeModel
    ranking: Ranking
    strata: Integers
    weights: Floats  # of each line, with all the rows that it stands for
    counts: Floats  # of those rows

    def read(self, quantity: Quantity, level: float, chosen_by: str | None) -> Reading:
        """Return the reading that was asked for, or else the one that the rows bear out."""
        (rows, outcomes), ranking = (self.labelled.rows, self.labelled.outcomes), self.ranking
        by_label = Reading("label", ByOutcome(self.labelled, self.model, self.weights), [])
        if chosen_by == "label":
            if outcomes.min() == outcomes.max():
                raise ValueError(
                    "Rows chosen by label must have both outcomes. Label the other too."
                )
            return by_label
        are_drawn = ranking.are_drawn(rows)
        if are_drawn and len(ranking.sizes) > 2:
            return self._by_score("drawn", ranking.planned(len(rows)), [])
        looks_random = ranking.p_value_of_random(rows, self.labelled.n_groups) >= NOT_RANDOM
        if looks_random and chosen_by is None:
            flat = np.full(len(ranking.sizes), len(rows) / ranking.n_rows)
            reading = self._by_score("random", flat, [])
        else:
            gaps = ranking.gaps(rows, self.labelled.n_groups)
            chances = ranking.estimated(
                rows, self.labelled.n_groups, ~_lie_in(ranking.values, gaps)
            )
            reading = self._by_score("score", chances, gaps)
        is_even = abs(outcomes.mean() - 0.5) <= EVEN + 1e-9 and not are_drawn
        if chosen_by is None and (is_even or not looks_random):
            ours, theirs = (each.estimator(quantity, level) for each in (reading, by_label))
            if theirs.estimate < ours.low or theirs.estimate > ours.high:
                raise ValueError(
                    "The labelled rows do not look like a random sample. If they were chosen by "
                    f"their scores, the answer is {ours.estimate:.1%}: pass chosen_by='score', "
                    "which also suits random ones. If they were chosen by their labels, as 50 of "
                    f"each class are, it is {theirs.estimate:.1%}: pass chosen_by='label'."
                )
        return reading

    def _by_score(self, name: str, chances: Floats, gaps: list[Gap]) -> Reading:
        ties, is_uncovered = self.ranking.ties, _lie_in(self.ranking.values, gaps)
        of_rows = chances[ties].clip(1e-12), is_uncovered[ties], self.strata, self.counts
        return Reading(name, ByScore(self.labelled, self.model, *of_rows), gaps)


@dataclass(frozen=True)
class Claimed:
    """The estimator of an audit without labels."""

    chances: Floats

    def __call__(self, quantity: Quantity, level: float) -> Finding:
        return Finding(quantity.at(self.chances), 0.0, 1.0, np.zeros(0))


def _lie_in(values: Floats, gaps: list[Gap]) -> Flags:
    lows, highs = np.reshape(gaps, (-1, 2)).T[..., None]
    return np.asarray(((lows <= values) & (values <= highs)).any(axis=0))
