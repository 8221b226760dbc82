"""Kängsepp's tables, figures and logits."""

import csv
import hashlib
import io
import pickle
import re
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from experiments.__main__ import main
from experiments._catalogue import THESIS_ROWS
from experiments._datasets import _thesis_logits
from experiments._figures import reliability_of
from experiments._scores import ScoreFile
from experiments._tables import average_ranks, read_published
from experiments._thesis import DIAGRAMS, SMALL_ROW, thesis_brier
from gpcal import NoCalibration

from support import data_folder, need_extra, simulate


@pytest.mark.parametrize("row", ["cifar10_resnet110", "cifar10_densenet40"])
def test_the_thesis_brier_scores_are_explained(row):
    data = ScoreFile.read(data_folder() / "scores" / f"kangsepp_{row}.npz")
    test = ~data.is_calibration
    ours = thesis_brier(data.labels[test], softmax(data.scores[test], axis=1))
    assert ours == pytest.approx(
        read_published("thesis", "thesis_brier").loc[row, "none"], abs=1e-4
    )


def thesis(folder, *arguments, data=None):
    folders = ["--data-dir", str(data or folder / "data"), "--out", str(folder), "--n-jobs", "1"]
    assert main(["thesis", *folders, *arguments]) == 0
    return (folder / "tables.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_thesis_downloads_what_it_can(serve_logits, tmp_path):
    serve_logits()
    serve_logits("cifar10_densenet40", b"something else")
    tables = thesis(tmp_path, "--methods", "none", "temperature")
    assert re.search(
        r"resnet110 \| 4.75, floor 0.\d+ \(4.75; 4.60\) \| 1.13, floor 0.\d+ \(1.13", tables
    )
    assert "| birds_resnet50 | - (2.35; 9.19) |" in tables
    assert "does not match the known hash" in tables
    assert "Seconds to fit" in tables
    assert tables.count("average rank") == 2  # of the two proper scores
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["probs_resnet110_c10_logits.p"]
    drawn = {path.name.removesuffix("-cifar10_resnet110.png") for path in tmp_path.glob("*.png")}
    assert drawn == {"distribution", *DIAGRAMS, "ece.png", "log-loss.png"}


def test_a_quick_thesis_needs_no_pytorch_and_shows_no_published_figure(
    serve_logits, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "classifiers._cnn._trained", None)
    serve_logits()
    tables = thesis(tmp_path, "--quick", "--methods", "none")
    assert pd.read_csv(tmp_path / "splits.csv")["classifier"].tolist() == ["cifar10_resnet110"]
    assert tables.count("### ") == tables.count("### Smoke test") == 10
    assert "(4.75" not in tables


@pytest.mark.slow
def test_a_trained_row_counts_only_in_the_run_that_asks_for_it(tmp_path):
    need_extra("vision")
    only = "--methods", "none", "--classifiers", "cifar10_resnet110"
    with warnings.catch_warnings(action="ignore"):  # of forking, and of CUDA
        tables = thesis(tmp_path, *only, "--quick", "--train", SMALL_ROW, data=data_folder())
    assert f"The logits of {SMALL_ROW} were made here" in tables
    (tmp_path / "scores" / f"{SMALL_ROW}.npz").rename(tmp_path / "scores" / "cifar10_resnet110.npz")
    (folder := tmp_path / "data").mkdir()
    name = "probs_resnet110_c10_logits.p"
    (folder / name).write_bytes((data_folder() / name).read_bytes())
    assert "| cifar10_resnet110 | 6.44 (6.44" in thesis(tmp_path, *only)


def test_the_figures_are_of_the_right_rows_and_bins():
    logits, labels = simulate(300, 4)
    data = ScoreFile(logits, labels, True, np.arange(300) < 100)
    views = reliability_of(data, {"none": NoCalibration()}, list(DIAGRAMS.values()))
    confidence = softmax(logits, axis=1).max(axis=1)
    for view, rows, n_bins in zip(
        views, [confidence[100:]] * 2 + [confidence[:100]], [15, 10, 15], strict=True
    ):
        counts = np.histogram(rows, n_bins, (0, 1))[0]
        np.testing.assert_allclose(np.nan_to_num(view["none"].share), counts / len(rows))


def test_every_row_has_its_authors_address_and_checksum():
    with open(data_folder() / "downloads.csv", encoding="utf-8") as file:
        listed = {(row["url"], row["sha256"]) for row in csv.DictReader(file)}
    sources = [_thesis_logits.LOGITS[row] for row in THESIS_ROWS if row != SMALL_ROW]
    assert len({(source.urls[0], source.sha256) for source in sources} & listed) == 12


@pytest.mark.parametrize(
    ("row", "shape"),
    [
        ("birds_resnet50", (2897, 200)),
        pytest.param("imagenet_resnet152", (25_000, 1000), marks=pytest.mark.slow),
    ],
)
def test_a_pickle_of_that_layout_is_read_in_a_few_times_its_size(
    row, shape, serve_logits, tmp_path, monkeypatch
):
    rng = np.random.default_rng(0)
    parts = [
        (rng.random(shape, np.float32), rng.integers(shape[1], size=(shape[0], 1))) for _ in "vt"
    ]
    content = pickle.dumps(parts, protocol=3).replace(b"numpy._core.", b"numpy.core.")
    source = _thesis_logits.LOGITS[row]._replace(sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(_thesis_logits.LOGITS, row, source)
    serve_logits(row, content)
    tracemalloc.start()
    loaded = _thesis_logits.load_logits(row, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{len(content) / 1e6:.0f} MB took {peak / 1e6:.0f} MB")
    assert peak < 4 * len(content)
    for part, (logits, labels) in zip(loaded, parts, strict=True):
        assert (logits == part.X).all()
        assert (part.y == labels[:, 0]).all()


def test_logits_are_checked_before_they_are_unpickled(tmp_path):
    (tmp_path / "probs_resnet110_c10_logits.p").write_bytes(other := pickle.dumps(len))
    with pytest.raises(ValueError, match="checksum is wrong"):
        _thesis_logits.load_logits("cifar10_resnet110", tmp_path)
    with pytest.raises(ValueError, match=r"builtins\.len, which is no part of an array"):
        _thesis_logits.ArrayUnpickler(io.BytesIO(other)).load()


@pytest.mark.parametrize(
    ("source", "measure", "ranks"),
    [
        ("thesis", "ece", [4.42, 3.92, 3.00, 1.25, 2.42]),
        ("thesis", "error", [2.00, 5.00, 3.42, 2.00, 1.42]),
        ("guo", "mce", [3.83, 2.42, 2.08, 1.67]),
        ("guo", "log_loss", [3.00, 3.58, 2.42, 1.00]),
    ],
)
def test_the_published_figures_give_the_published_ranks(source, measure, ranks):
    assert average_ranks(read_published(source, measure)).round(2).tolist() == ranks
