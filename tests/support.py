"""Data and checks that the tests share."""

import os
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from gpcal import (
    BayesianBinning,
    BetaCalibration,
    DirichletCalibration,
    GPCalibration,
    HistogramBinning,
    IsotonicCalibration,
    NoCalibration,
    PlattScaling,
    TemperatureScaling,
    VectorScaling,
    VennAbers,
)

ROOT = Path(__file__).parents[1]
NO_DATA = "needs real classifier outputs: set GPCAL_DATA (see docs/development.md)"
# What the light `test` extra may lack, and a module that shows whether each is installed.
OPTIONAL = {
    "benchmark": "probmetrics",
    "catboost": "catboost",
    "dask": "distributed",
    "gpflow": "gpflow",
    "mapie": "mapie",
    "mondrian": "numba",
    "onnx": "onnxruntime",
    "torch": "torch",
    "transformers": "transformers",
    "venn-abers": "venn_abers",
    "vision": "timm",
    "xgboost": "xgboost",
}

# Every calibrator, and each configuration that takes another path through the code.
CALIBRATORS = {
    "gp": GPCalibration,
    "gp-monotone": lambda **options: GPCalibration(monotone=True, **options),
    "gp-monte-carlo": lambda **options: GPCalibration(monte_carlo=True, n_draws=5, **options),
    "temperature": TemperatureScaling,
    "platt": PlattScaling,
    "isotonic": IsotonicCalibration,
    "beta": BetaCalibration,
    "histogram": HistogramBinning,
    "histogram-equal-mass": lambda **options: HistogramBinning(binning="equal_mass", **options),
    "bbq": BayesianBinning,
    "vector": VectorScaling,
    "dirichlet": DirichletCalibration,
    "venn-abers": VennAbers,
    "none": NoCalibration,
}


def marks_of(calibrator):
    """A plain run puts one calibrator of each family through the shared tests."""
    is_usual = calibrator in ("gp", "gp-monotone", "temperature", "isotonic", "subgroups")
    return [] if is_usual else [pytest.mark.slow]


for_many_classes = pytest.mark.parametrize(
    "make",
    [
        pytest.param(make, id=name, marks=marks_of(name))
        for name, make in CALIBRATORS.items()
        if name != "dirichlet"  # It refuses more than 256 classes.
    ],
)


def simulate(n_rows=300, n_classes=4, *, spread=2.0, seed=0):
    """Calibrated logits, and labels drawn from their softmax."""
    rng = np.random.default_rng(seed)
    logits = spread * rng.normal(size=(n_rows, n_classes))
    return logits, draw_labels(logits, rng)


def draw_labels(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def simulate_images(n_images, n_classes, seed=0):
    """(N, K, 12, 10) logits and their masks. Each image has two regions, right or wrong as one."""
    logits, labels = simulate(2 * n_images, n_classes, seed=seed)
    maps = 2 * logits.reshape(n_images, 2, 1, n_classes).repeat(6, axis=1).repeat(10, axis=2)
    maps += 0.3 * np.random.default_rng(seed).normal(size=maps.shape)
    masks = labels.reshape(n_images, 2, 1).repeat(6, axis=1).repeat(10, axis=2)
    return np.moveaxis(maps, -1, 1), masks


def simulate_labels(n_rows, n_labels, seed=0):
    """Calibrated log-odds of rare and of common labels, and 0/1 labels drawn from them."""
    rng = np.random.default_rng(seed)
    log_odds = 2 * rng.normal(size=(n_rows, n_labels)) - np.linspace(0, 4, n_labels)
    return log_odds, (log_odds + rng.logistic(size=log_odds.shape) > 0).astype(int)


def masked(logits, labels, value):
    hidden = np.random.default_rng(0).random(logits.shape) < 0.3
    hidden[np.arange(len(labels)), labels] = False
    return np.where(hidden, value, logits)


HARD_PROBABILITIES = {
    "zeros and ones": lambda z, y: np.eye(z.shape[1])[z.argmax(axis=1)],
    "two decimals": lambda z, y: softmax(z, axis=1).round(2),
    "float16": lambda z, y: softmax(4 * z, axis=1).astype(np.float16),
    "subnormal": lambda z, y: np.maximum(softmax(400 * z, axis=1), 5e-324),
    "subnormal float32": lambda z, y: softmax(40 * z, axis=1).astype(np.float32),
    "constant": lambda z, y: np.full(z.shape, 1 / z.shape[1]),
    "same row": lambda z, y: softmax(z[[0] * len(z)], axis=1),
    "separable": lambda z, y: np.eye(z.shape[1])[y],
    "always wrong": lambda z, y: np.eye(z.shape[1])[y - 1],
}
HARD_LOGITS = {
    "tiny": lambda z, y: z * 1e-3,
    "huge": lambda z, y: z * 1e5,
    "huge float32": lambda z, y: (z * 1e5).astype(np.float32),
    "astronomical": lambda z, y: z * 1e307,
    "masked": lambda z, y: masked(z, y, -np.inf),
    "masked by the lowest float": lambda z, y: masked(z, y, np.finfo("f4").min).astype("f4"),
    "true class at -inf": lambda z, y: masked(z, z.argmax(axis=1), -np.inf),
    "constant": lambda z, y: np.zeros_like(z),
    "separable": lambda z, y: z + 30 * np.eye(z.shape[1])[y],
    "anti-correlated": lambda z, y: -z,
    "integers": lambda z, y: z.round().astype(int),
}


def mean_loss(probabilities, labels):
    return -np.log(probabilities[np.arange(len(labels)), labels]).mean()


def assert_valid(probabilities, shape):
    assert probabilities.shape == shape
    assert probabilities.dtype == np.float64
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)


def need_extra(*extras):
    """Skip the test, or the module, unless these optional dependencies are installed."""
    for extra in extras:
        if find_spec(OPTIONAL[extra]) is None:
            pytest.skip(f"needs {extra}, which the test-all extra has", allow_module_level=True)
        if extra == "gpflow":
            import_module("gpcal.gpflow")  # which starts TensorFlow safely


def polars():
    """The module, or a skip of the test."""
    return pytest.importorskip("polars")


def data_folder():
    folder = os.environ.get("GPCAL_DATA")
    if not folder:
        pytest.skip(NO_DATA)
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


def simulate_features(n_rows, n_classes=2, seed=0):
    """Logits, labels, a frame of features, and the true probabilities, which depend on those.

    Age moves the last class, a site changes the sharpness, and the rest is idle.
    """
    import pandas as pd
    from scipy.special import softmax

    rng = np.random.default_rng(seed)
    logits, z = 1.5 * rng.normal(size=(n_rows, n_classes)), rng.normal(size=n_rows)
    frame = pd.DataFrame(
        {
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, np.exp(4 + z / 3)),
            "site": rng.choice(["north", "south", "west"], n_rows),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(900, size=n_rows), "D"),
            "smoker": rng.random(n_rows) < 0.3,
        }
    )
    truth = logits * np.where(frame[["site"]] == "south", 0.4, 1)
    truth[:, -1] += np.where(frame["age"].isna(), -1, np.tanh(z) * 1.5)
    return logits, draw_labels(truth, rng), frame, softmax(truth, axis=1)
