"""Labelled rows after validation, as every fit and every stream reads them."""

from dataclasses import dataclass, replace
from typing import Any, Self

from gpcal._data.features import Features
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Floats, Integers


@dataclass(frozen=True)
class Dataset:
    """Dense outputs have become rows, and `scores.examples` says which image or text each is of."""

    scores: Scores
    labels: Integers  # the column of each row's true class
    weights: Floats
    features: Features | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def arrays(self) -> tuple[Scores, Integers, Floats]:
        """The arguments of the numerical routines."""
        return self.scores, self.labels, self.weights

    def take(self, rows: Any) -> Self:
        features = self.features and self.features.take(rows)
        return type(self)(self.scores.take(rows), self.labels[rows], self.weights[rows], features)

    def with_weights(self, weights: Floats) -> Self:
        return replace(self, weights=weights)
