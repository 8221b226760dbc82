"""The terms that `classwise=True` adds to the temperature and the curve.

A new term is one class here, listed in `OPTIONAL_TERMS`. docs/method.md defines the symbols.
"""

import numpy as np

from gpcal._numerics.rows import MAX_UNPOOLED
from gpcal._utils.types import Floats
from gpcal.gp.terms import Inputs, OwnScoreTerm, RowTerm, ScoreTerm, SharedTerm, Translation

MAX_CONFUSED_CLASSES = 12  # among more, K² parameters are too expensive
ROWS_PER_CLASS_PAIR = 20  # needed for the second set of confusion terms, which triples the cost
ONE = np.ones((1, 1), np.float32)  # which leaves the precision of the weights as it is


class Offsets(OwnScoreTerm):
    """b_k."""

    name = "class offsets"
    reads_log_odds = False

    def prior_scale(self, n_classes: int) -> float:
        return 0.5 / min(n_classes, 10)  # With more classes, fewer rows speak for each.

    def features(self, inputs: Inputs) -> Floats:
        return ONE

    def evaluate(self, weights: Floats, features: Floats) -> Floats:
        return weights

    def gradient(self, error: Floats, features: Floats) -> Floats:
        return error.sum(axis=1, keepdims=True)


class Slopes(OwnScoreTerm):
    """a_k·x_k."""

    name = "class slopes"
    reads_log_odds = False

    def prior_scale(self, n_classes: int) -> float:
        return 0.075

    def features(self, inputs: Inputs) -> Floats:
        return inputs.standardised

    def translation(self, successor: ScoreTerm, ratio: float, shift: float) -> Translation:
        return {self.name: ratio, Offsets.name: shift}


class Confusion(RowTerm):
    """Σ_j c_kj·x̃_j."""

    name = "class confusion"

    def is_used(self, n_classes: int, n_rows: float) -> bool:
        return 2 < n_classes <= MAX_CONFUSED_CLASSES

    def size(self, n_classes: int) -> int:
        return n_classes

    def prior_scale(self, n_classes: int) -> float:
        return 0.06

    def features(self, inputs: Inputs) -> Floats:
        x = inputs.standardised
        return (x - x.mean(axis=0)) * len(x) ** -0.5

    def translation(self, successor: ScoreTerm, ratio: float, shift: float) -> Translation:
        return {self.name: ratio}


class TopConfusion(RowTerm):
    """Σ_j d_kj·√q_j."""

    name = "top-class confusion"

    def is_used(self, n_classes: int, n_rows: float) -> bool:
        enough_rows = n_rows >= ROWS_PER_CLASS_PAIR * n_classes**2
        return 2 < n_classes <= MAX_CONFUSED_CLASSES and enough_rows

    def size(self, n_classes: int) -> int:
        return n_classes

    def prior_scale(self, n_classes: int) -> float:
        return 0.06

    def features(self, inputs: Inputs) -> Floats:
        roots = np.exp(inputs.shifted * (inputs.scaling.beta / 2))
        roots /= np.sqrt(np.add.reduce(roots * roots))
        return roots


class CentralStep(SharedTerm):
    """e·t_k / (|t_k| + 0.02) with t = β₀·u: a rise at even odds that is too steep for the curve.

    Scores need it that crowd around 0, as the signed square of the true log-odds does.
    """

    name = "central step"
    non_negative = True  # A fall would break the order of the scores.

    def is_used(self, n_classes: int, n_rows: float) -> bool:
        return n_classes == 2

    def prior_scale(self, n_classes: int) -> float:
        return 0.07

    def features(self, inputs: Inputs) -> list[Floats]:
        return [inputs.log_odds / (np.abs(inputs.log_odds) + 0.02 / inputs.scaling.beta)]


OPTIONAL_TERMS: tuple[ScoreTerm, ...] = (
    Offsets(),
    Slopes(),
    Confusion(),
    TopConfusion(),
    CentralStep(),
)


def choose_terms(n_classes: int, n_rows: float) -> tuple[ScoreTerm, ...]:
    """Return the optional terms of a fit of this size."""
    pooled = n_classes > MAX_UNPOOLED
    return tuple(
        term
        for term in OPTIONAL_TERMS
        if term.is_used(n_classes, n_rows) and not (pooled and isinstance(term, RowTerm))
    )
