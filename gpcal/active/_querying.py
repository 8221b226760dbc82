"""Which candidates to query, and whether their labels train or calibrate."""

from dataclasses import dataclass

import numpy as np

from gpcal._utils.types import Floats, Integers
from gpcal.active._choosing import choose_rows
from gpcal.active._learner import Learner
from gpcal.active._switching import Switch
from gpcal.active._uncertainty import uncertainty


@dataclass(frozen=True)
class QueryStrategy:
    learner: Learner
    switch: Switch
    criterion: str
    threshold: float | None
    calibrate_on: str
    rng: np.random.Generator

    def query(self, candidates: Integers, most: int) -> int:
        """Query and learn from at most `most` of the `candidates`, and return how many that was."""
        scores = self.learner.scores_of(candidates)
        probabilities = self.learner.calibrated(scores)
        queried = self._most_uncertain(probabilities, most)
        calibrates = self._assign(len(queried))
        train, calibrate = queried[~calibrates], queried[calibrates]
        if len(calibrate) and self.calibrate_on != "queried":
            others = np.setdiff1d(np.arange(len(candidates)), train)
            calibrate = others[self._choose(scores[others], len(calibrate))]
        self.learner.learn(candidates[train], candidates[calibrate])
        if not len(calibrate):  # or these probabilities are from an outdated calibrator
            self.switch.observe(self.learner.labels[candidates[train]], probabilities[train])
        return len(queried)

    def _most_uncertain(self, probabilities: Floats, most: int) -> Integers:
        """The places of the most uncertain rows above the threshold, in ascending order."""
        if self.criterion == "random":
            values = self.rng.random(len(probabilities))
        else:
            values = uncertainty(probabilities, self.criterion)
        best = np.argsort(-values, kind="stable")[:most]
        return np.sort(best if self.threshold is None else best[values[best] > self.threshold])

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
