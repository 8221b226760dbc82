"""Exported graphs, run by onnxruntime."""

import json

import numpy as np
import pytest
from scipy.special import softmax

import gpcal

from support import CALIBRATORS, HARD_LOGITS, HARD_PROBABILITIES, need_extra, simulate

onnxruntime = pytest.importorskip("onnxruntime")

EXPORTED = ["gp", "gp-monotone", "gp-monte-carlo", "temperature"]


def assert_agrees(calibrator, inputs, folder, precision="float32"):
    calibrator.export(folder / "model.onnx", precision=precision)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for name, scores in inputs.items():
        scores = np.asarray(scores, precision).reshape(len(scores), -1)
        (got,) = session.run(["probabilities"], {"scores": scores})
        np.testing.assert_allclose(got, calibrator.predict_proba(scores), atol=1e-4, err_msg=name)
    return session


@pytest.mark.parametrize("method", EXPORTED)
@pytest.mark.parametrize("n_classes", [2, 4, 50])
def test_onnxruntime_agrees_on_extreme_scores(method, n_classes, tmp_path):
    z, y = simulate(600, n_classes)
    distorted = 2 * z + np.sin(z) + np.roll(z, 1, axis=1) / 2
    calibrator = CALIBRATORS[method](logits=True).fit(distorted, y)
    inputs = {name: make(z[:40], y[:40]) for name, make in HARD_LOGITS.items()}
    del inputs["constant"]
    assert_agrees(calibrator, inputs | {"ties": z[:9] * 0 - 1}, tmp_path, "float64")
    inputs["astronomical"] = z[:40] * 1e37
    assert_agrees(calibrator, inputs | {"plain": distorted}, tmp_path)

    calibrator = CALIBRATORS[method]().fit(softmax(distorted, axis=1).round(4), y)
    inputs = {name: make(z[:40], y[:40]) for name, make in HARD_PROBABILITIES.items()}
    assert_agrees(calibrator, inputs, tmp_path)


@pytest.mark.parametrize("method", EXPORTED)
def test_one_column(method, tmp_path):
    z, y = simulate(300, 2)
    odds = z[:, 1] - z[:, 0]
    calibrator = CALIBRATORS[method](logits=True, classes=["no", "yes"])
    calibrator.fit(3 * odds + 1, np.where(y, "yes", "no"))
    session = assert_agrees(calibrator, {"": [-np.inf, -1e30, -3, 0, 2, 800, np.inf]}, tmp_path)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["no", "yes"]
    calibrator = CALIBRATORS[method]().fit(softmax(3 * z, axis=1)[:, 1], y)
    assert_agrees(calibrator, {"": [0, 1e-40, 0.3, 0.5, 1 - 1e-7, 1]}, tmp_path)


@pytest.mark.parametrize("method", EXPORTED)
def test_a_fit_on_huge_margins_or_on_zeros(method, tmp_path):
    z, y = simulate()
    assert_agrees(CALIBRATORS[method](logits=True).fit(1e20 * z, y), {"": 1e20 * z}, tmp_path)
    calibrator = CALIBRATORS[method]().fit(softmax(z, axis=1).round(2), y)
    assert_agrees(calibrator, {"below the floor": softmax(2 * z, axis=1)}, tmp_path)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_published_fit(tmp_path):
    need_extra("gpflow")
    z, y = simulate(60)
    calibrator = gpcal.GPCalibration.published(logits=True, n_draws=10, max_iter=20).fit(2 * z, y)
    assert_agrees(calibrator, {"plain": z, "huge": 1e4 * z}, tmp_path)
