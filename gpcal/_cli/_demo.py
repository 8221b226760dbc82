"""`gpcal demo`: calibrate a random forest on the digits that ship with scikit-learn."""

from argparse import Namespace
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from gpcal import GPCalibration, TemperatureScaling, cross_validate, plots
from gpcal._cli._console import announce, print_json, print_table
from gpcal._cli._report import write_report
from gpcal._io.labelled import LabelledScores
from gpcal._utils.files import write_atomically
from gpcal._utils.types import Floats, Integers
from gpcal.metrics import METRICS

SHOWN = ("log_loss", "brier", "ece", "error")

NEXT_STEP = "For your own model, run: gpcal compare FILE --report report.html"


def run(options: Namespace) -> None:
    """Print held-out figures before and after calibration, and write a picture and a report."""
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"{error}. Choose another folder with --out.") from None
    images, digits = load_digits(return_X_y=True)
    train_images, images, train_digits, digits = train_test_split(
        images, digits, train_size=400, stratify=digits, random_state=0
    )
    forest = RandomForestClassifier(random_state=0).fit(train_images, train_digits)
    all_scores = forest.predict_proba(images)
    scores, test_scores, labels, test_labels = train_test_split(
        all_scores, digits, train_size=500, stratify=digits, random_state=0
    )
    calibrator = GPCalibration().fit(scores, labels)
    predictions = {
        "Uncalibrated": test_scores,
        "Temperature scaling": TemperatureScaling().fit(scores, labels).predict_proba(test_scores),
        "GP calibration": calibrator.predict_proba(test_scores),
    }
    results = {
        name: {metric: METRICS[metric](test_labels, probabilities) for metric in SHOWN}
        for name, probabilities in predictions.items()
    }
    if options.json:
        print_json(results)
    else:
        print(
            f"A random forest on handwritten digits: {len(train_digits)} images train it, "
            f"{len(labels)} calibrate it and {len(test_labels)} test it.\n"
        )
        rows = [[name, *(f"{v:.4f}" for v in values.values())] for name, values in results.items()]
        print_table([["", *(METRICS[metric].title for metric in SHOWN)], *rows])
        print(f"\n{calibrator.summary()}\n")

    picture, report = options.out / "reliability.png", options.out / "report.html"
    figure = Figure(figsize=(11, 4.9), layout="constrained")
    plots.compare_reliability(test_labels, predictions, ax=figure.subplots(1, 3), n_bins=10)
    with write_atomically(picture) as file:
        figure.savefig(file, format="png", dpi=120)
    _compare_all(report, all_scores, digits, forest.classes_)
    announce([f"wrote {picture} and {report}"])


def _compare_all(path: Path, scores: Floats, digits: Integers, classes: Integers) -> None:
    notes = [f"{len(digits):,} rows of a random forest's probabilities on scikit-learn's digits"]
    data = LabelledScores(scores, digits, classes, False, None, notes)
    comparison = cross_validate(scores, digits, calibration_size=500, n_splits=5)
    write_report(path, "a random forest on digits", data, comparison, 0, [NEXT_STEP])
