"""Whether a model is miscalibrated, in plain words. For a risk model, they speak of rates."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from gpcal import metrics
from gpcal._io.labelled import LabelledScores
from gpcal._io.schema.kind import as_scores
from gpcal._utils.types import Arguments, Floats, Integers
from gpcal.metrics._by_subgroup import FALSE_ALARMS, Events
from gpcal.metrics._condensed import (
    condensed,
    is_large,
    log_loss_test,
    quick_intervals,
    top_label_events,
)
from gpcal.metrics._predictions import Predictions, check_multilabel, check_predictions
from gpcal.metrics._resampling import CalibrationTest

FEW_EVENTS = 100  # rows of the rarer class
NOTICEABLE_LOG = 0.05  # in the logarithm of an odds ratio or of a slope
NEGLIGIBLE = 1e-10  # a rate that is written as 0


def percent(share: float) -> str:
    """Format a share to one decimal, or to two significant digits below 1%."""
    if not NEGLIGIBLE < share < 0.01:
        return f"{share:.1%}"
    rounded = float(f"{100 * share:.1e}")
    return f"{rounded:.{1 - int(np.floor(np.log10(rounded)))}f}%"


def judge_rates(predictions: Predictions, options: Arguments) -> tuple[float, str]:
    """Return a p-value and a text, given the `options` of `calibration_test`.

    The test of the rate gets half of the false alarms, and three other tests share the rest.
    """
    labels, events = predictions.labels, Events.of(predictions)
    rows = condensed(predictions)
    whole = events.test_rates(everyone := np.zeros_like(labels), 1)
    n_rows, _, observed, of_rate = (float(value[0]) for value in whole)
    predicted = predictions.expected_rate()
    of_shape = min(
        events.test_halves(everyone, whole)[0][0],
        metrics.calibration_test(rows.labels, rows, metric=metrics.log_loss, **options).p_value,
        metrics.calibration_test(rows.labels, rows, **options).p_value,
    )
    p_value = float(min(1, 2 * of_rate, 6 * of_shape))
    of_class = f" for {predictions.subject}" if predictions.subject else ""
    rates = f"The model predicts a rate of {percent(predicted)}{of_class}"
    rates += f", and {percent(observed)} occur"
    if p_value > FALSE_ALARMS:
        n_events = round(n_rows * min(observed, 1 - observed))
        few = f" The rarer class is only {n_events} of the rows, so it could hide." * (
            n_events < FEW_EVENTS
        )
        return p_value, f"No sign of miscalibration.{few} {rates}, which is within sampling error."

    seed, shape = options["random_state"], ""
    ((slope, low, high),) = quick_intervals(
        predictions, [metrics.calibration_slope], 0.95, 100, seed
    )
    if high < np.exp(-NOTICEABLE_LOG) or low > np.exp(NOTICEABLE_LOG):
        spread = "too extreme" if slope < 1 else "too cautious"
        shape = f" Its probabilities are {spread}: the calibration slope is {slope:.2f}."
    if 2 * of_rate > FALSE_ALARMS:
        finding = "Miscalibrated in some ranges of the score."
        return p_value, f"{finding} {rates}, which is within sampling error.{shape}"
    odds = observed * (1 - predicted), predicted * (1 - observed)
    slight = not shape and max(odds) < np.exp(NOTICEABLE_LOG) * min(odds)
    direction = "too low" if observed > predicted else "too high"
    direction = f"slightly {direction}" if slight else direction
    ratio = f": {observed / predicted:,.2f} times as many" if predicted > NEGLIGIBLE else ""
    return p_value, f"Miscalibrated: the risks are {direction}. {rates}{ratio}.{shape}"


NOTICEABLE = 0.01  # ECE beyond noise, or a gap between confidence and accuracy
FEW_ROWS = 500
CLASSWISE_ENTRIES = 2_000_000  # beyond this, a test of every class takes too long


class Verdict(NamedTuple):
    miscalibrated: bool
    p_value: float
    text: str


def own_probabilities(scores: Floats, logits: bool) -> Floats:
    """Return what the model itself says, with one column per class."""
    if not logits and scores.shape[1] > 1:
        return scores
    return as_scores(scores, "logits" if logits else "probabilities").probabilities().T


def own_predictions(data: LabelledScores) -> Predictions:
    """Return the model's own probabilities with the labels and weights, as the
    metrics take them.
    """
    if data.is_multilabel:
        cells = expit(data.scores) if data.logits else data.scores
        predictions = check_multilabel(data.indices, cells, data.weights, data.classes, -1, None)
        return predictions.with_groups(data.groups)
    probabilities = own_probabilities(data.scores, data.logits)
    predictions = check_predictions(data.targets, probabilities, data.weights, None)
    return replace(
        predictions.with_groups(data.groups),
        is_confidence=data.predicted_classes is not None,
        classes=data.classes,
        census=data.census,
    )


def count_resamples(n_rows: int) -> int:
    return int(np.clip(5_000_000 // n_rows, 200, 1000))


def judge(labels: Integers, y_prob: ArrayLike, seed: int) -> Verdict:
    """Test the top label, each class, and the log-loss, which notices confident mistakes.

    The smallest p-value is multiplied by the number of tests (Bonferroni). A risk model, of
    two classes, is judged by its rates instead.
    """
    predictions = check_predictions(labels, y_prob, None, None)
    probabilities = predictions.probabilities
    options = {"n_resamples": count_resamples(len(labels)) - 1, "random_state": seed}
    two = probabilities.shape[1] == 2
    if predictions.shares is not None:
        return _judge_soft_labels(predictions)
    if two and not predictions.is_confidence:
        p_value, text = judge_rates(predictions, options)
        return Verdict(p_value <= FALSE_ALARMS, p_value, text)
    tests = top, loss, *by_class = list(_tests(predictions, options))
    p_value = min(1.0, len(tests) * min(test.p_value for test in tests))
    ece = f"Its ECE is {top.statistic:.3f}, where noise alone would give {top.expected:.3f}."
    if p_value > FALSE_ALARMS:
        few = f" With only {len(labels)} rows, it could hide." if len(labels) < FEW_ROWS else ""
        return Verdict(False, p_value, f"No sign of miscalibration.{few} {ece}")

    confidence = predictions.mean(predictions.top_label()[0])
    accuracy = 1 - metrics.error_rate(labels, predictions)
    excess = max(test.statistic - test.expected for test in (top, *by_class))
    if abs(confidence - accuracy) > max(NOTICEABLE, top.expected):
        finding = f"Miscalibrated: {'over' if confidence > accuracy else 'under'}confident."
    elif excess > NOTICEABLE or loss.statistic > 1.1 * loss.expected:
        finding = "Miscalibrated for some classes or ranges, though about right on average."
    else:
        finding = "Slightly miscalibrated."
    claim = f"On average the model claims {confidence:.1%} and is right {accuracy:.1%} of the time."
    return Verdict(True, p_value, f"{finding} {claim} {ece}")


def _judge_soft_labels(predictions: Predictions) -> Verdict:
    """The tests take a row for as noisy as one label, which errs on the side of caution."""
    events, everyone = Events.of(predictions), np.zeros_like(predictions.labels)
    whole = events.test_rates(everyone, 1)
    p_value = float(min(1, 2 * whole.p_value[0], 2 * events.test_halves(everyone, whole)[0][0]))
    subject = predictions.subject or "its top class"
    predicted, observed = percent(whole.predicted[0]), percent(whole.observed[0])
    is_off = p_value <= FALSE_ALARMS
    return Verdict(
        is_off,
        p_value,
        f"{'Miscalibrated' if is_off else 'No sign of miscalibration'}. On average the model gives "
        f"{subject} {predicted}, and the labels give it {observed}.",
    )


def _tests(predictions: Predictions, options: Arguments) -> Iterator[CalibrationTest]:
    """Test the top label, the log-loss and, unless that would take too long, each class."""

    def test(rows: Predictions, **arguments: Any) -> CalibrationTest:
        return metrics.calibration_test(rows.labels, rows, **options, **arguments)

    if predictions.probabilities.shape[1] == 2:
        variants: tuple[Arguments, ...] = {}, {"metric": metrics.log_loss}
        yield from (test(condensed(predictions), **variant) for variant in variants)
        return
    if is_large(predictions):
        yield test(condensed(top_label_events(predictions)))
        yield log_loss_test(predictions)
    else:
        yield from (test(predictions), test(predictions, metric=metrics.log_loss))
    if predictions.probabilities.size <= CLASSWISE_ENTRIES:
        yield test(predictions, target="classwise")
