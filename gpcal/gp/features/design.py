"""The design of the features' terms: all their tables are read in one sparse product.

A pass over the rows only reads and sums small tables, so it costs the same for any number of
weights. Arrays of rows are class-major, (K, n).
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np
from boltons.cacheutils import cachedproperty
from scipy import sparse

from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.rows import Rows
from gpcal._utils.types import Floats, Integers, RowIndex
from gpcal.gp.features.model import FeatureModel, TermBlock
from gpcal.gp.features.rows import LOWEST_LOG
from gpcal.gp.features.terms import Basis
from gpcal.gp.likelihood import Curvature, Design

CURVATURE_ROWS = 20_000  # Of more, a sample gives the covariances.
MANY_WEIGHTS = 500  # Of more, the covariances are summed in single precision.
SPARSE_SHARE = 0.08  # If fewer of a row's features differ from 0, sparse products are faster.


class StackedTables:
    """The linear map from θ to each row's slope, or to its offsets."""

    def __init__(
        self, model: FeatureModel, codes: Sequence[Integers], on_slope: bool, ones: Floats
    ) -> None:
        """`ones` has one for each row and table, at least. Both sides share it."""
        self.model, self.on_slope = model, on_slope
        self.blocks = [block for block in model.blocks if block.term.on_slope == on_slope]
        sizes = {key: basis.shape[0] for block in self.blocks for key, basis in block.bases.items()}
        ends = np.cumsum([0, *sizes.values()])
        self.spans = {key: slice(*ends[i : i + 2]) for i, key in enumerate(sizes)}
        self.codes = {key: model.joint_codes(key, codes) for key in sizes}

        # The tables are stacked, and each row of this matrix marks one line of each.
        lines = np.empty((len(codes[0]), len(sizes)), np.int32)
        for i, key in enumerate(sizes):
            lines[:, i] = self.codes[key] + ends[i]
        starts = np.arange(len(lines) + 1, dtype=np.int32) * len(sizes)
        entries = ones[: lines.size], lines.ravel(), starts
        self.marks = sparse.csr_array(entries, shape=(len(lines), ends[-1]))
        # Transposing a sparse matrix takes longer than a product with a few thousand rows.
        self._by_line = self.marks.T
        self._transposed = [{key: basis.T for key, basis in b.bases.items()} for b in self.blocks]

    def __call__(self, theta: Floats) -> Floats:
        """Return the rows' slopes or offsets, as an array of shape (width, n)."""
        empty = np.empty((0, self.model.width(self.on_slope)))
        stacked = np.vstack([empty, *self.model.tables(theta, self.on_slope).values()])
        return (self.marks @ stacked).T

    def add_transposed(self, values: Floats, out: Floats) -> None:
        """Add Σ value·φ over the rows to `out`, which is shaped like θ."""
        sums = self._by_line @ values.T
        for block, bases in zip(self.blocks, self._transposed, strict=True):
            weights = block.weights(out)
            for key, basis in bases.items():
                weights += basis @ sums[self.spans[key]]

    def add_squares(self, values: Floats, out: Floats) -> None:
        """Add Σ value·φ² likewise, for the terms that are not dense."""
        sums = self._by_line @ values.T
        for block in (block for block in self.blocks if not block.is_dense):
            weights, ((key, basis), *others) = block.weights(out), block.bases.items()
            if others:
                weights += (values @ self._features(block, slice(None)) ** 2).T
            else:
                weights += (basis**2).T @ sums[self.spans[key]]

    def sparse_features(self, rows: Integers) -> dict[int, sparse.csr_array]:
        """Return each dense term's φ, of shape (size, rows), by its first place in θ."""
        blocks = (block for block in self.blocks if block.is_dense)
        return {block.start: sparse.csr_array(self._bases(block, rows).T) for block in blocks}

    def write_dense(self, rows: Integers, out: Floats) -> None:
        """Write the dense terms' φ into `out`, of shape (dense parameters, rows)."""
        for block in (block for block in self.blocks if block.is_dense):
            out[block.place] = self._features(block, rows).T

    def _bases(self, block: TermBlock, rows: RowIndex) -> Basis:
        return reduce(add, (basis[self.codes[key][rows]] for key, basis in block.bases.items()))

    def _features(self, block: TermBlock, rows: RowIndex) -> Floats:
        """Return φ, of shape (rows, size)."""
        values = self._bases(block, rows)
        return values.toarray() if sparse.issparse(values) else values


