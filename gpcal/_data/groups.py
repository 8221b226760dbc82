"""Which rows belong together: the groups that a user names, or the units that features reveal."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from gpcal._data.arguments import check_length, first_row, to_numpy
from gpcal._data.column_types import as_numbers
from gpcal._data.features import Features
from gpcal._numerics.groups import KEY_RANGE
from gpcal._numerics.repeats import row_keys
from gpcal._utils.types import Floats, Integers

FINE_VALUES = 50  # that a column needs in order to tell units apart
MARKER_SHARE = 0.05  # of the rows; a commoner value, such as 0 or 99, tells nothing
LARGEST_UNIT = 100  # rows; more that agree are a place or a product, which new rows share too
SAME_ORDER = 0.95  # the correlation of ranks beyond which two columns are one
MOST_COLUMNS, SEARCHED_ROWS = 10, 20_000


def check_groups(groups: ArrayLike, n_rows: int) -> Integers:
    """Return the key of each row's group, which depends on the group's name alone."""
    import pandas as pd

    values = to_numpy(groups, "groups")
    if values.ndim != 1:
        raise ValueError(f"groups has shape {values.shape}. Pass one value per row.")
    check_length(values, n_rows, "groups")
    places, names = pd.factorize(values)
    if (missing := places < 0).any():
        raise ValueError(
            f"Row {first_row(missing)} of groups is missing. Give it a group, or one of its own."
        )
    hashes = pd.util.hash_array(np.asarray(names).astype(str).astype(object), categorize=False)
    return -1 - (hashes % np.uint64(KEY_RANGE)).astype(np.int64)[places]


def find_units(
    features: Features, residuals: Callable[[], Floats] | None = None
) -> Integers | None:
    """Return keys that rows share if they agree in two fine-grained numeric features.

    Those are the two in which the most rows agree beyond chance. If there are none, neither are
    there units. Nor are there if the rows' `residuals` show an effect of those features themselves.
    """
    origins = features.origins
    rows = np.arange(len(features)) if origins is None else np.unique(origins, True)[1]
    if len(rows) > SEARCHED_ROWS:
        rows = np.random.default_rng(0).choice(rows, SEARCHED_ROWS, replace=False)
    columns = zip(features.names, features.columns, features.is_categorical, strict=True)
    ranks = {name: _ranks(as_numbers(name, x[rows])) for name, x, is_text in columns if not is_text}
    fine = [name for name, x in ranks.items() if x.max() >= FINE_VALUES and _n_pairs(x[x > 0])]
    fine = sorted(fine, key=lambda name: -ranks[name].max())[:MOST_COLUMNS]
    excess = {(a, b): _excess_of_pairs(ranks[a], ranks[b]) for a, b in combinations(fine, 2)}
    if not any(excess.values()):
        return None
    pair = max(excess, key=excess.__getitem__)
    if residuals and _neighbours_agree(ranks[pair[0]], ranks[pair[1]], residuals()[rows]):
        return None
    values = np.column_stack([as_numbers(name, features[name]) for name in pair])
    keys, origins = row_keys(values), np.arange(len(values)) if origins is None else origins
    first = np.unique(origins, return_index=True)[1]
    distinct, sizes = np.unique(keys[first], return_counts=True)
    is_alone = sizes[np.searchsorted(distinct, keys)] > LARGEST_UNIT
    is_alone |= (_ranks(values[:, 0]) == 0) | (_ranks(values[:, 1]) == 0)
    own = row_keys(np.column_stack([values, origins])[is_alone])
    keys[is_alone] = own
    return -1 - keys


def _ranks(values: Floats) -> Integers:
    """Return each value's place among the distinct ones from 1, or 0 for a gap or a marker."""
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_idle = np.isnan(distinct) | (counts > MARKER_SHARE * len(values))
    return (np.cumsum(~is_idle) * ~is_idle)[places]


def _n_pairs(keys: Integers, largest: float = np.inf) -> int:
    """Return how many pairs of rows share a key that at most `largest` rows have."""
    counts = np.unique(keys, return_counts=True)[1]
    return int(np.sum(counts * (counts - 1) // 2, where=counts <= largest))


def _excess_of_pairs(first: Integers, second: Integers) -> float:
    """Return how many pairs of rows agree in both columns beyond chance, or 0 unless clearly so."""
    known = (first > 0) & (second > 0)
    first, second, n_rows = first[known], second[known], np.count_nonzero(known)
    if not (n_agreeing := _n_pairs(first * (second.max(initial=0) + 1) + second, LARGEST_UNIT)):
        return 0.0
    by_chance = _n_pairs(first) * (_n_pairs(second) / (n_rows * (n_rows - 1) / 2))
    if n_agreeing < 2 * by_chance + 5 or abs(np.corrcoef(first, second)[0, 1]) > SAME_ORDER:
        return 0.0
    return n_agreeing - by_chance


def _neighbours_agree(first: Integers, second: Integers, residuals: Floats) -> bool:
    """Return whether rows at the nearest other point are nearly as alike as those at the same.

    So it is with houses by their coordinates, but not with patients by their age and weight.
    """
    from scipy.spatial import KDTree

    known = (first > 0) & (second > 0)
    points, places = np.unique((first + 1j * second)[known], return_inverse=True)
    sizes, sums, squares = (np.bincount(places, residuals[known] ** k) for k in range(3))
    coordinates = np.column_stack([points.real / first.max(), points.imag / second.max()])
    if len(points) < FINE_VALUES:
        return False
    nearest = np.asarray(KDTree(coordinates).query(coordinates, [2])[1])[:, 0]
    products = (sums / sizes) * (sums / sizes)[nearest]
    within = np.sum(sums**2 - squares) / np.sum(sizes * (sizes - 1))
    return bool(products.mean() > max(within / 2, 4 * products.std() / np.sqrt(len(products))))
