"""Data and checks that the tests share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpcal import GPCalibration, TemperatureScaling

ROOT = Path(__file__).parents[1]

# Every calibrator, and each configuration that takes another path through the code.
CALIBRATORS = {
    "gp": GPCalibration,
    "gp-monotone": lambda **options: GPCalibration(monotone=True, **options),
    "gp-monte-carlo": lambda **options: GPCalibration(monte_carlo=True, n_draws=5, **options),
    "temperature": TemperatureScaling,
}


def simulate(n_rows=300, n_classes=4, *, spread=2.0, seed=0):
    """Calibrated logits, and labels drawn from their softmax."""
    rng = np.random.default_rng(seed)
    logits = spread * rng.normal(size=(n_rows, n_classes))
    return logits, draw_labels(logits, rng)


def draw_labels(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def mean_loss(probabilities, labels):
    return -np.log(probabilities[np.arange(len(labels)), labels]).mean()


def assert_valid(probabilities, shape):
    assert probabilities.shape == shape
    assert probabilities.dtype == np.float64
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)


def data_folder():
    folder = os.environ.get("GPCAL_DATA")
    if not folder:
        pytest.skip("needs real classifier outputs: set GPCAL_DATA (see docs/development.md)")
    return Path(folder)


def real_split(name, size=1000, seed=0):
    """Whether the scores are logits, then `size` calibration rows, then up to 9,000 test rows."""
    with np.load(data_folder() / "scores" / f"{name}.npz") as data:
        scores, labels, logits = data["scores"], data["labels"], str(data["kind"]) == "logits"
    order = np.random.default_rng(seed).permutation(len(labels))
    fit, test = order[:size], order[size : size + 9000]
    return logits, (scores[fit], labels[fit]), (scores[test], labels[test])


def run_python(*arguments, **options):
    """Run a new interpreter, which must succeed."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert result.returncode == 0, result.stderr
    return result
