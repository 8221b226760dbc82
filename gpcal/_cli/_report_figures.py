"""The plots of a report."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpcal import Comparison, GPCalibration, plots
from gpcal._data.dataset import check_weights
from gpcal._data.dense import FlatRows
from gpcal._data.features import check_features
from gpcal._io.labelled import LabelledScores
from gpcal._selection.adapter import fit_rows, split_features
from gpcal._selection.cross_validate import FLAT_ROWS, prepare
from gpcal._selection.data import check_data, sample_to_shuffle
from gpcal._selection.splits import fixed_split, random_splits
from gpcal.metrics._predictions import check_multilabel
from gpcal.plots._style import BLUE, GREY


def draw(data: LabelledScores, comparison: Comparison, seed: int) -> Iterator[tuple[Figure, str]]:
    """Each figure with its caption."""
    summary = comparison.summary()
    size = summary["calibration_size"].max()
    ranked = summary[(summary["calibration_size"] == size) & (summary["n_failed"] == 0)]
    weights, rows = check_weights(data.weights, len(data.scores)), np.arange(len(data.scores))
    if data.is_calibration is None:
        checked = check_data(
            data.scores, data.indices, weights, data.logits, data.is_multilabel, **FLAT_ROWS
        )
        used, weights, units = sample_to_shuffle(checked.to_tell_copies(), data.groups)
        rows, splits = rows[used], random_splits(units, size, comparison.n_test, 1, seed)
    else:
        splits = fixed_split(comparison.n_rows, data.is_calibration)
    (fit, fit_weights), (test, test_weights) = ((rows[s], weights[s]) for s in splits.rows(0, size))
    levels = check_features(len(data.scores), data.features, data.subgroups)
    others = [method for method in ranked["method"] if method != comparison.baseline]
    method, predictions = comparison.recommend() or next(iter(others), None), {}
    for name, title in {
        "none": "Uncalibrated",
        **({method: f"After {method}"} if method else {}),
    }.items():
        with warnings.catch_warnings(action="ignore"):  # the remarks have them
            calibrator = prepare(name, name, data.logits, data.is_multilabel, FLAT_ROWS)
            of_fit, of_test = split_features(calibrator, levels, fit, test)
            seen = FlatRows.of(data.scores[fit], data.targets[fit], fit_weights, None)
            fit_rows(calibrator, seen, **of_fit)
            predictions[title] = calibrator.predict_proba(data.scores[test], **of_test)
    where, labels = "on the test rows of the first split", data.targets[test]
    figure = Figure((4.2 * len(predictions), 4.9), layout="constrained")
    options: Any = {"ax": figure.subplots(1, len(predictions)), "sample_weight": test_weights}
    if data.is_multilabel:
        cells: Any = {
            name: check_multilabel(labels, p, test_weights, data.classes, -1, None)
            for name, p in predictions.items()
        }
        outcomes = cells["Uncalibrated"].labels
        plots.compare_calibration_curves(outcomes, cells, ax=options["ax"])
        yield figure, f"How often labels occur, all taken together, {where}."
        shown = min(3, int(np.isfinite(labels).any(axis=0).sum()))
        figure = Figure((4 * shown, 4.3), layout="constrained")
        plots.compare_classes(
            outcomes, cells["Uncalibrated"], ax=figure.subplots(1, shown), max_classes=shown
        )
        yield figure, f"The labels most clearly miscalibrated at first, {where}."
    elif len(data.classes) == 2:
        plots.compare_calibration_curves(labels, predictions, classes=[0, 1], **options)
        yield figure, f"How often '{data.classes[1]}' occurs, {where}. The diagonal is calibrated."
    else:
        plots.compare_reliability(labels, predictions, **options)
        yield figure, f"Reliability {where}. The diagonal is calibrated."
        figure = Figure((12, 4.3), layout="constrained")
        options = {"ax": figure.subplots(1, 3), "sample_weight": test_weights, "max_classes": 3}
        named = data.classes[labels] if data.shares is None else labels
        plots.compare_classes(named, predictions["Uncalibrated"], classes=data.classes, **options)
        yield figure, f"The three classes most clearly miscalibrated at first, {where}."

    figure = Figure((8, 1 + 0.3 * len(ranked)), layout="constrained")
    ax, margin = figure.subplots(), np.nan_to_num(ranked["high"] - ranked["difference"])
    ax.errorbar(ranked["difference"], ranked["method"], xerr=margin, fmt="o", color=BLUE)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="Log-loss above the best method", ylim=(len(ranked) - 0.5, -0.5))
    ax.spines[["top", "right"]].set_visible(False)
    yield figure, "Paired differences in held-out log-loss, with 95% intervals."

    if summary["calibration_size"].nunique() > 1:
        figure = Figure((8, 4.2), layout="constrained")
        comparison.plot_learning_curve(ax=figure.subplots())
        yield figure, "The learning curve. Where it flattens, more calibration rows add little."
    if data.features and of_fit:
        names = calibrator.feature_effects()["feature"][:3].tolist()
        figure = Figure((4 * len(names), 4.3), layout="constrained")
        plots.FeatureEffectDisplay.from_estimator(calibrator, features=names).plot(
            figure.subplots(1, len(names))
        )
        yield figure, "The features that matter most, as fitted on the first split, with 90% bands."
    if method and len(data.classes) == 2 and not data.is_multilabel:
        figure = Figure((5.5, 4.6), layout="constrained")
        plots.MapDisplay.from_estimator(calibrator).plot(figure.subplots())
        yield figure, f"What {method} makes of each score, as fitted on the first split."
    elif isinstance(calibrator, GPCalibration):
        figure = Figure((8, 4.2), layout="constrained")
        calibrator.plot_latent(figure.subplots())
        yield figure, "The curve that the Gaussian process learned on the first split."
