"""Soft labels in files."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import gpcal

NAMES = ["cat", "dog", "owl"]
Z = 1.5 * np.random.default_rng(0).normal(size=(400, 3)) - [0, 0, 9]  # No majority is for "owl".
P, VOTES = softmax(3 * Z, axis=1), np.random.default_rng(1).multinomial(2000, softmax(Z, axis=1))
SCORES = pd.DataFrame(P, columns=NAMES).add_prefix("p_").assign(id=range(400))
LABELS = pd.DataFrame(VOTES, columns=NAMES).add_prefix("votes_").iloc[:, ::-1].assign(id=range(400))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SCORES.merge(LABELS).to_csv("both.csv", index=False)
    SCORES.to_csv("scores.csv", index=False)
    LABELS[::-1].to_csv("votes.csv", index=False)


@pytest.mark.parametrize("source", ["both.csv", "scores.csv --labels votes.csv"])
def test_columns_of_votes(source, gp):
    shown = gp(f"evaluate {source} --label votes_* --json")
    assert "labels are soft" in shown.err
    figures = json.loads(shown.out)
    expected = -np.mean(np.sum(VOTES / 2000 * np.log(P), axis=1))
    assert figures["measures"]["log_loss"]["estimate"] == pytest.approx(expected, rel=1e-6)
    assert figures["verdict"]["miscalibrated"]
    gp(f"fit {source} --label votes_* -o model.json")
    fitted = gpcal.load("model.json")
    assert fitted.classes_.tolist() == NAMES
    assert_allclose(
        fitted.predict_proba(P), gpcal.GPCalibration().fit(P, VOTES).predict_proba(P), atol=1e-6
    )


def test_one_column_of_shares(gp):
    shares = VOTES[:, 1] / 2000
    pd.DataFrame({"score": P[:, 1], "label": shares}).to_csv("shares.csv", index=False)
    figures = json.loads(gp("evaluate shares.csv --json").out)
    expected = np.mean(shares) / np.mean(P[:, 1])
    assert figures["measures"]["observed_over_expected"]["estimate"] == pytest.approx(expected)


def test_fractions_beside_three_scores_are_classes(gp):
    results = np.array([0, 0.5, 1])[np.arange(400) % 3]
    pd.DataFrame(P, columns=["p_0", "p_0.5", "p_1"]).assign(label=results).to_csv(
        "chess.csv", index=False
    )
    figures = json.loads(gp("evaluate chess.csv --json").out)
    expected = np.mean(P.argmax(axis=1) != np.arange(400) % 3)
    assert figures["measures"]["error"]["estimate"] == pytest.approx(expected)


def test_a_row_without_votes_is_named(gp):
    table = SCORES.merge(LABELS)
    table.loc[6, LABELS.columns[:3]] = 0
    table.to_csv("both.csv", index=False)
    assert "row 8" in gp("evaluate both.csv --label votes_*", status=1).err.lower()


@pytest.mark.slow
def test_compare_writes_its_report(gp):
    shown = gp("compare both.csv --label votes_* --methods temperature --report report.html")
    assert "Recommendation: temperature" in shown.out


def test_annotators_answers_are_not_counted_as_votes(gp):
    answers = [np.random.default_rng(i).choice([1, 2, 3], 3, p=p) for i, p in enumerate(P)]
    SCORES.join(pd.DataFrame(answers).add_prefix("a")).to_csv("answers.csv", index=False)
    assert "one annotator in each column" in gp("evaluate answers.csv --label a?", status=1).err
