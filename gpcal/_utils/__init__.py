"""General helpers, which know nothing of calibration."""