class TableDesign(Design[None]):
    """The rows are one block, whose features the design holds itself."""

    def __init__(self, model: FeatureModel, rows: Rows) -> None:
        self.model, self.rows, self.blocks = model, rows, [rows]
        n_tables = len({key for block in model.blocks for key in block.bases})
        ones = np.ones(n_tables * len(rows.weights))
        self.offsets = StackedTables(model, rows.codes, False, ones)
        self.slope = StackedTables(model, rows.codes, True, ones)
        self.distances = rows.shifted.clip(LOWEST_LOG)
        if rows.counts is None:  # Histograms serve only models whose centre is 0.
            self.distances -= model.centre[:, None]
        self.moved = slice(-model.n_offsets, None)  # the classes that have offsets

    def changes(self, theta: Floats) -> Floats:
        """Return what the terms add to lp."""
        changes = self.slope(theta) * self.distances
        if self.offsets.blocks:
            changes[self.moved] += self.offsets(theta)
        return changes

    def latents(self, theta: Floats) -> Iterator[tuple[Rows, None, Floats]]:
        latent = self.changes(theta)
        latent += self.rows.shifted
        yield self.rows, None, latent

    def add_transposed(self, rows: Rows, features: None, errors: Floats, out: Floats) -> None:
        self.offsets.add_transposed(errors[self.moved], out)
        self.slope.add_transposed(np.einsum("kn,kn->n", errors, self.distances)[None], out)

    def curvature(self, blocks: Iterable[tuple[Rows, None, Floats]]) -> Curvature:
        ((rows, _, p),) = blocks
        mass = p * rows.weights

        def times(vector: Floats) -> Floats:
            change, product = self.changes(vector), np.zeros(len(vector))
            change -= np.einsum("kn,kn->n", p, change)
            self.add_transposed(rows, None, change * mass, product)
            return product

        is_whole = self.model.n_dense == self.model.size and p.shape[1] <= CURVATURE_ROWS
        return self._matrices(p, mass)._replace(times=None if is_whole else times)

    def _matrices(self, p: Floats, mass: Floats) -> Curvature:
        centred = self.distances - np.einsum("kn,kn->n", p, self.distances)
        of_offsets, of_slope = mass * (1 - p), np.einsum("kn,kn,kn->n", mass, centred, centred)
        diagonal = np.zeros(self.model.size)
        self.offsets.add_squares(of_offsets[self.moved], diagonal)
        self.slope.add_squares(of_slope[None], diagonal)
        dense = self._dense(np.sqrt(of_offsets[-1]), np.copysign(np.sqrt(of_slope), centred[-1]))
        return Curvature(dense, diagonal[len(dense) :], 0.0)

    def _dense(self, of_offsets: Floats, of_slope: Floats) -> Floats:
        """Return JᵀJ, where a row's Jacobian is its φ times these roots of its information.

        Only two classes have dense offsets, and their Hessian in f has rank one.
        """
        (chosen, features, on_slope), size = self._sample, self.model.n_dense
        dense, roots = np.zeros((size, size)), np.stack([of_offsets[chosen], of_slope[chosen]])
        if isinstance(features, sparse.csr_array):
            sides = np.repeat(on_slope, np.diff(features.indptr))
            entries = features.data * roots[sides, features.indices]
            jacobian = sparse.csr_array(
                (entries, features.indices, features.indptr), features.shape
            )
            return (jacobian @ jacobian.T).toarray() * (len(of_slope) / len(chosen))
        for part in row_blocks(len(chosen), size, 2**19):
            jacobian = roots[:, part].astype(features.dtype).take(on_slope, axis=0)
            jacobian *= features[:, part]
            dense += jacobian @ jacobian.T
        return dense * (len(of_slope) / len(chosen))

    @cachedproperty
    def _sample(self) -> tuple[Integers, Basis, Integers]:
        """The rows that give the dense Hessian, their φ, and 1 for each parameter of the slope."""
        n_rows, size = len(self.rows.weights), self.model.n_dense
        chosen = np.arange(n_rows)
        if n_rows > CURVATURE_ROWS:
            chosen = np.sort(np.random.default_rng(0).choice(n_rows, CURVATURE_ROWS, replace=False))
        on_slope = np.zeros(self.model.size, int)
        for block in self.slope.blocks:
            on_slope[block.place] = 1
        bases = (b for block in self.model.blocks if block.is_dense for b in block.bases.values())
        if sum(1 if sparse.issparse(b) else b.shape[1] for b in bases) < SPARSE_SHARE * size:
            parts = self.offsets.sparse_features(chosen) | self.slope.sparse_features(chosen)
            rows = [parts[start] for start in sorted(parts)]
            return chosen, sparse.csr_array(sparse.vstack(rows)), on_slope[:size]
        features = np.zeros((size, len(chosen)), np.float32 if size > MANY_WEIGHTS else float)
        for side in (self.offsets, self.slope):
            side.write_dense(chosen, features)
        return chosen, features, on_slope[:size]
