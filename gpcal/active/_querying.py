"""Which candidates to query, and whether their labels train or calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from gpcal import metrics
from gpcal._data.arguments import check_choice, check_count
from gpcal._data.scores import check_scores
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Floats, Integers
from gpcal.active._choosing import choose_rows
from gpcal.active._learner import Learner

UNCERTAINTIES = ("entropy", "least_confidence", "margin")


def uncertainty(probabilities: ArrayLike, measure: str = "entropy") -> Floats:
    """Each row's uncertainty, from 0 for a certain prediction to 1 for a uniform one.

    Parameters
    ----------
    probabilities : array-like of shape (n, K), or (n,) for the positive class of two
        The predicted probabilities.
    measure : {"entropy", "least_confidence", "margin"}
        The entropy divided by log K, (1 − p₁) / (1 − 1/K) or 1 − (p₁ − p₂), where p₁ and p₂ are the
        two largest probabilities.

    Returns
    -------
    ndarray of shape (n,)
        The uncertainties.

    Examples
    --------
    >>> uncertainty([[0.5, 0.5], [1, 0]]).tolist()
    [1.0, 0.0]
    """
    remedy = "If these are logits, apply a softmax first."
    scores = check_scores(probabilities, logits=False, name="probabilities", remedy=remedy)
    p, n_classes = scores.values.astype(float).clip(0, 1), scores.n_classes
    if check_choice("measure", measure, UNCERTAINTIES) == "entropy":
        values = entr(p).sum(axis=1) / np.log(n_classes)
    else:
        second, first = np.partition(p, -2, axis=1)[:, -2:].T
        values = 1 - first + second if measure == "margin" else (1 - first) / (1 - 1 / n_classes)
    return values.clip(0, 1) + 0.0  # no −0


@dataclass(frozen=True)
class BeforeTraining(PlainPickleMixin):
    """Every label trains, and first calibrates with the scores that its row had until then.

    The calibrator is fitted to the last `window` such rows. Queried rows are the doubtful ones,
    so a `share` of the labels is spent on other rows, which `calibrate_on` picks.
    """

    window: int = 1000
    share: float = 0.05

    def __post_init__(self) -> None:
        check_count("window", self.window)
        if not 0 <= self.share <= 1:
            raise ValueError(f"share must be from 0 to 1, not {self.share!r}.")


@dataclass(frozen=True)
class FixedSchedule(PlainPickleMixin):
    """After each count of labels in `starts`, the next `size` calibrate, as in the paper."""

    starts: Sequence[int] = (500, 2000, 3500)
    size: int = 250

    def __post_init__(self) -> None:
        check_count("size", self.size)
        for start in self.starts:
            check_count("each of starts", start, minimum=0)


@dataclass(frozen=True)
class WhenMiscalibrated(PlainPickleMixin):
    """The next `size` labels calibrate whenever recent queries fail the calibration test.

    After each batch, it tests the last `window` queries since the calibration set last grew, by
    the probabilities that they had before their labels were known, and acts on a p-value of at
    most `significance`.
    """

    size: int = 250
    window: int = 250
    significance: float = 0.01

    def __post_init__(self) -> None:
        check_count("size", self.size)
        check_count("window", self.window)
        if not 0.001 <= self.significance < 1:
            raise ValueError(f"significance must be from 0.001 to 1, not {self.significance!r}.")


Rule = BeforeTraining | FixedSchedule | WhenMiscalibrated


class Switch:
    """Follows a rule through one simulation. `n_due` labels are due to the calibration set."""

    def __init__(self, rule: Rule | None, seed: int) -> None:
        self.rule, self.seed, self.n_due = rule, seed, 0
        self._starts = sorted(rule.starts) if isinstance(rule, FixedSchedule) else []
        self._labels: list[int] = []
        self._probabilities: list[Floats] = []

    def takes_next(self, n_labels: int) -> bool:
        """Return whether the label after the first `n_labels` calibrates; if so, it is no longer
        due.
        """
        while isinstance(self.rule, FixedSchedule) and self._starts and self._starts[0] <= n_labels:
            self._starts.pop(0)
            self.n_due += self.rule.size
        taken = self.n_due > 0
        self.n_due -= taken
        return taken

    def observe(self, labels: Integers, probabilities: Floats) -> None:
        if not isinstance(self.rule, WhenMiscalibrated) or self.n_due:
            return
        self._labels = [*self._labels, *labels][-self.rule.window :]
        self._probabilities = [*self._probabilities, *probabilities][-self.rule.window :]
        if len(self._labels) < self.rule.window:
            return
        n_resamples = round(2 / self.rule.significance) - 1
        test = metrics.calibration_test(
            self._labels, self._probabilities, n_resamples=n_resamples, random_state=self.seed
        )
        if test.p_value <= self.rule.significance:
            self.n_due, self._labels, self._probabilities = self.rule.size, [], []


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
        ranked = self._most_uncertain(scores, probabilities, most)
        if isinstance(rule := self.switch.rule, BeforeTraining):
            n_others = self.rng.binomial(len(ranked), rule.share) * (self.calibrate_on != "queried")
            kept = ranked[: len(ranked) - n_others]
            rows = np.sort(np.append(kept, self._choose(scores, kept, n_others)))
            self.learner.learn_from_earlier_scores(candidates[rows], scores[rows], rule.window)
            return len(rows)
        queried = np.sort(ranked)
        calibrates = self._assign(len(queried))
        train, calibrate = queried[~calibrates], queried[calibrates]
        if self.calibrate_on != "queried":
            calibrate = self._choose(scores, train, len(calibrate))
        self.learner.learn(candidates[train], candidates[calibrate])
        if not len(calibrate):  # or these probabilities are from an outdated calibrator
            self.switch.observe(self.learner.labels[candidates[train]], probabilities[train])
        return len(queried)

    def _most_uncertain(self, scores: Floats, probabilities: Floats, most: int) -> Integers:
        """Return the places of the rows above the threshold, the most uncertain first."""
        if self.criterion == "random":
            values = self.rng.random(len(probabilities))
        elif self.criterion != "interval":
            values = uncertainty(probabilities, self.criterion)
        elif self.learner.calibrator is None:  # There are no intervals yet.
            values = uncertainty(probabilities)
        else:
            lower, upper = self.learner.calibrator.predict_interval(scores)
            values = (upper - lower).max(axis=1)
        best = np.argsort(-values, kind="stable")[:most]
        return best if self.threshold is None else best[values[best] > self.threshold]

    def _assign(self, n_queried: int) -> np.ndarray:
        """Return whether each of the next labels calibrates."""
        counts = self.learner.n_labels + np.arange(n_queried)
        return np.array([self.switch.takes_next(count) for count in counts], dtype=bool)

    def _choose(self, scores: Floats, taken: Integers, n_rows: int) -> Integers:
        """Return the places of rows to calibrate on, among those that are not yet taken."""
        others = np.setdiff1d(np.arange(len(scores)), taken)
        if not n_rows or self.calibrate_on == "random":
            return self.rng.permutation(others)[:n_rows]
        known, scores = self.learner.calibrated_on, scores[others]
        if len(known):
            scores = np.vstack([scores, self.learner.calibration_scores])
        chosen = choose_rows(
            scores,
            n_rows,
            labelled=len(others) + np.arange(len(known)),
            labels=self.learner.labels[known],
            strategy=self.calibrate_on,
            random_state=self.rng,
        )
        return others[chosen]
