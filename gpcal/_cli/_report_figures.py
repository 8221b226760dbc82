"""The plots of a report."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator

from gpcal import Comparison, GPCalibration, plots
from gpcal._io.labelled import LabelledScores
from gpcal._selection.adapter import takes_features
from gpcal._selection.cross_validate import FLAT_ROWS, prepare
from gpcal._selection.data import sample_to_shuffle
from gpcal._selection.splits import Splits, fixed_split, forward_splits, random_splits
from gpcal._selection.trial import UPDATED, Study, Trial, predictions_of
from gpcal._utils.types import Arguments, Array, Floats
from gpcal.metrics._predictions import check_multilabel
from gpcal.plots._style import BLUE, GREY


class Example(NamedTuple):
    """One split's test rows, or all later rows, before and after the best method."""

    method: str | None
    calibrator: BaseEstimator
    labels: Array
    weights: Floats
    predictions: dict[str, Floats]  # by their titles


def first_split(data: LabelledScores, comparison: Comparison, seed: int) -> Example:
    size = comparison.table["calibration_size"].max()
    dataset, rows = data.dataset(), np.arange(len(data.scores))
    if data.times is not None:
        n_periods = comparison.table["split"].nunique()
        splits: Splits = forward_splits(
            data.times, dataset.scores.groups, int(size), None, n_periods
        )
        size = splits.sizes[-1]
    elif data.is_calibration is None:
        used, weights, units = sample_to_shuffle(dataset)
        dataset = dataset.take(used).with_weights(weights)
        rows, splits = rows[used], random_splits(units, size, comparison.n_test, 1, seed)
    else:
        splits = fixed_split(comparison.n_rows, data.is_calibration)
    others = [method for method in _ranking(comparison)["method"] if method != comparison.baseline]
    method, predictions = comparison.recommend() or next(iter(others), None), {}
    titles = {"none": "Uncalibrated"} | ({method: f"After {method}"} if method else {})
    methods = {
        name: prepare(name, name.removesuffix(UPDATED), data.logits, data.is_multilabel, FLAT_ROWS)
        for name in titles
    }
    study = Study.of(dataset, data.scores[rows], methods, splits, {})
    for name, title in titles.items():
        with warnings.catch_warnings(action="ignore"):  # The remarks have them.
            results = [predictions_of(study, Trial(name, size, i)) for i in range(splits.n_splits)]
        predictions[title] = np.vstack([probabilities for _, probabilities in results])
    test = np.concatenate([splits.rows(i, size)[1] for i in range(splits.n_splits)])
    return Example(method, results[-1][0], study.targets(test), dataset.weights[test], predictions)


def _ranking(comparison: Comparison) -> pd.DataFrame:
    """Rank the methods that never failed, at the largest size."""
    summary = comparison.summary()
    is_largest = summary["calibration_size"] == summary["calibration_size"].max()
    return summary[is_largest & (summary["n_failed"] == 0)]


def draw(
    data: LabelledScores, comparison: Comparison, example: Example
) -> Iterator[tuple[Figure, str]]:
    """Yield each figure with its caption. The first shows the calibration before and after."""
    method, calibrator, labels, test_weights, predictions = example
    where, ranked = "on rows that the correction has not seen", _ranking(comparison)
    named = data.classes[labels] if labels.ndim == 1 else labels
    figure = Figure((4.2 * len(predictions), 4.9), layout="constrained")
    options: Arguments = {"ax": figure.subplots(1, len(predictions)), "sample_weight": test_weights}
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
        options |= {"classes": data.classes, "pos_label": data.classes.tolist()[1]}
        plots.compare_calibration_curves(named, predictions, **options)
        yield figure, f"How often '{data.classes[1]}' occurs, {where}. The diagonal is calibrated."
    else:
        plots.compare_reliability(labels, predictions, **options)
        yield (
            figure,
            (
                f"How often the model is right, against how sure it is, {where}. "
                "Calibrated bars reach the diagonal."
            ),
        )
        figure = Figure((12, 4.3), layout="constrained")
        options = {"ax": figure.subplots(1, 3), "sample_weight": test_weights, "max_classes": 3}
        plots.compare_classes(named, predictions["Uncalibrated"], classes=data.classes, **options)
        yield figure, f"The three classes most clearly miscalibrated at first, {where}."

    figure = Figure((8, 1 + 0.3 * len(ranked)), layout="constrained")
    ax, margin = figure.subplots(), np.nan_to_num(ranked["high"] - ranked["difference"])
    ax.errorbar(ranked["difference"], ranked["method"], xerr=margin, fmt="o", color=BLUE)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="Log-loss above the best method", ylim=(len(ranked) - 0.5, -0.5))
    ax.spines[["top", "right"]].set_visible(False)
    yield figure, "Paired differences in held-out log-loss, with 95% intervals."

    if comparison.table["calibration_size"].nunique() > 1:
        figure = Figure((8, 4.2), layout="constrained")
        comparison.plot_learning_curve(ax=figure.subplots())
        yield figure, "The learning curve. Where it flattens, more calibration rows add little."
    if data.features and takes_features(calibrator):
        names = calibrator.feature_effects()["feature"][:3].tolist()
        figure = Figure((4 * len(names), 4.3), layout="constrained")
        effects = plots.FeatureEffectDisplay.from_estimator(calibrator, features=names)
        if not data.is_multilabel:  # The split's calibrator knows the classes by their columns.
            effects.curves["class"] = effects.curves["class"].map(
                dict(enumerate(data.classes.tolist()))
            )
        effects.plot(figure.subplots(1, len(names)))
        yield figure, "The features that matter most, as fitted on the first split, with 90% bands."
    if method and len(data.classes) == 2 and not data.is_multilabel:
        figure = Figure((5.5, 4.6), layout="constrained")
        display = replace(plots.MapDisplay.from_estimator(calibrator), classes=data.classes[1:])
        display.plot(figure.subplots())
        yield figure, f"What {method} makes of each score, as fitted on the first split."
    elif isinstance(calibrator, GPCalibration):
        figure = Figure((8, 4.2), layout="constrained")
        calibrator.plot_latent(figure.subplots())
        yield figure, "The curve that the Gaussian process learned on the first split."
