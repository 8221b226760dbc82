"""Whether a risk model is miscalibrated, in terms of rates."""

from typing import Any

import numpy as np

from gpcal import metrics
from gpcal.metrics._by_subgroup import FALSE_ALARMS
from gpcal.metrics._condensed import condensed, quick_intervals
from gpcal.metrics._predictions import Predictions
from gpcal.metrics._rate_tests import Events

FEW_EVENTS = 100  # rows of the rarer class
NOTICEABLE = 0.05  # in the logarithm of an odds ratio or of a slope
NEGLIGIBLE = 1e-10  # a rate that is written as 0


def percent(share: float) -> str:
    """To one decimal, or to two significant digits below 1%."""
    if not NEGLIGIBLE < share < 0.01:
        return f"{share:.1%}"
    rounded = float(f"{100 * share:.1e}")
    return f"{rounded:.{1 - int(np.floor(np.log10(rounded)))}f}%"


def judge_rates(predictions: Predictions, options: dict[str, Any]) -> tuple[float, str]:
    """A p-value and a text, given the `options` of `calibration_test`.

    The test of the rate gets half of the false alarms, and three other tests share the rest.
    """
    labels, events = predictions.labels, Events.of(predictions)
    rows: Any = condensed(predictions)
    whole = events.test_rates(everyone := np.zeros_like(labels), 1)
    n_rows, predicted, observed, of_rate = (float(value[0]) for value in whole)
    of_shape = min(
        events.test_halves(everyone, whole)[0][0],
        metrics.calibration_test(rows.labels, rows, metric=metrics.log_loss, **options).p_value,
        metrics.calibration_test(rows.labels, rows, **options).p_value,
    )
    p_value = float(min(1, 2 * of_rate, 6 * of_shape))
    rates = f"The model predicts a rate of {percent(predicted)}, and {percent(observed)} occur"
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
    if high < np.exp(-NOTICEABLE) or low > np.exp(NOTICEABLE):
        spread = "too extreme" if slope < 1 else "too cautious"
        shape = f" Its probabilities are {spread}: the calibration slope is {slope:.2f}."
    if 2 * of_rate > FALSE_ALARMS:
        finding = "Miscalibrated in some ranges of the score."
        return p_value, f"{finding} {rates}, which is within sampling error.{shape}"
    odds = observed * (1 - predicted), predicted * (1 - observed)
    slight = not shape and max(odds) < np.exp(NOTICEABLE) * min(odds)
    direction = "too low" if observed > predicted else "too high"
    direction = f"slightly {direction}" if slight else direction
    ratio = f": {observed / predicted:,.2f} times as many" if predicted > NEGLIGIBLE else ""
    return p_value, f"Miscalibrated: the risks are {direction}. {rates}{ratio}.{shape}"
