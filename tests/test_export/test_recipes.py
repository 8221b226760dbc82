"""The manual's recipes for FastAPI, MLflow and Spark, run as they are written."""

import json
import os
import re
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import gpcal

from support import ROOT, simulate_features

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]  # those of these libraries


def run_recipe(title, **names):
    page = (ROOT / "docs" / "deploying.md").read_text(encoding="utf-8")
    (code,) = re.findall(f'```python title="{title}"\n(.*?)```', page, flags=re.DOTALL)
    exec(compile(code, title, "exec"), namespace := {"__name__": "recipe", **names})
    return namespace


@pytest.fixture
def case(tmp_path, monkeypatch):
    """Rows with a score and features, and their probabilities under model.json."""
    monkeypatch.chdir(tmp_path)
    logits, labels, features, _ = simulate_features(1000)
    rows = features.select_dtypes(exclude="datetime").assign(score=softmax(logits, axis=1)[:, 1])
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), str))
    fitted = gpcal.GPCalibration().fit(rows["score"], labels, features=rows.drop(columns="score"))
    fitted.save("model.json")
    expected = fitted.predict_proba(rows["score"], features=rows)[:, 1]
    assert np.std(expected - rows["score"]) > 0.05
    return rows, expected


def test_fastapi(case):
    client = pytest.importorskip("fastapi.testclient").TestClient(run_recipe("FastAPI")["app"])
    rows, expected = case
    record = json.loads(rows[:1].to_json(orient="records", double_precision=15))[0]
    query = {"score": record.pop("score")}
    assert client.post("/calibrate", params=query, json=record).json() == pytest.approx(expected[0])
    lacking, _ = record.popitem()
    refusal = client.post("/calibrate", params=query, json=record)
    assert refusal.status_code == 422
    assert f"lacks {lacking!r}" in refusal.json()["detail"]


def test_mlflow(case, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    pyfunc = pytest.importorskip("mlflow.pyfunc")
    run_recipe("MLflow")
    os.remove("model.json")
    assert_allclose(pyfunc.load_model("saved").predict(case[0]), case[1], rtol=1e-6)


def test_spark(case, monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    builder = pytest.importorskip("pyspark.sql").SparkSession.builder
    with builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate() as spark:
        case[0].to_parquet("rows.parquet")
        rows = run_recipe("Spark", rows=spark.read.parquet("rows.parquet"))["rows"]
        found = [row["probability"] for row in rows.select("probability").collect()]
    assert_allclose(found, case[1], rtol=1e-6)
