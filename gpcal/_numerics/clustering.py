"""How much information the pixels of an image, or the tokens of a text, carry together.

This is the design effect of `repeats.py`, with the rows of one example as a cluster.
"""

from dataclasses import astuple, dataclass
from operator import add
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Floats, Integers, Record

BINS_PER_OCTAVE = 8  # of the top class's margin


@dataclass(frozen=True)
class Clustering(Record):
    """The sums of the design effect, which a stream adds up."""

    between: float = 0.0  # Σ_examples (Σ w·e)²
    within: float = 0.0  # Σ_rows w·e²
    n_examples: int = 0

    @classmethod
    def of(
        cls, scores: Scores, labels: Integers, weights: Floats, predicted: Floats | None = None
    ) -> Self:
        """Residuals are from the `predicted` probabilities, or else from a fit on these rows."""
        if scores.examples is None:
            return cls()
        top, margins, is_right = scores.leads(labels)
        examples = scores.examples - scores.examples.min()
        n_examples = np.count_nonzero(np.bincount(examples, weights))
        if predicted is not None:
            residuals, correction = is_right - predicted[np.arange(len(top)), top], 1.0
            residuals[top < 0] = 0
        else:
            residuals = is_right - _accuracies(margins, is_right, weights)
            correction = n_examples / max(n_examples - 1, 1)
        if not residuals.any():  # Then nothing shows that an example is worth more than one row.
            residuals = np.full(len(top), 1e-9)
        totals = np.bincount(examples, weights * residuals)
        return cls(
            float(correction * totals @ totals), float(weights @ residuals**2), int(n_examples)
        )

    def joined(self, later: "Clustering") -> "Clustering":
        return Clustering(*map(add, astuple(self), astuple(later)))

    def scaled(self, factor: float) -> "Clustering":
        """With every weight multiplied by `factor`."""
        return Clustering(factor**2 * self.between, factor * self.within, self.n_examples)

    def design_effect(self) -> float:
        """1, unless it lies over two standard errors above that."""
        effect = self.between / self.within if self.within else 1.0
        return effect if effect > 1 + 2 * np.sqrt(2 / max(self.n_examples, 1)) else 1.0


def _accuracies(margins: Floats, is_right: NDArray[np.bool_], weights: Floats) -> Floats:
    """The isotonic fit of being right to the margin, in narrow bins."""
    bins = (BINS_PER_OCTAVE * np.log2(margins.clip(2.0**-40) * 2.0**40)).astype(int)
    totals = np.bincount(bins, weights)
    used, rates = totals > 0, np.zeros(len(totals))
    observed = np.bincount(bins, weights * is_right)[used] / totals[used]
    rates[used] = isotonic_regression(observed, weights=totals[used]).x
    return rates.round(12)[bins]
