"""`gpcal demo`: calibrate a random forest on the digits that ship with scikit-learn."""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from gpcal import GPCalibration, TemperatureScaling, metrics, plots

MEASURES = {
    "log-loss": metrics.log_loss,
    "Brier": metrics.brier_score,
    "ECE": metrics.expected_calibration_error,
    "error": metrics.error_rate,
}


def run_demo(folder: Path) -> None:
    """Print held-out figures before and after calibration, and draw them in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    images, digits = load_digits(return_X_y=True)
    train_images, images, train_digits, digits = train_test_split(
        images, digits, train_size=400, stratify=digits, random_state=0
    )
    forest = RandomForestClassifier(random_state=0).fit(train_images, train_digits)
    scores, test_scores, labels, test_labels = train_test_split(
        forest.predict_proba(images), digits, train_size=500, stratify=digits, random_state=0
    )
    calibrator = GPCalibration().fit(scores, labels)
    predictions = {
        "Uncalibrated": test_scores,
        "Temperature scaling": TemperatureScaling().fit(scores, labels).predict_proba(test_scores),
        "GP calibration": calibrator.predict_proba(test_scores),
    }

    print(
        f"A random forest on handwritten digits: {len(train_digits)} images train it, "
        f"{len(labels)} calibrate it and {len(test_labels)} test it.\n"
    )
    print(" " * 20 + "".join(f"{title:>10}" for title in MEASURES))
    for name, probabilities in predictions.items():
        values = (measure(test_labels, probabilities) for measure in MEASURES.values())
        print(f"{name:20}" + "".join(f"{value:10.4f}" for value in values))
    print(f"\n{calibrator.summary()}")

    figure = Figure(figsize=(11, 4.9), layout="constrained")
    plots.compare_reliability(test_labels, predictions, ax=figure.subplots(1, 3), n_bins=10)
    picture = folder / "reliability.png"
    figure.savefig(picture, dpi=120)
    print(f"\nWrote {picture}")
