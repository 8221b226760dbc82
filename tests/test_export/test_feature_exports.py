"""Every export of a fit with numbers, gaps, levels and pairs that act together."""

import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from gpcal import GPCalibration

from support import need_extra, simulate_features


@pytest.fixture(scope="module")
def case():
    """The fit, its scores and features, and its probabilities. Some rows have strange values."""
    z, _, frame, _ = simulate_features(2000)
    rng, u = np.random.default_rng(0), z[:, 1] - z[:, 0]
    frame = frame.drop(columns="day").assign(dose=rng.normal(size=2000))
    frame.loc[:49, "site"] = None
    pair = np.sign(frame["dose"]) * np.where(frame["site"] == "west", 1.5, -1)
    y = rng.random(2000) < expit(u + pair + frame["age"].isna() + frame["site"].isna())
    calibrator = GPCalibration().fit(expit(u), y, features=frame)
    assert calibrator.feature_effects()["acts_with"].any()
    new = frame[:300].copy()
    new.loc[100:102, "site"], new.loc[101:103, "dose"] = "mars", [np.nan, 1e15, -1e15]
    p = expit(u[:300])
    return calibrator, p, new, calibrator.predict_proba(p, features=new)[:, 1]


@pytest.mark.parametrize("database", ["sqlite", "duckdb", "postgresql"])
def test_sql(database, case, request, tmp_path):
    calibrator, p, new, expected = case
    calibrator.export(path := tmp_path / "model.sql")
    rows = new.assign(score=p, smoker=new["smoker"].astype(str)).astype(object)
    rows = rows.where(rows.notna(), None).infer_objects()
    assert_allclose(request.getfixturevalue(database)(path.read_text(), rows), expected, atol=1e-4)


def test_python(case, tmp_path):
    calibrator, p, new, expected = case
    calibrator.export(path := tmp_path / "model.py")
    predict = runpy.run_path(str(path))["predict_proba"]
    for form in (new.iloc[:, ::-1], new.to_dict("list"), new.to_numpy(), new.convert_dtypes()):
        assert_allclose(predict(p, features=form)[:, 1], expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"\['dose'\] are missing"):
        predict(p, features=new.drop(columns="dose"))


def test_onnx(case, tmp_path):
    calibrator, p, new, expected = case
    onnxruntime = pytest.importorskip("onnxruntime")
    calibrator.export(path := tmp_path / "model.onnx", precision="float64")
    session = onnxruntime.InferenceSession(path)
    assert session.get_modelmeta().custom_metadata_map["features"] == '["age", "dose"]'
    inputs = {
        "scores": p[:, None],
        "subgroups": new[["site", "smoker"]].fillna("").astype(str).to_numpy(object),
        "features": new[["age", "dose"]].to_numpy(),
    }
    assert_allclose(session.run(None, inputs)[0][:, 1], expected, atol=1e-9)


def test_torch(case):
    need_extra("torch")
    import torch

    calibrator, p, new, expected = case
    module, texts = calibrator.to_torch(), new[["site", "smoker"]].fillna("").astype(str)
    places = [
        pd.Index(known).get_indexer(texts[c]) for known, c in zip(module.levels, texts, strict=True)
    ]
    inputs = p, np.column_stack(places), new[module.features].to_numpy()
    assert_allclose(module(*map(torch.tensor, inputs)).exp()[:, 1], expected, atol=1e-9)


def test_sql_refuses_dates_and_names_what_takes_them(tmp_path):
    z, y, frame, _ = simulate_features(300)
    with pytest.raises(ValueError, match=r"cannot read 'day'.*\.onnx"):
        GPCalibration(logits=True).fit(z, y, features=frame).export(tmp_path / "model.sql")
