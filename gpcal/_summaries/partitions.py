"""Dask's arrays and data frames, as partitions that each hold the same rows of every argument."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from gpcal._data.arguments import to_numpy
from gpcal._summaries.sample import Columns, take_rows
from gpcal._utils.messages import require
from gpcal._utils.types import Array, Integers

if TYPE_CHECKING:
    from dask.delayed import Delayed


class Given(NamedTuple):
    """The arguments of a call that have an entry for each row."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    features: Any = None
    subgroups: Any = None
    groups: Any = None

    def widths(self) -> tuple[int, int]:
        """Return the number of columns of scores, and that of features."""
        return _width(self.X), _width(self.features) + _width(self.subgroups)

    def mapped(self, function: Callable[[Any], Any]) -> Self:
        """Apply `function` to each argument that is given, and to each column of a dict."""

        def of(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {name: function(column) for name, column in value.items()}
            return None if value is None else function(value)

        return type(self)(*map(of, self))

    def leaves(self) -> list[Any]:
        found: list[Any] = []
        self.mapped(found.append)
        return found

    def with_leaves(self, leaves: Iterable[Any]) -> Self:
        remaining = iter(leaves)
        return self.mapped(lambda _: next(remaining))


def is_lazy(value: object) -> bool:
    return type(value).__module__.startswith("dask")


def any_lazy(*arguments: object) -> bool:
    return any(
        any(map(is_lazy, value.values())) if type(value) is dict else is_lazy(value)
        for value in arguments
    )


class Partitions(NamedTuple):
    blocks: list[Given]  # of tasks
    lengths: list[float]  # They are NaN where they are not known.

    @classmethod
    def of(cls, given: Given, stays_lazy: bool = False) -> Self:
        """Divide every argument as the first lazy one is divided.

        That takes a pass to count the rows, unless it `stays_lazy` and all are divided alike.
        """
        dask, leaves = require("dask", "dask"), given.leaves()
        # Dask's optimiser may join the partitions of one selection of columns and not of another.
        columns = [_blocks(leaf, optimise=not stays_lazy or len(leaves) == 1) for leaf in leaves]
        lengths = [_declared_lengths(*pair) for pair in zip(leaves, columns, strict=True)]
        lead = next(i for i, leaf in enumerate(leaves) if is_lazy(leaf))
        are_alike = all(np.array_equal(own, lengths[lead], equal_nan=True) for own in lengths)
        if not (stays_lazy and are_alike):
            counted = [
                [dask.delayed(len)(block) for block in blocks] if np.isnan(own).any() else own
                for blocks, own in zip(columns, lengths, strict=True)
            ]
            lengths = list(dask.compute(*counted))
            columns = [
                _divided(*pair, lengths[lead]) for pair in zip(columns, lengths, strict=True)
            ]
        blocks = [given.with_leaves(tasks) for tasks in zip(*columns, strict=True)]
        return cls(blocks, lengths[lead])

    def map(self, work: Callable[[Given, int], Any]) -> list["Delayed"]:
        """Return a task for each partition with rows. `work` also gets the number of its first."""
        from dask import delayed

        starts, shared = np.cumsum([0, *self.lengths]).tolist(), delayed(work, traverse=False)
        tasks = [
            delayed(_work_on)(shared, start, *block)
            for block, start, length in zip(self.blocks, starts, self.lengths, strict=False)
            if length
        ]
        if not tasks:
            raise ValueError("The partitions have no rows. Pass at least one row of scores.")
        return tasks


def lazily(predict: Callable[..., Array], given: Given, shape: Sequence[int]) -> Any:
    """Return a Dask array of `predict(X, subgroups, features)`, whose rows have this `shape`."""
    from dask import array, delayed

    partitions, empty = Partitions.of(given, stays_lazy=True), np.empty((0, *shape))
    shared = delayed(partial(_predict, predict, empty), traverse=False)
    return array.concatenate(
        [
            array.from_delayed(
                shared(block.X, block.subgroups, block.features), (n, *shape), meta=empty
            )
            for block, n in zip(partitions.blocks, partitions.lengths, strict=True)
        ]
    )


def taken_rows(columns: Iterable[Any], rows: Integers) -> Columns:
    return [take_rows(column, rows) for column in columns]


def joined_rows(chunks: Sequence[Sequence[Any]]) -> Columns:
    """Return each column of the chunks in one piece."""
    return [_joined(*parts) for parts in zip(*chunks, strict=True)]


def _predict(predict: Callable[..., Array], empty: Array, X: Any, *further: Any) -> Array:
    return predict(X, *further) if len(X) else empty


def _work_on(work: Callable[[Given, int], Any], start: int, *arguments: Any) -> Any:
    try:
        return work(Given(*arguments), start)
    except ValueError as error:
        raise ValueError(f"In the partition that begins at row {start:,}: {error}") from None


def _width(value: Any) -> int:
    if value is None or isinstance(value, Mapping):
        return len(value or ())
    return int(np.prod(np.shape(value)[1:]))


def _blocks(value: Any, optimise: bool) -> list["Delayed"]:
    from dask import delayed

    if not is_lazy(value):
        if hasattr(value, "columns") and not hasattr(value, "iloc"):  # as of Polars and Arrow
            value = value.to_pandas()
        held = value if hasattr(value, "iloc") else to_numpy(value, "an argument")
        return [delayed(held, traverse=False)]
    if hasattr(value, "chunks"):
        whole_rows = value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
        return list(whole_rows.to_delayed(optimize_graph=optimise).ravel())
    return list(value.to_delayed(optimize_graph=optimise))


def _declared_lengths(value: Any, blocks: list["Delayed"]) -> list[float]:
    if not is_lazy(value):
        return [len(value)]
    return list(value.chunks[0]) if hasattr(value, "chunks") else [np.nan] * len(blocks)


def _divided(blocks: list["Delayed"], lengths: list[float], wanted: list[float]) -> list["Delayed"]:
    from dask import delayed

    if lengths == wanted:
        return blocks
    if sum(lengths) != sum(wanted):
        raise ValueError(
            f"One argument has {sum(wanted):,} rows, and another {sum(lengths):,}. Pass the same "
            "rows of each."
        )
    edges, ends = (np.cumsum([0, *sizes]).tolist() for sizes in (lengths, wanted))
    pieces = [
        [
            delayed(_rows_of)(block, max(start - low, 0), stop - low)
            for block, (low, high) in zip(blocks, pairwise(edges), strict=True)
            if low < stop and start < high
        ]
        for start, stop in pairwise(ends)
    ]
    return [delayed(_joined)(*part or [delayed(_rows_of)(blocks[0], 0, 0)]) for part in pieces]


def _rows_of(block: Any, start: int, stop: int) -> Any:
    return getattr(block, "iloc", block)[start:stop]


def _joined(*parts: Any) -> Any:
    import pandas as pd

    if len(parts) == 1 or parts[0] is None:
        return parts[0]
    if isinstance(parts[0], dict):
        return {name: _joined(*(part[name] for part in parts)) for name in parts[0]}
    if hasattr(parts[0], "iloc"):
        return pd.concat(parts, ignore_index=True)
    return np.concatenate(parts)
