"""What a fit leaves behind: plain arrays, from which every prediction is computed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from boltons.cacheutils import cachedproperty
from scipy.special import log_expit

from gpcal._numerics.checked_scores import MASKED_LOGIT, Scores, TracedScores
from gpcal._numerics.softmax import at_least, to_log_odds
from gpcal._utils.types import Floats, Record, Traced
from gpcal.gp.kernel import interpolate, trace_tables
from gpcal.gp.many_classes import TabulatedFunction
from gpcal.gp.model import CURVE, TEMPERATURE, LatentFunction, Model, with_beta
from gpcal.gp.terms import Inputs

MOST_TRACED_LOG_ODDS = 60.0


class Draws(NamedTuple):
    """Samples of the latent function, shared by all rows so that batching changes nothing."""

    thetas: Floats  # (draws, parameters)
    noise: Floats  # (draws, K) standard normal, for what the inducing points do not explain


@dataclass(frozen=True)
class Posterior(Record):
    """The Gaussian q(θ) over the parameters of `model`.

    β may be of any size, so `mean` holds its logarithm, and `cholesky` its relative changes.
    """

    model: Model
    mean: Floats
    cholesky: Floats  # lower Cholesky factor of the leading parameters' covariance
    deviations: Floats  # of the remaining parameters, which are independent
    prior_variances: Floats  # of each term
    mixture_weight: float = 0.0  # ε, the weight of a four times hotter softmax in predictions
    weight: float | None = None  # of the rows behind it; None for the published model and 0.1.0
    shrinkage: float = 0.0  # the probability that the scores are best left alone
    curve_evidence: float | None = None  # in nats, for the published model

    @property
    def mode(self) -> Floats:
        """The most probable θ."""
        return with_beta(self.mean)

    @cachedproperty
    def centre(self) -> Floats:
        """The θ that predicts: the posterior mean, shrunk towards leaving the scores alone.

        If the scores look overconfident, the target of that shrinkage has the square root of the
        fitted temperature instead of 1, since too soft a probability costs less than too sharp.
        """
        centre = self.mean.copy()
        for term in self.model.shared_terms:
            index = self.model.layout.shared[term.name].start
            if term.non_negative and centre[index] < 0:  # Take the mean given a weight of 0.
                covariance = self.cholesky @ self.cholesky[index]
                centre[: len(covariance)] -= covariance * (centre[index] / covariance[index])
        centre = with_beta(centre)
        target = np.zeros(len(centre))
        target[TEMPERATURE] = np.sqrt(min(self.model.scaling.beta, 1))
        return (1 - self.shrinkage) * centre + self.shrinkage * target

    def probabilities(self, scores: Scores) -> Floats:
        """Return (K, n) probabilities at the centre."""
        if scores.values.dtype == np.float32 and scores.bounds.unit == 1 and self._tabulated:
            return self._link(self._tabulated(scores.shifted_logits()))
        inputs = self.inputs(scores)
        function = self._mean_functions[inputs.shifted.dtype.type]
        return self._link(function(self.model.features(inputs)))

    def draw(self, n_draws: int, seed: int) -> Draws:
        rng = np.random.default_rng(seed)
        normal = rng.normal(size=(n_draws, len(self.mean)))
        head, tail = np.split(normal, [len(self.cholesky)], axis=1)
        changes = np.hstack([head @ self.cholesky.T, tail * self.deviations])
        # β itself is Gaussian, not log β: it trades off against h along a line.
        changes[:, TEMPERATURE] = self.centre[TEMPERATURE] * changes[:, TEMPERATURE].clip(-0.99)
        return Draws(self.centre + changes, rng.normal(size=(n_draws, self.model.n_classes)))

    def sampled_probabilities(self, scores: Scores, draws: Draws) -> Iterator[Floats]:
        """Yield (K, n) probabilities under each draw."""
        features = self.model.features(self.inputs(scores))
        scatter = np.sqrt(interpolate(self._residual(), features[self.model.curve.name]))
        for theta, noise in zip(*draws, strict=True):
            latent = self.model.function(theta, scatter.dtype)(features)
            latent += scatter * noise[:, None].astype(scatter.dtype)
            yield self._link(latent)

    def trace(self, scores: TracedScores, draws: Draws | None) -> Traced:
        """Return the traced (K, n) probabilities at the centre, or summed over `draws`."""
        # Single precision must hold the mass of the top class's rivals.
        if draws is None and self._tabulated and self.model.curve.high < MOST_TRACED_LOG_ODDS:
            return self._link(self._tabulated.trace(scores.shifted, self.centre))
        features = self.model.features(Inputs(*scores[:4], self.model.scaling))
        latent = self.model.trace(self.centre[None] if draws is None else draws.thetas, features)
        if draws is not None:
            position = features[self.model.curve.name]
            residual = trace_tables(np.ones((1, 1)), self._residual()[None], position)
            latent += np.sqrt(np.maximum(residual, 0)) * draws.noise[..., None]
        return self._link(latent).sum(axis=0)

    def shared_curve(self, u: Floats) -> tuple[Floats, Floats]:
        """Return the mean and variance of β·lp + h at a flat array of the curve's inputs."""
        curve, trend = self.model.curve, self._trend(u)
        position, weights = curve.locate(u), self.model.layout.shared[curve.name]
        features = np.stack([trend, *(interpolate(row, position) for row in curve.basis)])
        variance = ((self.cholesky[: weights.stop, : weights.stop].T @ features) ** 2).sum(axis=0)
        mean = trend + interpolate(curve.table(self.centre[weights]), position)
        return mean, variance + interpolate(self._residual(), position)

    def prior_curve(self, u: Floats) -> Floats:
        """Return the GP's mean function at a flat array of the curve's inputs."""
        curve = self.model.curve
        offset = curve.table(np.zeros(len(curve.basis)))
        return self._trend(u) + interpolate(offset, curve.locate(u))

    def input_histogram(self, scores: Scores, weights: Floats) -> tuple[Floats, Floats]:
        """Return where the scores lie on the curve, as shares and edges, from a
        sample of the rows.
        """
        step = 1 + max(len(scores) // 500, scores.values.size // 50_000)
        rows, curve = slice(None, None, step), self.model.curve
        inputs = self.inputs(scores.take(rows))
        seen = inputs.shifted > MASKED_LOGIT / 2
        values = curve.read(inputs)[seen].astype(float).clip(curve.low, curve.high)
        margin = 1e-3 * (curve.high - curve.low)
        span = values.min() - margin, values.max() + margin
        mass, edges = np.histogram(values, 40, span, weights=(seen * weights[rows])[seen])
        return (mass / mass.sum()).round(6), edges

    def inputs(self, scores: Scores) -> Inputs:
        shifted = scores.shifted_logits()
        tops = scores.tops() if self.model.curve.reads_logits else None
        return Inputs(shifted, *to_log_odds(shifted), tops, self.model.scaling)

    @cachedproperty
    def _mean_functions(self) -> dict[type, LatentFunction]:
        return {kind: self.model.function(self.centre, kind) for kind in (np.float32, np.float64)}

    @cachedproperty
    def _tabulated(self) -> TabulatedFunction | None:
        return TabulatedFunction.of(self.model, self._mean_functions[np.float32])

    def _residual(self) -> Floats:
        """Return the curve's variance at each node that its inducing points do not explain."""
        return self.model.curve.residual * self.prior_variances[CURVE]

    def _trend(self, u: Floats) -> Floats:
        base = u if self.model.curve.reads_logits else log_expit(u)
        return self.model.temperature.unit * self.centre[TEMPERATURE] * base

    def _link(self, latent: Floats) -> Floats:
        """Return (1 − ε)·softmax(f) + ε·softmax(f / 4), never quite 0. It overwrites `latent`."""
        latent -= np.maximum.reduce(latent, -2, keepdims=True)
        latent *= 0.25
        hot = np.exp(at_least(latent, -20), out=latent)
        mass = hot * hot
        mass *= mass
        mass *= (1 - self.mixture_weight) / _total(mass)
        hot *= self.mixture_weight / _total(hot)
        mass += hot
        return mass


def _total(mass: Floats) -> Floats:
    """Return the sum over the classes. Where each row is contiguous, einsum is thrice as fast."""
    if type(mass) is np.ndarray and not mass.flags.c_contiguous:
        return np.einsum("kn->n", mass)
    return np.add.reduce(mass, -2, keepdims=True)
