"""What a reader needs who is no statistician: the terms, and decisions in cases per thousand."""

import re
from collections.abc import Iterable

import numpy as np

from gpcal._cli._report_figures import Example
from gpcal._cli._verdict import percent
from gpcal._io.labelled import LabelledScores
from gpcal.metrics._net_benefit import least_to_meet
from gpcal.metrics._predictions import check_multilabel, check_predictions

TERMS = {
    "log-loss": "a penalty for giving what happens a low probability; lower is better",
    "ECE": "the average gap between stated probabilities and observed rates",
    "MCE": "the largest gap between stated probabilities and observed rates",
    "Brier score": "the mean squared gap between a probability and what happened",
    "error": "the share of cases in which the most probable class is wrong",
    "overconfidence": "how sure the model is, on average, when it is wrong",
    "underconfidence": "how unsure the model is, on average, when it is right",
    "calibration slope": "1 is right, and less means that the probabilities are too extreme",
    "calibration intercept": "0 is right, and more means that the probabilities are too low",
    "observed / expected": "events that happened, divided by those that were predicted",
    "AUC": "how often an event has a higher score than a case without one",
    "miscalibration": "the part of the penalty that a correction could remove",
    "discrimination": "how far the scores lower the penalty by telling cases apart",
    "uncertainty": "the penalty for always predicting the overall rate",
    "Gaussian process": "a smooth curve that bends only as far as the data support",
}
METHODS = {
    "none": "the scores as they are",
    "temperature": "one factor that makes all probabilities softer or sharper",
    "platt": "an S-shaped curve for each class",
    "beta": "a curve with three parameters for each class",
    "isotonic": "a rising staircase for each class",
    "histogram": "the observed rate in each range of the scores",
    "bbq": "an average over several sets of ranges of the scores",
    "vector": "a factor and an offset for each class",
    "dirichlet": "each class corrected by the scores of all classes",
    "venn-abers": "a cautious blend of two rising staircases",
    "gp": "a smooth curve, with corrections for classes and features where the data support them",
    "gp-monotone": "a smooth curve that never changes the predicted class",
    "gp-published": "the smooth curve of the original paper",
    "gp, updated": "that smooth curve, which goes on learning as labels come in",
}
LEVELS_OF_TRUST = (0.5, 0.9, 0.99)


class Glossary:
    """It defines each term once, where the page first has it."""

    def __init__(self) -> None:
        self._undefined, self._methods = dict(TERMS), dict(METHODS)

    def explained(self, text: str, method: str | None = None) -> str:
        """Add a definition in brackets after each new term, and after the name of a `method`."""
        if method in self._methods and f" {method}." in text:
            text = text.replace(f" {method}.", f" {method} ({self._methods.pop(method)}).", 1)
        found = [(match.end(), term) for term in self._undefined if (match := _find(term, text))]
        for end, term in sorted(found, reverse=True):
            text = f"{text[:end]} ({self._undefined.pop(term)}){text[end:]}"
        return text

    def definitions(self, cells: Iterable[str]) -> list[tuple[str, str]]:
        """Define the new methods and terms among the titles of a table."""
        titles = list(cells)
        methods = [(name, self._methods.pop(name)) for name in titles if name in self._methods]
        terms = [term for term in self._undefined if any(_find(term, title) for title in titles)]
        return methods + [(term, self._undefined.pop(term)) for term in terms]


def decisions(data: LabelledScores, example: Example) -> tuple[str, list[list[str]]]:
    """Return an introduction, and a table of what the same rules do before and after the
    correction.
    """
    events = {}
    for title, p in example.predictions.items():
        if data.is_multilabel:
            checked = check_multilabel(example.labels, p, example.weights, None, -1, None)
        else:
            checked = check_predictions(example.labels, p, example.weights, range(p.shape[1]))
        events[title] = next(checked.events("auto"))
    outcomes, shares = events["Uncalibrated"][1], 1000 * checked.weights / checked.weights.sum()
    if is_risk := data.is_risk or data.is_multilabel:
        rate = float(f"{shares @ outcomes / 1000:.1g}")
        thresholds = sorted(
            {min(max(rate, 1e-6), 0.9), 0.5, 0.8 if rate > 0.2 else min(2 * rate, 0.5)} - {0}
        )
        subject = "a label" if data.is_multilabel else f"'{data.classes[1]}'"
        text = f"Suppose that you act whenever the probability of {subject} reaches a threshold."
        rows = [
            [
                "Threshold",
                "Probabilities",
                "Acted on",
                "Events caught",
                "False alarms",
                "Events missed",
            ]
        ]
    else:
        thresholds = list(LEVELS_OF_TRUST)
        text = "Suppose that you accept the model's answer whenever it is at least this sure."
        rows = [["At least this sure", "Probabilities", "Accepted", "Right", "Wrong", "Left over"]]
    for threshold in thresholds:
        for title, (forecasts, outcomes) in events.items():
            taken = forecasts >= least_to_meet(
                threshold, float(np.finfo(data.scores.dtype).eps) / 2
            )
            cases = (
                taken,
                taken * outcomes,
                taken * (1 - outcomes),
                ~taken * (outcomes if is_risk else 1),
            )
            rows.append(
                [
                    percent(threshold).replace(".0%", "%"),
                    title,
                    *(_cases(shares @ x) for x in cases),
                ]
            )
    return f"{text} This is what then happens in every thousand cases.", rows


def _cases(count: float) -> str:
    return (
        f"{count:,.0f}" if count >= 10 else np.format_float_positional(count, 2, False, False, "-")
    )


def _find(term: str, text: str) -> re.Match[str] | None:
    """Find a term, but not in "sign of miscalibration" or "sampling error", which mean other
    things.
    """
    return re.search(rf"(?<!sign of )(?<!sampling )\b{re.escape(term)}\b", text, re.IGNORECASE)
