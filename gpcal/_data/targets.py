"""The kinds of target that a dataset may have: hard labels, soft labels, or a matrix of cells."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.repeats import KEY_BITS, row_keys
from gpcal._utils.types import Array, Floats, Integers, RowIndex

MISSING = -1  # a cell without a label
MOST_SCORES = 2**26  # in all the rows that soft labels become


class Parts(NamedTuple):
    """Rows with hard labels, each of which is a part of one row of a dataset."""

    rows: Integers
    labels: Integers
    shares: Floats  # of that row's weight


@dataclass(frozen=True)
class Target:
    """Each row has one true class. Other kinds add arrays with an entry for each row."""

    labels: Integers  # the column of each row's class; for other kinds, the one that stands for it

    @property
    def as_y(self) -> Array:
        """The target as a calibrator's `fit` takes it."""
        return self.labels

    def take(self, rows: RowIndex) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def at_targets(self, values: Floats) -> Floats:
        """Return the true class's entry of (n, K) values."""
        return values[np.arange(len(self.labels)), self.labels]

    def parts(self, scores: Floats) -> Parts | None:
        """Return the rows with hard labels that a fit reads, or None if these are they."""
        return None

    def tilted(self, factors: Floats) -> tuple[Self, Floats]:
        """Weigh each class by its factor. Return the target, and the factor on each row."""
        return self, factors[self.labels]

    def to_find_copies(self, scores: Scores) -> Scores:
        """Return scores of which `labels` names a class."""
        return scores


@dataclass(frozen=True)
class SoftLabels(Target):
    """Annotators' votes, or a teacher's probabilities. The largest share stands for the row."""

    shares: Floats  # (n, K) with rows that sum to 1

    @classmethod
    def of(cls, shares: Floats) -> Self:
        return cls(shares.argmax(axis=1), shares)

    @property
    def as_y(self) -> Array:
        return self.shares

    def at_targets(self, values: Floats) -> Floats:
        return np.sum(self.shares * values, axis=1)

    def tilted(self, factors: Floats) -> tuple[Self, Floats]:
        totals = self.shares @ factors
        return self.of(self.shares * factors / totals[:, None]), totals

    def parts(self, scores: Floats) -> Parts:
        """Each class that has a share of a row gets a part.

        If that would be too many scores, each row's shares are first rounded at random to a few
        equal parts, by systematic sampling, which keeps their expectations.
        """
        shares, (n_rows, n_classes) = self.shares, self.shares.shape
        if np.count_nonzero(shares) * n_classes > MOST_SCORES:
            n_parts = max(2, MOST_SCORES // shares.size)
            starts = (row_keys(scores) / 2**KEY_BITS)[:, None]
            ends = np.floor(np.cumsum(shares, axis=1) * n_parts + starts).clip(max=n_parts)
            shares = np.diff(ends, prepend=np.zeros((n_rows, 1))) / n_parts
        rows, labels = np.nonzero(shares)
        return Parts(rows, labels, shares[rows, labels])


@dataclass(frozen=True)
class Cells(Target):
    """A row may have any number of L labels, and has a score for each. Its first stands for it."""

    outcomes: Integers  # (n, L) 0, 1 or MISSING

    @classmethod
    def of(cls, outcomes: Integers) -> Self:
        return cls((outcomes == 1).argmax(axis=1), outcomes)

    @property
    def as_y(self) -> Array:
        return np.where(self.outcomes == MISSING, np.float32(np.nan), self.outcomes)

    def to_find_copies(self, scores: Scores) -> Scores:
        """A last column stands for no label, so that there are always two."""
        values = np.pad(scores.values.clip(-1e9, 1e9), [(0, 0), (0, 1)])
        return replace(scores, values=values, logits=True, has_zeros=False)
