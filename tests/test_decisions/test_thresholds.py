"""`choose_threshold`, and the net benefit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import gpcal
from gpcal import GPCalibration, choose_threshold, metrics

from support import data_folder, draw_labels, simulate_features, simulate_labels


def case(seed, n_classes=2, n_rows=500):
    """A calibrator, and the logits and labels of new rows."""
    rng = np.random.default_rng(seed)
    truth = 2 * rng.normal(size=(n_rows + 2000, n_classes))
    z, y = 1.5 * truth + np.sin(truth), draw_labels(truth, rng)
    return GPCalibration(logits=True).fit(z[:n_rows], y[:n_rows]), z[n_rows:], y[n_rows:]


@pytest.mark.parametrize(
    ("measure", "n_classes"), [("precision", 2), ("precision", 4), ("recall", 2)]
)
@pytest.mark.slow
def test_the_promise_holds_about_as_often_as_stated_and_is_not_idle(measure, n_classes):
    reached = []
    for seed in range(30):
        calibrator, z, y = case(seed, n_classes)
        choice = choose_threshold(calibrator, z, **{measure: 0.9})
        accepted, is_right = (
            choice.accepts(z),
            y == (1 if n_classes == 2 else calibrator.predict(z)),
        )
        assert accepted.mean() == pytest.approx(choice.share)
        if accepted.any():
            whole = is_right if measure == "recall" else accepted
            reached.append((accepted & is_right).sum() / whole.sum())
    assert len(reached) >= 27
    assert np.sum(np.array(reached) < 0.9) <= 5
    assert np.mean(reached) < 0.94


def test_with_many_rows_it_finds_the_true_threshold():
    """For uniform, calibrated p, the precision above t is (1 + t) / 2 and the recall 1 − t²."""
    rng = np.random.default_rng(0)
    p = rng.random(100_000)
    calibrator, grid = GPCalibration().fit(p, rng.random(len(p)) < p), p[:30_000]
    assert choose_threshold(calibrator, grid, precision=0.9).threshold == pytest.approx(
        0.8, abs=0.015
    )
    assert choose_threshold(calibrator, grid, recall=0.91).threshold == pytest.approx(
        0.3, abs=0.015
    )


def test_what_cannot_be_kept_accepts_nothing_and_says_so():
    calibrator, z, _ = case(0, n_rows=60)
    choice = choose_threshold(calibrator, z, precision=0.999)
    assert (choice.threshold, choice.share, choice.accepts(z).any()) == (None, 0, False)
    assert "No threshold gives a precision of 99.9%" in str(choice)
    assert choose_threshold(calibrator, z[:3], recall=0.999).accepts(z).all()


def test_features_accept_more_also_after_saving(tmp_path):
    z, y, frame, truth = simulate_features(6000)
    plain = choose_threshold(
        GPCalibration(logits=True).fit(z[:2000], y[:2000]), z[2000:], precision=0.85
    )
    GPCalibration(logits=True).fit(z[:2000], y[:2000], features=frame[:2000]).save(
        tmp_path / "m.json"
    )
    choice = choose_threshold(
        gpcal.load(tmp_path / "m.json"), z[2000:], precision=0.85, features=frame[2000:]
    )
    accepted = pickle.loads(pickle.dumps(choice)).accepts(z[2000:], features=frame[2000:])
    assert accepted.mean() > 1.2 * plain.share
    assert truth[2000:][accepted, 1].mean() > 0.85


def test_weights_say_which_rows_matter():
    calibrator, z, _ = case(0)
    is_used = np.arange(2000) % 3 == 0
    weighted = choose_threshold(calibrator, z, precision=0.9, sample_weight=2.5 * is_used)
    assert weighted.share == pytest.approx(
        choose_threshold(calibrator, z[is_used], precision=0.9).share
    )


def test_several_labels_share_one_threshold():
    log_odds, labels = simulate_labels(3000, 3)
    calibrator = gpcal.MultilabelCalibration(logits=True).fit(log_odds[:1000], labels[:1000])
    accepted = choose_threshold(calibrator, log_odds[1000:], recall=0.8).accepts(log_odds[1000:])
    assert 0.8 < (accepted & (labels[1000:] == 1)).sum() / labels[1000:].sum() < 0.87


def test_mistakes_are_explained():
    calibrator, z, y = case(0, 3)
    for fitted, options, message in [
        (calibrator, {}, "either precision= or recall="),
        (calibrator, {"precision": 90}, "precision must lie between 0 and 1"),
        (calibrator, {"precision": 0.9, "level": 0.1}, "level above 0.5"),
        (calibrator, {"recall": 0.9}, "recall needs two classes"),
        (gpcal.PlattScaling(logits=True).fit(z, y), {"precision": 0.9}, "Fit a GPCalibration"),
    ]:
        with pytest.raises(ValueError, match=message):
            choose_threshold(fitted, z, **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Higher scores do not always")
@pytest.mark.parametrize("name", ["clinical_physician", "housing_california"])
def test_real_promises(name):
    table, n_broken = pd.read_parquet(data_folder() / "features" / f"{name}.parquet"), 0
    for seed in range(40):
        p, y = table.sample(frac=1, random_state=seed)[["score", "label"]].to_numpy(float).T
        accepted = choose_threshold(
            GPCalibration().fit(p[:500], y[:500]), p[500:], precision=0.9
        ).accepts(p[500:])
        n_broken += accepted.any() and y[500:][accepted].mean() < 0.9
    assert n_broken <= 6


@pytest.mark.filterwarnings("ignore")  # dcurves uses what pandas deprecates.
def test_the_net_benefit_is_that_of_dcurves():
    dcurves, rng = pytest.importorskip("dcurves"), np.random.default_rng(0)
    p = expit(rng.normal(size=500)).round(2).clip(0.01, 0.99)
    y, thresholds = 1 * (rng.random(500) < p**2), np.arange(1, 90) / 100
    table = dcurves.dca(pd.DataFrame({"y": y, "p": p}), "y", ["p"], thresholds)
    display = gpcal.plots.DecisionCurveDisplay.from_predictions(y, p, thresholds=thresholds)
    assert_allclose(
        metrics.net_benefit(y, p, thresholds),
        table["net_benefit"][table["model"] == "p"],
        atol=1e-12,
    )
    assert_allclose(display.treat_all, table["net_benefit"][table["model"] == "all"], atol=1e-12)


def test_weights_repeat_rows_and_the_display_draws_the_curve():
    calibrator, z, y = case(0)
    p, weights = calibrator.predict_proba(z), np.arange(2000) % 3
    rows, thresholds = np.arange(2000).repeat(weights), [0, 0.3, 0.9]
    expected = metrics.net_benefit(y[rows], p[rows], thresholds)
    assert expected[0] == pytest.approx(y[rows].mean())
    options = {"thresholds": thresholds, "sample_weight": weights}
    display = gpcal.plots.DecisionCurveDisplay.from_estimator(calibrator, z, y, **options)
    assert_allclose(display.net_benefit, expected)
    assert_array_equal(display.plot(Figure().subplots()).lines[-1].get_ydata(), display.net_benefit)
    with pytest.raises(ValueError, match="from 0 to below 1"):
        metrics.net_benefit(y, p, [10, 20])
