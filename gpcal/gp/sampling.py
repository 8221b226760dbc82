"""Many rows: take the curvature from a part of them, and with very many, fit a sample first.

That sample's loss gets the linear term that makes its value and gradient those of all rows at the
sample's solution. Minimising that is a Newton step on all rows, with the sample's curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from gpcal._numerics.blocks import in_threads
from gpcal._numerics.rows import Rows, in_blocks, joined
from gpcal._numerics.softmax import softmax
from gpcal._numerics.temperature import CAUCHY_PRIOR, fit_log_beta
from gpcal._utils.types import Floats, Integers
from gpcal.gp.design import ScoreDesign
from gpcal.gp.likelihood import Curvature, Likelihood, Loss
from gpcal.gp.model import TermFeatures

SAMPLED_ROWS, PILOT_ROWS = 20_000, 2000
ROWS_PER_CLASS = 100  # that are sampled at least
MOST_SURPRISE = 50.0  # nats
UNIFORM_SHARE = 0.3  # of the sample, for what a temperature alone does not reveal
LARGEST_GROUP = 4
THINNING, FEWEST_THINNED, THINNED_PER_CLASS = 4, 2000, 40

Result = TypeVar("Result")


class ThinnedLikelihood(Likelihood[TermFeatures]):
    """The loss and gradient of all rows, with the curvature of a quarter of them.

    The curvature is most of a fit's cost. It sets the steps and the spread, but not the mode.
    """

    def __init__(self, design: ScoreDesign) -> None:
        super().__init__(design)
        model, n_rows = design.model, sum(len(rows.labels) for rows in design.blocks)
        size = max(n_rows // THINNING, FEWEST_THINNED, THINNED_PER_CLASS * model.n_classes)
        self._thinned = None
        if n_rows > 1.5 * size:
            thinned = _thin(joined(design.blocks), model.scaling.beta, size)
            self._thinned = Likelihood(ScoreDesign(model, thinned, design.precision))

    def curvature(self, theta: Floats) -> Curvature:
        return super().curvature(theta) if self._thinned is None else self._thinned.curvature(theta)


def _thin(rows: Rows, beta: float, size: int) -> list[Rows]:
    """Return a systematic sample that favours doubtful rows, from rows sorted by top class and
    doubt.

    It draws nothing at random, so the order of the rows and of the classes does not matter.
    """
    doubt = np.sqrt(softmax(beta * rows.shifted, rows.counts)[1], dtype=float)
    importance = UNIFORM_SHARE + (1 - UNIFORM_SHARE) * doubt / (doubt.mean() + 1e-9)
    top = rows.shifted.argmax(axis=0)
    if rows.class_indices is not None:
        top = rows.class_indices[top.clip(max=len(rows.class_indices) - 1), np.arange(len(top))]
    strata = np.bincount(top, rows.weights * importance).argsort().argsort()[top]
    order = np.argsort(strata * (1 + doubt.max()) + doubt)
    ends = np.cumsum((rows.weights * importance)[order])
    step = ends[-1] / size
    counts = np.diff(np.floor(ends / step + 0.5), prepend=0)
    kept = order[counts > 0]
    return in_blocks(rows.take(kept, counts[counts > 0] * step / importance[kept]))


def is_worth_sampling(blocks: list[Rows], n_classes: int) -> bool:
    n_rows = sum(len(rows.labels) for rows in blocks)
    return n_rows > 3 * max(SAMPLED_ROWS, ROWS_PER_CLASS * n_classes)


def sample_blocks(blocks: list[Rows], n_classes: int) -> list[Rows]:
    """A row's chance follows its weight and its surprise, and its weight is divided by that."""
    n_rows = sum(len(rows.labels) for rows in blocks)
    step = n_rows // PILOT_ROWS
    pilot = joined(
        [rows.take(np.arange(0, len(rows.labels), step), rows.weights[::step]) for rows in blocks]
    )
    beta = float(np.exp(fit_log_beta([pilot], CAUCHY_PRIOR, tolerance=0.05)))
    usual = np.average(_surprise(pilot, beta), weights=pilot.weights) + 1e-3
    factor = SAMPLED_ROWS / sum(rows.weights.sum() for rows in blocks)
    counts = sum(np.bincount(_true_classes(rows), minlength=n_classes + 1) for rows in blocks)
    least = ROWS_PER_CLASS / np.maximum(counts, 1)

    def sample(rows: Rows, seed: int) -> Rows:
        importance = UNIFORM_SHARE + (1 - UNIFORM_SHARE) / usual * _surprise(rows, beta)
        chances = factor * rows.weights * importance
        chances = np.maximum(chances, least[_true_classes(rows)]).clip(max=1)
        kept = np.flatnonzero(np.random.default_rng(seed).random(len(chances)) < chances)
        return rows.take(kept, rows.weights[kept] / chances[kept])

    return in_blocks(joined(_each_group(sample, blocks)))


@dataclass(frozen=True)
class CorrectedLikelihood:
    sample: Loss
    anchor: Floats
    loss: float  # of all rows at the anchor
    excess: float  # of that loss over the sample's
    tilt: Floats  # the same for the gradient
    held: Curvature  # the sample's, at the anchor

    @classmethod
    def at(cls, theta: Floats, sample: Loss, design: ScoreDesign, blocks: list[Rows]) -> Self:
        """Correct the loss of a `sample`, which has this `design`, for all the `blocks`."""

        def of_group(rows: Rows, _: object) -> tuple[float, Floats]:
            of_rows = ScoreDesign(design.model, [rows], design.precision)
            return Likelihood(of_rows).loss_and_gradient(theta)

        parts = _each_group(of_group, blocks)
        loss, gradient = sum(part for part, _ in parts), sum(part for _, part in parts)
        own_loss, own_gradient = sample.loss_and_gradient(theta)
        return cls(
            sample, theta, loss, loss - own_loss, gradient - own_gradient, sample.curvature(theta)
        )

    def loss_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        loss, gradient = self.sample.loss_and_gradient(theta)
        return float(loss + self.excess + self.tilt @ (theta - self.anchor)), gradient + self.tilt

    def curvature(self, theta: Floats) -> Curvature:
        return self.held


def _surprise(rows: Rows, beta: float) -> Floats:
    """Return −log p of the label plus that of the top class, after temperature scaling."""
    latent = beta * rows.shifted
    log_total = softmax(latent, rows.counts)[1]
    return 2 * log_total - latent[rows.at_label].clip(-MOST_SURPRISE)


def _true_classes(rows: Rows) -> Integers:
    return rows.labels if rows.class_indices is None else rows.class_indices[0]


def _each_group(work: Callable[[Rows, int], Result], blocks: list[Rows]) -> list[Result]:
    """Work on a few blocks at a time, with their place. Threads would wait on single ones."""
    group = int(np.clip(len(blocks) // 100, 1, LARGEST_GROUP))  # which bounds the memory
    size, starts = sum(rows.shifted.size for rows in blocks), range(0, len(blocks), group)
    return list(in_threads(lambda i: work(joined(blocks[i : i + group]), i), starts, size))
