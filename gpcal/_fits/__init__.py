"""Fitted values: all that a calibrator has learned, frozen, with the predictions that follow.

Exports, storage, plots, thresholds and the monitor read these values, and never an estimator.
"""
