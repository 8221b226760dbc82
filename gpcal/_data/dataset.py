"""Labelled rows after validation, as every fit and every stream reads them, and their weights."""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import TypeVar

from gpcal._data.arguments import check_length, first_row, to_numpy
from gpcal._data.features import Features
from gpcal._data.groups import find_units
from gpcal._data.row_counts import RowCounter
from gpcal._data.targets import Target
from gpcal._data.unfit_features import refuse_unfit_features
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.groups import are_named, residuals_of
from gpcal._numerics.observations import Observations, find_observations
from gpcal._numerics.repeats import count_repeats, row_keys
from gpcal._utils.types import Flags, Floats, Integers, Record, RowIndex

Kind = TypeVar("Kind", bound=Target, default=Target, covariant=True)

MANY_ROWS = 2**15  # beyond which equal weights take no memory
TWINS = 0.05  # the least share of a table's lines that repeat another, but for its label


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Return non-negative float64 weights, one per row."""
    if sample_weight is None:
        return np.broadcast_to(1.0, n_rows) if n_rows > MANY_ROWS else np.ones(n_rows)
    weights = to_numpy(sample_weight, "sample_weight").astype(np.float64, copy=False)
    if weights.ndim != 1:
        raise ValueError(
            f"sample_weight has shape {weights.shape}. Pass a flat array with one weight per row."
        )
    check_length(weights, n_rows, "sample_weight")
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        row = first_row(bad)
        raise ValueError(
            f"Weights must be finite and not negative, but row {row} of sample_weight is "
            f"{weights[row]:g}. Use a weight of 0 to leave a row out."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give some rows a positive weight.")
    return weights


@dataclass(frozen=True)
class WeightScale(Record):
    """Whole weights may count rows. Any others are relative, so they are scaled to a mean of 1."""

    total: float
    n_rows: int  # with a positive weight
    are_whole: bool = True  # and are counts

    @classmethod
    def of(cls, weights: Floats) -> Self:
        if weights.strides == (0,) and weights[0] == 1:
            return cls(float(len(weights)), len(weights))
        are_whole = bool((weights == np.rint(weights)).all())
        return cls(float(weights.sum()), int(np.count_nonzero(weights)), are_whole)

    @property
    def unit(self) -> float:
        """The weight that counts as one row."""
        return 1.0 if self.are_whole else self.total / self.n_rows

    def joined(self, later: "WeightScale") -> "WeightScale":
        are_whole = self.are_whole and later.are_whole
        return WeightScale(self.total + later.total, self.n_rows + later.n_rows, are_whole)

    def in_rows(self, weights: Floats) -> Floats:
        """Equal weights of any size become exactly 1."""
        if self.are_whole:
            return weights
        scaled = weights / self.unit
        return np.where(np.abs(scaled - 1) < 1e-12, 1.0, scaled)


class Census(NamedTuple):
    """What is known of many rows, for which a few lines stand: their bins, or a weighted sample."""

    n_rows: int  # with a positive weight
    discount: float | None = None  # the design effect of binned rows; a sample shows its own

    @property
    def is_sample(self) -> bool:
        return self.discount is None

    def observations(self, weights: Floats) -> Observations | None:
        """Return the independent rows in each bin, or None if the lines are rows themselves."""
        if self.discount is None:
            return None
        return Observations(np.arange(len(weights)), self.discount * weights.sum() / self.n_rows)


@dataclass(frozen=True)
class Dataset(Generic[Kind]):
    """What the rows are: scores, a target, weights, features and, in the scores, any groups."""

    scores: Scores
    target: Kind
    weights: Floats
    features: Features | None = None
    n_items: int | None = None  # the rows that were given, if these are their parts
    census: Census | None = None  # of the rows, if these lines are a summary of them

    @staticmethod
    def of(scores: Scores, labels: Integers, weights: Floats) -> "Dataset":
        return Dataset(scores, Target(labels), weights)

    @property
    def labels(self) -> Integers:
        return self.target.labels

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_given(self) -> int:
        """The number of the user's rows that these stand for."""
        return self.census.n_rows if self.census else self.n_items or len(self)

    @property
    def is_sample(self) -> bool:
        return self.census is not None and self.census.is_sample

    @property
    def arrays(self) -> tuple[Scores, Integers, Floats]:
        """The arguments of the numerical routines."""
        return self.scores, self.labels, self.weights

    def take(self, rows: RowIndex) -> Self:
        features = self.features and self.features.take(rows)
        scores, target = self.scores.take(rows), self.target.take(rows)
        return type(self)(scores, target, self.weights[rows], features, census=self.census)

    def with_groups(self, groups: Integers | None) -> Self:
        """Say which rows belong together. Unless they are named, the features may reveal more."""
        features = self.features
        if features is not None and not are_named(groups):
            units = find_units(features, self._residuals)
            groups = groups if units is None or self._is_table_of_counts() else units
        if features is not None and are_named(groups) and not are_named(features.origins):
            features = replace(features, origins=groups)
        if groups is None:
            return self
        return replace(self, scores=replace(self.scores, groups=groups), features=features)

    def weight_scale(self) -> WeightScale:
        """A table of counts lists each score and label once, and a sample does not.

        The two differ only where equal scores come with different labels.
        """
        if self.census is not None:
            return WeightScale(float(self.weights.sum()), self.census.n_rows, are_whole=False)
        scale = WeightScale.of(self.weights)
        if not scale.are_whole or scale.total == scale.n_rows or self._is_table_of_counts():
            return scale
        keys = row_keys(self.scores.values)
        n_scores, n_lines = (len(np.unique(x)) for x in (keys, keys ^ self.labels))
        return replace(scale, are_whole=False) if n_scores < n_lines < len(self) else scale

    def with_hard_labels(self) -> "Dataset":
        """Return the rows as a fit reads them, with any other kind of target taken apart.

        Copies and large weights are discounted first, since later their rows look like votes.
        """
        if (parts := self.target.parts(self.scores.values)) is None:
            return self
        weights = (self.weights / count_repeats(*self.arrays, 1)[0])[parts.rows] * parts.shares
        rows, target = self.take(parts.rows), Target(parts.labels)
        return Dataset(rows.scores, target, weights, rows.features, len(self), self.census)

    def observations(self) -> Observations:
        return find_observations(self.target.to_find_copies(self.scores), self.labels, self.weights)

    def check_features(self) -> None:
        if self.features is not None:
            refuse_unfit_features(self.features, [(self.scores, self.labels)])

    def row_counter(self) -> RowCounter:
        """Only in a table of counts can one line stand for the five rows behind a correction."""
        origins = None if self.features is None else self.features.origins
        if are_named(origins):  # A discount for the groups must not count against them again.
            return RowCounter(self.weights / self.weights.mean(), origins)
        return RowCounter(self.weights, origins, np.inf if self._is_table_of_counts() else 1.0)

    def _residuals(self) -> Floats:
        scores = self.target.to_find_copies(self.scores)
        return residuals_of(scores, self.labels, self.weights, None)

    def _is_table_of_counts(self) -> bool:
        """Such a table lists the same scores and features with several labels, but each once."""
        if self.features is None or self.weights.max() <= 1 or self.n_items or self.census:
            return False
        return bool(
            self._repeats(with_label=False).mean() > TWINS
            and not self._repeats(with_label=True).any()
        )

    def _repeats(self, with_label: bool) -> Flags:
        """Return whether an earlier row has the same scores and features, and perhaps label."""
        import pandas as pd

        columns = [row_keys(self.scores.values), *(self.features.columns if self.features else ())]
        table = pd.DataFrame(dict(enumerate(columns + [self.labels] * with_label)))
        return table.duplicated().to_numpy()

    def with_weights(self, weights: Floats) -> Self:
        return replace(self, weights=weights)
