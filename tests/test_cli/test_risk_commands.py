"""The commands on a risk model: rates, subgroups, class shares and exports."""

import json
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import gpcal
from gpcal._cli._verdict import judge, percent

RNG = np.random.default_rng(0)
Z, SITE = RNG.normal(-1, 1.5, 3000), RNG.choice(["01", "<b>", "far"], 3000)
Y, P = (RNG.random(3000) < expit(Z + 1.5 * (SITE == "far"))).astype(int), expit(Z)
FRAME = pd.DataFrame({"p": P, "site": SITE, "label": np.array(["no", "yes"])[Y]})


@pytest.fixture(autouse=True)
def _in_a_folder_with_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gpcal._cli._tables.MOST_RESAMPLES", 30)
    FRAME.to_csv("scores.csv", index=False)


def test_percentages():
    shares = [1e-300, 1.234e-7, 0.002, 0.00999, 0.01, 0.1234, 1]
    texts = ["0.0%", "0.000012%", "0.20%", "1.0%", "1.0%", "12.3%", "100.0%"]
    assert list(map(percent, shares)) == texts


@pytest.mark.parametrize(
    ("risk", "n_events", "words"),
    [
        (0.002, 40, ["too low", "0.20%", "1.0%", "5.00 times"]),
        (0.014, 20, ["too high", "1.4%", "0.50%"]),
        (0.002, 11, ["No sign", "only 11 of the rows", "within sampling error"]),
        (0.0, 3, ["too low", "0.0%", "0.075%"]),
    ],
)
def test_the_verdict_on_rare_events(risk, n_events, words):
    verdict = judge((np.arange(4000) < n_events).astype(int), np.full(4000, risk), 0)
    assert [word for word in words if word not in verdict.text] == []
    assert verdict.miscalibrated == ("No sign" not in words)


@pytest.mark.parametrize(("factor", "word"), [(2, "too extreme"), (0.5, "too cautious")])
def test_the_verdict_on_a_right_rate_with_a_wrong_slope(factor, word):
    z = Z - Z.mean()
    text = judge(
        (np.random.default_rng(1).random(3000) < expit(z)).astype(int), expit(factor * z), 0
    ).text
    assert word in text
    assert "within sampling error" in text


def test_overconfidence_is_not_taken_for_a_wrong_rate():
    labels, scores = (
        np.repeat([0, 1, 0, 1], [400, 90, 110, 400]),
        np.repeat([1e-4, 1 - 1e-4], [490, 510]),
    )
    assert (
        "within sampling error. Its probabilities are too extreme" in judge(labels, scores, 0).text
    )


@pytest.mark.slow
def test_the_verdict_raises_few_false_alarms(monkeypatch):
    monkeypatch.setattr("gpcal._cli._verdict.count_resamples", lambda n_rows: 200)
    rng, p = np.random.default_rng(2), expit(Z[:500] - 3)
    alarms = [judge((rng.random(500) < p).astype(int), p, seed).miscalibrated for seed in range(40)]
    assert np.mean(alarms) <= 0.075


@pytest.mark.parametrize("many_rows", [100, 5000])
def test_evaluate_gives_the_risk_metrics_and_the_subgroups(gp, monkeypatch, many_rows):
    monkeypatch.setattr("gpcal.metrics._condensed.MANY_ROWS", many_rows)
    result = json.loads(gp("evaluate scores.csv --by site --json").out)
    values = {name: interval["estimate"] for name, interval in result["measures"].items()}
    assert values["observed_over_expected"] == pytest.approx(Y.mean() / P.mean())
    assert values["roc_auc"] == pytest.approx(roc_auc_score(Y, P))
    parts = [
        values[f"brier_{part}"] for part in ("miscalibration", "discrimination", "uncertainty")
    ]
    assert parts[0] - parts[1] + parts[2] == pytest.approx(values["brier"])
    expected = gpcal.metrics.bootstrap_interval(Y, P, metric=gpcal.metrics.roc_auc, n_resamples=30)
    noise = 0 if many_rows > len(Y) else (expected.high - expected.low) / 3  # A table draws anew.
    assert list(result["measures"]["roc_auc"].values()) == pytest.approx(expected, abs=1e-4 + noise)
    assert [row["level"] for row in result["subgroups"] if row["miscalibrated"]] == ["far"]


