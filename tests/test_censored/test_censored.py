"""Censored outcomes, against the rows' complete outcomes and against lifelines and dcurves."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.model_selection import train_test_split

import gpcal
from gpcal import Censored, GPCalibration, metrics, plots
from gpcal._cli import main

from support import data_folder


def cohort(n_rows, seed=0, longest=2.0):
    """Risks by time 1, the complete outcomes, and the same with about 40% censored."""
    rng = np.random.default_rng(seed)
    risk = expit(rng.normal(-0.7, 1.2, n_rows))
    event, end = rng.exponential(-1 / np.log1p(-risk)), rng.uniform(0, longest, n_rows)
    return risk, event <= 1, Censored(np.minimum(event, end), event <= end, horizon=1)


RISK, COMPLETE, Y = cohort(4000)
SHARP = expit(2 * logit(RISK) + 1)


def observed_rate(y, **options):
    return metrics.observed_over_expected(y, np.full(len(y), 0.5), **options) / 2


def test_a_small_table_by_hand():
    # The event at 2 comes before the censoring at 2, and the row censored at 5 reaches the horizon.
    y = Censored([1, 2, 2, 3, 4, 5, 9], [0, 1, 0, 2, 1, 0, 1], horizon=5)
    assert observed_rate(y) == pytest.approx(1 / 6 + 5 / 6 * 3 / 4 * 1 / 3)
    counts = np.array([2, 1, 3, 1, 2, 1, 0])
    repeated = y[np.arange(7).repeat(counts)]
    assert observed_rate(y, sample_weight=counts) == pytest.approx(observed_rate(repeated))


def test_breast_cancer_against_lifelines_and_dcurves():
    lifelines, dcurves = pytest.importorskip("lifelines"), pytest.importorskip("dcurves")
    table = pd.read_parquet(data_folder() / "survival" / "breast_cancer.parquet")
    y = Censored(table["time"], table["event"], 1826)
    rate = 1 - lifelines.KaplanMeierFitter().fit(table["time"], table["event"]).predict(1826)
    assert observed_rate(y) == pytest.approx(rate)
    assert metrics.observed_over_expected(y, table["score"]) == pytest.approx(1.018, abs=5e-4)
    at = [0.1, 0.3, 0.4, 0.5, 0.6]
    theirs = dcurves.dca(table, "event", ["score"], at, time=1826, time_to_outcome_col="time")
    benefits = theirs.groupby("model")["net_benefit"].agg(list)
    ours = plots.DecisionCurveDisplay.from_predictions(y, table["score"], thresholds=at)
    assert ours.treat_all == pytest.approx(benefits["all"])
    assert metrics.net_benefit(y, table["score"], at) == pytest.approx(benefits["score"], abs=1e-6)


def test_competing_events_against_aalen_and_johansen():
    lifelines, rng = pytest.importorskip("lifelines"), np.random.default_rng(0)
    times = rng.exponential([2, 1, 3], (500, 3))
    time, event = times.min(axis=1), times.argmin(axis=1)
    theirs = lifelines.AalenJohansenFitter(calculate_variance=False).fit(time, event, 1)
    rate = theirs.cumulative_density_.loc[:1].iloc[-1, 0]
    assert observed_rate(Censored(time, event, 1)) == pytest.approx(rate)


def test_every_calibrator_learns_the_complete_rate(make):
    censored, complete = (
        make().fit(SHARP[:1500], y[:1500]).predict_proba(SHARP)[:, 1].mean() for y in (Y, COMPLETE)
    )
    assert censored == pytest.approx(complete, abs=0.025)


@pytest.mark.parametrize("name", sorted(set(metrics.METRICS) - {"mce"}))
def test_each_metric_is_near_that_of_the_complete_outcomes(name):
    metric = metrics.METRICS[name]
    assert metric(Y, SHARP) == pytest.approx(metric(COMPLETE, SHARP), rel=0.08, abs=0.012)


def test_streams_scores_plots_comparisons_and_monitors_take_them():
    stream = GPCalibration().partial_fit(RISK[:2000], Y[:2000]).partial_fit(RISK[2000:], Y[2000:])
    assert stream.predict_proba(RISK)[:, 1].mean() == pytest.approx(COMPLETE.mean(), abs=0.025)
    assert stream.score(RISK, Y) == pytest.approx(stream.score(RISK, COMPLETE), abs=0.02)
    curve = plots.CalibrationCurveDisplay.from_estimator(stream, RISK, Y)
    assert np.abs(curve.observed - curve.predicted).mean() < 0.04
    table = gpcal.cross_validate(RISK, Y, ["none", "gp"], n_splits=2).table
    assert table["log_loss"].mean() == pytest.approx(metrics.log_loss(COMPLETE, RISK), abs=0.02)
    assert gpcal.CalibrationMonitor(stream).update(RISK, Y).alarm_ is None
    assert observed_rate(pickle.loads(pickle.dumps(Y))) == observed_rate(Y)


def test_a_site_with_shorter_follow_up_is_weighted_on_its_own():
    (risk, complete, short), (_, _, long) = cohort(6000, 1, 1.15), cohort(6000, 1, 50)
    site = np.where(is_new := risk > 0.4, "new", "old")
    time, event = np.where(is_new, short.time, long.time), np.where(is_new, short.event, long.event)
    pooled, by_site = Censored(time, event, 1), Censored(time, event, 1, subgroups=site)
    assert abs(observed_rate(pooled) - complete.mean()) > 0.04
    assert observed_rate(by_site) == pytest.approx(complete.mean(), abs=0.015)
    table = metrics.calibration_by_subgroup(pooled, risk, site).set_index("level")
    assert table.loc["new", "predicted"] == pytest.approx(risk[is_new].mean())
    assert not table["miscalibrated"].any()
    p = GPCalibration().fit(risk, pooled, subgroups=site).predict_proba(risk, site)[:, 1]
    assert np.abs(p - risk).mean() < 0.025
    with pytest.raises(ValueError, match="is 'new' ends at"):
        GPCalibration().fit(risk, Censored(time, event, 3), subgroups=site)


@pytest.mark.slow
@pytest.mark.parametrize("n_copies", [1, 3])
def test_intervals_cover_and_the_test_keeps_its_level(n_copies):
    covered = rejected = 0
    for seed in range(40):
        (risk, _, y), rows = cohort(400, seed), np.arange(400).repeat(n_copies)
        given = {"y_true": y[rows], "y_prob": risk[rows], "n_resamples": 99}
        _, low, high = metrics.bootstrap_interval(**given, metric=metrics.observed_over_expected)
        covered += low <= 1 <= high
        rejected += metrics.calibration_test(**given).p_value <= 0.05
    assert covered >= 32
    assert rejected <= 5


@pytest.mark.slow
def test_on_support_a_fit_to_censored_rows_is_as_good_as_one_to_complete_rows():
    table = pd.read_parquet(data_folder() / "survival" / "support.parquet")
    score, time, died = (table[name].to_numpy() for name in ("score", "time", "event"))
    complete, losses = (died == 1) & (time <= 182), []
    for rng in map(np.random.default_rng, range(15)):
        (rows, test), end = np.split(rng.permutation(len(time)), [1000]), rng.uniform(0, 290, 1000)
        y = Censored(np.minimum(time[rows], end), died[rows] * (time[rows] <= end), 182)
        fits = (GPCalibration().fit(score[rows], labels) for labels in (y, complete[rows]))
        losses.append(
            [metrics.log_loss(complete[test], f.predict_proba(score[test])) for f in fits]
        )
    assert np.divide(*np.mean(losses, axis=0)) < 1.005


def test_scikit_learn_splits_them():
    first, second = train_test_split(Y, test_size=1000, shuffle=False)
    assert (observed_rate(first), len(second)) == (observed_rate(Y[:3000]), 1000)


def test_durations_and_structured_arrays_are_read():
    records = np.rec.fromarrays([Y.event == 1, Y.time], names=["dead", "years"])
    durations = pd.Series(pd.to_timedelta(Y.time, unit="D"))
    for same in (Censored(records, horizon=1), Censored(durations, Y.event, pd.Timedelta(days=1))):
        assert observed_rate(same) == pytest.approx(observed_rate(Y))
    with pytest.raises(ValueError, match=r"Censored\(y, horizon"):
        GPCalibration().fit(RISK, records)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, 3], [1, 0, 0], 5), "follow-up ends at 3"),
        (([1, 2, 3], [1, 0, 0]), "Pass all three"),
        (([1, np.nan, 3], [1, 0, 0], 2), "Row 1 of time"),
        (([1, 2, 3], [1, 0, None], 2), "Row 2 of event"),
        (([1, 2, 3], [1, 2, 1], 2), "subtract 1"),
        (([1, 2, 3], [1, 0], 2), "each of 3 times"),
        (([1, 2], [1, 0], 2), "y_true"),
        (([1, 2, 3], [1, 0, 0], -1), "positive number"),
        ((pd.to_timedelta([1, 2, 3], unit="D"), [1, 0, 0], 2), "both as durations"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        metrics.log_loss(Censored(*arguments), [0.2, 0.3, 0.4])


@pytest.mark.slow
def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(words, status=0):
        assert main(words.split()) == status
        return capsys.readouterr()[status]

    event = np.where((np.arange(4000) % 90 == 0) & (Y.event == 0), 2, Y.event)
    table = pd.DataFrame({"id": range(4000), "risk": RISK, "years": Y.time, "status": event})
    table[:600].to_csv("first.csv", index=False)
    table[:1500].to_csv("all.csv", index=False)
    flags, y = "--label status --follow-up years --horizon 1", Censored(Y.time, event, 1)
    found = json.loads(run(f"evaluate first.csv {flags} --json"))["measures"]
    expected = metrics.observed_over_expected(y[:600], RISK[:600])
    assert found["observed_over_expected"]["estimate"] == pytest.approx(expected)
    assert "leave it alone" in run(f"compare first.csv {flags} --methods platt --report r.html")
    run(f"fit first.csv {flags} -o model.json")
    fitted = GPCalibration().fit(RISK[:600], y[:600]).predict_proba(RISK)
    assert gpcal.load("model.json").predict_proba(RISK) == pytest.approx(fitted, abs=1e-6)
    run("monitor model.json all.csv")
    assert json.loads(run("update model.json all.csv --json"))["n_new"] == 900
    rate = gpcal.load("model.json").predict_proba(RISK[:1500])[:, 1].mean()
    assert rate == pytest.approx(observed_rate(y[:1500]), abs=0.02)
    assert "has a horizon of 1" in run("update model.json all.csv --horizon 2", 1)
    assert "need each other" in run("evaluate all.csv --label status --follow-up years", 1)
    assert "earlier horizon" in run(f"evaluate all.csv {flags}0", 1)
