"""Every export beside `predict_proba`, on every type and spelling of a column that gpcal takes.

An export gives the same probability or, for a rare spelling, none. It never gives another.
"""

import datetime
import runpy
import unicodedata
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from gpcal import GPCalibration

from support import need_extra

DATABASES = ["sqlite", "duckdb", "postgresql"]
DAYS = pd.date_range("2024-01-31", periods=3)
NOON = (DAYS + pd.Timedelta("12h")).tz_localize("UTC")
WAITS = pd.to_timedelta([1, 30, 300], "h")


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def wide(text):
    return text.translate({code: code + 0xFEE0 for code in range(33, 127)})


# The levels of a fit, the texts that every export must follow, and those that it may give up on.
LEVELS = {
    "words": (
        ["North", "south east", None],
        ["north", " NORTH\t", "North\xa0", "South East", "", " ", None, "west", "Zürich", "東京"],
        ["North.", "north\r\n", "south\xa0east", "ſouth east", "nan", ".", "south  east"],  # noqa: RUF001
    ),
    "accents": (
        ["Zürich", decomposed("Genève"), "Straße", "İzmir", "Москва"],
        [decomposed("Zürich"), "ZÜRICH", "genève ", "STRASSE", "İZMIR", "москва", "Zurich", "bern"],
        ["zÜrich", "STRAẞE", "МосКва", "Омск", "Genéve"],
    ),
    "integers": (
        [2, 0, -7, 2**60, None],
        ["2", "02", " 2.00", "0", "00.0", "-7.0", str(2**60), str(2**60 + 1), "20", "", "x"],
        ["+2", "2e0", "-07", "-0", "2.", "2..", ".", "0-7", "2.0.0", "false"],
    ),
    "fractions": (
        [0.1, 2.5, 3.0],
        ["0.1", ".10", "02.50", "3", str(float(np.float32(0.1))), "4"],
        ["1e-1", "0.100000001", "0.2"],
    ),
    "codes": (["1.1", "1.10", "V1"], ["1.1", "1.10", "v1"], ["01.1", "1.100", " 1.1"]),
    "booleans": ([True, False], ["true", "FALSE", "1", "0.0", "yes"], ["True."]),
    "days": (
        DAYS,
        ["2024-01-31", "2024-02-01 00:00:00", "2024-02-02T00:00:00Z", "2025-01-01 00:00:00"],
        ["2024-01-31 00:00", "2024-01-31 00:00:00.000", "2024-01-31 09:00:00+09"],
    ),
    "zoned": (
        NOON.tz_convert("Asia/Tokyo"),
        ["2024-01-31 12:00:00+00", "2024-02-01 21:00:00+09:00", "2024-02-02 12:00:00"],
        ["2024-01-31 13:00:00+01"],
    ),
    "durations": (WAITS, ["3600 seconds"], ["3600000 milliseconds", "01:00:00"]),
    "many": ([f"n{i}" for i in range(300)], ["N0", "n254 ", "N255", "n299", "n300"], []),
}


@cache
def fitted_on_levels(name):
    rng, levels = np.random.default_rng(0), pd.Series(LEVELS[name][0], dtype=object)
    level = np.arange(max(600, 8 * len(levels))) % len(levels)
    return fit(rng, np.linspace(-2, 2, len(levels))[level], subgroups={"x": levels[level]})


def fit(rng, shift, **columns):
    u = rng.normal(size=len(shift))
    return GPCalibration().fit(expit(u), rng.random(len(u)) < expit(u + shift), **columns)


def variations(texts):
    """Seeded changes of each text, which may or may not keep its value."""
    changes = [str.upper, str.swapcase, decomposed, wide, " {}".format, "0{}".format, "{}0".format]
    rng = np.random.default_rng(0)
    pairs = rng.integers(len(changes), size=(12, 2))
    return [changes[i](changes[j](text)) for text in filter(None, texts) for i, j in pairs]


def run(target, calibrator, column, request, folder, kind=None):
    """Return the export's probabilities at a score of 0.4. `kind` is a type of SQL."""
    scores = np.full(len(column), 0.4)
    if target == "torch":
        need_extra("torch")
        import torch

        inputs = torch.tensor(scores, dtype=torch.float32), None, torch.tensor(column)[:, None]
        return calibrator.to_torch()(*inputs).exp().numpy()[:, 1]
    need_extra(*["onnx"] * (target == "onnx"))
    calibrator.export(path := folder / f"model.{'sql' if target in DATABASES else target}")
    if target == "py":
        return runpy.run_path(str(path))["predict_proba"](scores, features={"x": column})[:, 1]
    if target == "onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(path)
        name, cells = session.get_inputs()[1].name, pd.Series(column)
        cells = cells.fillna("").to_numpy(object) if name == "subgroups" else cells.to_numpy(float)
        return session.run(None, {"scores": scores[:, None].astype("f4"), name: cells[:, None]})[0][
            :, 1
        ]
    frame = pd.DataFrame({"score": scores, "x": pd.Series(column, dtype=object)})
    return request.getfixturevalue(target)(path.read_text("utf-8"), frame, x=kind or "TEXT")


def expected(calibrator, column):
    """One row at a time, since many unknown levels at once look like a wrong column."""
    return np.array([calibrator.predict_proba([0.4], features={"x": [x]})[0, 1] for x in column])


@pytest.mark.parametrize("target", ["py", "onnx", *DATABASES])
@pytest.mark.parametrize("name", LEVELS)
def test_spellings(name, target, request, tmp_path):
    calibrator, (_, usual, rare) = fitted_on_levels(name), LEVELS[name]
    texts = np.array([*usual, *rare, *variations(usual)], object)
    got, right = run(target, calibrator, texts, request, tmp_path), expected(calibrator, texts)
    assert np.ptp(right) > 0.1
    may_be_null = (np.arange(len(texts)) >= len(usual)) & (target != "py")
    assert texts[~(np.abs(got - right) < 1e-4) & ~(np.isnan(got) & may_be_null)].tolist() == []


