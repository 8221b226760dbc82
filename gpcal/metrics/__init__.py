"""Metrics of probabilistic predictions.

Each takes `(y_true, y_prob, *, ..., sample_weight=None, classes=None)`. `y_prob` is (n, K), or
(n,) for the positive class of two, and labels are matched to its columns as in the calibrators.
Dense outputs need `class_axis` and `ignore_index`. On multi-label data a metric is the mean over
the labels, and `per_label` gives each one's.
`METRICS` maps the name of each metric in a table to its `Metric`.
"""

from gpcal.metrics._by_subgroup import calibration_by_subgroup
from gpcal.metrics._calibration_error import (
    expected_calibration_error,
    maximum_calibration_error,
    smooth_calibration_error,
)
from gpcal.metrics._confidence import (
    confidence_ratio,
    odds_correct,
    overconfidence,
    sharpness,
    underconfidence,
)
from gpcal.metrics._decomposition import discrimination, miscalibration, uncertainty
from gpcal.metrics._net_benefit import net_benefit
from gpcal.metrics._per_label import per_label
from gpcal.metrics._registry import METRICS, Metric, scorer
from gpcal.metrics._resampling import bootstrap_interval, calibration_test
from gpcal.metrics._risk_models import (
    calibration_intercept,
    calibration_slope,
    certain_scores,
    observed_over_expected,
    roc_auc,
)
from gpcal.metrics._scoring_rules import brier_score, error_rate, log_loss
from gpcal.metrics._smooth_curve import integrated_calibration_index

__all__ = [
    "METRICS",
    "Metric",
    "bootstrap_interval",
    "brier_score",
    "calibration_by_subgroup",
    "calibration_intercept",
    "calibration_slope",
    "calibration_test",
    "certain_scores",
    "confidence_ratio",
    "discrimination",
    "error_rate",
    "expected_calibration_error",
    "integrated_calibration_index",
    "log_loss",
    "maximum_calibration_error",
    "miscalibration",
    "net_benefit",
    "observed_over_expected",
    "odds_correct",
    "overconfidence",
    "per_label",
    "roc_auc",
    "scorer",
    "sharpness",
    "smooth_calibration_error",
    "uncertainty",
    "underconfidence",
]
