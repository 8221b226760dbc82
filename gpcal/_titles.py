"""How tables and plots name the measures."""

TITLES = {
    "brier": "Brier score",
    "confidence_ratio": "Over- / underconfidence",
    "ece": "ECE",
    "error": "Error",
    "fit_time": "Fit time (s)",
    "log_loss": "Log-loss",
    "mce": "MCE",
    "memory": "Memory (MB)",
    "n_calibration": "Calibration labels",
    "n_labels": "Labels",
    "overconfidence": "Overconfidence",
    "predict_time": "Predict time (s)",
    "sharpness": "Sharpness",
    "underconfidence": "Underconfidence",
}


def measure_title(measure: str) -> str:
    return TITLES.get(measure, measure)
