"""Plots of calibration. A display computes its numbers first, and draws them on `.plot(ax)`."""

from gpcal.plots._calibration_curve import (
    CalibrationCurveDisplay,
    compare_calibration_curves,
    compare_classes,
)
from gpcal.plots._confidence import ConfidenceDisplay
from gpcal.plots._decisions import DecisionCurveDisplay, MonitorDisplay
from gpcal.plots._explanation import ExplanationDisplay
from gpcal.plots._feature_effects import FeatureEffectDisplay
from gpcal.plots._latent import LatentDisplay
from gpcal.plots._map import MapDisplay
from gpcal.plots._reliability import ReliabilityDisplay, compare_reliability
from gpcal.plots._smooth_curve import SmoothCurveDisplay
from gpcal.plots._style import compare_curves

__all__ = [
    "CalibrationCurveDisplay",
    "ConfidenceDisplay",
    "DecisionCurveDisplay",
    "ExplanationDisplay",
    "FeatureEffectDisplay",
    "LatentDisplay",
    "MapDisplay",
    "MonitorDisplay",
    "ReliabilityDisplay",
    "SmoothCurveDisplay",
    "compare_calibration_curves",
    "compare_classes",
    "compare_curves",
    "compare_reliability",
]
