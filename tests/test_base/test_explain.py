"""Explanations, against the predictions that they explain."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

from gpcal import GPCalibration, plots
from gpcal._cli import main

from support import draw_labels

RNG, N = np.random.default_rng(0), 3000
TABLE = pd.DataFrame({"age": RNG.normal(size=N), "$idle$": RNG.normal(size=N).round(1)})
TRUTH = RNG.normal(size=N)
SCORE = pd.Series(expit(2 * TRUTH), index=np.arange(N) + 7, name="risk")
Y = RNG.random(N) < expit(TRUTH + TABLE["age"].to_numpy())
FITTED = GPCalibration().fit(SCORE, Y, features=TABLE)


def test_each_part_is_what_made_the_labels():
    parts = FITTED.with_class_prior(0.1).explain(SCORE, features=TABLE)
    assert parts.columns.tolist() == ["raw", "score", "age", "$idle$", "prior", "calibrated"]
    assert parts.index.equals(SCORE.index)
    assert_allclose(parts["raw"], 2 * TRUTH)
    alone = GPCalibration().fit(SCORE, Y).predict_proba(SCORE)[:, 1]
    assert_allclose(parts["raw"] + parts["score"], logit(alone), atol=0.02)
    assert np.polyfit(TABLE["age"], parts["age"], 1)[0] == pytest.approx(1, abs=0.15)
    assert parts["$idle$"].std() < 0.1
    assert_allclose(parts["prior"], logit(0.1) - logit(FITTED.class_prior_[1]))
    other = FITTED.with_class_prior(0.1).explain(SCORE, features=TABLE, label=False)
    assert_allclose(other, -parts, atol=1e-9)


def test_every_calibrator_explains_its_top_class_or_a_named_one(make):
    logits = RNG.normal(size=(300, 3))
    names, scores = np.array(["a", "b", "c"]), softmax(2 * logits, axis=1)
    calibrator = make().fit(scores, names[draw_labels(logits, RNG)])
    calibrator = calibrator.with_class_prior([0.2, 0.3, 0.5])
    p, top, named = (
        calibrator.predict_proba(scores),
        *(calibrator.explain(scores, label=x) for x in (None, "b")),
    )
    assert top.index.get_level_values("class").tolist() == calibrator.predict(scores).tolist()
    for parts, expected in ((top, p.max(axis=1)), (named, p[:, 1])):
        assert_allclose(expit(parts.iloc[:, :-1].sum(axis=1)), expected, atol=1e-9)
    with pytest.raises(ValueError, match="label is 'd'"):
        calibrator.explain(scores, label="d")


def test_certain_scores_masks_and_a_feature_named_score():
    logits = RNG.normal(size=(300, 3))
    table = {"score": RNG.normal(size=300)}
    calibrator = GPCalibration(logits=True).fit(logits, draw_labels(logits, RNG), features=table)
    rows = [[0, -np.inf, 1], [-np.inf, 0, 1], [0, -np.inf, -np.inf]]
    parts = calibrator.explain(rows, features={"score": [0, 1, 2]}, label=0)
    assert "score (feature)" in parts
    p = calibrator.predict_proba(rows, features={"score": [0, 1, 2]})[:, 0]
    assert_allclose(expit(parts.iloc[:, :-1].sum(axis=1)), p)
    assert np.isfinite(FITTED.explain([0, 1], features=TABLE[:2])).all(axis=None)


def test_the_plot_and_the_command_show_the_largest_parts(tmp_path, monkeypatch):
    parts = FITTED.explain(SCORE, features=TABLE).iloc[:, 1:-1]
    ax = plots.ExplanationDisplay.from_estimator(FITTED, SCORE, row=5, features=TABLE).plot()
    ax.figure.canvas.draw()
    assert sorted(bar.get_width() for bar in ax.patches) == pytest.approx(sorted(parts.iloc[5]))
    monkeypatch.chdir(tmp_path)
    FITTED.save("model.json")
    TABLE.assign(risk=SCORE.to_numpy()).to_csv("rows.csv", index=False)
    assert main(["apply", "model.json", "rows.csv", "--explain", "-o", "out.csv"]) == 0
    written = pd.read_csv("out.csv")
    assert written["reason_1"].tolist() == parts.abs().idxmax(axis=1).tolist()
    assert_allclose(written.filter(like="log_odds").sum(axis=1), parts.sum(axis=1), atol=1e-9)
