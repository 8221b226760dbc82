"""The validated rows of an audit, and the quantity that it asks about.

Each row has one unknown outcome y of 0 or 1, and every quantity is a ratio of two sums that are
linear in y. A rate, for one, is Σ y / Σ 1, and a recall is Σ accepted·y / Σ y.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from gpcal._data.arguments import check_length, to_numpy
from gpcal._data.classes import check_classes
from gpcal._data.events import find_event, required_event
from gpcal._data.labels import names_of_scores
from gpcal._data.names import VERDICTS, as_verdicts, fold
from gpcal._data.scores import check_scores
from gpcal._data.soft_labels import match_targets
from gpcal._numerics.checked_scores import Scores
from gpcal._utils.types import Array, Flags, Floats, Integers, Label

QUANTITIES = ("rate", "accuracy", "precision", "recall")
REACH = 30.0  # of the log-odds


class CountedScores(NamedTuple):
    """A sample of many rows, which `estimate` takes in place of their scores.

    A line with a label stands for one row with that label, and for any others without one.
    """

    scores: ArrayLike
    counts: Floats  # the rows that each line stands for


def read_scores(X: ArrayLike, logits: bool) -> Scores:
    """A judge's verdicts, such as "pass" and "fail", are scores of 1 and 0."""
    values = to_numpy(X, "scores")
    if values.ndim == 1 and values.dtype.kind in "OUT" and isinstance(values[0], str):
        words, places = np.unique(values.astype(str), return_inverse=True)
        if all(fold(word) in VERDICTS for word in words):
            values = np.array([VERDICTS[fold(word)] for word in words])[places]
    return check_scores(values, logits=logits, name="scores")


def confidence_of(scores: Scores) -> Floats:
    """Return the log-odds by which rows are drawn: of the second of two classes, or of the top."""
    if scores.n_classes == 2:
        return scores.second_log_odds().clip(-REACH, REACH)
    return logit(scores.probabilities().max(axis=0)).clip(-REACH, REACH)


def have_labels(labels: ArrayLike | None, n_rows: int) -> Flags:
    """Return whether each row has a label, and not NaN, None or blank text."""
    import pandas as pd

    if labels is None:
        return np.zeros(n_rows, bool)
    values = _as_labels(labels)
    if values.ndim != 1:
        raise ValueError(f"labels has shape {values.shape}. Pass one label, or NaN, for each row.")
    check_length(values, n_rows, "labels")
    is_known = ~pd.isna(values)
    if values.dtype.kind in "OUT":
        is_known[is_known] = np.char.strip(values[is_known].astype(str)) != ""
    return is_known


def _as_labels(labels: ArrayLike) -> Array:
    """NumPy would turn a NaN among texts into the text "nan"."""
    if isinstance(labels, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(labels), np.array(None), labels.data)
    return np.array(labels, object) if isinstance(labels, list) else to_numpy(labels, "labels")


def _two_classes(found: list[Label], pos_label: Label | None) -> ArrayLike | None:
    """Return the classes with that of the scores second, if words or `pos_label` tell it."""
    others = [label for label in found if label != pos_label]
    if words := as_verdicts(found):
        return words
    return np.array([others[0], pos_label]) if pos_label is not None and len(others) == 1 else None


class Labels(NamedTuple):
    rows: Integers  # that have one
    columns: Integers  # of their classes
    classes: Array
    event: int | None  # the column of the class that a rate is about, if anything tells it

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        scores: Scores,
        labels: ArrayLike | None,
        classes: ArrayLike | None,
        pos_label: Label | None,
    ) -> Self:
        rows, names = (
            np.flatnonzero(have_labels(labels, len(scores))),
            names_of_scores(X, scores.n_columns),
        )
        if labels is None or not len(rows):
            listed = range(scores.n_classes) if classes is None else classes
            columns, found = rows, check_classes(listed, scores.n_classes)
        else:
            known = np.array(_as_labels(labels)[rows].tolist())
            if known.dtype.kind == "f" and (known == np.rint(known)).all():
                known = known.astype(int)  # The gaps have made floats of them.
            if classes is None and scores.n_columns == 1:
                classes = _two_classes(np.unique(known).tolist(), pos_label)
            target, found = match_targets(
                known, scores.take(rows), X, classes, np.ones(len(rows)), "labels"
            )
            if target.as_y.ndim > 1:
                raise ValueError("labels holds fractions. Pass each labelled row's class.")
            columns = target.labels.astype(int)
        if len(found) > 2 and pos_label is None:
            return cls(rows, columns, found, None)
        event = find_event(found, pos_label, are_listed=classes is not None, score_names=names)
        return cls(rows, columns, found, event)


