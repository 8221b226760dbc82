"""Calibration rows from batches: a model's outputs on them, and a sample of bounded size."""
