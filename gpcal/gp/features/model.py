"""The features' part of the latent function: from parameters θ to tables that codes index."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from boltons.cacheutils import cachedproperty

from gpcal._data.features import Column
from gpcal._data.levels import Levels
from gpcal._utils.types import Array, Floats, Integers, Record, Traced
from gpcal.gp.features.terms import Basis, Key, PerLevel, TableTerm

# These many weights have their covariances kept. The numbers decide the layout of stored fits.
MOST_DENSE_IN_A_TERM, MOST_DENSE = 256, 1499
Tables = dict[Key, Floats]  # each with a row for each code


class TermBlock(NamedTuple):
    """A term with its place in θ."""

    term: TableTerm
    bases: dict[Key, Basis]
    shape: tuple[int, int]  # a row for each basis function; a column for each class, or only one
    start: int
    is_dense: bool

    @property
    def place(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))

    def weights(self, theta: Array) -> Array:
        """Return a view of the term's weights in θ."""
        return theta[self.place].reshape(self.shape)


@dataclass(frozen=True)
class FeatureModel(Record):
    """Everything about the features' terms but their parameters.

    θ starts with the terms whose covariances are kept. The rest, such as thousands of levels, need
    no matrix.
    """

    columns: list[Column]
    terms: list[TableTerm]
    centre: Floats  # (K,) the mean of lp, around which the slopes turn
    spread: float = 1.0  # the standard deviation of a class's log-odds, by which a slope matters

    @property
    def n_offsets(self) -> int:
        """The number of classes with offsets. Of two classes, only the second needs one."""
        return 1 if len(self.centre) == 2 else len(self.centre)

    @property
    def has_offsets(self) -> bool:
        return not all(term.on_slope for term in self.terms)

    @cachedproperty
    def blocks(self) -> list[TermBlock]:
        """The place of each term in θ, in the order of the terms."""
        blocks, n_dense = [], 0
        for term in self.terms:
            bases = term.bases(self.columns)
            size, width = next(iter(bases.values())).shape[1], self.width(term.on_slope)
            is_dense = width == 1 and size <= min(MOST_DENSE_IN_A_TERM, MOST_DENSE - n_dense)
            blocks.append(TermBlock(term, bases, (size, width), n_dense, is_dense))
            n_dense += size * is_dense
        end = n_dense
        for i, block in enumerate(blocks):
            if not block.is_dense:
                blocks[i] = block._replace(start=end)
                end = blocks[i].place.stop
        return blocks

    @property
    def size(self) -> int:
        return max(block.place.stop for block in self.blocks)

    @property
    def n_dense(self) -> int:
        return max((block.place.stop for block in self.blocks if block.is_dense), default=0)

    def width(self, on_slope: bool) -> int:
        return 1 if on_slope else self.n_offsets

    def prior_scales(self) -> Floats:
        n_classes, n_columns = len(self.centre), len(self.columns)
        return np.array([t.prior_scale(n_classes) * t.dilution(n_columns) for t in self.terms])

    def term_numbers(self) -> Integers:
        """Return the place of each parameter's term."""
        numbers = np.zeros(self.size, int)
        for number, block in enumerate(self.blocks):
            numbers[block.place] = number
        return numbers

    def tables(self, theta: Floats, on_slope: bool) -> Tables:
        """Return what the terms add to the slope, or to the offsets, at each code."""
        tables: Tables = {}
        for block in (block for block in self.blocks if block.term.on_slope == on_slope):
            for key, basis in block.bases.items():
                tables[key] = tables.get(key, 0) + basis @ block.weights(theta)
        return tables

    def joint_codes(
        self, key: Key, codes: Sequence[Integers], constant: Callable[[Array], Traced] = np.asarray
    ) -> Integers:
        """Return the row of a table that each row of the data reads.

        An export passes `constant`.
        """
        if len(key) == 1:
            return codes[key[0]]
        first, second = (np.arange(self.columns[i].size) for i in key)
        starts = constant(first * len(second)).take(codes[key[0]], axis=0)
        return (starts + constant(second).take(codes[key[1]], axis=0)).astype(np.int32)

    def places_of(self, earlier: "FeatureModel") -> Integers:
        """Return where each parameter of an earlier model lies in this one, or -1 if nowhere."""
        places, starts = np.full(earlier.size, -1), {id(b.term): b.start for b in self.blocks}
        for old in (block for block in earlier.blocks if id(block.term) in starts):
            places[old.place] = starts[id(old.term)] + np.arange(math.prod(old.shape))
        return places

    def without_rare_levels(self) -> tuple["FeatureModel", Integers]:
        """Return the smaller model, and the place in it of each parameter, or -1."""
        columns = [c.without_rare_levels() if isinstance(c, Levels) else c for c in self.columns]
        new_codes = [np.where(c.is_known, np.cumsum(c.is_known) - 1, -1) for c in self.columns]
        terms = [term.renumbered(new_codes) for term in self.terms]
        smaller, places = replace(self, columns=columns, terms=terms), np.zeros(self.size, int)
        for old, new in zip(self.blocks, smaller.blocks, strict=True):
            is_kept = np.ones(old.shape[0], bool)
            if isinstance(old.term, PerLevel):
                is_kept = self.columns[old.term.columns[0]].is_known[:-1]
            old.weights(places)[~is_kept] = -1
            old.weights(places)[is_kept] = np.arange(new.start, new.place.stop).reshape(new.shape)
        return smaller, places
