"""Exports. A calibrator describes itself once, and each target renders that description."""
