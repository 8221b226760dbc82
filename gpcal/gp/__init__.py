"""GP calibration: the estimator, its posterior and the NumPy engine. Import from `gpcal`."""
