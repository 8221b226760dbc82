"""The terms of features.

Every column is read as codes: of its levels, or of the bins of its numbers. A term is a basis φ on
the codes of some columns, and it adds φ·w either to the classes' offsets or to the slope:

    f_k = lp_k + Σ offsets_k + (Σ slopes)·(lp_k − centre_k)

lp are the common map's log-probabilities. A new term is one class here, listed in `terms_of`.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, cast

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from gpcal._data.bins import Bins
from gpcal._data.features import Column
from gpcal._numerics.rows import Rows
from gpcal._utils.types import Array, Flags, Floats, Integers
from gpcal.gp.terms import Term

Key = tuple[int, ...]  # the numbers of the columns whose codes index a table
Basis = Array | sparse.csr_array  # with a row for each code and a column for each weight

N_COSINES = 10
LENGTH_SCALE = 0.3  # as a share of the range of the ranks
FEW_COLUMNS = 6


@dataclass(frozen=True)
class TableTerm(Term):
    """A term whose features are looked up by the codes of some columns."""

    scales: ClassVar[tuple[float, float]] = 0.12, 0.03  # of the prior: on offsets, on the slope
    columns: Key
    on_slope: bool

    @abstractmethod
    def bases(self, columns: Sequence[Column]) -> dict[Key, Basis]:
        """Return φ, for each table to which the term adds."""

    def renumbered(self, new_codes: Sequence[Integers]) -> Self:
        """Return the term once levels have been dropped. Each old code has a new one, or -1."""
        return self

    def prior_scale(self, n_classes: int) -> float:
        return self.scales[self.on_slope]

    def dilution(self, n_columns: int) -> float:
        """Return a factor on the prior's scale: the more columns, the less each should matter."""
        return math.sqrt(FEW_COLUMNS / max(n_columns, FEW_COLUMNS))


class Shared(TableTerm):
    """What all rows need once the features explain a part of their outcomes.

    It counts by the share of a row's columns that are known. A row with none gets the common map.
    """

    def bases(self, columns: Sequence[Column]) -> dict[Key, Basis]:
        return {(i,): columns[i].reach[:, None] / len(self.columns) for i in self.columns}

    def dilution(self, n_columns: int) -> float:
        return 1.0


class PerLevel(TableTerm):
    """A weight for each level."""

    def bases(self, columns: Sequence[Column]) -> dict[Key, Basis]:
        size = columns[self.columns[0]].size
        return {self.columns: sparse.eye_array(size, size - 1, format="csr")}


@dataclass(frozen=True)
class LevelRate(TableTerm):
    """One weight on the log-odds of the rate that each level's scores predict, for two classes.

    A score that says little should fall back to the rate of its own level, not to that of all.
    """

    scales = 0.3, 0.0
    log_odds: Floats  # for each level of the first rows, less their mean

    @classmethod
    def of(cls, column: int, is_known: Flags, rows: Rows) -> Self:
        codes, p, weights = rows.codes[column], np.exp(rows.shifted[1]), rows.weights
        yes, no = (np.bincount(codes, weights * part) + 1e-300 for part in (p, 1 - p))
        log_odds = np.log(yes / no)
        log_odds -= np.average(log_odds, weights=yes * no / (yes + no) + 1e-300)
        return cls((column,), False, log_odds * is_known[: len(log_odds)])

    def bases(self, columns: Sequence[Column]) -> dict[Key, Basis]:
        column = columns[self.columns[0]]
        log_odds = np.pad(self.log_odds, (0, column.size - len(self.log_odds)))
        return {self.columns: (log_odds * column.is_known)[:, None]}

    def renumbered(self, new_codes: Sequence[Integers]) -> Self:
        is_kept = new_codes[self.columns[0]][: len(self.log_odds)] >= 0
        return replace(self, log_odds=self.log_odds[is_kept])


class Gap(TableTerm):
    """A weight for the rows whose number is missing."""

    def bases(self, columns: Sequence[Column]) -> dict[Key, Basis]:
        return {self.columns: np.eye(columns[self.columns[0]].size)[:, -1:]}


class Trend(TableTerm):
    """A line in the normal score of the rank."""

    def bases(self, columns: Sequence[Column]) -> dict[Key, Basis]:
        bins = cast(Bins, columns[self.columns[0]])
        line = ndtri(bins.ranks)
        deviation = np.sqrt(bins.shares @ (line - bins.shares @ line) ** 2)
        return {self.columns: centred(bins, line[:, None]) / (deviation or 1)}


class Bend(TableTerm):
    """A GP in the rank, with a Matérn-3/2 kernel."""

    def bases(self, columns: Sequence[Column]) -> dict[Key, Basis]:
        basis, frequencies = cosines(cast(Bins, columns[self.columns[0]]), N_COSINES)
        return {self.columns: basis * matern_deviations(frequencies**2, LENGTH_SCALE, 1)}


def cosines(bins: Bins, most: int) -> tuple[Floats, Floats]:
    """Return the first eigenfunctions of a stationary kernel on the ranks, and their frequencies.

    Weights on these stand in for inducing points (Solin and Särkkä, 2020).
    """
    frequencies = np.pi * np.arange(1, min(most, len(bins.shares) - 1) + 1)
    values = np.sqrt(2) * np.cos(np.outer(bins.ranks, frequencies))
    values *= np.sinc(np.outer(bins.shares, frequencies) / (2 * np.pi))  # the mean over each bin
    return centred(bins, values), frequencies


def matern_deviations(squared_frequencies: Floats, length_scale: float, n_inputs: int) -> Floats:
    """Return the root of the Matérn-3/2 kernel's spectral density, scaled to a total
    variance of 1.
    """
    density = (3 / length_scale**2 + squared_frequencies) ** -(3 / 2 + n_inputs / 2)
    return np.sqrt(density / density.sum())


def centred(bins: Bins, basis: Floats) -> Floats:
    """Give a basis on the bins a mean of 0, and a row for each code. That of a gap is 0."""
    return (basis - bins.shares @ basis)[np.append(bins.bin_of_code, 0)] * bins.reach[:, None]


def terms_of(columns: Sequence[Column], rows: Rows, has_offsets: bool) -> list[TableTerm]:
    """Return each kind of term that suits a column, on the slope and, if there are any, on the
    offsets.
    """
    sides = (False, True) if has_offsets else (True,)
    terms: list[TableTerm] = [Shared(tuple(range(len(columns))), side) for side in sides]
    for i, column in enumerate(columns):
        if isinstance(column, Bins):  # A line needs two bins, and a bend three.
            kinds = (Gap, Trend, Bend)[: len(column.shares)]
            terms += [kind((i,), side) for kind in kinds for side in sides]
            continue
        terms += [PerLevel((i,), side) for side in sides]
        if has_offsets and len(rows.shifted) == 2:
            terms.append(LevelRate.of(i, column.is_known, rows))
    return terms
