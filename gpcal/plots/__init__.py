"""Plots of calibration. A display computes its numbers first, and draws them on `.plot(ax)`."""

from gpcal.plots._confidence import ConfidenceDisplay
from gpcal.plots._curves import compare_curves
from gpcal.plots._latent import LatentDisplay
from gpcal.plots._reliability import ReliabilityDisplay, compare_reliability

__all__ = [
    "ConfidenceDisplay",
    "LatentDisplay",
    "ReliabilityDisplay",
    "compare_curves",
    "compare_reliability",
]
