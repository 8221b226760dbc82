"""Plots of calibration. A display computes its numbers first, and draws them on `.plot(ax)`."""

from gpcal.plots._reliability import ReliabilityDisplay, compare_reliability

__all__ = ["ReliabilityDisplay", "compare_reliability"]