@dataclass(frozen=True)
class Quantity:
    """Σ (base + gain·y) / Σ (size + growth·y). Each of these has an entry for each row."""

    base: Floats
    gain: Floats
    size: Floats
    growth: Floats

    def weighted(self, weights: Floats | Flags) -> "Quantity":
        return Quantity(*(weights * part for part in vars(self).values()))

    def at(self, outcomes: Floats) -> float:
        whole = self.size.sum() + self.growth @ outcomes
        return float((self.base.sum() + self.gain @ outcomes) / whole) if whole > 0 else np.nan

    def gradient(self, outcomes: Floats) -> Floats:
        """Return how much each row's outcome moves the quantity."""
        whole = self.size.sum() + self.growth @ outcomes
        return (self.gain - self.at(outcomes) * self.growth) / max(whole, 1e-300)


class Question(NamedTuple):
    quantity: Quantity
    log_odds: Floats  # of each row's outcome, by its scores
    outcomes: Floats  # of the labelled rows
    words: str  # such as "rate of class 1"

    @classmethod
    def of(cls, of: str, scores: Scores, labels: Labels, threshold: float | None) -> Self:
        p, is_binary, event = scores.probabilities(), scores.n_classes == 2, labels.event
        zeros, ones = np.zeros(len(scores)), np.ones(len(scores))
        if threshold is not None and (of == "rate" or (of == "accuracy" and not is_binary)):
            raise ValueError(f"The {of} needs no threshold. Leave it out, or ask for a precision.")
        at = "" if threshold is None else f" at a threshold of {threshold:g}"
        if not is_binary and (of == "accuracy" or (of == "precision" and event is None)):
            accepted = 1.0 * (p.max(axis=0) >= (threshold or 0))
            outcomes = p.argmax(axis=0)[labels.rows] == labels.columns
            quantity = Quantity(zeros, accepted, accepted, zeros)
            return cls(quantity, confidence_of(scores), 1.0 * outcomes, f"{of}{at}")
        if is_binary:
            is_symmetric = of == "accuracy" and threshold is None
            event = 1 if event is None and is_symmetric else required_event(event, labels.classes)
        elif event is None:
            raise ValueError(f"A {of} is that of one class. Name it with pos_label=.")
        if threshold is None and not is_binary:
            accepted = 1.0 * (p.argmax(axis=0) == event)
        else:  # A float32 score of 0.9 lies just below that number, and must still meet it.
            accepted = 1.0 * (p[event] >= (0.5 if threshold is None else threshold) * (1 - 1e-7))
        quantity = {
            "rate": Quantity(zeros, ones, ones, zeros),
            "accuracy": Quantity(1 - accepted, 2 * accepted - 1, ones, zeros),
            "precision": Quantity(zeros, accepted, accepted, zeros),
            "recall": Quantity(zeros, accepted, zeros, ones),
        }[of]
        log_odds = confidence_of(scores) * (2 * event - 1) if is_binary else logit(p[event])
        subject = "" if of == "accuracy" else f" of class {labels.classes.tolist()[event]!r}"
        outcomes = 1.0 * (labels.columns == event)
        return cls(quantity, log_odds.clip(-REACH, REACH), outcomes, f"{of}{subject}{at}")

    def guessed_chances(self) -> Floats:
        """Return the chances to assume before there is any label. No score is taken for certain."""
        return 0.05 + 0.9 * expit(self.log_odds)
