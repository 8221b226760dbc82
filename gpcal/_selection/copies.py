"""Copies of a training row, as oversampling makes them, which must stay in one fold.

A classifier that has trained on one copy scores the others far too well.
"""

from typing import Any

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from gpcal._numerics.repeats import MANY_TIES, row_keys
from gpcal._selection.folds import Fold
from gpcal._utils.types import Integers

MOST_COPIES = 20  # of the average row; beyond that, the features simply take few values
MIXED_SHARE = 0.1  # of the sets of equal rows, beyond which their labels show them to be ties


def with_copies_together(folds: list[Fold], X: Any, labels: NDArray[Any]) -> list[Fold]:
    """The folds, with all copies of a row wherever one of them, drawn at random, is."""
    if (features := _number_rows(X)) is None:
        return folds
    rows = features * len(labels) + _number_rows(labels)
    if not _are_copies(features, rows):
        return folds
    shuffled = np.random.default_rng(0).permutation(len(rows))
    _, first, place = np.unique(rows[shuffled], return_index=True, return_inverse=True)
    leaders = shuffled[first][place][np.argsort(shuffled)]
    moved = [(np.isin(leaders, train), np.isin(leaders, test)) for train, test in folds]
    return [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in moved if a.any() and b.any()]


def _are_copies(features: Integers, rows: Integers) -> bool:
    """Rows also tie by nature, and a new row then has its equals among the training rows too.

    Such rows are few, or often differ in their labels, which copies never do.
    """
    sizes = np.bincount(features)
    if sizes.max() == 1 or len(sizes) <= max(MANY_TIES, len(rows) / MOST_COPIES):
        return False
    n_labels = np.bincount(features[np.unique(rows, return_index=True)[1]])
    return bool(np.mean(n_labels[sizes > 1] > 1) <= MIXED_SHARE)


def _number_rows(X: Any) -> Any:
    """A number for each row, which equal rows share. None if X is no table, list or array."""
    if issparse(X):
        keys = X @ np.random.default_rng(0).random(X.shape[1])
    elif isinstance(X, list | tuple) and not np.isscalar(X[0]) and not isinstance(X[0], list):
        keys = np.array([joblib.hash(row) for row in X])
    elif not (hasattr(X, "__array__") or isinstance(X, list | tuple)):
        return None
    elif (
        values := np.asarray(X, object if isinstance(X, list | tuple) else None)
    ).dtype.kind in "biuf":
        keys = row_keys(values.reshape(len(values), -1))
    else:
        keys = np.array([repr(row) for row in values.tolist()], object)
    return pd.factorize(keys, use_na_sentinel=False)[0]
