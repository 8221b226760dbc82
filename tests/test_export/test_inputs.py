"""Exports read their input as the fit read its own, and give no number for a bad one."""

import runpy
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import gpcal
from gpcal._cli import main

from support import need_extra, simulate

Z, Y = simulate(400, 2)
RISKS = softmax(2 * Z, axis=1)[:, 1].round(2)
every_database = pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql"])


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Exports to a suffix, and returns the SQL, or a function of rows of scores."""
    monkeypatch.chdir(tmp_path)

    def run(calibrator, suffix):
        need_extra(*["onnx"] * (suffix == "onnx"))
        calibrator.export(path := tmp_path / f"m.{suffix}")
        if suffix == "sql":
            return path.read_text()
        if suffix == "py":
            return runpy.run_path(str(path))["predict_proba"]
        session = pytest.importorskip("onnxruntime").InferenceSession(path)
        return lambda scores: session.run(None, {"scores": np.asarray(scores, "f4")})[0]

    return run


SCALES = {
    "percentages": ({"score": 100 * RISKS}, "--percentages"),
    "two percentages": ({"p_0": 100 - 100 * RISKS, "p_1": 100 * RISKS}, ""),
    "counts": ({"p_0": 300 - 300 * RISKS, "p_1": 300 * RISKS}, "--counts"),
}


@pytest.mark.parametrize("case", SCALES)
def test_apply_and_every_export_follow_the_scale_of_the_fit(case, export, sqlite):
    frame, flag = pd.DataFrame(SCALES[case][0]).round(6), SCALES[case][1]
    frame.assign(label=Y).to_csv("f.csv", index=False)
    assert main(f"fit f.csv -o m.json {flag}".split()) == 0
    calibrator, expected = (
        gpcal.load("m.json"),
        gpcal.GPCalibration().fit(RISKS, Y).predict_proba(RISKS),
    )
    small = RISKS <= 0.01  # As percentages, none of these exceeds 1.
    frame[small].to_csv("small.csv", index=False)
    assert main(["apply", "m.json", "small.csv", "-o", "p.npy"]) == 0
    assert_allclose(np.load("p.npy"), expected[small], atol=1e-4)
    assert_allclose(sqlite(export(calibrator, "sql"), frame), expected[:, 1], atol=1e-4)
    calibrator.export("m.csv")
    scores = RISKS if case == "counts" else frame.iloc[:, -1]
    assert_allclose(
        np.interp(scores, *pd.read_csv("m.csv").to_numpy().T), expected[:, 1], atol=1e-4
    )
    for suffix in ("py", "onnx"):
        assert_allclose(export(calibrator, suffix)(frame), expected, atol=1e-4)


def test_percent_signs_are_not_divided_twice(export):
    pd.DataFrame({"score": 100 * RISKS, "label": Y}).to_csv("f.csv", index=False)
    pd.DataFrame({"score": ["0.5%", "40%"]}).to_csv("new.csv", index=False)
    for line in (
        "fit f.csv -o m.json --percentages --method none",
        "apply m.json new.csv -o p.npy",
    ):
        assert main(line.split()) == 0
    assert_allclose(np.load("p.npy")[:, 1], [0.005, 0.4])


@every_database
@pytest.mark.parametrize("missing", ["risk", "the `site`"])
def test_a_missing_column_is_an_error(database, missing, export, request):
    evaluate, frame = (
        request.getfixturevalue(database),
        pd.DataFrame({"risk": RISKS, "the `site`": "a"}),
    )
    sql = export(gpcal.GPCalibration().fit(frame["risk"], Y, subgroups=frame.iloc[:, 1]), "sql")
    assert np.isfinite(evaluate(sql, frame[:3])).all()
    with pytest.raises(Exception, match=missing):
        evaluate(sql, frame[:3].rename(columns={missing: "other"}))


@every_database
@pytest.mark.parametrize(
    "text", ["", "NA", "NaN", "0,5", "44%", "-", "1.2.3", "1-2", "1e", "e1", "1 2"]
)
def test_a_score_that_is_no_number_gives_null(database, text, export, request):
    calibrator = gpcal.PlattScaling().fit(RISKS, Y)
    frame = pd.DataFrame({"score": [text, " 0.25", "1e-1"]})
    got = request.getfixturevalue(database)(export(calibrator, "sql"), frame)
    assert_allclose(got, [np.nan, *calibrator.predict_proba([0.25, 0.1])[:, 1]], atol=1e-4)


def test_nan_and_typed_levels_in_duckdb(export):
    days, doses = pd.to_datetime(["2024-01-31", "2024-02-01"]), np.array([2, 0.5, 20])
    levels = pd.DataFrame({"day": days[np.arange(400) % 2], "dose": doses[np.arange(400) % 3]})
    scores = expit(Z[:, 1] - Z[:, 0] + 2 * (np.arange(400) % 2) - 2 * (np.arange(400) % 3))
    calibrator = gpcal.GPCalibration().fit(scores, Y, subgroups=levels)
    with pytest.importorskip("duckdb").connect() as connection:
        connection.register("given", levels[:6].astype(str).assign(score=[*scores[:5], 0]))
        columns = "IF(score = 0, 'nan'::DOUBLE, score) AS score, day::DATE AS day"
        typed = f"SELECT {columns}, dose::DECIMAL(5, 2) AS dose FROM given"
        got = connection.execute(f"SELECT {export(calibrator, 'sql')} FROM ({typed})").fetchall()
    expected = calibrator.predict_proba(scores[:5], levels[:5])[:, 1]
    assert_allclose(np.array(got, float)[:, 0], [*expected, np.nan], atol=1e-4)


def test_sqlite_reads_whole_numbers(export):
    calibrator = gpcal.PlattScaling().fit(RISKS, Y)
    with closing(sqlite3.connect(":memory:")) as connection:
        (got,) = connection.execute(f"SELECT {export(calibrator, 'sql')} FROM (SELECT 1 AS score)")
    assert got == pytest.approx(calibrator.predict_proba([1])[:, 1], abs=1e-4)


@pytest.mark.parametrize("method", ["gp", "isotonic", "multi-label"])
@pytest.mark.parametrize("target", ["onnx", "torch"])
def test_nan_gives_nan(method, target, export):
    is_single = method != "multi-label"
    calibrator = gpcal.make_calibrator(method) if is_single else gpcal.MultilabelCalibration()
    calibrator.fit(softmax(Z, axis=1), Y if is_single else np.eye(2)[Y])
    scores = np.array([[0.5, np.nan], [0.3, 0.7]])
    if target == "torch":
        need_extra("torch")
        import torch

        p = calibrator.to_torch()(torch.tensor(scores)).numpy()
    else:
        p = export(calibrator, "onnx")(scores)
    assert np.isnan(p).tolist() == [[is_single, True], [False, False]]


def test_the_python_export_finds_columns_by_name(export):
    frame = pd.DataFrame(
        {"no": 1 - RISKS, "yes": RISKS, "a": np.roll(Y, 1), "b": np.arange(400) % 3}
    )
    calibrator = gpcal.GPCalibration().fit(frame[["no", "yes"]], Y, subgroups=frame[["a", "b"]])
    predict, turned = export(calibrator, "py"), frame.iloc[:, ::-1]
    assert_allclose(
        predict(turned, turned), calibrator.predict_proba(frame[["no", "yes"]], frame), atol=1e-6
    )
    with pytest.raises(ValueError, match=r"\['no'\] are missing"):
        predict(frame[["yes", "a"]], frame)
    with pytest.raises(ValueError, match="must have 2 columns"):
        predict(frame)


@pytest.mark.parametrize("method", ["venn-abers", "histogram", "bbq"])
@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_single_precision_keeps_a_score_on_its_step(method, logits, dtype, export):
    scores = ((Z[:, 1] - Z[:, 0]).round(1) if logits else RISKS)[:, None].astype(dtype)
    calibrator = gpcal.make_calibrator(method, logits=logits).fit(scores, Y)
    assert_allclose(export(calibrator, "onnx")(scores), calibrator.predict_proba(scores), atol=1e-4)


@every_database
def test_levels_that_look_like_sql_stay_text(database, request, tmp_path):
    levels = ["a,b", "x */ + 1 /* y", "it's", 'say "hi"', "back\\slash", "two\nlines", "~2c", "--"]
    levels += ["1.1", "1.10"]
    rng = np.random.default_rng(0)
    places, scores = np.arange(2000) % len(levels), rng.random(2000)
    frame = pd.DataFrame({"score": scores, "site": np.array(levels, object)[places]})
    labels = rng.random(2000) < scores ** (0.4 + places / 4)
    fitted = gpcal.GPCalibration().fit(frame["score"], labels, subgroups=frame["site"])
    fitted.export(tmp_path / "model.sql")
    expression = (tmp_path / "model.sql").read_text(encoding="utf-8")
    got = request.getfixturevalue(database)(expression, rows := frame[: len(levels)])
    assert_allclose(got, fitted.predict_proba(rows["score"], rows["site"])[:, 1], atol=1e-4)


@every_database
def test_sql_may_be_indented_and_saved_with_other_line_endings(database, request, export):
    frame = pd.DataFrame({"score": RISKS, "site": np.array(["north", "south"])[Y]})
    frame["site"] = np.roll(frame["site"], 1)
    sql = export(gpcal.GPCalibration().fit(frame["score"], Y, subgroups=frame["site"]), "sql")
    evaluate = request.getfixturevalue(database)
    assert "-- The feature 'site'." in sql
    assert_allclose(evaluate(sql.replace("\n", "\r\n\t  "), frame[:9]), evaluate(sql, frame[:9]))
