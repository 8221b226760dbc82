"""The experiments' loaders, tables and caches."""

import io
import json
import pickle
import shutil
import sys
import tarfile
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.special import softmax

from classifiers import AdaBoost
from experiments import _run
from experiments.__main__ import main
from experiments._datasets import _features, _images, _thesis_logits
from experiments._tables import Table, read_published
from experiments._thesis import average_ranks, thesis_brier

from support import data_folder, mean_loss, need_extra, simulate

IMAGES = np.random.default_rng(0).integers(256, size=(40, 32, 32, 3), dtype=np.uint8)


def write_tar(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


@pytest.mark.parametrize(
    ("n_classes", "names"), [(10, ["data_batch_1", "test_batch"]), (100, ["train", "test"])]
)
def test_cifar_downloads_once(n_classes, names, served, tmp_path):
    labels = [[k % 10] if n_classes == 10 else [0, k] for k in range(40)]
    records = np.hstack([labels, IMAGES.transpose(0, 3, 1, 2).reshape(40, -1)]).astype(np.uint8)
    files = {
        f"c/{names[0]}.bin": records[:30].tobytes(),
        f"c/{names[1]}.bin": records[30:].tobytes(),
    }
    write_tar(source := served / f"cifar-{n_classes}-binary.tar.gz", files)
    _images.load_division(f"cifar{n_classes}", tmp_path / "data")
    source.unlink()
    data = _images.load_division(f"cifar{n_classes}", tmp_path / "data")
    assert [len(part.y) for part in data] == [27, 3, 10]
    np.testing.assert_array_equal(data.test.X, IMAGES[30:])
    assert data.test.y.tolist() == [k % n_classes for k in range(30, 40)]


def test_svhn_validates_on_every_class_of_both_training_files(served, tmp_path):
    for name in ("train", "extra", "test"):
        labels = 1 + np.arange(4100)[:, None] % 10
        pixels = np.broadcast_to(labels.ravel(), (2, 2, 3, 4100)).astype(np.uint8)
        savemat(served / f"{name}_32x32.mat", {"X": pixels, "y": labels})
    data = _images.load_division("svhn", tmp_path)
    assert np.bincount(data.validation.y).tolist() == [600] * 10
    assert data.train.X.shape == (2200, 2, 2, 3)
    assert (data.train.X[:, 0, 0, 0] % 10 == data.train.y).all()


def test_birds(served, tmp_path):
    columns = {"images": "{}.jpg", "image_class_labels": "{}", "train_test_split": "{1}"}
    files = {
        f"CUB_200_2011/{name}.txt": "".join(f"{i} {cell.format(i, i % 2)}\n" for i in range(1, 9))
        for name, cell in columns.items()
    }
    write_tar(served / "birds.tgz", {name: text.encode() for name, text in files.items()})
    data = _images.load_division("birds", tmp_path)
    assert data.train.y.tolist() == [0, 2, 4, 6]
    assert data.train.X[1] == tmp_path / "CUB_200_2011" / "images" / "3.jpg"
    assert sorted([*data.validation.y, *data.test.y]) == [1, 3, 5, 7]


def test_an_archive_stays_in_its_folder(served, tmp_path):
    write_tar(served / "birds.tgz", {"../stray.txt": b"text"})
    with pytest.raises(ValueError, match="outside its folder"):
        _images.load_division("birds", tmp_path)
    assert not list(tmp_path.rglob("stray.txt"))


def test_missing_or_damaged_data_say_where_to_get_them(served, tmp_path, capsys):
    arguments = ["--data-dir", str(tmp_path / "data"), "--out", str(tmp_path / "out")]
    assert main(["kitti", *arguments]) == main(["imagenet", *arguments]) == 1
    assert not list((tmp_path / "data").iterdir())
    (served / "kitti.zip").write_text("<html>")
    assert main(["kitti", *arguments]) == 1
    printed = capsys.readouterr().err
    for part in ("Get it from http://127.0.0.1", "image-net.org", "kitti_data.zip is damaged"):
        assert part in printed


def test_a_download_with_the_wrong_checksum_is_not_kept(served, tmp_path, monkeypatch):
    (served / "kitti").mkdir()
    (served / "kitti" / "kitti_data.zip").write_text("something else")
    url = _features.KITTI_URL.replace("kitti.zip", "kitti/kitti_data.zip")
    monkeypatch.setattr(_features, "KITTI_URL", url)
    with pytest.raises(FileNotFoundError, match="does not match the known hash"):
        _features.load_kitti(tmp_path / "data")
    assert not list((tmp_path / "data").iterdir())


def test_real_mnist_and_kitti():
    pixels, digits = _features.load_mnist(data_folder())
    assert (pixels.shape, pixels.max(), digits[0]) == ((70_000, 784), 1, 5)
    train, test = _features.load_kitti(data_folder())
    assert (train.X.shape, test.X.shape) == ((16_000, 60), (9090, 60))


@pytest.mark.slow
def test_a_run_writes_everything_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(_run, "METHODS", ("none", "gp"))
    monkeypatch.setattr("experiments._wenger.CLASSIFIERS", ("adaboost",))
    arguments = ["kitti", "--quick", "--data-dir", str(data_folder()), "--out", str(tmp_path)]
    assert main(arguments) == 0
    first = (tmp_path / "splits.csv").read_text()
    monkeypatch.delattr(AdaBoost, "fit")
    assert main(arguments) == 0
    assert (tmp_path / "splits.csv").read_text() == first  # times too, so nothing ran again
    ece = pd.read_csv(tmp_path / "splits.csv")["paper_ece"]
    assert (
        f"| adaboost | {ece[0]:.4f} (0.4300) | {ece[1]:.4f} |"
        in (tmp_path / "tables.md").read_text()
    )
    record = json.loads((tmp_path / "settings.json").read_text())
    assert record["versions"]["numpy"] == np.__version__
    assert record["settings"]["adaboost"]["n_estimators"] == 100
    assert {"tables.tex", "ece.png"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("row", ["cifar10_resnet110", "cifar10_densenet40"])
def test_the_thesis_brier_scores_are_explained(row):
    data = _run.ScoreFile.read(data_folder() / "scores" / f"kangsepp_{row}.npz")
    test = ~data.is_calibration
    ours = thesis_brier(data.labels[test], softmax(data.scores[test], axis=1))
    assert ours == pytest.approx(
        read_published("thesis", "thesis_brier").loc[row, "none"], abs=1e-4
    )


@pytest.mark.slow
def test_the_thesis_downloads_what_it_can(served, tmp_path, monkeypatch):
    monkeypatch.setattr(_run, "METHODS", ("none", "temperature"))
    shutil.copy(data_folder() / "probs_resnet110_c10_logits.p", served)
    (served / "probs_densenet40_c10_logits.p").write_text("something else")
    assert main(["thesis", "--data-dir", str(tmp_path / "data"), "--out", str(tmp_path)]) == 0
    tables = (tmp_path / "tables.md").read_text()
    assert "| cifar10_resnet110 | 4.75 (4.75; 4.60) | 1.13 (1.13; 0.83) |" in tables
    assert "| birds_resnet50 | - (2.35; 9.19) |" in tables
    assert "does not match the known hash" in tables
    assert "Seconds to fit" in tables
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["probs_resnet110_c10_logits.p"]


def test_a_quick_thesis_needs_no_pytorch(served, tmp_path, monkeypatch):
    monkeypatch.setattr(_run, "METHODS", ("none",))
    monkeypatch.setitem(sys.modules, "classifiers._cnn._trained", None)
    shutil.copy(data_folder() / "probs_resnet110_c10_logits.p", served)
    assert main(["thesis", "--quick", "--data-dir", str(tmp_path), "--out", str(tmp_path)]) == 0
    assert pd.read_csv(tmp_path / "splits.csv")["classifier"].tolist() == ["cifar10_resnet110"]


@pytest.mark.slow
def test_the_thesis_trains_a_row(tmp_path, monkeypatch):
    need_extra("vision")
    monkeypatch.setattr(_run, "METHODS", ("none",))
    folders = ["--data-dir", str(data_folder()), "--out", str(tmp_path)]
    with warnings.catch_warnings(action="ignore"):  # of forking, and of CUDA
        assert main(["thesis", "--quick", "--train", "cifar10_subset_resnet8", *folders]) == 0
    assert "cifar10_subset_resnet8" in set(pd.read_csv(tmp_path / "splits.csv")["classifier"])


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


def test_calibration_size_reports_what_a_fit_gives(tmp_path, monkeypatch):
    monkeypatch.setattr(_run, "METHODS", ("none", "gp"))
    logits, labels = simulate(1200, 3)
    np.savez(tmp_path / "hot.npz", scores=4 * logits, labels=labels, kind="logits")
    folders = ["--data-dir", str(tmp_path), "--out", str(tmp_path / "out")]
    assert main(["calibration-size", "--quick", "--n-jobs", "1", *folders]) == 0
    losses = pd.read_csv(tmp_path / "out" / "splits.csv").set_index(["size", "method"])["log_loss"]
    test = np.random.default_rng(0).permutation(1200)[100:]
    plain = mean_loss(softmax(4 * logits[test], axis=1), labels[test])
    assert losses[100, "none"] == pytest.approx(plain, rel=1e-3)
    ratios = [losses[size, "none"] / losses[size, "gp"] for size in (30, 100)]
    assert (
        "| none | {:.3f} | {:.3f} |".format(*ratios) in (tmp_path / "out" / "tables.md").read_text()
    )


def test_names_stay_text_in_tables():
    table = Table("5%", pd.DataFrame({"a|b": ["1 ± 2"]}, [r"$x_1$ & \y"]))
    assert r"| a\|b |" in table.markdown()
    assert r"\$x\_1\$ \& \textbackslash{}y & 1 $\pm$ 2 \\" in table.latex()
    assert r"\caption{5\%}" in table.latex()
