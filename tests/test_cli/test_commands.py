"""The commands, from a file of scores to a deployed calibrator."""

import csv
import gzip
import json
import os
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

import gpcal
from gpcal._cli import main
from gpcal._cli._verdict import judge
from gpcal._io import table

from support import run_python, simulate

Z, Y = simulate(600, 3)
CLASSES = np.array(["=1+1", "<b>$x_$", "NA"])
COLUMNS = [f"z_{name}" for name in CLASSES]
FRAME = pd.DataFrame(3 * Z, columns=COLUMNS).assign(
    id=[f"{i:04}" for i in range(600)], label=CLASSES[Y]
)


@pytest.fixture(autouse=True)
def _in_a_folder_with_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("scores.csv", index=False)


@pytest.fixture
def expected(gp):
    """Fits model.json, and returns what Python gives for the same scores."""
    gp("fit scores.csv -o model.json")
    return gpcal.GPCalibration(logits=True).fit(3 * Z, Y).predict_proba(3 * Z)


@pytest.mark.parametrize(
    "command", ["evaluate", "compare", "fit", "apply", "check-shift", "adapt", "export", "demo"]
)
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: gpcal {command}" in capsys.readouterr().out


def test_evaluate(gp):
    printed = gp("evaluate scores.csv")
    assert "600 rows of logits" in printed.err
    assert "Miscalibrated: overconfident" in printed.out
    loss = json.loads(gp("evaluate scores.csv --json").out)["measures"]["log_loss"]
    assert loss["estimate"] == pytest.approx(log_loss(Y, softmax(3 * Z, axis=1)))
    assert loss["low"] < loss["estimate"] < loss["high"]


def test_undefined_figures_are_null_in_json(gp):
    np.savez("right.npz", scores=Z, labels=Z.argmax(axis=1), kind="logits")
    result = json.loads(gp("evaluate right.npz --json").out, parse_constant=pytest.fail)
    assert result["measures"]["overconfidence"]["estimate"] is None


def test_verdicts():
    assert judge(Y, softmax(Z, axis=1), 0).text.startswith("No sign of miscalibration")
    assert "underconfident" in judge(Y, softmax(Z / 2, axis=1), 0).text
    z, y = simulate(3000, 3)
    assert "some classes" in judge(y, softmax(0.9 * z + [0.8, 0, 0], axis=1), 0).text


def test_compare(gp):
    assert "Recommendation: temperature" in gp("compare scores.csv --methods temperature").out
    np.savez("fine.npz", scores=Z, labels=Y, kind="logits", part=np.arange(600) < 100)
    assert "leave it alone" in gp("compare fine.npz --n-splits 3").out
    result = json.loads(gp("compare fine.npz --methods gp --split part --json").out)
    none = next(row for row in result["methods"] if row["method"] == "none")
    assert none["log_loss"] == pytest.approx(log_loss(Y[100:], softmax(Z[100:], axis=1)))


@pytest.mark.slow
def test_the_report_in_a_browser(gp, tmp_path):
    sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if program is None:
        pytest.skip("needs chromium or google-chrome on PATH")
    name = "<img src=x onerror=alert(1)>$_$.csv"
    os.rename("scores.csv", name)
    gp("compare --methods gp --n-splits 3 --calibration-size 50 300 --report r.html", name)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        page, events = browser.new_page(viewport={"width": 400, "height": 800}), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(url := (tmp_path / "r.html").as_uri())
        assert page.inner_text("h1") == f"Calibration of {name}"
        assert "<b>$x_$" in page.inner_text("body")
        assert "Recommendation: gp" in page.inner_text(".answer")
        assert (
            page.locator("table").last.locator("tbody th").all_inner_texts() == ["gp", "none"] * 2
        )
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 5
        for width in (360, 800, 1000, 1100, 1400):
            page.set_viewport_size({"width": width, "height": 800})
            edges = "[...document.querySelectorAll('td')].map(e => e.getBoundingClientRect().right)"
            assert max(page.evaluate(edges)) <= width
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert [event for event in events if not event.startswith("data:")] == [url]
        browser.close()


READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"id": str}, keep_default_na=False),
    "tsv.gz": lambda path: pd.read_csv(path, sep="\t", dtype={"id": str}, keep_default_na=False),
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
    "parquet": pd.read_parquet,
    "xlsx": lambda path: pd.read_excel(path, dtype={"id": str}, keep_default_na=False),
}


@pytest.mark.parametrize("suffix", READERS)
def test_apply_keeps_rows_and_columns_and_matches_by_name(gp, expected, suffix, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_CELLS", 1000)
    new = FRAME.iloc[:, ::-1].rename(columns={"z_NA": " Z_na"})
    new.to_parquet("new.parquet")
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    for source in ("new.parquet", "new.csv"):
        gp(f"apply model.json {source} -o out.{suffix}")
        out = READERS[suffix](f"out.{suffix}")
        assert list(out.columns[5:]) == [*(f"calibrated_{c}" for c in CLASSES), "predicted_class"]
        assert out["id"].tolist() == FRAME["id"].tolist()
        np.testing.assert_allclose(out.iloc[:, 2:5], 3 * Z[:, ::-1], atol=1e-12)
        np.testing.assert_allclose(out.iloc[:, 5:8], expected, atol=1e-9)
        assert list(out["predicted_class"].str.lstrip("'")) == list(CLASSES[expected.argmax(1)])


def test_text_never_becomes_a_formula(gp, expected):
    gp("apply model.json scores.csv -o out.xlsx")
    cells = [cell for row in openpyxl.load_workbook("out.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
    gp("apply model.json scores.csv -o out.csv")
    with open("out.csv") as file:
        starts = {cell[:2] for row in csv.reader(file) for cell in row}
    assert {"'=", "-0"} <= starts
    assert not any(start.startswith(("=", "'-")) for start in starts)
    assert "overconfident" in gp("evaluate out.csv --scores z_*").out  # and it reads back


def test_arrays_and_calibrators_saved_from_python(gp, expected):
    np.save("z.npy", 3 * Z)
    gp("apply model.json z.npy -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-9)
    gpcal.GPCalibration(logits=True, classes=CLASSES).fit(3 * Z, CLASSES[Y]).save("python.json")
    FRAME.iloc[:1, ::-1].to_csv("one.csv")
    gp("apply python.json one.csv -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), expected[:1], atol=1e-9)


def test_one_column_with_decimal_commas_under_a_title(gp, tmp_path):
    calibrator = gpcal.PlattScaling(logits=True).fit(pd.DataFrame({"margin": Z[:, 0]}), Y == 0)
    calibrator.save("model.json")
    (tmp_path / "new.csv").write_text("Run 7\n\nmargin\n-1,25\n2,5\n3,75\n")
    gp("apply model.json new.csv -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), calibrator.predict_proba([-1.25, 2.5, 3.75]))


@pytest.mark.slow
def test_pipes(expected):
    result = subprocess.run(
        [sys.executable, "-m", "gpcal", "apply", "model.json", "-"],
        input=gzip.compress(FRAME.to_csv().encode("utf-16")),
        capture_output=True,
        check=True,
    )
    rows = list(csv.reader(result.stdout.decode().splitlines()))
    np.testing.assert_allclose(np.array(rows)[1:, 6:9].astype(float), expected, atol=1e-9)
    assert run_python("-m", "gpcal", "--version").stdout == f"gpcal {gpcal.__version__}\n"


@pytest.mark.parametrize("source", ["big.csv", "big.parquet", "big.npy"])
def test_apply_holds_one_chunk_at_a_time(gp, expected, source, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_CELLS", 3000)
    monkeypatch.setattr("gpcal._io.formats.open.SAMPLE_BYTES", 10_000)
    peaks = []
    for repeats in (1, 5, 50):
        big = pd.concat([FRAME[COLUMNS]] * repeats, ignore_index=True)
        {"big.csv": big.to_csv, "big.parquet": big.to_parquet}.get(source, str)(source)
        np.save("big.npy", big)
        tracemalloc.start()
        gp(f"apply model.json {source} -o out.npy")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(np.load("out.npy")) == 30_000
    assert peaks[2] < 1.3 * peaks[1]


def test_export(gp, expected):
    onnxruntime = pytest.importorskip("onnxruntime")
    gp("export model.json -o model.onnx")
    (got,) = onnxruntime.InferenceSession("model.onnx").run(None, {"scores": np.float32(3 * Z)})
    np.testing.assert_allclose(got, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate nowhere.csv", "nowhere.csv: No such file"),
        ("evaluate scores.csv --probabilities", "scores.csv: probabilities must lie"),
        ("evaluate scores.csv --scores q", "no columns named 'q'"),
        ("evaluate scores.csv --encoding morse", "no encoding 'morse'"),
        ("fit scores.csv -o ./scores.csv", "never overwritten"),
        ("fit scores.csv -o link.csv", "never overwritten"),
        ("fit scores.csv -o no/model.json", "does not exist"),
        ("compare scores.csv --report scores.csv", "never overwritten"),
        ("apply model.json scores.csv -o model.json", "never overwritten"),
        ("apply model.json scores.csv -o out.doc", "Cannot write out.doc"),
        ("apply scores.csv model.json", "not a saved calibrator"),
        ("apply model.json short.csv -o old.csv", "short.csv: it lacks 'z_NA'"),
        ("apply model.json softmax.csv -o old.csv", "fitted on logits"),
        ("apply model.json broken.csv -o old.csv", "broken.csv: row 602: 'x'"),
        ("apply model.json broken.csv -o old.xlsx", "broken.csv: row 602: 'x'"),
        ("apply model.json broken.csv -o old.parquet", "broken.csv: row 602: 'x'"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(
    gp, expected, line, message, tmp_path, monkeypatch
):
    monkeypatch.setattr(table, "CHUNK_CELLS", 1000)
    FRAME.drop(columns="z_NA").to_csv("short.csv")
    pd.DataFrame(softmax(Z, axis=1), columns=COLUMNS).to_csv("softmax.csv")
    (tmp_path / "broken.csv").write_text(FRAME.to_csv(index=False) + "x,0,0,9,NA\n")
    (tmp_path / "old.csv").write_text("old")
    os.link("scores.csv", "link.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    printed = gp(line, status=1)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("is_terminal", [False, True])
def test_long_work_shows_progress_on_a_terminal_only(is_terminal, tmp_path, capsys, monkeypatch):
    logits, labels = simulate(100, 3)
    np.savez(tmp_path / "scores.npz", scores=logits, labels=labels, kind="logits")
    monkeypatch.setattr("gpcal._utils.messages.PATIENCE", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    assert main(["evaluate", str(tmp_path / "scores.npz")]) == 0
    printed = capsys.readouterr().err
    assert [title in printed for title in ("Rows read", "Resampling", "Testing")] == [
        is_terminal
    ] * 3


@pytest.mark.slow
def test_a_command_imports_only_what_it_needs(tmp_path):
    logits, labels = simulate(100, 3)
    np.savez(tmp_path / "s.npz", scores=logits, labels=labels, kind="logits")
    code = """
import sys
from gpcal._cli import main
assert not main("fit s.npz -o m.json".split()) and not main("apply m.json s.npz -o o.csv".split())
assert not main(["evaluate", "s.npz"])
idle = {"matplotlib", "openpyxl", "betacal", "sklearn.ensemble", "sklearn.linear_model", "torch"}
assert not idle & set(sys.modules), idle & set(sys.modules)
"""
    run_python("-c", code, cwd=tmp_path)
