"""`gpcal update`, `monitor`, `threshold` and `compare --time`."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gpcal

RNG = np.random.default_rng(0)
U, AGE = 1.5 * RNG.normal(size=3000), RNG.integers(20, 90, 3000)
Y = RNG.random(3000) < expit(U + (AGE - 55) / 30 + 2 * (np.arange(3000) >= 2200))
TABLE = pd.DataFrame({"score": 100 * expit(U), "label": np.where(Y, "yes", "no"), "age": AGE})
TABLE["date"] = pd.date_range("2020-01-01", periods=3000)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, gp):
    monkeypatch.chdir(tmp_path)
    for name, rows in {
        "first": TABLE[:1000],
        "quiet": TABLE[1000:2000],
        "late": TABLE[2000:],
    }.items():
        rows.to_csv(f"{name}.csv", index=False)
    gp("fit first.csv --percentages --features age -o model.json")


def python_rows(rows):
    return rows[["score"]] / 100, rows["label"]


def test_update_is_partial_fit_on_the_scale_and_the_columns_of_the_fit(gp):
    expected = gpcal.load("model.json")
    for rows in (TABLE[1000:1500], TABLE[1500:2000]):
        expected.partial_fit(*python_rows(rows), features=rows)
    TABLE[1000:2000].iloc[::-1, ::-1].to_csv("turned.csv", index=False, sep=";", decimal=",")
    assert "on 2,000 rows" in gp("update model.json turned.csv --time date").out
    both = (
        c.predict_proba(python_rows(TABLE)[0], features=TABLE)
        for c in (gpcal.load("model.json"), expected)
    )
    assert_allclose(*both, atol=1e-6)
    TABLE[TABLE["label"] == "no"][:3].to_csv("few.csv", index=False)
    assert json.loads(gp("update model.json few.csv --json").out)["n_rows"] == 3


def test_update_and_monitor_read_the_label_that_the_fit_named(gp):
    table = TABLE.rename(columns={"label": "paid"}).assign(target=np.where(AGE > 30, "yes", "no"))
    table[:1000].to_csv("one.csv", index=False)
    table[1000:2000].to_csv("two.csv", index=False)
    gp("fit one.csv --percentages --label paid -o paid.json")
    for command in ("monitor", "update", "update"):
        assert "Labels in 'paid'" in gp(f"{command} paid.json two.csv").err
    assert "--label" in gp("update paid.json quiet.csv", status=1).err
    assert "Labels in 'label'" in gp("update paid.json quiet.csv --label label").err


def test_an_update_that_fails_leaves_the_model_as_it_was(gp):
    before = Path("model.json").read_bytes()
    TABLE[:900].assign(label=["no"] * 899 + ["maybe"]).to_csv("bad.csv", index=False)
    assert "'maybe'" in gp("update model.json bad.csv", status=1).err
    assert Path("model.json").read_bytes() == before
    gp("fit first.csv --percentages --method platt -o platt.json")
    assert "--method gp" in gp("update platt.json quiet.csv", status=1).err


def test_monitor_keeps_its_state_counts_a_batch_once_and_has_its_own_status(gp):
    TABLE[1000:1400].to_csv("growing.csv", index=False)
    assert gp("monitor model.json growing.csv --time date").out == "No alarm in 400 rows.\n"
    for name in ("quiet", "quiet", "growing"):  # The first is the other with more rows at its end.
        shown = gp(f"monitor model.json {name}.csv --time date")
        assert (shown.out, "counted before" in shown.err) == ("No alarm in 1,000 rows.\n", True)
    found = json.loads(
        gp("monitor model.json late.csv --time date --json --plot p.png", status=3).out
    )
    expected = gpcal.CalibrationMonitor(gpcal.load("model.json"))
    expected.update(*python_rows(TABLE[1000:]), features=TABLE[1000:], time=TABLE["date"][1000:])
    assert (found["alarm"], found["change"], found["text"]) == (
        expected.alarm_,
        "too low",
        expected.summary(),
    )
    assert 1200 < found["alarm"] < 1300
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_monitor_never_overwrites_or_misreads_a_file(gp):
    gp("monitor model.json quiet.csv")
    assert "began with --alpha 0.05" in gp("monitor model.json late.csv --alpha 0.01", status=1).err
    assert "state of a monitor" in gp("apply model.monitor.json late.csv", status=1).err
    assert "would be lost" in gp("monitor model.json late.csv --state first.csv", status=1).err


def test_threshold_needs_no_labels(gp):
    TABLE.drop(columns="label").assign(w=1 + AGE % 2).to_csv("new.csv", index=False)
    found = json.loads(gp("threshold model.json new.csv --precision 0.85 --weight w --json").out)
    options = {"precision": 0.85, "features": TABLE, "sample_weight": 1 + AGE % 2}
    expected = gpcal.choose_threshold(gpcal.load("model.json"), python_rows(TABLE)[0], **options)
    assert (found["threshold"], found["share"]) == pytest.approx(
        (expected.threshold, expected.share)
    )
    assert "nothing is accepted" in gp("threshold model.json new.csv --precision 0.9999").out


def test_compare_asks_about_dates(gp):
    line = "compare first.csv --percentages --methods platt --n-splits 2"
    assert "Add --time date, or --shuffle" in gp(line, status=1).err
    assert "2 random splits" in gp(f"{line} --shuffle").out
    assert "2 later periods" in gp(f"{line} --time date").out
    born = TABLE.assign(date=RNG.permutation(TABLE["date"])).rename(columns={"date": "birth_date"})
    born.to_csv("first.csv", index=False)
    assert "2 random splits" in gp(line).out


@pytest.mark.slow
def test_the_report_opens_for_a_manager_and_defines_its_terms_once(gp):
    TABLE[1300:].to_csv("all.csv", index=False)
    shown = gp(
        "compare all.csv --percentages --methods platt gp --time date --n-splits 5 --report r.html"
    ).out
    assert "Updating pays" in shown
    page = re.sub(r'src="[^"]*"', "", Path("r.html").read_text())
    marks = [
        "Recommendation: gp, updated (",
        "<img",
        "What to do next",
        "gpcal update",
        "every thousand",
        "<dl>",
        "Above the best",
    ]
    assert sorted(map(page.index, marks)) == list(map(page.index, marks))
    assert re.search(r"log-loss.", page, re.IGNORECASE).end() == page.index("(a penalty for giving")
    assert page.count("a penalty for giving") == page.count("an S-shaped curve") == 1
    acted = re.search(r'50%</th><td[^>]*>Uncalibrated</td><td data-title="Acted on">(\d+)', page)[1]
    assert int(acted) == round(1000 * np.mean(U[2150:] >= 0))


def test_the_reports_example_keeps_groups_together_in_time():
    from gpcal._cli._report_figures import first_split
    from gpcal._io.labelled import LabelledScores

    rng, times = np.random.default_rng(0), np.arange(400)
    scores, labels, groups = rng.random((400, 1)), rng.integers(2, size=400), times % 200
    data = LabelledScores(scores, labels, np.arange(2), False, None, groups=groups, times=times)
    comparison = gpcal.cross_validate(scores, labels, ["none"], time=times, groups=groups)
    tested = first_split(data, comparison, 0).predictions["Uncalibrated"][:, 1]
    assert sorted(tested) == pytest.approx(sorted(scores[groups >= 100, 0]))
