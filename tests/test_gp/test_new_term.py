"""A new term is one class, with which a model fits, streams, summarises, saves and exports."""

import numpy as np
import pytest

import gpcal
from gpcal import GPCalibration
from gpcal.gp import optional_terms
from gpcal.gp.terms import OwnScoreTerm, RowTerm, SharedTerm

from support import draw_labels, mean_loss


class CrowdedTemperature(SharedTerm):
    """The temperature depends on how close the rivals are."""

    name = "crowded temperature"

    def prior_scale(self, n_classes):
        return 0.3

    def features(self, inputs):
        return [inputs.shifted * inputs.log_total]


class Bumps(OwnScoreTerm):
    """Each class gains or loses where its probability is near a half."""

    name = "class bumps"

    def prior_scale(self, n_classes):
        return 0.3

    def features(self, inputs):
        return np.exp(-inputs.log_odds * inputs.log_odds)


class Fallback(RowTerm):
    """Each class gains or loses where the classifier is torn."""

    name = "class fallback"

    def prior_scale(self, n_classes):
        return 0.3

    def features(self, inputs):
        return np.ones((1, 1)) * np.exp(inputs.shifted * 4).mean(axis=0)


def crowded(z):
    shifted = z - z.max(axis=1, keepdims=True)
    return shifted * (0.2 + 4 * np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def bumped(z):
    odds = z - np.log(np.exp(z).sum(axis=1, keepdims=True) - np.exp(z))
    return z + np.array([3, -3, 0, 0]) * np.exp(-(odds**2))


def torn(z):
    shifted = z - z.max(axis=1, keepdims=True)
    return z + np.array([12, -12, 0, 0]) * (np.exp(4 * shifted).mean(axis=1)[:, None] - 0.3)


@pytest.fixture(params=[(CrowdedTemperature, crowded), (Bumps, bumped), (Fallback, torn)])
def case(request, monkeypatch):
    """The term, rows that need it, and their held-out log-loss before the term is listed."""
    (term, truth), rng = request.param, np.random.default_rng(0)
    z = 2 * rng.normal(size=(12_000, 4))
    y = draw_labels(truth(z), rng)
    fit, test = (z[:4000], y[:4000]), (z[4000:], y[4000:])
    without = loss(GPCalibration(logits=True).fit(*fit), test)
    monkeypatch.setattr(optional_terms, "OPTIONAL_TERMS", (*optional_terms.OPTIONAL_TERMS, term()))
    return term, fit, test, without


def loss(calibrator, test):
    return mean_loss(calibrator.predict_proba(test[0]), test[1])


def test_it_fits_streams_summarises_and_saves(case, tmp_path):
    term, (z, y), test, without = case
    batch = GPCalibration(logits=True).fit(z, y)
    assert loss(batch, test) < 0.997 * without
    assert f"{term.name:20} matters" in batch.summary()

    stream = GPCalibration(logits=True)
    for rows in np.split(np.arange(len(y)), 8):
        stream.partial_fit(z[rows], y[rows]).save(tmp_path / "model.json")
        stream = gpcal.load(tmp_path / "model.json")
    assert loss(stream, test) == pytest.approx(loss(batch, test), rel=0.003)
    assert f"{term.name:20} matters" in stream.summary()


def test_it_exports(case, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    _, fit, (z, _), _ = case
    calibrator = GPCalibration(logits=True).fit(*fit)
    calibrator.export(tmp_path / "model.onnx", precision="float64")
    (got,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"scores": z})
    np.testing.assert_allclose(got, calibrator.predict_proba(z), atol=1e-9)
