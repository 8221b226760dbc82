from itertools import combinations

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import log_expit, softmax
from sklearn.calibration import calibration_curve

from gpcal import GPCalibration, TemperatureScaling, metrics
from gpcal.plots import (
    ConfidenceDisplay,
    LatentDisplay,
    ReliabilityDisplay,
    compare_curves,
    compare_reliability,
)

from support import simulate

TRUTH, LABELS = simulate(2000)
P = softmax(2 * TRUTH, axis=1)
FITTED = GPCalibration().fit(P, LABELS)
DISPLAYS = {
    "reliability": lambda: ReliabilityDisplay.from_estimator(FITTED, P, LABELS),
    "positive": lambda: ReliabilityDisplay.from_predictions(
        LABELS == 0, P[:, 0], target="positive_class", binning="equal_mass"
    ),
    "confidence": lambda: ConfidenceDisplay.from_estimator(FITTED, P, LABELS),
    "no errors": lambda: ConfidenceDisplay.from_predictions([1], [1.0]),
    "one row": lambda: ReliabilityDisplay.from_predictions([1], [1.0]),
    "latent": lambda: LatentDisplay.from_estimator(FITTED),
    "constant": lambda: LatentDisplay.from_estimator(GPCalibration().fit([0.5] * 2, [0, 1])),
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_reliability_numbers_match_scikit_learn():
    display = ReliabilityDisplay.from_predictions(LABELS, P)
    accuracy, confidence = calibration_curve(
        P.argmax(axis=1) == LABELS, P.max(axis=1), n_bins=15, strategy="uniform"
    )
    assert_allclose(display.accuracy[display.share > 0], accuracy)
    assert_allclose(display.confidence[display.share > 0], confidence)
    assert display.ece == pytest.approx(metrics.expected_calibration_error(LABELS, P))
    assert_allclose([bar.get_height() for bar in display.plot().containers[0]], accuracy)


def test_the_chance_band_holds_a_calibrated_model_as_often_as_it_says():
    inside = []
    for seed in range(60):
        truth, labels = simulate(3000, 2, seed=seed)
        d = ReliabilityDisplay.from_predictions(labels, softmax(truth, axis=1), level=0.8)
        inside.extend(((d.chance_low <= d.accuracy) & (d.accuracy <= d.chance_high))[d.share > 0])
    assert 0.76 < np.mean(inside) < 0.9


def test_confidence_numbers():
    display = ConfidenceDisplay.from_predictions([1, 1, 1, 0], [0.55, 0.9, 1, 0.6], n_bins=4)
    assert_allclose([display.right, display.wrong], [[0, 0, 1 / 3, 2 / 3], [0, 0, 1, 0]])
    assert_allclose([display.overconfidence, display.underconfidence], [0.6, 0.55 / 3])


def test_latent_numbers():
    calibrator = GPCalibration(logits=True).fit(2 * TRUTH, LABELS)
    display = LatentDisplay.from_estimator(calibrator, level=0.6827)
    mean, variance = calibrator.latent(display.inputs)
    assert_allclose([display.mean, display.high - mean], [mean, np.sqrt(variance)], rtol=1e-4)
    assert_allclose(display.prior_mean, log_expit(display.inputs) / 2, rtol=0.15)
    assert display.shares[display.edges[:-1] > 0].sum() == pytest.approx(0.24, abs=0.03)
    assert_allclose(calibrator.plot_latent().lines[0].get_ydata(), mean)
    with pytest.raises(ValueError, match="Pass a GPCalibration"):
        LatentDisplay.from_estimator(TemperatureScaling().fit(P, LABELS))


@pytest.mark.parametrize("case", DISPLAYS)
def test_a_given_axes_is_used_and_nothing_global_changes(case):
    settings, ax = dict(matplotlib.rcParams), Figure().subplots()
    assert DISPLAYS[case]().plot(ax, name=r"$\bad{ and $5") is ax
    ax.figure.draw_without_rendering()  # would raise if the name were read as a formula
    assert ax.get_title().startswith(r"$\bad{ and $5")
    assert plt.get_fignums() == []
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize("case", DISPLAYS)
def test_labels_fit_the_figure_without_overlapping(case):
    ax = DISPLAYS[case]().plot(name="A rather long name for a calibration method")
    ax.figure.draw_without_rendering()
    parts = [ax.title, ax.xaxis.label, ax.yaxis.label, ax.get_legend(), *ax.texts]
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    boxes = [part.get_window_extent() for part in parts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(ax.figure.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_methods_side_by_side():
    methods = {f"T = {t}": softmax(TRUTH / t, axis=1) for t in range(1, 6)}
    figure = compare_reliability(LABELS, methods, n_bins=10)
    assert [ax.get_title().splitlines()[0] for ax in figure.axes] == list(methods)
    with pytest.raises(ValueError, match="2 axes for 5 panels"):
        compare_reliability(LABELS, methods, ax=figure.axes[:2])


def test_curves_are_drawn_with_their_names_as_text():
    curve = pd.DataFrame({"mean": [3.0, 2.0], "std": [0.5, np.nan]}, index=[10, 20])
    ax = compare_curves({"$a^$": curve, "b": curve[["mean"]]}, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    assert ax.lines[0].get_xydata().tolist() == [[10, 3], [20, 2]]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == 3.5
    with pytest.raises(ValueError, match="no column 'mean'"):
        compare_curves({"a": curve[["std"]]})
