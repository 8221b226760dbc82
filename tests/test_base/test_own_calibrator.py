"""What a subclass of `gpcal.Calibrator` gets, by the example of docs/development.md."""

import json
import pickle
import re
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, softmax

import gpcal
from gpcal._cli import main

from support import HARD_LOGITS, HARD_PROBABILITIES, ROOT, assert_valid, run_python, simulate

EXAMPLE = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/development.md").read_text("utf-8"), re.S
)[0]
Z, Y = simulate()


class Remembering(gpcal.Calibrator):
    """Keeps what its hook received, and whatever else it is told to."""

    def __init__(self, extra=None, *, logits=False, classes=None):
        super().__init__(logits=logits, classes=classes)
        self.extra = extra

    def _fit_map(self, log_probabilities, labels, weights):
        self.seen_ = log_probabilities, labels, weights
        self.extra_ = self.extra

    def _apply_map(self, log_probabilities):
        return 3 * np.exp(log_probabilities)


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The example's class, from a module in the current folder."""
    (tmp_path / "my_module.py").write_text(EXAMPLE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("gpcal._registry.SUBCLASSES", {})
    yield __import__("my_module").OffsetScaling
    del sys.modules["my_module"]


def test_the_hooks_get_plain_arrays_whatever_the_input():
    frame = pd.DataFrame(softmax(Z, axis=1), columns=[*"dcba"])
    weights = np.arange(len(Y)) % 3
    for calibrator, scores, labels in [
        (Remembering(), frame, frame.columns[Y]),
        (Remembering(logits=True), (Z + 7).tolist(), np.eye(4)[Y]),
    ]:
        logs, columns, positive = calibrator.fit(scores, labels, weights).seen_
        np.testing.assert_allclose(logs, log_softmax(Z, axis=1)[weights > 0], atol=1e-12)
        np.testing.assert_array_equal(columns, Y[weights > 0])
        np.testing.assert_array_equal(positive, weights[weights > 0])
        np.testing.assert_allclose(calibrator.predict_proba(scores), frame)
    with pytest.raises(ValueError, match="pass logits=True"):
        Remembering().fit(Z, Y)


def test_the_example_recovers_a_known_distortion_and_takes_hard_scores(example):
    truth, labels = simulate(4000)
    fitted = example(logits=True).fit(3 * truth + [3, 0, 0, 0], labels)
    assert fitted.scale_ == pytest.approx(1 / 3, rel=0.05)
    assert fitted.offsets_[0] - fitted.offsets_[1] == pytest.approx(-1, abs=0.2)
    masked = HARD_LOGITS["masked"](Z, Y)
    assert ((fitted.predict_proba(masked) == 0) == np.isinf(masked)).all()
    rounded = HARD_PROBABILITIES["two decimals"](Z, Y)
    assert_valid(example().fit(rounded, Y).predict_proba(rounded), Z.shape)


def test_the_example_saves_pickles_and_is_compared(example):
    fitted = example(logits=True).fit(3 * Z + [6, 0, 0, 0], Y)
    fitted.save("model.json")
    for copy in (gpcal.load("model.json"), pickle.loads(pickle.dumps(fitted))):
        assert type(copy) is example
        np.testing.assert_array_equal(copy.predict_proba(Z), fitted.predict_proba(Z))
    methods = ["none", "temperature", "OffsetScaling"]
    result = gpcal.cross_validate(3 * Z + [6, 0, 0, 0], Y, methods, logits=True, n_splits=3)
    assert result.recommend() == "OffsetScaling"


def test_loading_imports_nothing(example):
    example(logits=True).fit(Z, Y).save("model.json")
    code = """
import sys, gpcal, pytest
with pytest.raises(ValueError, match="'OffsetScaling' from the module 'my_module'.*Import"):
    gpcal.load("model.json")
assert "my_module" not in sys.modules
import my_module
print(gpcal.load("model.json").scale_)
"""
    assert float(run_python("-c", code).stdout) == gpcal.load("model.json").scale_


def test_a_class_of_a_built_in_name_is_told_apart(tmp_path):
    own = type("TemperatureScaling", (Remembering,), {"__module__": __name__})
    for kind in (own, gpcal.TemperatureScaling):
        kind(logits=True).fit(Z, Y).save(tmp_path / "model.json")
        assert type(gpcal.load(tmp_path / "model.json")) is kind


def test_plain_data_keeps_its_types(tmp_path):
    arrays = [np.float32([[0.1, np.nan]]), np.empty((0, 3), int), np.array(["é"]), np.array(True)]
    extra = {1: (-np.inf, None), "kind": ["array", {"kind": 2}], "arrays": arrays}
    Remembering(extra, logits=True).fit(Z, Y).save(tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    loaded = gpcal.load(tmp_path / "model.json")
    assert repr(loaded.extra_) == repr(loaded.extra) == repr(extra)


def test_what_would_be_lost_is_not_saved(tmp_path):
    class Forgetful(gpcal.Calibrator):
        power = 1

        def _fit_map(self, log_probabilities, labels, weights):
            self.power = 2

        def _apply_map(self, log_probabilities):
            return np.exp(self.power * log_probabilities)

    with pytest.raises(ValueError, match="end in an underscore"):
        Forgetful(logits=True).fit(Z, Y).save(tmp_path / "model.json")
    with pytest.raises(ValueError, match="cannot be saved as JSON"):
        Remembering({1, 2}, logits=True).fit(Z, Y).save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (np.transpose, "must return shape"),
        (np.copy, "not their logarithms"),
        (np.zeros_like, "zeros"),
    ],
)
def test_a_hook_that_returns_no_probabilities_is_named(hook, message, monkeypatch):
    monkeypatch.setattr(Remembering, "_apply_map", staticmethod(hook))
    with pytest.raises(ValueError, match=f"Remembering._apply_map.*{message}"):
        Remembering(logits=True).fit(Z, Y).predict_proba(Z)


@pytest.mark.slow
def test_the_commands_take_an_imported_class(example, capsys):
    np.savez("scores.npz", scores=3 * Z, labels=Y, kind="logits")
    own = ["--import", "my_module"]
    run_python(
        "-P", "-m", "gpcal", "fit", "scores.npz", "--method", "OffsetScaling", "-o", "m", *own
    )
    run_python("-P", "-m", "gpcal", "apply", "m", "scores.npz", "-o", "out.npy", *own)
    expected = example(logits=True).fit(3 * Z, Y).predict_proba(3 * Z)
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-6)
    assert main(["compare", "scores.npz", "--methods", "OffsetScaling", *own]) == 0
    assert "Recommendation: OffsetScaling" in capsys.readouterr().out
    assert main(["apply", "m", "scores.npz", "--import", "no_such_module"]) == 1
    assert "no_such_module cannot be imported" in capsys.readouterr().err
