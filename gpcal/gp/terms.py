"""The four forms of a term. Each is linear in its weights, so its features say all about it.

| form           | adds to f_k                     | weights        | features       |
| -------------- | ------------------------------- | -------------- | -------------- |
| `SharedTerm`   | Σ_s w_s·φ_sk                    | (size,)        | size × (J, m)  |
| `OwnScoreTerm` | w_k·φ_k                         | (K, 1)         | (J, m)         |
| `RowTerm`      | Σ_s w_ks·φ_s                    | (K, size)      | (size, m)      |
| `TableTerm`    | Σ_s w_sk·φ_s, or Σ_s w_s·φ_s·lp | (size, K or 1) | (codes, size)  |

The first three read the scores. The last reads a row's levels and bins; see `features/terms.py`.

To export a model, `features` and `evaluate` run on traced tensors in place of arrays. So they use
NumPy's arithmetic, its common functions and its reductions, and never branch on a value.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import ClassVar, Generic, TypeVar, cast

import numpy as np
from boltons.cacheutils import cachedproperty
from numpy.typing import DTypeLike

from gpcal._numerics.softmax import at_least
from gpcal._numerics.temperature import CAUCHY_PRIOR
from gpcal._utils.types import Floats, Integers, Record, Traced

Phi = TypeVar("Phi")  # a term's features
Prepared = TypeVar("Prepared")  # its weights, as `evaluate` takes them
Translation = dict[str, float | Floats]  # from the name of a term to a factor or a matrix

X_FLOOR = -5.0  # in standard deviations; below it a score only says "not this class"


@dataclass(frozen=True)
class Scaling(Record):
    """x = (beta·lp − centre) / spread, where beta is that of plain temperature scaling."""

    beta: float = 1.0
    centre: float = 0.0
    spread: float = 1.0


@dataclass
class Inputs:
    """The scores of m rows with J entries each. An entry is a class, or a bin of pooled ones."""

    shifted: Floats  # (J, m) logits less the row's largest; a softmax cannot tell them from lp
    log_odds: Floats  # (J, m) u
    log_total: Floats  # (m,) with lp = shifted − log_total
    tops: Floats | None  # (m,) each row's largest logit, if the curve reads raw logits
    scaling: Scaling

    @cachedproperty
    def standardised(self) -> Floats:
        """x, of shape (J, m)."""
        scale = self.scaling.beta / self.scaling.spread
        x = self.shifted * scale
        x -= self.log_total * scale + self.scaling.centre / self.scaling.spread
        return at_least(x, X_FLOOR)


@dataclass(frozen=True)
class Term(Record, ABC):
    """One summand of the latent function. The evidence chooses one prior variance for it."""

    @abstractmethod
    def prior_scale(self, n_classes: int) -> float:
        """Return the scale of the prior on the standard deviation of the term's weights."""


class ScoreTerm(Term, Generic[Phi, Prepared]):
    """A term whose features are functions of a row's scores."""

    name: ClassVar[str]  # also what `summary` calls it
    non_negative: ClassVar[bool] = False  # whether a shared term's one weight predicts only if ≥ 0
    reads_log_odds: ClassVar[bool] = True  # A term that does not allows a faster prediction.

    def is_used(self, n_classes: int, n_rows: float) -> bool:
        """Return whether a fit of this size includes the term."""
        return True

    def size(self, n_classes: int) -> int:
        """Return the number of the term's weights or, in a class term, of each class's weights."""
        return 1

    @abstractmethod
    def features(self, inputs: Inputs) -> Phi:
        """Return φ, in the shape that the term's form asks for."""

    def prepare(self, weights: Floats, precision: DTypeLike) -> Prepared:
        """Return the weights as `evaluate` takes them, computed once for many blocks of rows."""
        return cast(Prepared, weights.astype(precision))

    @abstractmethod
    def evaluate(self, weights: Prepared, features: Phi) -> Floats:
        """Return the term's values, as an array that broadcasts to (J, m)."""

    @abstractmethod
    def gradient(self, error: Floats, features: Phi) -> Floats:
        """Return Σ error·∂f/∂w over all entries, shaped like the weights."""

    def trace(self, weights: Floats, features: Phi) -> Traced:
        """Evaluate the term on traced features, for weights with a first axis of draws."""
        return self.evaluate(cast(Prepared, weights), features)

    def translation(self, successor: "ScoreTerm", ratio: float, shift: float) -> Translation:
        """Say how the weights carry over when a stream rescales x, so that x = ratio·x' + shift.

        `successor` is the term that takes this one's place.
        """
        return {self.name: 1.0}


class AnySharedTerm(ScoreTerm[Phi, Prepared]):
    """A term whose weights all classes share. It may hold its features in a form of its own."""

    @abstractmethod
    def write_jacobian(self, features: Phi, out: Floats) -> None:
        """Write ∂f/∂w into the (size, J, m) array `out`."""


class SharedTerm(AnySharedTerm[list[Floats], Floats]):
    """A shared term with a plain feature for each weight."""

    def evaluate(self, weights: Floats, features: list[Floats]) -> Floats:
        parts = (weights[..., s, None, None] * feature for s, feature in enumerate(features))
        return reduce(add, parts)

    def gradient(self, error: Floats, features: list[Floats]) -> Floats:
        return np.array([np.einsum("jm,jm->", error, feature) for feature in features])

    def write_jacobian(self, features: list[Floats], out: Floats) -> None:
        for s, feature in enumerate(features):
            out[s] = feature


class ClassTerm(ScoreTerm[Floats, Floats]):
    """A term in which each class has weights of its own."""

    @abstractmethod
    def jacobian(self, features: Floats) -> Floats:
        """Return ∂f_k/∂w_k, as an array that broadcasts to (K, size, m)."""


class OwnScoreTerm(ClassTerm):
    """Each class weighs one feature of its own score, so the term also suits pooled rows.

    There, `class_indices` holds the class of each leading entry, or K where it has none.
    """

    def evaluate(self, weights: Floats, features: Floats) -> Floats:
        return weights * features

    def gradient(self, error: Floats, features: Floats) -> Floats:
        return np.einsum("km,km->k", error, features)[:, None]

    def jacobian(self, features: Floats) -> Floats:
        return features[:, None]

    def evaluate_pooled(self, weights: Floats, features: Floats, class_indices: Integers) -> Floats:
        padded = np.append(weights, weights.dtype.type(0))
        return padded.take(class_indices, mode="clip") * features[: len(class_indices)]


class RowTerm(ClassTerm):
    """Each class weighs the same features of the whole row. Pooled rows leave such terms out."""

    def evaluate(self, weights: Floats, features: Floats) -> Floats:
        return weights @ features

    def gradient(self, error: Floats, features: Floats) -> Floats:
        return error @ features.T

    def jacobian(self, features: Floats) -> Floats:
        return features[None]


@dataclass(frozen=True)
class Temperature(SharedTerm):
    """Its one weight is β."""

    name = "temperature"
    unit: float = 1.0  # a factor on β: the slope of a GPflow mean function, beside which β is 1

    def prior_scale(self, n_classes: int) -> float:
        return CAUCHY_PRIOR.scale

    def features(self, inputs: Inputs) -> list[Floats]:
        return [inputs.shifted if self.unit == 1 else self.unit * inputs.shifted]
