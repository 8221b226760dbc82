import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from gpcal import TemperatureScaling

from support import simulate


@pytest.mark.parametrize("scale", [0.01, 1, 40])
@pytest.mark.parametrize("n_classes", [2, 50])
def test_the_temperature_maximises_the_likelihood(scale, n_classes):
    truth, labels = simulate(400, n_classes)
    logits, weights = scale * truth, np.linspace(0.1, 2, 400)
    best = minimize_scalar(
        lambda t: -weights @ log_softmax(logits / np.exp(t), axis=1)[np.arange(400), labels]
    )
    calibrator = TemperatureScaling(logits=True).fit(logits, labels, sample_weight=weights)
    assert calibrator.temperature_ == pytest.approx(np.exp(best.x), rel=1e-6)
    expected = softmax(logits / calibrator.temperature_, axis=1)
    np.testing.assert_allclose(calibrator.predict_proba(logits), expected, rtol=1e-10)


def test_more_separable_rows_earn_more_confidence():
    logits, _ = simulate(2000)
    labels = logits.argmax(axis=1)
    few, many = (TemperatureScaling(logits=True).fit(logits[:n], labels[:n]) for n in (10, 2000))
    assert 0 < many.temperature_ < 0.1 < 0.8 < few.temperature_ < 1
