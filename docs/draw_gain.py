"""Draw the README's picture from a file of logits; development.md gives the command."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.model_selection import train_test_split

from gpcal import GPCalibration, metrics

data = np.load(sys.argv[1])
logits, test_logits, labels, test_labels = train_test_split(
    data["scores"], data["labels"], train_size=1000, random_state=0
)
calibrator = GPCalibration(logits=True).fit(logits, labels)
curves = {
    "The network alone": (softmax(test_logits, axis=1), "#D55E00", "s"),
    "With gpcal": (calibrator.predict_proba(test_logits), "#0072B2", "o"),
}

figure = Figure(figsize=(6, 4), layout="constrained")
ax = figure.subplots()
ax.plot([0, 1], [0, 1], "--", color="grey", linewidth=1, label="Perfect")
for name, (probabilities, colour, marker) in curves.items():
    right = probabilities.argmax(axis=1) == test_labels
    accuracy, confidence = calibration_curve(
        right, probabilities.max(axis=1), n_bins=10, strategy="quantile"
    )
    ece = metrics.expected_calibration_error(test_labels, probabilities)
    ax.plot(confidence, accuracy, color=colour, marker=marker, label=f"{name} (ECE {ece:.1%})")
ax.set(xlabel="How sure it says it is", ylabel="How often it is right")
ax.set(xlim=(0.1, 1.02), ylim=(0.1, 1.02))
ax.xaxis.set_major_formatter(PercentFormatter(1))
ax.yaxis.set_major_formatter(PercentFormatter(1))
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False, reverse=True)
figure.savefig(Path(__file__).with_name("gain.png"), dpi=110)
