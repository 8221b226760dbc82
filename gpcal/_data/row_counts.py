"""How many rows of the user's table lie behind a level or a bin.

Whatever a saved fit says of fewer than five rows would give their values and outcomes away.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpcal._numerics.groups import numbered
from gpcal._utils.types import Flags, Floats, Integers

LEAST_ROWS = 5


class RowCounter(NamedTuple):
    """A row counts by its weight, but for no more than `most`, however heavy it is.

    Rows with the same origin count as one, such as a patient's visits or the labels of a row.
    """

    weights: Floats
    origins: Integers | None = None
    most: float = 1.0

    def __call__(self, codes: Integers, size: int) -> Floats:
        """Return the number of rows with each code."""
        weights = self.weights
        if self.origins is not None and not (np.diff(self.origins) > 0).all():
            origins = numbered(self.origins)
            merged = sparse.coo_array(
                (weights, (origins, codes)), (origins.max() + 1, size)
            ).tocsr()
            codes, weights = merged.indices, merged.data
        return np.bincount(codes, np.minimum(weights, self.most), size).astype(float)


def are_enough(counts: Floats) -> Flags:
    """Weights that sum to five may fall short of it by rounding."""
    return counts >= LEAST_ROWS - 1e-6