@pytest.mark.parametrize("target", ["py", *DATABASES])
@pytest.mark.parametrize(
    ("name", "kind", "column"),
    [
        ("integers", "BIGINT", [2, -7, 2**60, 5, None]),
        ("integers", "DECIMAL(5, 2)", [Decimal("2.00"), Decimal("-7.00"), Decimal("2.50")]),
        ("fractions", "DOUBLE PRECISION", [0.1, 2.5, 3.0]),
        ("fractions", "REAL", [0.1, 2.5, 3.0]),
        ("booleans", "BOOLEAN", [True, False, None]),
        ("words", "CHAR(12)", ["North", "south east"]),
        ("days", "DATE", list(DAYS.date)),
        ("days", "TIMESTAMP", list(DAYS.to_pydatetime())),
        ("days", "TIMESTAMPTZ", list(DAYS.tz_localize("UTC").to_pydatetime())),
        ("zoned", "TIMESTAMPTZ", list(NOON.to_pydatetime())),
    ],
)
def test_typed_levels(name, kind, column, target, request, tmp_path):
    calibrator = fitted_on_levels(name)
    is_native = target != "sqlite" or not isinstance(column[0], Decimal | datetime.date)
    got = run(
        target, calibrator, column if is_native else [*map(str, column)], request, tmp_path, kind
    )
    assert_allclose(got, expected(calibrator, column), atol=1e-4)


@pytest.mark.parametrize("database", DATABASES[1:])
def test_an_interval_as_a_level_gives_null(database, request, tmp_path):
    column = list(WAITS.to_pytimedelta())
    got = run(database, fitted_on_levels("durations"), column, request, tmp_path, "INTERVAL")
    assert np.isnan(got).all()


@cache
def fitted_on(quantity):
    rng = np.random.default_rng(0)
    steps = rng.integers(0, 30, 1500)
    column = {
        "flags": (steps > 14).astype(int),
        "numbers": steps / 10,
        "written dates": 20260101 + steps,
        "dates": pd.Timestamp("2026-01-01") + pd.to_timedelta(steps, "D"),
        "durations": pd.to_timedelta(steps, "h"),
    }[quantity]
    column = pd.Series(column).where(np.arange(1500) >= 50)
    return fit(rng, np.cos(steps / 10) * 3, features={"x": column}), column[50:80]


@pytest.mark.parametrize("target", ["py", "onnx", "torch", *DATABASES])
@pytest.mark.parametrize("quantity", ["flags", "numbers", "written dates"])
def test_numbers(quantity, target, request, tmp_path):
    calibrator, values = fitted_on(quantity)
    column = [*values, np.nan, np.inf, -1e15]
    for given in (np.array(column), np.array(column, "f4").astype(float)):
        got = run(target, calibrator, given, request, tmp_path, "DOUBLE PRECISION")
        assert_allclose(got, expected(calibrator, given), atol=1e-4)


@pytest.mark.parametrize("target", ["py", *DATABASES])
def test_numbers_as_text_and_as_booleans(target, request, tmp_path):
    texts = ["1.5", " .5 ", "2E0", "+1", "?", "NA", "", None]
    cases = [("numbers", texts, "TEXT"), ("flags", [True, False, None], "BOOLEAN")]
    for quantity, column, kind in cases:
        calibrator = fitted_on(quantity)[0]
        got = run(target, calibrator, column, request, tmp_path, kind)
        assert_allclose(got, expected(calibrator, column), atol=1e-4)
    if target != "py":
        got = run(target, fitted_on("numbers")[0], ["1.2.3", "old", "1,5"], request, tmp_path)
        assert np.isnan(got).all()


@pytest.mark.parametrize(
    ("quantity", "form"),
    [
        ("dates", lambda x: x.to_numpy("M8[ns]")),
        ("dates", lambda x: x.dt.to_period("D")),
        ("dates", lambda x: list(x.dt.date)),
        ("dates", lambda x: x.dt.tz_localize("Asia/Tokyo")),
        ("dates", lambda x: x.dt.tz_localize("Asia/Tokyo").astype(str)),
        ("durations", lambda x: x),
        ("durations", lambda x: x.to_numpy("m8[ns]")),
        ("durations", lambda x: x.to_numpy("m8[s]")),
        ("durations", lambda x: [wait.to_pytimedelta() for wait in x]),
    ],
)
def test_dates_and_durations(quantity, form, request, tmp_path):
    calibrator, values = fitted_on(quantity)
    right = calibrator.predict_proba([0.4] * 30, features={"x": form(values)})[:, 1]
    assert_allclose(run("py", calibrator, form(values), request, tmp_path), right, atol=1e-9)
    with pytest.raises(ValueError, match=f"'x' must hold {quantity}"):
        run("py", calibrator, [3.5], request, tmp_path)
    with pytest.raises(ValueError, match=f"count {quantity} differently"):
        calibrator.export(tmp_path / "model.sql")


@pytest.mark.parametrize("target", ["onnx", "torch"])
@pytest.mark.parametrize("quantity", ["dates", "durations"])
def test_graphs_count_days(quantity, target, request, tmp_path):
    calibrator, values = fitted_on(quantity)
    since = values - pd.Timestamp(0) if quantity == "dates" else values
    got = run(target, calibrator, (since / pd.Timedelta("1D")).to_numpy(), request, tmp_path)
    assert_allclose(got, expected(calibrator, values), atol=1e-4)
