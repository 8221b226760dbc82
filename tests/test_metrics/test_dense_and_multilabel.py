"""Metrics and plots of dense outputs and of multi-label data."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sklearn_metrics

import gpcal
from gpcal import TemperatureScaling, metrics, plots

from support import simulate, simulate_images, simulate_labels

ALL = [*metrics.METRICS.values(), metrics.calibration_slope, metrics.observed_over_expected]


@pytest.mark.parametrize("metric", ALL)
def test_maps_score_as_their_labelled_pixels(metric):
    logits, masks = simulate_images(20, 2)
    p, weights = softmax(logits, axis=1), np.arange(20.0)
    masks[:, :3] = 255
    kept = masks != 255
    expected = metric(masks[kept], p[:, 1][kept], sample_weight=weights.repeat(90))
    value = metric(masks, p, sample_weight=weights, class_axis=1, ignore_index=255)
    assert value == pytest.approx(expected)


def test_a_scorer_and_the_plots_read_the_layout_from_the_estimator():
    logits, masks = simulate_images(20, 3)
    masks[0] = 255
    fitted = TemperatureScaling(logits=True, class_axis=1, ignore_index=255).fit(logits, masks)
    p = fitted.predict_proba(logits)
    ece = metrics.expected_calibration_error(masks, p, class_axis=1, ignore_index=255)
    assert metrics.scorer(metrics.expected_calibration_error)(fitted, logits, masks) == -ece
    assert plots.ReliabilityDisplay.from_estimator(fitted, logits, masks).ece == pytest.approx(ece)
    table = metrics.calibration_by_subgroup(
        masks, p, np.arange(20) // 10, class_axis=1, ignore_index=255
    )
    assert sorted(table["n_rows"]) == [9 * 120, 10 * 120]


def texts_of_copies(seed):
    """Calibrated probabilities of 100 texts, in which each token comes ten times."""
    logits, labels = simulate(200, 3, seed=seed)
    return labels.repeat(10).reshape(100, 20), softmax(logits, 1).repeat(10, 0).reshape(100, 20, 3)


def test_the_bootstrap_resamples_whole_texts():
    labels, p = texts_of_copies(0)
    losses = -np.log(np.take_along_axis(p, labels[..., None], axis=2)).mean(axis=(1, 2))
    _, low, high = metrics.bootstrap_interval(labels, p, metric=metrics.log_loss, n_resamples=400)
    assert high - low == pytest.approx(2 * 1.645 * losses.std() / 10, rel=0.15)


def test_correlated_tokens_raise_no_false_alarms_and_real_faults_still_show():
    tests = [metrics.calibration_test(*texts_of_copies(seed), n_resamples=39) for seed in range(40)]
    assert sum(test.p_value <= 0.05 for test in tests) <= 5
    labels, p = texts_of_copies(0)
    assert (
        metrics.calibration_test(labels, softmax(4 * np.log(p), 2), n_resamples=99).p_value < 0.05
    )


@pytest.mark.parametrize("metric", ALL)
def test_a_metric_of_several_labels_is_the_mean_over_them(metric):
    log_odds, labels = simulate_labels(200, 3)
    p, y = expit(2 * log_odds), np.where(np.arange(600).reshape(200, 3) % 7, labels, np.nan)
    expected = [metric(y[known, k], p[known, k]) for k, known in enumerate(~np.isnan(y.T))]
    np.testing.assert_allclose(metrics.per_label(y, p, metric=metric), expected)
    assert metric(y, p) == pytest.approx(np.mean(expected))


def test_the_means_are_scikit_learns_macro_averages():
    log_odds, labels = simulate_labels(300, 4)
    p, oracle = expit(log_odds), sklearn_metrics.roc_auc_score
    assert metrics.roc_auc(labels, p) == pytest.approx(oracle(labels, p, average="macro"))
    assert metrics.log_loss(labels, p) == pytest.approx(
        sklearn_metrics.log_loss(labels.ravel(), p.ravel())
    )
    np.testing.assert_allclose(
        metrics.per_label(labels, p, metric=oracle), oracle(labels, p, average=None)
    )


def test_labels_follow_column_names_and_undefined_ones_are_left_out():
    log_odds, labels = simulate_labels(100, 3)
    labels[:, 2] = 0
    p = pd.DataFrame(expit(log_odds), columns=["p_a", "p_b", "p_c"])
    y = pd.DataFrame(labels, columns=list("abc"), dtype="Int64")[["c", "a", "b"]]
    y.loc[0, "c"] = pd.NA
    assert metrics.roc_auc(y, p) == pytest.approx(
        sklearn_metrics.roc_auc_score(labels[:, :2], p.iloc[:, :2])
    )


def test_one_faulty_row_does_not_make_data_multilabel():
    logits, labels = simulate(50, 3)
    one_hot = np.eye(3)[labels]
    with pytest.raises(ValueError, match="must sum to 1"):
        metrics.log_loss(one_hot, expit(logits))
    one_hot[7] = 1
    with pytest.raises(ValueError, match="Row 7 of y_true is not one-hot"):
        metrics.log_loss(one_hot, softmax(logits, axis=1))


def test_the_bootstrap_keeps_the_labels_of_a_row_together():
    log_odds, labels = simulate_labels(400, 1)
    options = {"metric": metrics.log_loss, "n_resamples": 100}
    once = metrics.bootstrap_interval(labels[:, 0], expit(log_odds), **options)
    thrice = metrics.bootstrap_interval(
        labels.repeat(3, 1), expit(log_odds).repeat(3, 1), **options
    )
    np.testing.assert_allclose(thrice, once)


def test_the_calibration_test_of_several_labels():
    log_odds, labels = simulate_labels(500, 3)
    fair, unfair = (
        metrics.calibration_test(labels, expit(s * log_odds), n_resamples=99) for s in (1, 2)
    )
    assert fair.p_value > 0.05 > unfair.p_value


def test_plots_show_all_cells_and_each_label():
    log_odds, labels = simulate_labels(300, 3)
    p = expit(2 * log_odds)
    pooled = metrics.expected_calibration_error(labels.ravel(), p.ravel(), target="positive_class")
    assert plots.ReliabilityDisplay.from_predictions(labels, p).ece == pytest.approx(pooled)
    figure = plots.compare_classes(labels, p, classes=["cat", "dog", "$x$"])
    assert [ax.get_title() for ax in figure.axes] == ["Label cat", "Label dog", "Label $x$"]
    plt.close(figure)


def test_classwise_errors_leave_out_ignored_classes():
    logits, labels = simulate(400, 4)
    p, marked = softmax(logits, axis=1), np.where(np.arange(400) % 9, labels, 255)
    kept = (marked != 0) & (marked != 255)
    classwise = partial(metrics.expected_calibration_error, target="classwise")
    each = [metrics.expected_calibration_error(labels[kept] == k, p[kept, k]) for k in (1, 2, 3)]
    assert classwise(marked, p, ignore_index=[0, 255]) == pytest.approx(np.mean(each))
    figure = plots.compare_classes(marked, p, ignore_index=np.array([0, 255]))
    assert not any("Class 0" in ax.get_title() for ax in figure.axes)
    plt.close(figure)
    split = np.arange(800) < 400
    rows = np.vstack([p[:, ::-1], p]), np.tile(marked, 2)
    options = {"split": split, "ignore_index": (0, 255), "measures": {"classwise": classwise}}
    table = gpcal.cross_validate(*rows, "none", classes=range(4), **options).table
    assert table["classwise"].item() == pytest.approx(np.mean(each))
