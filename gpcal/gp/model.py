"""The latent function: a sum of terms, from scores and parameters θ to one value per class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise
from operator import add
from typing import Any, NamedTuple, Self, cast

import numpy as np
from boltons.cacheutils import cachedproperty
from numpy.typing import DTypeLike

from gpcal._utils.types import Floats, Integers, Record, Traced
from gpcal.gp.kernel import Curve
from gpcal.gp.terms import (
    AnySharedTerm,
    ClassTerm,
    Inputs,
    OwnScoreTerm,
    Scaling,
    ScoreTerm,
    Temperature,
)

# Every model starts with these two terms. The first has one weight, so θ[TEMPERATURE] is β.
TEMPERATURE, CURVE = 0, 1


def with_log_beta(theta: Floats) -> Floats:
    return np.append(np.log(theta[TEMPERATURE]), theta[CURVE:])


def with_beta(logged: Floats) -> Floats:
    """Return θ, from a vector that holds log β."""
    return np.append(np.exp(logged[TEMPERATURE]), logged[CURVE:])


class Layout:
    """θ holds the shared terms' weights, and then one run of the class terms' for each class.

    `shared` maps a term's name to its slice of θ, and `per_class` to its slice of a run.
    """

    def __init__(self, terms: Sequence[ScoreTerm], n_classes: int) -> None:
        self.names, self.n_classes = [term.name for term in terms], n_classes
        shared = [term for term in terms if isinstance(term, AnySharedTerm)]
        self.shared, self.n_shared = _slices(shared, n_classes)
        others = [term for term in terms if not isinstance(term, AnySharedTerm)]
        self.per_class, self.n_per_class = _slices(others, n_classes)
        self.size = self.n_shared + n_classes * self.n_per_class

    def split(self, theta: Floats) -> dict[str, Floats]:
        """Return a view of each term's weights, along the last axis of `theta`."""
        runs = theta[..., self.n_shared :].reshape(*theta.shape[:-1], self.n_classes, -1)
        views = {name: theta[..., where] for name, where in self.shared.items()}
        return views | {name: runs[..., where] for name, where in self.per_class.items()}

    def term_numbers(self) -> Integers:
        """Return the place of each parameter's term among the model's terms."""
        numbers = np.empty(self.size)
        for name, view in self.split(numbers).items():
            view[...] = self.names.index(name)
        return numbers.astype(int)

    def matches(self, other: "Layout") -> bool:
        return (self.shared, self.per_class) == (other.shared, other.per_class)


def _slices(terms: Sequence[ScoreTerm], n_classes: int) -> tuple[dict[str, slice], int]:
    ends = list(accumulate((term.size(n_classes) for term in terms), initial=0))
    return {t.name: slice(*span) for t, span in zip(terms, pairwise(ends), strict=True)}, ends[-1]


TermFeatures = dict[str, Any]  # of a block of rows, by the name of the term


@dataclass(frozen=True)
class Model(Record):
    """Everything about the latent function but its parameters."""

    n_classes: int
    scaling: Scaling
    curve: Curve
    optional_terms: tuple[ScoreTerm, ...] = ()
    temperature: Temperature = Temperature()  # noqa: RUF009  It is frozen.

    @cachedproperty
    def terms(self) -> tuple[ScoreTerm, ...]:
        return self.temperature, self.curve, *self.optional_terms

    @cachedproperty
    def shared_terms(self) -> list[AnySharedTerm]:
        return [term for term in self.terms if isinstance(term, AnySharedTerm)]

    @cachedproperty
    def class_terms(self) -> list[ClassTerm]:
        return [term for term in self.terms if isinstance(term, ClassTerm)]

    @cachedproperty
    def layout(self) -> Layout:
        return Layout(self.terms, self.n_classes)

    def with_terms(self, *added: ScoreTerm) -> Self:
        """Return the same model with further optional terms, each included once."""
        terms = {term.name: term for term in (*self.optional_terms, *added)}
        return replace(self, optional_terms=tuple(terms.values()))

    def features(self, inputs: Inputs) -> TermFeatures:
        return {term.name: term.features(inputs) for term in self.terms}

    def function(self, theta: Floats, precision: DTypeLike = np.float64) -> "LatentFunction":
        weights = self.layout.split(theta)
        return LatentFunction([(t, t.prepare(weights[t.name], precision)) for t in self.terms])

    def trace(self, thetas: Floats, features: TermFeatures) -> Traced:
        """Return f for each row of `thetas`, from traced features: a (draws, K, n) tensor."""
        weights = self.layout.split(thetas)
        return reduce(
            add, (term.trace(weights[term.name], features[term.name]) for term in self.terms)
        )

    def shared_jacobian(self, features: TermFeatures, out: Floats) -> Floats:
        """Return ∂f/∂w of the shared terms' weights, written into the (S, J, m) array `out`."""
        for term in self.shared_terms:
            term.write_jacobian(features[term.name], out[self.layout.shared[term.name]])
        return out

    def class_jacobian(self, features: TermFeatures, n_rows: int) -> Floats:
        """Return ∂f_k/∂w of class k's own weights, of shape (K, W, m)."""
        jacobian = np.empty((self.n_classes, self.layout.n_per_class, n_rows))
        for term in self.class_terms:
            jacobian[:, self.layout.per_class[term.name]] = term.jacobian(features[term.name])
        return jacobian


class LatentFunction(NamedTuple):
    """The latent function at one θ: each term with its prepared weights."""

    parts: list[tuple[ScoreTerm, object]]

    def __call__(self, features: TermFeatures, class_indices: Integers | None = None) -> Floats:
        """Return f of shape (J, m).

        `class_indices` names the class of the entries of pooled rows.
        """
        temperature, beta = self.parts[TEMPERATURE]
        latent = temperature.evaluate(beta, features[temperature.name])
        for term, weights in self.parts[CURVE:]:
            if class_indices is not None and isinstance(term, OwnScoreTerm):
                values = term.evaluate_pooled(
                    cast(Floats, weights), features[term.name], class_indices
                )
                latent[: len(values)] += values
            else:
                latent += term.evaluate(weights, features[term.name])
        return latent
