"""`--features` in `fit`, `apply`, `evaluate`, `compare` and the exports."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gpcal
from gpcal import GPCalibration, metrics

from support import simulate_features

Z, Y, FRAME, _ = simulate_features(1200)
P = expit(Z[:, 1] - Z[:, 0])
TABLE = FRAME.assign(score=P, label=Y, patient_id=np.arange(1200))
COLUMNS = ["--features", *FRAME]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("rows.csv", index=False)
    return tmp_path


@pytest.mark.parametrize("name", ["rows.csv", "german.csv", "rows.parquet", "rows.jsonl"])
def test_fit_and_apply_agree_with_python(name, folder, gp):
    TABLE.to_csv("german.csv", index=False, sep=";", decimal=",", na_rep="NA")
    TABLE.to_parquet("rows.parquet")
    TABLE.to_json(
        "rows.jsonl", orient="records", lines=True, date_format="iso", double_precision=15
    )
    assert "age matters most" in gp("fit", name, "-o", "model.json", *COLUMNS).out
    gp("apply", "model.json", name, "-o", "out.parquet")
    expected = GPCalibration().fit(P, Y, features=FRAME).predict_proba(P, features=FRAME)[:, 1]
    assert_allclose(pd.read_parquet("out.parquet")["calibrated_1"], expected, atol=1e-6)
    gp("export", "model.json", "-o", "model.py")
    exported = runpy.run_path("model.py")["predict_proba"](P, features=FRAME.iloc[:, ::-1])
    assert_allclose(exported[:, 1], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": ["<5", *FRAME["age"][1:]]}, "'age' holds numbers, but also '<5'"),
        ({"day": FRAME["day"].dt.strftime("%d/%m/%Y")}, "Write them as 2026-01-31"),
        ({"age": np.arange(1200)}, "'age' has another value in every row"),
        ({"site": np.where(Y, "dead", "alive")}, "'site' gives the label"),
    ],
)
def test_doubtful_columns_are_named(change, message, folder, gp):
    TABLE.assign(**change).to_csv("bad.csv", index=False)
    assert message in gp("fit", "bad.csv", "-o", "model.json", *COLUMNS, status=1).err


@pytest.mark.parametrize("form", ["%d %b %Y", "%B %d, %Y", "%Y/%m/%d"])
@pytest.mark.slow
def test_dates_that_can_mean_only_one_day_are_read(form, folder, gp):
    TABLE.assign(day=FRAME["day"].dt.strftime(form)).to_csv("other.csv", index=False)
    shown = (gp(f"evaluate {name}.csv --features day --json").out for name in ("rows", "other"))
    assert next(shown) == next(shown)


def test_apply_needs_every_column_and_takes_other_names(folder, gp):
    gp("fit", "rows.csv", "-o", "model.json", "--features", "age", "--by", "site")
    TABLE.rename(columns={"age": "years"}).to_csv("new.csv", index=False)
    assert "no columns named 'age'" in gp("apply", "model.json", "new.csv", status=1).err
    gp("apply", "model.json", "new.csv", "--features", "years", "--by", "site", "-o", "out.csv")
    expected = gpcal.load("model.json").predict_proba(P, features=FRAME)[:, 1]
    assert_allclose(pd.read_csv("out.csv")["calibrated_1"], expected, atol=1e-9)


def test_evaluate_finds_where_the_model_is_most_miscalibrated(folder, gp):
    found = json.loads(gp("evaluate", "rows.csv", *COLUMNS, "--json").out)["subgroups"]
    assert found[0]["column"] == "age"
    assert found[0]["level"].startswith(("up to", "over"))
    assert found[0]["miscalibrated"]


def test_that_search_seldom_finds_anything_in_a_calibrated_model():
    n_alarms = 0
    for rng in map(np.random.default_rng, range(60)):
        p, features = expit(1.5 * rng.normal(size=500)), rng.normal(size=(500, 10))
        table = metrics.calibration_by_subgroup(rng.random(500) < p, p, features=features)
        n_alarms += table["miscalibrated"].any()
    assert len(table) == 50
    assert n_alarms <= 3


@pytest.mark.slow
def test_compare_mentions_the_flag_and_then_repeats_it(folder, gp):
    arguments = "compare", "rows.csv", "--methods", "platt", "gp", "--n-splits", "5", "--shuffle"
    assert "Try adding --features age site day smoker\n" in gp(*arguments).out
    shown = gp(*arguments, "--features", "age,site", "--report", "report.html").out
    assert "--method gp --features age site\n" in shown
    assert "Try adding" not in shown
    assert "The features that matter most" in (folder / "report.html").read_text()


def test_several_labels_take_features_too(folder, gp):
    table = FRAME.assign(p_a=P, p_b=1 - P, a=Y, b=np.roll(Y, 1))
    table.to_csv("several.csv", index=False)
    gp("fit", "several.csv", "--multilabel", "--features", "age", "--by", "site", "-o", "m.json")
    gp("apply", "m.json", "several.csv", "-o", "out.csv")
    expected = gpcal.load("m.json").predict_proba(table[["p_a", "p_b"]], features=FRAME)
    assert_allclose(pd.read_csv("out.csv")[["calibrated_a", "calibrated_b"]], expected, atol=1e-9)
