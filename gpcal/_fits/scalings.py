"""The common maps that scale logits, the one that changes nothing, and that of a user's hooks."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gpcal._fits.map import CommonMap
from gpcal._numerics.checked_scores import ScoreBounds, Scores, TracedScores
from gpcal._utils.types import Attributes, Floats, Record, Traced

LOWEST_INPUT = -100.0  # An affine map reads nothing below this, so a masked class stays masked.


class LogitMap(CommonMap):
    @abstractmethod
    def scale(self, shifted: Traced) -> Traced:
        """Return new (K, n) logits, with 0 as each row's largest. `shifted` may be traced."""

    def logs(self, scores: Scores) -> Floats:
        return self.scale(scores.shifted_logits().astype(float, copy=False))

    def mass(self, scores: Scores) -> Floats:
        latent = self.logs(scores)
        return np.exp(np.maximum(latent, -700, out=latent), out=latent)  # It is never quite 0.

    def trace_logs(self, scores: TracedScores) -> Traced:
        return self.scale(scores.shifted)

    def trace_mass(self, scores: TracedScores) -> Traced:
        return np.exp(self.trace_logs(scores))


@dataclass(frozen=True)
class TemperatureMap(Record, LogitMap):
    temperature: float  # of the logits as they are given
    unit: float  # by which the logits have already been divided

    def scale(self, shifted: Traced) -> Traced:
        return shifted / (self.temperature / self.unit)


@dataclass(frozen=True)
class AffineMap(Record, LogitMap):
    """With x = β·log p, the new logits are x + W·x + b. θ is W with b as a last column."""

    beta: float
    theta: Floats
    penalty: float = 0.0  # with which θ was fitted

    def scale(self, shifted: Traced) -> Traced:
        x = tempered(shifted, self.beta)
        latent = x + affine(self.theta, np.maximum(x, LOWEST_INPUT))
        return latent - latent.max(axis=0)


def tempered(shifted: Traced, beta: float) -> Traced:
    """Return β times the log-probabilities."""
    return beta * (shifted - np.log(np.exp(shifted).sum(axis=0)))


def affine(theta: Floats, inputs: Traced) -> Traced:
    """Return W·x + b. A single column of W stands for a diagonal matrix."""
    slopes, offsets = theta[:, :-1], theta[:, -1:]
    values = slopes * inputs if slopes.shape[1] == 1 else slopes @ inputs
    values += offsets
    return values


@dataclass(frozen=True)
class UnchangedMap(Record, CommonMap):
    """It returns the classifier's own probabilities."""

    logits: bool
    has_bounds: bool  # whether the fit rescales or floors extreme logits before a map reads them

    def mass(self, scores: Scores) -> Floats:
        return np.maximum(scores.probabilities(), 1e-300)

    def logs(self, scores: Scores) -> Floats:
        if not self.logits:
            return super().logs(scores)
        return scores.with_bounds(ScoreBounds()).shifted_logits().astype(float)

    def trace_mass(self, scores: TracedScores) -> Traced:
        return np.maximum(scores.probabilities, 1e-300)

    def trace_logs(self, scores: TracedScores) -> Traced:
        is_as_given = self.logits and not self.has_bounds
        return scores.shifted if is_as_given else super().trace_logs(scores)


@dataclass(frozen=True)
class HookedMap(Record, CommonMap):
    """It calls a user's `_apply_map`. What that reads is stored with the user's estimator."""

    estimator_name: str
    apply: Callable[[Floats], Floats] = field(default=np.exp, metadata={"saved": False})

    def __getstate__(self) -> Attributes:
        return {"estimator_name": self.estimator_name}

    def mass(self, scores: Scores) -> Floats:
        mass = np.asarray(self.apply(scores.log_probabilities()), dtype=float)
        hook = f"{self.estimator_name}._apply_map"
        if mass.shape != scores.values.shape:
            raise ValueError(f"{hook} must return shape {scores.values.shape}, not {mass.shape}.")
        possible = np.where(np.isneginf(scores.values), 0, mass) if scores.has_masks else mass
        if not (np.isfinite(possible).all() and possible.min() >= 0 and possible.any(axis=1).all()):
            raise ValueError(
                f"{hook} returned NaN, infinity, a negative value or a row of zeros. Return "
                "probabilities, not their logarithms, and allow for -inf in a masked class."
            )
        return possible.T

    def trace_mass(self, scores: TracedScores) -> Traced:
        raise ValueError(
            f"{self.estimator_name} cannot be exported to ONNX, Python or PyTorch, since it is not "
            "built in. Serve the JSON file with gpcal.load or, for two classes, export to .sql or "
            ".csv."
        )
