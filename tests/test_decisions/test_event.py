"""Whatever is about one of two classes is about the event, asks for it, and names it."""

import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import gpcal
from gpcal import GPCalibration, choose_threshold, metrics, plots
from gpcal._cli import main

RNG = np.random.default_rng(0)
P = expit(1.5 * RNG.normal(size=2000) - 2)
Y = RNG.random(2000) < 1.3 * P
NAMED = np.where(Y, "fraud", "ok")
SCORES = pd.DataFrame({"p_fraud": P, "p_ok": 1 - P})
QUESTION = "pos_label='fraud' or pos_label='ok'"

# The labels, the scores and what else tells that Y is the event.
TOLD = {
    "pos_label": (NAMED, SCORES, {"pos_label": "fraud"}),
    "one column": (NAMED, P, {"pos_label": "fraud"}),
    "its own column": (NAMED, SCORES["p_fraud"], {}),
    "the other column": (NAMED, SCORES["p_ok"], {"pos_label": "fraud"}),
    "classes": (NAMED, np.column_stack([1 - P, P]), {"classes": ["ok", "fraud"]}),
    "yes first": (np.where(Y, "yes", "no"), SCORES.set_axis(["p_yes", "p_no"], axis=1), {}),
    "1 first": (1 * Y, SCORES.set_axis(["p_1", "p_0"], axis=1), {}),
    "0 is the event": (1 * ~Y, P, {"pos_label": 0}),
}


@pytest.mark.parametrize("case", TOLD)
def test_the_metrics_are_those_of_the_event(case):
    labels, scores, options = TOLD[case]
    assert metrics.observed_over_expected(labels, scores, **options) == pytest.approx(
        Y.mean() / P.mean()
    )
    benefit = np.mean((P >= 0.2) * (Y - ~Y / 4))
    assert metrics.net_benefit(labels, scores, 0.2, **options) == pytest.approx(benefit)
    for metric in (metrics.calibration_intercept, metrics.roc_auc, metrics.miscalibration):
        assert metric(labels, scores, **options) == pytest.approx(metric(Y, P))
    resample = partial(
        metrics.bootstrap_interval, metric=metrics.observed_over_expected, n_resamples=20
    )
    assert_allclose(resample(labels, scores, **options), resample(Y, P))


def test_what_depends_on_the_event_asks_for_it():
    calibrator = GPCalibration().fit(SCORES, NAMED)
    for call in [
        lambda: choose_threshold(calibrator, SCORES, recall=0.9),
        lambda: metrics.net_benefit(NAMED, SCORES, 0.2),
        lambda: metrics.observed_over_expected(NAMED, SCORES),
        lambda: metrics.calibration_intercept(NAMED, SCORES),
        lambda: metrics.scorer(metrics.observed_over_expected)(calibrator, SCORES, NAMED),
        lambda: plots.DecisionCurveDisplay.from_estimator(calibrator, SCORES, NAMED),
    ]:
        with pytest.raises(ValueError, match=QUESTION):
            call()
    with pytest.raises(ValueError, match=r"\{'fraud': share\}"):
        calibrator.with_class_prior(0.02)
    assert_allclose(calibrator.with_class_prior({"fraud": 0.02}).class_prior_, [0.02, 0.98])
    with pytest.raises(ValueError, match="pos_label is 'spam'"):
        choose_threshold(calibrator, SCORES, recall=0.9, pos_label="spam")


def test_a_comparisons_measures_know_the_event():
    def compare(measure):
        options = {"split": np.arange(2000) < 1000, "measures": {"ratio": measure}}
        return gpcal.cross_validate(SCORES, NAMED, "none", **options).table.iloc[0]

    assert QUESTION in compare(metrics.observed_over_expected)["reason"]
    found = compare(partial(metrics.observed_over_expected, pos_label="fraud"))["ratio"]
    assert found == pytest.approx(Y[1000:].mean() / P[1000:].mean())


@pytest.mark.parametrize("case", ["pos_label", "its own column", "classes", "yes first"])
def test_a_recall_is_that_of_the_event(case):
    labels, scores, options = TOLD[case]
    calibrator = GPCalibration(classes=options.get("classes")).fit(scores, labels)
    choice = choose_threshold(calibrator, scores, recall=0.9, pos_label=options.get("pos_label"))
    assert 0.89 < choice.accepts(scores)[Y].mean() < 0.95
    assert f"for the class {labels[Y].tolist()[0]!r}" in str(choice)


