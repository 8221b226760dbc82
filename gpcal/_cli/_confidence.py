"""Metrics where the scores are the confidence in a predicted label, and the label 1 is "right"."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpcal.metrics import Metric
from gpcal.metrics._predictions import check_predictions
from gpcal.metrics._registry import STANDARD_METRICS

NEED_EVERY_CLASS = ("log_loss", "brier")  # With more than two classes, a confidence is too little.


def confidence_metrics() -> dict[str, Metric]:
    """The standard metrics, for which the predicted label is the top one however unsure it is."""
    metrics = STANDARD_METRICS.items()
    return {name: replace(m, function=partial(_of_confidence, m.function)) for name, m in metrics}


def _of_confidence(
    metric: Callable[..., float], labels: Any, probabilities: Any, sample_weight: Any = None
) -> float:
    predictions = check_predictions(labels, probabilities, sample_weight, np.arange(2))
    return metric(predictions.labels, replace(predictions, is_confidence=True))
