"""Where each term's weights lie in the parameter vector θ."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from gpcal._utils.types import Floats, Integers
from gpcal.gp._latent.term import SharedTerm, Term

# Every model starts with these two terms. The first has one weight, so θ[TEMPERATURE] is log β.
TEMPERATURE, CURVE = 0, 1


class Layout:
    """θ holds the shared terms' weights, and then one run of the class terms' for each class.

    `shared` maps a term's name to its slice of θ, and `per_class` to its slice of a run.
    """

    def __init__(self, terms: Sequence[Term], n_classes: int) -> None:
        self.names, self.n_classes = [term.name for term in terms], n_classes
        shared = [term for term in terms if isinstance(term, SharedTerm)]
        self.shared, self.n_shared = _slices(shared, n_classes)
        others = [term for term in terms if not isinstance(term, SharedTerm)]
        self.per_class, self.n_per_class = _slices(others, n_classes)
        self.size = self.n_shared + n_classes * self.n_per_class

    def split(self, theta: Floats) -> dict[str, Floats]:
        """A view of each term's weights, along the last axis of `theta`."""
        runs = theta[..., self.n_shared :].reshape(*theta.shape[:-1], self.n_classes, -1)
        views = {name: theta[..., where] for name, where in self.shared.items()}
        return views | {name: runs[..., where] for name, where in self.per_class.items()}

    def term_numbers(self) -> Integers:
        """For each parameter, the place of its term among the model's terms."""
        numbers = np.empty(self.size)
        for name, view in self.split(numbers).items():
            view[...] = self.names.index(name)
        return numbers.astype(int)

    def matches(self, other: "Layout") -> bool:
        return (self.shared, self.per_class) == (other.shared, other.per_class)


def _slices(terms: Sequence[Term], n_classes: int) -> tuple[dict[str, slice], int]:
    ends = list(accumulate((term.size(n_classes) for term in terms), initial=0))
    return {t.name: slice(*span) for t, span in zip(terms, pairwise(ends), strict=True)}, ends[-1]
