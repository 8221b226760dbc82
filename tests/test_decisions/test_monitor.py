"""`CalibrationMonitor`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit

import gpcal
from experiments._awkward_batches import KINDS, first_alarm
from gpcal import CalibrationMonitor, GPCalibration, MultilabelCalibration

from support import data_folder, draw_labels, simulate_features, simulate_images


def rows(n_rows, seed, offset=0.0, slope=1.0):
    """Warped log-odds, and labels from the true ones after this change."""
    rng = np.random.default_rng([n_rows, seed])
    truth = 1.5 * rng.normal(size=n_rows)
    return 1.5 * truth + np.sin(truth) / 2, 1 * (rng.random(n_rows) < expit(offset + slope * truth))


@pytest.fixture(scope="module")
def fitted():
    return GPCalibration(logits=True).fit(*rows(1000, 0))


def test_the_evidence_is_the_wealth_of_the_stated_bets(fitted):
    """Within its first period it corrects nothing, so a plain loop over all bets is an oracle."""
    scores, labels = rows(40, 1, offset=4)
    p, wealth = fitted.predict_proba(scores)[:, 1], 5000 / 5040
    z = np.log(p / (1 - p))
    for bet in [z + 0.5, z + 1, z - 0.5, z - 1, 0.7 * z, 0.45 * z, 1.4 * z, 2.2 * z]:
        ratios = np.where(labels, expit(bet) / p, expit(-bet) / (1 - p))
        wealth += sum(
            (5000 / (5000 + t) - 5000 / (5001 + t)) / 8 * ratios[t:].prod() for t in range(40)
        )
    (period,) = (
        CalibrationMonitor(fitted)
        .update(scores, labels, time=range(40))
        .history_.to_dict("records")
    )
    assert wealth > 2
    assert_allclose(
        [period[k] for k in ("evidence", "predicted", "observed")],
        [wealth, p.mean(), labels.mean()],
    )


@pytest.mark.filterwarnings("ignore:Higher scores do not always")
@pytest.mark.parametrize(
    ("n_streams", "most"), [(20, 2), pytest.param(100, 5, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_a_small_fits_own_error_raises_few_alarms(n_streams, most):
    monitors = (
        CalibrationMonitor(GPCalibration(logits=True).fit(*rows(300, s))) for s in range(n_streams)
    )
    assert sum(bool(m.update(*rows(6000, s)).alarm_) for s, m in enumerate(monitors)) <= most


@pytest.mark.parametrize(
    ("change", "found", "delay"),
    [
        ((1, 1), "too low", 200),
        ((-0.5, 1), "too high", 600),
        ((0, 0.4), "too sharp", 400),
        ((0, 3), "too flat", 400),
    ],
)
def test_it_finds_a_change_soon_and_says_what_and_when(change, found, delay, fitted):
    quiet = CalibrationMonitor(fitted).update(*rows(5000, 0), time=range(5000))
    assert quiet.summary() == "No alarm in 5,000 rows."
    monitors = [pickle.loads(pickle.dumps(quiet)) for _ in range(9)]
    for seed, monitor in enumerate(monitors):
        monitor.update(*rows(1500, seed, *change), time=range(5000, 6500))
    assert 0 < np.median([monitor.alarm_ - 5000 for monitor in monitors]) <= delay
    assert np.median([abs(monitor.since_ - 5000) for monitor in monitors]) < delay / 2
    assert sum(monitor.change_ == found for monitor in monitors) >= 8


def test_batches_and_saving_change_nothing(fitted, tmp_path):
    scores, labels = np.hstack([rows(700, 0), rows(500, 0, offset=1.5)])
    days = pd.date_range("2026-01-01", periods=1200)
    whole, parts = (
        CalibrationMonitor(fitted).update(scores[::-1], labels[::-1], time=days[::-1]),
        CalibrationMonitor(fitted),
    )
    for batch in np.split(np.arange(1200), [1, 2, 52, 53, 420, 770, 1199]):
        parts.update(scores[batch], labels[batch], time=days[batch].astype(str)).save(
            tmp_path / "m.json"
        )
        parts = gpcal.load(tmp_path / "m.json")
    assert (parts.alarm_, parts.since_, parts.summary()) == (
        whole.alarm_,
        whole.since_,
        whole.summary(),
    )
    assert f"({days[whole.alarm_ - 1].date()}). Since about row" in whole.summary()
    assert_allclose(parts.history_["evidence"].iloc[-1], whole.history_["evidence"].iloc[-1])
    for panel in gpcal.plots.MonitorDisplay.from_monitor(whole).plot(Figure().subplots(2)):
        assert panel.lines[-1].get_xdata()[0] >= days[whole.alarm_ - 1]


def test_it_keeps_no_rows_and_does_not_grow():
    scores, labels = rows(60_000, 0)
    stream = GPCalibration(logits=True).partial_fit(scores[:500], labels[:500])
    monitor = CalibrationMonitor(stream).update(scores[:19_000], labels[:19_000])
    size, before = (
        len(stored := pickle.dumps(monitor)),
        monitor.calibrator.predict_proba(scores[:5]),
    )
    assert not any(
        (score / 2).tobytes() in stored or score.tobytes() in stored for score in scores[:500]
    )
    stream.partial_fit(*rows(500, 0, offset=3))
    assert_allclose(monitor.calibrator.predict_proba(scores[:5]), before)
    assert len(pickle.dumps(monitor.update(scores, labels))) < 1.1 * size
    assert monitor.history_["weight"].sum() == monitor.n_rows_ == 79_000


def test_among_many_classes_it_names_the_one_that_drifted():
    rng = np.random.default_rng(0)
    z, names = 1.5 * rng.normal(size=(6000, 5)), np.array(list("abcde"))
    labels = names[draw_labels(z + np.outer(np.arange(6000) > 4000, [0, 0, 0, 1.5, 0]), rng)]
    monitor = CalibrationMonitor(gpcal.TemperatureScaling(logits=True).fit(z[:1000], labels[:1000]))
    assert monitor.update(z[1000:4000], labels[1000:4000]).alarm_ is None
    assert "probabilities of 'd' are too low" in monitor.update(z[4000:], labels[4000:]).summary()


def test_features_weights_and_votes():
    z, y, frame, truth = simulate_features(6000)
    calibrator = GPCalibration(logits=True).fit(z[:1000], y[:1000], features=frame[:1000])
    weights = np.random.default_rng(0).uniform(50, 100, 5000)
    for labels in (y[1000:], truth[1000:]):
        monitor = CalibrationMonitor(calibrator)
        assert monitor.update(z[1000:], labels, weights, features=frame[1000:]).alarm_ is None
        assert (
            monitor.update(z[1000:], labels, weights, features=frame[:5000]).change_ == "too sharp"
        )


def test_an_image_counts_as_one_row_and_each_label_is_watched():
    scores, masks = simulate_images(60, 3)
    calibrator = GPCalibration(logits=True, class_axis=1).fit(scores[:30], masks[:30])
    assert (
        CalibrationMonitor(calibrator).update(scores[30:31], (masks[30:31] + 1) % 3).alarm_ is None
    )
    z = np.random.default_rng(0).normal(size=(3000, 3))
    labels = np.random.default_rng(1).random(z.shape) < expit(
        z - np.outer(np.arange(3000) > 2000, [0, 2, 0])
    )
    monitor = CalibrationMonitor(MultilabelCalibration(logits=True).fit(z[:1000], labels[:1000]))
    assert monitor.update(z[1000:], labels[1000:], time=np.arange(2000)).alarm_ > 1000
    assert "probabilities of 1 are too high" in monitor.summary()


def test_it_fires_on_the_housing_stream():
    table = pd.read_parquet(data_folder() / "streams" / "housing_california.parquet")
    calibrator = GPCalibration(increasing=True).fit(table["score"][:1000], table["label"][:1000])
    assert (
        CalibrationMonitor(calibrator)
        .update(table["score"][1000:], table["label"][1000:], time=np.arange(len(table) - 1000))
        .alarm_
    )


def test_mistakes_are_explained_and_change_nothing(fitted):
    monitor = CalibrationMonitor(fitted)
    for call, message in [
        (lambda: CalibrationMonitor(fitted, alpha=5), "alpha must lie between 0 and 1"),
        (lambda: CalibrationMonitor(GPCalibration()), "not fitted"),
        (lambda: monitor.update([1.0, 2.0], [0, 7]), "unknown label 7"),
        (
            lambda: monitor.update([1.0, 2.0], [0, 1], time=["2026-01-01", "soon"]),
            "Row 1 of time is 'soon'",
        ),
        (lambda: gpcal.plots.MonitorDisplay.from_monitor(monitor), "has had no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert monitor.history_.empty


def test_the_order_of_a_batch_means_nothing_without_a_time(fitted):
    scores, labels = rows(2000, 1)
    scores, days = scores.round(1), np.arange(2000) % 7
    for options in ({}, {"time": days}, {"groups": days}):
        first, *others = (
            CalibrationMonitor(fitted).update(
                scores[order], labels[order], **{name: x[order] for name, x in options.items()}
            )
            for order in (np.arange(2000), np.argsort(labels), np.argsort(labels - expit(scores)))
        )
        assert first.alarm_ is None
        for other in others:
            pd.testing.assert_frame_equal(other.history_, first.history_)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_awkward_batches_raise_few_false_alarms_and_drift_is_still_found(kind):
    assert sum(np.isfinite(first_alarm(kind, seed, 0.0)) for seed in range(4)) <= 1
    assert any(10 < first_alarm(kind, seed, 1.5) < 20 for seed in range(2))


@pytest.mark.parametrize("size", [1, 10])
def test_copies_count_once_also_in_tiny_batches(size, fitted):
    scores, labels = rows(100, 1, offset=1)
    once, thrice = CalibrationMonitor(fitted), CalibrationMonitor(fitted)
    for batch in np.split(np.arange(100), 100 // size):
        once.update(scores[batch], labels[batch])
        thrice.update(scores[batch].repeat(3), labels[batch].repeat(3))
    evidence = [np.log(monitor.history_["evidence"].iloc[-1]) for monitor in (once, thrice)]
    assert evidence[1] == pytest.approx(evidence[0], abs=1.5)


def test_a_large_weight_in_a_tiny_batch_is_soon_forgotten(fitted):
    monitor = CalibrationMonitor(fitted).update([0.5], [1], sample_weight=[1000])
    for seed in range(6):
        monitor.update(*rows(500, seed, offset=1))
    assert monitor.change_ == "too low"


def test_tied_scores_whose_events_have_vanished_are_no_copies():
    scores = np.resize([-2.0, -1.0, 0.0], 900)
    calibrator = GPCalibration(logits=True).fit(
        scores, np.random.default_rng(0).logistic(size=900) < scores
    )
    assert CalibrationMonitor(calibrator).update(scores, np.zeros(900, bool)).change_ == "too high"


@pytest.mark.parametrize(("column", "words"), [("site", "site is '"), ("age", "age is ")])
@pytest.mark.parametrize("is_multilabel", [False, True])
def test_it_names_a_segment_that_drifted_although_the_whole_did_not(column, words, is_multilabel):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": rng.choice(["a", "b"], 6000), "age": rng.uniform(20, 90, 6000)})
    u = rng.normal(size=(6000, 3 if is_multilabel else 1))
    side = np.where(frame["site"] == "a" if column == "site" else frame["age"] > 55, 0.7, -0.7)
    y = rng.logistic(size=u.shape) < u + (side * (np.arange(6000) >= 4000))[:, None]
    kind, y = (MultilabelCalibration, y) if is_multilabel else (GPCalibration, y[:, 0])
    monitor = CalibrationMonitor(kind(logits=True).fit(u[:2000], y[:2000], features=frame[:2000]))
    assert monitor.update(u[2000:4000], y[2000:4000], features=frame[2000:4000]).alarm_ is None
    assert f"where {words}" in monitor.update(u[4000:], y[4000:], features=frame[4000:]).summary()


def test_a_restart_clears_the_alarm_and_keeps_the_history(fitted, tmp_path):
    monitor = CalibrationMonitor(fitted).update(*rows(1000, 1, offset=1.5))
    before, alarm = monitor.history_, monitor.alarm_
    monitor.restart(GPCalibration(logits=True).fit(*rows(2000, 1, offset=1.5)))
    monitor.update(*rows(1500, 2, offset=1.5)).save(tmp_path / "monitor.json")
    for stored in (gpcal.load(tmp_path / "monitor.json"), pickle.loads(pickle.dumps(monitor))):
        assert (stored.alarm_, stored.n_rows_, stored.restarts_) == (None, 2500, [1000])
        assert stored.summary() == "No alarm in 1,500 rows since the calibrator changed."
        pd.testing.assert_frame_equal(stored.history_[: len(before)], before)
        _, evidence = gpcal.plots.MonitorDisplay.from_monitor(stored).plot(Figure().subplots(2))
        marks = {line.get_label(): line.get_xdata()[0] for line in evidence.lines}
        assert (marks["Calibrator changed"], marks["Alarm"]) == (1000, alarm)
        assert stored.update(*rows(1000, 3)).change_ == "too high"
    with pytest.raises(ValueError, match="not fitted"):
        monitor.restart(GPCalibration())
    assert monitor.restarts_ == [1000]
