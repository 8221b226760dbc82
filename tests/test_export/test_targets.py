"""Every method in every target, run for real, agrees with `predict_proba`."""

import ast
import runpy
import sys
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

import gpcal

from support import CALIBRATORS, HARD_LOGITS, HARD_PROBABILITIES, marks_of, need_extra, simulate

NASTY = ["it's", '"; DROP TABLE t; --', "=1+1", "a\nb\\", "'''{x}", "é", "7"]
LOGITS = np.array([-np.inf, -1e300, -1e20, -800, -40, 0, 1e-320, 37, 800, 1e20, np.inf])
PROBABILITIES = np.array([0, 5e-324, 1e-300, 1e-17, 1e-6, 0.2, 0.5, 0.6, 1 - 1e-9, 1 - 1e-16, 1])
every_binary = pytest.mark.parametrize(
    ("method", "logits"),
    [
        pytest.param(method, logits, marks=marks_of(method))
        for method, logits in product([*CALIBRATORS, "increasing", "subgroups"], [False, True])
    ],
)


@cache
def binary_case(method, logits):
    """A calibrator with changed class shares, a frame of new scores and levels, and the result."""
    rng = np.random.default_rng(0)
    u, level = 2 * rng.normal(size=1200), rng.integers(len(NASTY), size=1200)
    y = rng.random(1200) < expit(u * (1 + level / 7) + level / 3 - 1)
    score = 2 * u + np.sin(u) if logits else expit(2 * u)
    frame = pd.DataFrame({'the "score"': score, "it's\nhere": np.array(NASTY)[level]})
    frame["sex"] = np.where(level % 2, "f", "m")
    make = CALIBRATORS.get(method, gpcal.GPCalibration)
    calibrator = make(logits=logits, **({"increasing": True} if method == "increasing" else {}))
    options = {"subgroups": frame.iloc[:900, 1:]} if method == "subgroups" else {}
    calibrator.fit(frame.iloc[:900, :1], y[:900], **options)
    new = frame[900:].reset_index(drop=True)
    new.iloc[:11, 0], new.iloc[11:13, 1] = LOGITS if logits else PROBABILITIES, ["new", None]
    calibrator = calibrator.with_class_prior(0.2)
    levels = [new.iloc[:, 1:]] if options else []
    return calibrator, new, calibrator.predict_proba(new.iloc[:, :1], *levels)[:, 1]


@cache
def exported(method, logits, path):
    binary_case(method, logits)[0].export(path)
    return path


def run_graph(calibrator, path, scores, levels=None):
    need_extra(*["onnx"] * (path.suffix == ".onnx"))
    calibrator.export(path, precision="float64")
    if path.suffix == ".py":
        tree = ast.parse(path.read_text())
        imports = [n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)]
        modules = {getattr(node, "module", node.names[0].name).split(".")[0] for node in imports}
        assert modules - (set() if levels is None else sys.stdlib_module_names) == {"numpy"}
        return runpy.run_path(str(path))["predict_proba"](scores, levels)
    inputs = {"scores": np.asarray(scores, float)}
    inputs |= {} if levels is None else {"subgroups": levels.fillna("").to_numpy(object)}
    return pytest.importorskip("onnxruntime").InferenceSession(path).run(None, inputs)[0]


def check(target, got, expected):
    print(f"largest error in {target}: {np.abs(got - expected).max():.1e}")
    np.testing.assert_allclose(got, expected, atol=1e-4, rtol=0)
    inner = (expected >= 1e-9) & (expected <= 1 - 1e-9)
    errors = np.abs(np.expm1(logit(got[inner]) - logit(expected[inner])))
    print(f"largest error of the odds in {target}: {errors.max():.1e}")
    assert errors.max() <= 0.01


@every_binary
@pytest.mark.parametrize("suffix", ["onnx", "py"])
def test_graphs_of_two_classes(method, logits, suffix, tmp_path):
    calibrator, new, expected = binary_case(method, logits)
    levels = new.iloc[:, 1:] if method == "subgroups" else None
    got = run_graph(calibrator, tmp_path / f"m.{suffix}", new.iloc[:, :1], levels)
    check(suffix, got[:, 1], expected)


@pytest.mark.parametrize("suffix", ["onnx", "py"])
@pytest.mark.parametrize("logits", [False, True, "saturated"])
def test_graphs_of_many_classes(make, logits, suffix, tmp_path):
    z, y = simulate(400, 5)
    z[:, 4], y = z[:, 4] - 9, y % 4  # The last class has no example.
    hard = HARD_LOGITS if logits else HARD_PROBABILITIES
    scores = {False: softmax(2 * z, axis=1), True: 2 * z, "saturated": 500 * z}[logits]
    calibrator = make(logits=bool(logits), classes=NASTY[:5]).fit(scores, np.array(NASTY)[y])
    new = np.vstack([scores, *(case(z[:20] / 2, y[:20]) for case in hard.values())])
    calibrator = calibrator.with_class_prior([0.1, 0.2, 0.3, 0.4, 0])
    got = run_graph(calibrator, tmp_path / f"m.{suffix}", new)
    check(suffix, got, calibrator.predict_proba(new))


