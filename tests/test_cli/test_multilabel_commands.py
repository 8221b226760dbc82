"""The commands with --multilabel."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import gpcal
from gpcal._cli import main
from gpcal._io.large.file import open_scores
from gpcal._io.names import FileOptions

from support import simulate_labels

NAMES = ["cat", "sea lion", "dog"]
LOG_ODDS, LABELS = simulate_labels(300, 3)
P = expit(LOG_ODDS * [1, 4, 1] + [0, 4, 0]).round(6)
SCORES, MARKS = pd.DataFrame(P, columns=NAMES), pd.DataFrame(LABELS, columns=NAMES)
LISTS = [[name for name, mark in zip(NAMES, row, strict=True) if mark] for row in LABELS]
PLAIN = pd.concat([SCORES.add_prefix("p_"), MARKS], axis=1)
LAYOUTS = {
    "plain": PLAIN,
    "other order and stray columns": pd.concat(
        [MARKS[NAMES[::-1]].add_prefix("y_"), SCORES.add_suffix("_score")], axis=1
    ).assign(id=range(300), is_test=1, age=np.linspace(20, 70, 300)),
    "booleans and predictions": pd.concat(
        [SCORES, (MARKS == 1).add_prefix("true_"), (SCORES > 0.5).add_prefix("pred_")], axis=1
    ),
    "an empty column without a name": PLAIN.assign(**{"": None})[["", *PLAIN]],
    "separated names": SCORES.add_prefix("p_").assign(labels=list(map("; ".join, LISTS))),
    "lists of names": SCORES.assign(labels=LISTS),
    "dictionaries": pd.DataFrame(
        {"scores": SCORES.to_dict("records"), "labels": MARKS.to_dict("records")}
    ),
}


def assert_read(path, names=NAMES, **options):
    with open_scores(str(path), FileOptions(**options), is_multilabel=True) as data:
        np.testing.assert_allclose(data.scores, P, atol=1e-9)
        np.testing.assert_array_equal(data.indices, LABELS)
        assert (data.classes.tolist(), data.logits) == (names, False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, tmp_path):
    LAYOUTS[layout].to_csv(tmp_path / "scores.csv", index=False)
    LAYOUTS[layout].to_parquet(tmp_path / "scores.parquet")
    for path in tmp_path.iterdir():
        assert_read(path)


def test_arrays_and_labels_in_a_file_of_their_own(tmp_path):
    np.savez(tmp_path / "both.npz", scores=P, labels=LABELS)
    assert_read(tmp_path / "both.npz", [0, 1, 2])
    np.save(tmp_path / "scores.npy", P)
    np.save(tmp_path / "labels.npy", LABELS)
    assert_read(tmp_path / "scores.npy", labels=str(tmp_path / "labels.npy"), classes=NAMES)
    SCORES.to_csv(tmp_path / "scores.csv", index_label="id")
    MARKS[NAMES[::-1]][::-1].to_csv(tmp_path / "labels.csv", index_label="id")
    assert_read(tmp_path / "scores.csv", labels=str(tmp_path / "labels.csv"))


@pytest.mark.slow
def test_from_a_verdict_to_calibrated_rows(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PLAIN.assign(dog=PLAIN["dog"].where(PLAIN.index > 9)).to_csv("s.csv", index=False)
    assert main(["evaluate", "s.csv", "--multilabel", "--json"]) == 0
    printed = capsys.readouterr()
    worst, *others = json.loads(printed.out)["labels"]
    assert "10 labels are missing" in printed.err
    assert (worst["label"], [own["miscalibrated"] for own in (worst, *others)]) == (
        "sea lion",
        [1, 0, 0],
    )
    assert worst["log_loss"] == pytest.approx(log_loss(LABELS[:, 1], P[:, 1]), rel=0.02)

    assert main(["compare", "s.csv", "--multilabel", "--methods", "gp", "--report", "r.html"]) == 0
    assert "gpcal fit FILE -o model.json --multilabel" in capsys.readouterr().out
    assert "1 of the 3 labels" in (tmp_path / "r.html").read_text(encoding="utf-8")

    assert main(["fit", "s.csv", "--multilabel", "-o", "m.json"]) == 0
    PLAIN[PLAIN.columns[::-1]].to_csv("new.csv", index=False)
    assert main(["apply", "m.json", "new.csv", "-o", "out.csv"]) == 0
    added = pd.read_csv("out.csv").iloc[:, 6:]
    assert list(added) == [f"calibrated_{name}" for name in NAMES]
    np.testing.assert_allclose(added, gpcal.load("m.json").predict_proba(P))


@pytest.mark.parametrize(
    ("frame", "flags", "message"),
    [
        (PLAIN, [], "add --multilabel"),
        (LAYOUTS["other order and stray columns"], [], "add --multilabel"),
        (PLAIN.assign(cat=[2, *LABELS[1:, 0]]), ["--multilabel"], "row 2: '2' in column 'cat'"),
        (SCORES.assign(labels=["cow"] * 300), ["--multilabel"], "row 2: the label 'cow'"),
        (PLAIN.join(SCORES.add_prefix("q_")), ["--multilabel"], "several sets of columns"),
        (SCORES.assign(a=1, b=0, c=1), ["--multilabel"], "do not pair up"),
        (PLAIN, ["--multilabel", "--method", "platt"], "Use --method gp"),
    ],
)
def test_doubtful_files_are_explained(frame, flags, message, tmp_path, capsys):
    frame.to_csv(tmp_path / "s.csv", index=False)
    assert main(["fit", str(tmp_path / "s.csv"), "-o", str(tmp_path / "m.json"), *flags]) == 1
    assert message in capsys.readouterr().err
