"""What a fit leaves behind: plain arrays, from which every prediction is computed."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_expit

from gpcal._numerics.scores import MASKED_LOGIT, Scores
from gpcal._numerics.softmax import to_log_odds
from gpcal._utils.records import Record
from gpcal._utils.types import Floats
from gpcal.gp._curve import interpolate
from gpcal.gp._model import Function, Inputs, Model


class Draws(NamedTuple):
    """Samples of the latent function, shared by all rows so that batching changes nothing."""

    thetas: Floats  # (draws, parameters)
    noise: Floats  # (draws, K) standard normal, for what the inducing points do not explain


@dataclass(frozen=True)
class Posterior(Record):
    """The Gaussian q(θ) over the parameters of `model`."""

    model: Model
    mean: Floats
    root: Floats  # lower Cholesky factor of the leading parameters' covariance
    deviations: Floats  # of the remaining parameters, which are independent
    prior_variances: Floats  # of each term
    hedge: float = 0.0  # weight of a four times hotter softmax in every prediction

    def probabilities(self, scores: Scores) -> Floats:
        """(K, n) probabilities at the posterior mean."""
        inputs = self._inputs(scores)
        return self._link(self._mean_functions[inputs.shifted.dtype.type](inputs))

    def draw(self, n_draws: int, seed: int) -> Draws:
        rng = np.random.default_rng(seed)
        head, tail = np.split(rng.normal(size=(n_draws, len(self.mean))), [len(self.root)], axis=1)
        changes = np.hstack([head @ self.root.T, tail * self.deviations])
        # β itself is Gaussian, not log β: it trades off against h along a line.
        changes[:, 0] = np.log1p(np.maximum(changes[:, 0], -0.99))
        return Draws(self.mean + changes, rng.normal(size=(n_draws, self.model.n_classes)))

    def sampled_probabilities(self, scores: Scores, draws: Draws) -> Iterator[Floats]:
        """(K, n) probabilities under each draw."""
        inputs = self._inputs(scores)
        scatter = np.sqrt(interpolate(self.model.curve.residual, inputs.node, inputs.fraction))
        for theta, noise in zip(*draws, strict=True):
            latent = self.model.function(theta, scatter.dtype)(inputs)
            latent += scatter * noise[:, None].astype(scatter.dtype)
            yield self._link(latent)

    def shared_curve(self, log_odds: Floats) -> tuple[Floats, Floats]:
        """Mean and variance of β·lp + h at a flat array of the curve's inputs."""
        curve, n_shared = self.model.curve, self.model.n_shared
        place = curve.locate(log_odds)
        trend = self._trend(log_odds)
        features = np.stack([trend, *(interpolate(row, *place) for row in curve.basis)])
        variance = ((self.root[:n_shared, :n_shared].T @ features) ** 2).sum(axis=0)
        mean = trend + interpolate(curve.table(self.mean[1:n_shared]), *place)
        return mean, variance + interpolate(curve.residual, *place)

    def prior_curve(self, log_odds: Floats) -> Floats:
        """The GP's mean function at a flat array of the curve's inputs."""
        curve = self.model.curve
        offset = curve.table(np.zeros(len(curve.basis)))
        return self._trend(log_odds) + interpolate(offset, *curve.locate(log_odds))

    def input_histogram(self, scores: Scores, weights: Floats) -> tuple[Floats, Floats]:
        """Where the scores lie on the curve, as shares and edges, from a sample of the rows."""
        step = 1 + max(len(scores) // 500, scores.values.size // 50_000)
        rows, curve = slice(None, None, step), self.model.curve
        shifted, log_odds, _ = self._curve_inputs(scores.take(rows))
        seen = shifted > MASKED_LOGIT / 2
        values = log_odds[seen].astype(float).clip(curve.low, curve.high)
        margin = 1e-3 * (curve.high - curve.low)
        span = values.min() - margin, values.max() + margin
        mass, edges = np.histogram(values, 40, span, weights=(seen * weights[rows])[seen])
        return mass / mass.sum(), edges

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # not the cache

    @cached_property
    def _mean_functions(self) -> dict[type, Function]:
        return {kind: self.model.function(self.mean, kind) for kind in (np.float32, np.float64)}

    def _trend(self, log_odds: Floats) -> Floats:
        base = log_odds if self.model.curve.reads_logits else log_expit(log_odds)
        return self.model.unit * np.exp(self.mean[0]) * base

    def _curve_inputs(self, scores: Scores) -> tuple[Floats, Floats, Floats]:
        shifted = scores.shifted_logits()
        log_odds, shift = to_log_odds(shifted)
        return (
            shifted,
            shifted + scores.tops() if self.model.curve.reads_logits else log_odds,
            shift,
        )

    def _inputs(self, scores: Scores) -> Inputs:
        return self.model.inputs(*self._curve_inputs(scores))

    def _link(self, latent: Floats) -> Floats:
        """(1 − hedge)·softmax(f) + hedge·softmax(f / 4), never quite 0. Overwrites `latent`."""
        latent -= np.maximum.reduce(latent)
        latent *= 0.25
        hot = np.exp(np.maximum(latent, -20, out=latent), out=latent)
        mass = hot * hot
        mass *= mass
        mass *= (1 - self.hedge) / np.add.reduce(mass)
        hot *= self.hedge / np.add.reduce(hot)
        mass += hot
        return mass


class Fit(NamedTuple):
    """What an engine returns."""

    posterior: Posterior
    elbo: float
    n_iter: int
    converged: bool
