"""The negative log-likelihood of the calibration rows, with its first two derivatives in θ.

With φ_k = ∂f_k/∂θ and p = softmax(f), a row adds Σ_k (p_k − y_k) φ_k to the gradient and the
covariance of φ under p to the curvature. A `Design` sums over φ in the way that suits its terms.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from gpcal._numerics.rows import Rows
from gpcal._numerics.softmax import softmax
from gpcal._utils.types import Floats

Phi = TypeVar("Phi")  # the features of a block of rows, in the form in which a design holds them


class Curvature(NamedTuple):
    """A matrix that is dense in its leading parameters and diagonal in the rest."""

    dense: Floats
    diagonal: Floats
    unexplained: float  # Σ p(1 − p)·residual: the curvature that meets h between inducing points
    times: Callable[[Floats], Floats] | None = None  # the whole matrix, if the diagonal is not all

    def product(self, vector: Floats) -> Floats:
        head, tail = np.split(vector, [len(self.dense)])
        return np.append(self.dense @ head, self.diagonal * tail)


class Loss(Protocol):
    """What the solver needs of the data."""

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]: ...

    def curvature(self, theta: Floats) -> Curvature: ...


class Design(ABC, Generic[Phi]):
    """The affine map from θ to the latent values of `blocks` of rows."""

    blocks: list[Rows]

    @abstractmethod
    def latents(self, theta: Floats) -> Iterator[tuple[Rows, Phi, Floats]]:
        """Yield each block with its features and its (J, m) latent values."""

    @abstractmethod
    def add_transposed(self, rows: Rows, features: Phi, errors: Floats, out: Floats) -> None:
        """Add Σ error·φ over the entries of a block to `out`, which is shaped like θ."""

    @abstractmethod
    def curvature(self, blocks: Iterable[tuple[Rows, Phi, Floats]]) -> Curvature:
        """Return the weighted sum of the covariances of φ, under each block's probabilities."""


class Likelihood(Generic[Phi]):
    """y ~ softmax(f). It keeps its latest results, since a fit often asks twice at one θ."""

    def __init__(self, design: Design[Phi]) -> None:
        self.design = design
        self._evaluated: tuple[Floats, list[tuple[Rows, Phi, Floats, float]]] | None = None
        self._curvature: tuple[Floats, Curvature] | None = None

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        loss, gradient = 0.0, np.zeros_like(theta)
        for rows, features, p, of_block in self._evaluate(theta):
            loss += of_block
            self.design.add_transposed(rows, features, rows.errors(p), gradient)
        return loss, gradient

    def curvature(self, theta: Floats) -> Curvature:
        if self._curvature is None or not np.array_equal(theta, self._curvature[0]):
            blocks = (block[:3] for block in self._evaluate(theta))
            self._curvature = theta.copy(), self.design.curvature(blocks)
        return self._curvature[1]

    def probabilities(self, theta: Floats) -> Floats:
        """Return the (J, n) probabilities of all rows."""
        return np.hstack([p for _, _, p, _ in self._evaluate(theta)])

    def _evaluate(self, theta: Floats) -> Iterable[tuple[Rows, Phi, Floats, float]]:
        """Return each block with its features, probabilities and loss. Only a lone one is kept."""

        def evaluated() -> Iterator[tuple[Rows, Phi, Floats, float]]:
            for rows, features, latent in self.design.latents(theta):
                p, log_total = softmax(latent, rows.counts)
                yield rows, features, p, float(rows.weights @ (log_total - rows.at_targets(latent)))

        if len(self.design.blocks) > 1:
            return evaluated()
        if self._evaluated is None or not np.array_equal(theta, self._evaluated[0]):
            self._evaluated = theta.copy(), list(evaluated())
        return self._evaluated[1]