def test_the_report_speaks_of_rates_and_subgroups(gp):
    printed = gp("compare scores.csv --methods platt --n-splits 2 --by site --report r.html").out
    assert "Miscalibrated levels: 1 of 3" in printed
    page = Path("r.html").read_text(encoding="utf-8")
    for text in ("too low", "Observed / expected", "site: &lt;b&gt;", "What platt makes of"):
        assert text in page


def test_subgroups_reach_apply_and_the_exports(gp):
    gp("fit scores.csv --by site --class-prior yes=5% --increasing -o model.json")
    fit = gpcal.GPCalibration(increasing=True).fit(P, Y, subgroups=SITE).with_class_prior(0.05)
    new = pd.DataFrame({"site": ["far", "01", "new", None], "p": 0.3})
    expected = fit.predict_proba(new["p"], subgroups=new["site"])[:, 1]
    new.to_csv("new.csv", index=False)
    new.rename(columns={"site": "place"}).to_parquet("new.parquet")
    for source in ("new.csv", "new.parquet --by place"):
        gp(f"apply model.json {source} -o out.csv")
        assert_allclose(pd.read_csv("out.csv")["calibrated_yes"], expected, atol=1e-6)
    assert "no columns named 'site'" in gp("apply model.json new.parquet", status=1).err

    gp("export model.json -o model.sql --column risk")
    with closing(sqlite3.connect(":memory:")) as database:
        new.rename(columns={"p": "risk"}).to_sql("t", database)
        found = database.execute(f"SELECT {Path('model.sql').read_text()} FROM t").fetchall()
    assert_allclose(np.ravel(found), expected, atol=1e-4)


def test_export_takes_what_compare_may_recommend(gp):
    gp("fit scores.csv --method isotonic -o model.json")
    gp("export model.json -o model.py")
    found = runpy.run_path("model.py")["predict_proba"](P)
    assert_allclose(found, gpcal.load("model.json").predict_proba(P), atol=1e-6)


def test_adapt_and_check_shift(gp):
    gp("fit scores.csv --method platt -o model.json")
    assert "No sign of a change" in gp("check-shift model.json scores.csv").out
    kept = (Y == 0) | (np.arange(3000) % 4 == 0)
    FRAME[kept][["p"]].to_csv("fewer.csv", index=False)
    assert "shares have changed" in gp("check-shift model.json fewer.csv").out
    gp("adapt model.json fewer.csv -o adapted.json")
    gp("adapt model.json fewer.csv -o estimated.json --force")
    cautious, estimate = (gpcal.load(f"{n}.json").class_prior_[1] for n in ("adapted", "estimated"))
    assert estimate == pytest.approx(Y[kept].mean(), abs=0.04)
    assert estimate < cautious < estimate + (Y.mean() - estimate) / 4
    stated = json.loads(gp("adapt model.json --class-prior 0.9 0.1 -o known.json --json").out)
    assert stated == {"classes": ["no", "yes"], "class_prior": [0.9, 0.1]}

    pd.DataFrame({"p": expit(logit(P) / 5)}).to_csv("other.csv", index=False)
    check = json.loads(gp("check-shift model.json other.csv --json").out)
    assert check["label_shift_p_value"] < 1e-6
    assert "pass --force" in gp("adapt model.json other.csv -o forced.json", status=1).err
    assert not Path("forced.json").exists()
    gp("adapt model.json other.csv -o forced.json --force")
    assert_allclose(gpcal.load("forced.json").class_prior_, check["class_prior"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit scores.csv --method platt --by site", "does not take --by"),
        ("fit scores.csv --method platt --increasing", "does not take --increasing"),
        ("fit scores.csv --by place", "no columns named 'place'"),
        ("fit scores.csv --class-prior maybe=0.1", "names 'maybe'"),
        ("fit scores.csv --class-prior 5", "shares such as 0.01"),
        ("adapt scores.csv", "either a file of new scores or --class-prior"),
    ],
)
def test_refusals(gp, line, message):
    assert message in gp(f"{line} -o out.json", status=1).err
    assert not Path("out.json").exists()


def test_evaluate_counts_the_scores_that_the_slope_leaves_out(gp):
    FRAME[:300].assign(p=np.append([0.0] * 10, P[10:300])).to_csv("zeros.csv", index=False)
    assert (
        f"10 scores of exactly 0 or 1, of which {Y[:10].sum()} were" in gp("evaluate zeros.csv").out
    )