@every_binary
@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql"])
def test_sql(method, logits, database, request, tmp_path_factory):
    evaluate, (_, new, expected) = request.getfixturevalue(database), binary_case(method, logits)
    path = exported(method, logits, tmp_path_factory.getbasetemp() / f"{method}-{logits}.sql")
    new = new.copy()
    new.iloc[-1, 0] = None
    got = evaluate(path.read_text(encoding="utf-8"), new)
    assert np.isnan(got[-1])
    check(database, got[:-1], expected[:-1])


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("by_site", [False, True])
def test_sql_and_tables_keep_the_odds_of_a_rare_event(logits, by_site, sqlite, tmp_path):
    rng = np.random.default_rng(0)
    u, site = rng.normal(-7, 3, 5000), rng.choice(["a", "b"], 5000)
    y, form = u + (site == "a") + rng.logistic(size=5000) > 0, np.array if logits else expit
    new = pd.DataFrame({"score": form(np.linspace(-30, 25, 400)), "site": "a"})
    old, levels = ({"site": site}, new[["site"]]) if by_site else (None, None)
    calibrator = gpcal.GPCalibration(logits=logits).fit(form(1.3 * u), y, subgroups=old)
    expected = calibrator.predict_proba(new["score"], levels)[:, 1]
    calibrator.export(tmp_path / "m.sql")
    check("sqlite", sqlite((tmp_path / "m.sql").read_text(), new), expected)
    calibrator.export(tmp_path / "m.csv")
    table = pd.read_csv(tmp_path / "m.csv", converters={"score": float})
    table = table[table["site"] == "a"] if by_site else table
    check("csv", np.interp(new["score"], table["score"], table["probability"]), expected)


@every_binary
def test_the_table(method, logits, tmp_path):
    calibrator, new, expected = binary_case(method, logits)
    calibrator.export(tmp_path / "m.csv")
    table = pd.read_csv(tmp_path / "m.csv", keep_default_na=False, converters={"score": float})
    got = []
    for score, *levels in new.itertuples(index=False):
        rows = table
        for name, level in zip(table.columns[:-2], levels, strict=False):
            written = ("'=1+1" if level == "=1+1" else level) if level in [*NASTY, "f", "m"] else ""
            rows = rows[rows[name] == written]
        got.append(np.interp(score, rows["score"], rows["probability"]))
    check("csv", np.array(got), expected)


def test_sql_reads_two_columns_or_a_named_one(sqlite, tmp_path):
    z, y = simulate(300, 2)
    frame = pd.DataFrame(z, columns=["score_0", "score_1"]).assign(margin=z[:, 1] - z[:, 0])
    frame["score"] = expit(frame["margin"])
    for logits, column in [(True, None), (True, "margin"), (False, None)]:
        scores = z if logits else softmax(z, axis=1)
        calibrator = gpcal.PlattScaling(logits=logits).fit(scores, y)
        calibrator.export(tmp_path / "m.sql", score_column=column)
        got = sqlite((tmp_path / "m.sql").read_text(), frame)
        check("sqlite", got, calibrator.predict_proba(scores)[:, 1])


def test_what_cannot_be_exported_is_refused(tmp_path, monkeypatch):
    need_extra("onnx")
    monkeypatch.setattr("gpcal._registry.SUBCLASSES", {})

    class Own(gpcal.Calibrator):
        def _fit_map(self, log_probabilities, labels, weights):
            pass

    for calibrator, name, message in [
        (Own, "m.onnx", "Own cannot be exported"),
        (Own, "m.py", "Own cannot be exported"),
        (gpcal.PlattScaling, "m.sql", "two classes"),
        (gpcal.PlattScaling, "m.csv", "two classes"),
        (gpcal.PlattScaling, "m.pmml", "End its name in"),
    ]:
        with pytest.raises(ValueError, match=message):
            calibrator(logits=True).fit(*simulate()).export(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql"])
def test_sql_finds_each_of_many_levels(database, request, tmp_path):
    names = [f"{stem}{i}" for stem in ("", "é", "it's ", "a" * 30, "😀") for i in range(40)]
    sites, rng = np.array([*names, None] * 30), np.random.default_rng(0)
    scores = rng.random(len(sites))
    labels = rng.random(len(sites)) < (scores + np.tile(rng.random(201), 30)) / 2
    fitted = gpcal.GPCalibration().fit(scores, labels, subgroups={"site": sites})
    fitted.export(tmp_path / "model.sql")
    expression = (tmp_path / "model.sql").read_text(encoding="utf-8")
    assert "SUBSTR" in expression
    new = pd.DataFrame({"score": 0.3, "site": [*names, None, "é400", "other"]})
    np.testing.assert_allclose(
        request.getfixturevalue(database)(expression, new),
        fitted.predict_proba(new["score"], new[["site"]])[:, 1],
        atol=1e-4,
    )
