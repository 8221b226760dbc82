"""Which of the rows on offer to buy, and what for."""

from dataclasses import dataclass

import numpy as np

from gpcal._utils.types import Floats, Integers
from gpcal.active._choosing import choose_rows
from gpcal.active._learner import Learner
from gpcal.active._queries import uncertainty
from gpcal.active._switching import Switch


@dataclass(frozen=True)
class Buyer:
    learner: Learner
    switch: Switch
    query: str
    threshold: float | None
    calibrate_on: str
    rng: np.random.Generator

    def buy(self, offer: Integers, most: int) -> int:
        """Buy and learn from at most `most` rows of `offer`, and return how many that was."""
        scores = self.learner.scores_of(offer)
        probabilities = self.learner.calibrated(scores)
        queried = self._query(probabilities, most)
        calibrates = self._assign(len(queried))
        train, calibrate = queried[~calibrates], queried[calibrates]
        if len(calibrate) and self.calibrate_on != "queried":
            others = np.setdiff1d(np.arange(len(offer)), train)
            calibrate = others[self._choose(scores[others], len(calibrate))]
        self.learner.learn(offer[train], offer[calibrate])
        if not len(calibrate):  # or these probabilities are from an outdated calibrator
            self.switch.observe(self.learner.labels[offer[train]], probabilities[train])
        return len(queried)

    def _query(self, probabilities: Floats, most: int) -> Integers:
        """The places of the most uncertain rows above the threshold, in the order of the offer."""
        if self.query == "random":
            doubt = self.rng.random(len(probabilities))
        else:
            doubt = uncertainty(probabilities, self.query)
        best = np.argsort(-doubt, kind="stable")[:most]
        return np.sort(best if self.threshold is None else best[doubt[best] > self.threshold])

    def _assign(self, n_queried: int) -> np.ndarray:
        """Whether each of the next labels calibrates."""
        counts = self.learner.n_labels + np.arange(n_queried)
        return np.array([self.switch.takes_next(count) for count in counts], dtype=bool)

    def _choose(self, scores: Floats, n_rows: int) -> Integers:
        known = self.learner.held_out
        if len(known):
            scores = np.vstack([scores, self.learner.scores_of(known)])
        return choose_rows(
            scores,
            n_rows,
            labelled=np.arange(len(scores) - len(known), len(scores)),
            labels=self.learner.labels[known],
            strategy=self.calibrate_on,
            random_state=self.rng,
        )
