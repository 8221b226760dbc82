"""The latent function of many classes in single precision, without a logarithm for each score.

Below the top class, the log-odds depend on the log-probability alone. So the curve is tabulated
finely on that, and read at the nearest node.
"""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from gpcal._numerics.graph import constant_like
from gpcal._numerics.softmax import at_least, to_log_odds
from gpcal._utils.types import Floats, Traced
from gpcal.gp.kernel import Lookup
from gpcal.gp.model import CURVE, TEMPERATURE, LatentFunction, Model
from gpcal.gp.terms import Inputs

FEWEST_CLASSES = 64
COARSE_NODES, MOST_NODES = 2**12, 2**20
ACCURACY = 1e-4  # in f; a probability moves by at most half of that
HIGHEST = -np.log(2)  # the log-probability of any class but the top one


@dataclass(frozen=True)
class TabulatedFunction:
    model: Model
    function: LatentFunction
    lowest: float
    table: Floats

    @classmethod
    def of(cls, model: Model, function: LatentFunction) -> Self | None:
        """Tabulate the function, unless the model reads more than log-probabilities or is too
        steep.
        """
        if model.n_classes < FEWEST_CLASSES or model.curve.reads_logits:
            return None
        if any(term.reads_log_odds for term in model.optional_terms):
            return None
        empty = cls(model, function, min(model.curve.low, 0) - 1, np.empty(0))
        coarse = empty._tabulate(COARSE_NODES)
        n_nodes = COARSE_NODES * (1 + int(np.abs(np.diff(coarse)).max() / 2 / ACCURACY))
        return replace(empty, table=empty._tabulate(n_nodes)) if n_nodes <= MOST_NODES else None

    def __call__(self, shifted: Floats) -> Floats:
        """Return f, from (K, n) shifted logits."""
        top = shifted.argmax(axis=0), np.arange(shifted.shape[1])
        work = np.exp(shifted)
        work[top] = 0
        rivals = np.einsum("kn->n", work)
        log_total, scale = np.log1p(rivals), (len(self.table) - 1) / (HIGHEST - self.lowest)
        np.multiply(shifted, scale, out=work)
        work -= (log_total + self.lowest) * np.float32(scale) - 0.5
        latent = self.table.take(at_least(work, 0).T.astype(np.intp), mode="clip").T
        top_odds = -np.log(np.maximum(rivals, 1e-30))
        if (far := rivals <= 1e-30).any():
            top_odds[far] = to_log_odds(shifted[:, far])[0].max(axis=0)
        latent[top] = self._curve(top_odds)
        latent += np.multiply(
            shifted,
            cast(Floats, self.function.parts[TEMPERATURE][1]) * self.model.temperature.unit,
            out=work,
        )
        inputs = Inputs(shifted, np.empty(0), log_total, None, self.model.scaling)
        for term, weights in self.function.parts[CURVE + 1 :]:
            latent += term.evaluate(weights, term.features(inputs))
        return latent

    def trace(self, shifted: Traced, theta: Floats) -> Traced:
        """Return f on the recording tensors of an export, in few passes and with its gradient.

        Each segment of a coarse table is a line in the log-probability, with the temperature in
        it. Only the top class needs its log-odds, and gets what the table lacks.
        """
        weights, constant = self.model.layout.split(theta[None]), constant_like(shifted)
        curve, beta = self.model.curve, theta[TEMPERATURE] * self.model.temperature.unit
        nodes, step = np.linspace(self.lowest, HIGHEST, COARSE_NODES, retstep=True)
        values = self._curve(nodes - np.log1p(-np.exp(nodes)))
        rises = np.append(np.diff(values) / step, 0)  # The first is 0 too, below the curve's range.
        slopes, intercepts = constant(rises + beta), constant(values - rises * nodes)

        def tabulated(logs: Traced) -> Traced:
            places = (logs * (1 / step) - self.lowest / step).clip(0, len(nodes) - 1).astype(int)
            return slopes.take(places, axis=0) * logs + intercepts.take(places, axis=0)

        is_top = np.where(shifted < 0, 0, 1)
        rivals = (np.exp(shifted) * (1 - is_top)).sum(axis=0) + (is_top.sum(axis=0) - 1)
        log_total = np.log(1 + rivals)
        top_odds = -np.log(np.maximum(rivals, 1e-30)).reshape(1, -1)
        of_top = curve.trace(weights[curve.name], curve.locate(top_odds)).reshape(-1)
        lacking = of_top - beta * log_total - tabulated(-log_total)
        latent = tabulated(shifted - log_total) + is_top * lacking
        inputs = Inputs(shifted, np.empty(0), log_total, None, self.model.scaling)
        for term in self.model.optional_terms:
            latent = latent + term.trace(weights[term.name][0], term.features(inputs))
        return latent

    def _tabulate(self, n_nodes: int) -> Floats:
        logs = np.linspace(self.lowest, HIGHEST, n_nodes)
        return self._curve(logs - np.log1p(-np.exp(logs))).astype(np.float32)

    def _curve(self, log_odds: Floats) -> Floats:
        curve = self.model.curve
        return curve.evaluate(cast(Lookup, self.function.parts[CURVE][1]), curve.locate(log_odds))
