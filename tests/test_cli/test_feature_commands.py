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


@pytest.mark.slow
def test_evaluate_finds_where_the_model_is_most_miscalibrated(folder, gp):
    found = json.loads(gp("evaluate", "rows.csv", *COLUMNS, "--json").out)["subgroups"]
    assert found[0]["column"] == "age"
    assert found[0]["level"].startswith(("up to", "over"))
    assert found[0]["miscalibrated"]


@pytest.mark.slow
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


INCOME = np.random.default_rng(0).integers(5, 400, 1200) * 250
PAID = pd.DataFrame({"id": range(1200), "score": P.round(6), "label": 1 * (Y | (INCOME > 80_000))})


def applied(gp, name, *flags):
    gp("fit", name, "-o", "model.json", *flags)
    gp("apply", "model.json", name, "-o", "out.npy")
    return np.load("out.npy")


@pytest.mark.parametrize(("thousands", "options"), [(",", {}), (".", {"sep": ";", "decimal": ","})])
def test_thousands_marks_follow_the_other_numbers_of_the_file(thousands, options, folder, gp):
    PAID.assign(income=INCOME, w=INCOME).to_csv("clean.csv", index=False)
    typed = [f"{x:,}".replace(",", thousands) for x in INCOME]
    PAID.assign(income=typed, w=typed).to_csv("typed.csv", index=False, **options)
    flags = "--features", "income", "--weight", "w"
    clean = applied(gp, "clean.csv", *flags)
    gp("apply", "model.json", "typed.csv", "-o", "out.npy")
    assert_allclose(np.load("out.npy"), clean)
    assert_allclose(applied(gp, "typed.csv", *flags), clean)


def test_a_mark_that_nothing_explains_gets_a_question(folder, gp):
    PAID.assign(income=[f"{x:,}" for x in INCOME]).to_parquet("typed.parquet")
    shown = gp("fit typed.parquet --features income -o model.json", status=1).err
    assert "in column 'income' could have a decimal or a thousands mark" in shown


@pytest.mark.parametrize("write", ["to_csv", "to_parquet"])
def test_durations_in_a_file_are_quantities(write, folder, gp):
    waits = pd.to_timedelta(INCOME - 5000, "s") * 3
    getattr(PAID.assign(wait=waits), write)("waits", index=False)
    fit = GPCalibration().fit(PAID["score"], PAID["label"], features={"wait": waits})
    expected = fit.predict_proba(PAID["score"], features={"wait": waits})
    assert_allclose(applied(gp, "waits", "--features", "wait"), expected)
    PAID.assign(wait=INCOME).to_csv("numbers.csv", index=False)
    assert "'wait' holds durations" in gp("apply model.json numbers.csv", status=1).err


def test_a_column_of_lists_is_refused(folder, gp):
    PAID.assign(tags=[["a"], ["a", "b"]] * 600).to_parquet("tags.parquet")
    assert "holds lists or records" in gp("evaluate tags.parquet --features tags", status=1).err


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_features_may_come_from_the_file_of_labels(is_multilabel, folder, gp):
    table = PAID.assign(income=INCOME, site=FRAME["site"], age=FRAME["age"])
    scores, labels = ["score"], ["label"]
    if is_multilabel:
        scores, labels = ["p_a", "p_b"], ["a", "b"]
        table = table.assign(p_a=P, p_b=1 - P, a=table["label"], b=Y).drop(
            columns=["score", "label"]
        )
    table.to_csv("whole.csv", index=False)
    table[["id", *scores, "age"]].to_csv("scores.csv", index=False)
    table[["id", *labels, "income", "site"]][::-1].to_csv("labels.csv", index=False)
    flags = ["--features", "age,income", "--by", "site", *["--multilabel"] * is_multilabel]
    expected = applied(gp, "whole.csv", *flags)
    gp("fit scores.csv --labels labels.csv -o model.json", *flags)
    gp("apply model.json whole.csv -o out.npy")
    assert_allclose(np.load("out.npy"), expected)
    gp("update model.json scores.csv --labels labels.csv")


def test_the_one_column_between_0_and_1_is_offered_as_the_scores(folder, gp):
    table = pd.DataFrame({"ill": Y, "age": INCOME / 1001, "marker": np.exp(Z[:, 0]), "modelled": P})
    table.to_csv("risks.csv", index=False)
    assert "Add --scores modelled." in gp("evaluate risks.csv --label ill", status=1).err