def test_a_wrapper_chooses_the_threshold_of_its_calibrator():
    X = pd.DataFrame({"u": np.log(P), "noise": RNG.normal(size=2000)})
    model = gpcal.CalibratedClassifier(LogisticRegression(), features=["noise"]).fit(X, NAMED)
    with pytest.raises(ValueError, match=QUESTION):
        choose_threshold(model, X, recall=0.9)
    choice = choose_threshold(model, X, recall=0.9, pos_label="fraud")
    expected = model.predict_proba(X)[:, 0] >= choice.threshold
    model.fit(X, NAMED[::-1])
    assert_array_equal(choice.accepts(X), expected)
    assert 0.89 < expected[Y].mean() < 0.95


@pytest.mark.parametrize("seed", range(6))
def test_the_printed_threshold_accepts_the_same_rows_also_after_an_export(seed):
    rng = np.random.default_rng(seed)
    p = rng.choice(np.arange(1, 10) / 10, 2000) if seed else rng.random(2000)
    calibrator = GPCalibration().fit(p, rng.random(2000) < p)
    choice, risks = choose_threshold(calibrator, p, recall=0.9), calibrator.predict_proba(p)[:, 1]
    printed = float(re.search(r"at least (\S+)", str(choice))[1])
    assert printed == choice.threshold
    for error in (-1e-4, 0, 1e-4) if seed else [0]:
        assert_array_equal(risks + error >= printed, choice.accepts(p))
    assert choice.accepts(p).mean() == pytest.approx(choice.share)


@pytest.mark.parametrize(("risk", "threshold"), [("f4", "f8"), ("f8", "f4")])
def test_a_risk_meets_the_threshold_that_it_was_rounded_from(risk, threshold):
    tenths = np.arange(1, 10) / 10
    got = metrics.net_benefit(np.ones(9, int), tenths.astype(risk), tenths.astype(threshold))
    assert_allclose(got, np.arange(9, 0, -1) / 9)


def test_plots_and_tables_name_their_class():
    options = {"pos_label": "fraud"}
    for kind, given in {
        "DecisionCurve": options,
        "CalibrationCurve": options,
        "Reliability": {},
    }.items():
        display = getattr(plots, f"{kind}Display").from_predictions(NAMED, SCORES, **given)
        ax = display.plot(Figure().subplots())
        assert f"class {given.get('pos_label', 'ok')!r}" in ax.get_xlabel() + ax.get_ylabel()
    (row,) = metrics.calibration_by_subgroup(NAMED, SCORES, ["a"] * 2000, **options).to_dict(
        "records"
    )
    assert (row["class"], row["observed"]) == ("fraud", pytest.approx(Y.mean()))


@pytest.mark.slow
def test_the_commands(tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    SCORES.assign(label=NAMED).to_csv("two.csv", index=False)
    pd.DataFrame({"score": P, "label": NAMED}).to_csv("one.csv", index=False)
    shown = run("evaluate two.csv").out
    assert re.search(r"Observed / expected +- +-\n(?s:.*)Add --event fraud or --event ok", shown)
    for name in ("one", "two"):
        found = json.loads(run(f"evaluate {name}.csv --event Fraud --json").out)
        ratio = found["measures"]["observed_over_expected"]["estimate"]
        assert (found["event"], ratio) == ("fraud", pytest.approx(Y.mean() / P.mean()))
        assert "for class 'fraud'" in found["verdict"]["text"]
    assert "Choose one of 'fraud', 'ok'" in run("evaluate two.csv --event spam", 1).err

    run("fit two.csv -o plain.json")
    assert "--event 'fraud'" in run("threshold plain.json two.csv --recall 0.9", 1).err
    assert "fraud=SHARE" in run("adapt plain.json --class-prior 1% -o new.json", 1).err
    with pytest.raises(ValueError, match=QUESTION):
        choose_threshold(gpcal.load("plain.json"), SCORES, recall=0.9)
    run("fit two.csv --event fraud -o told.json")
    shown = run("threshold told.json two.csv --recall 0.9").out
    assert shown == run("threshold plain.json two.csv --recall 0.9 --event fraud").out
    assert "for the class 'fraud'" in shown
    run("adapt told.json --class-prior 1% -o new.json")
    assert_allclose(gpcal.load("new.json").class_prior_, [0.01, 0.99])
