"""The loaders of the papers' data, and the experiments on files of scores."""

import io
import tarfile

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.special import softmax

from experiments.__main__ import main
from experiments._datasets import _features, _images
from experiments._imagenet import accuracy_table
from experiments._run import Run
from experiments._scores import ScoreFile
from experiments._tables import Table

from support import data_folder, mean_loss, simulate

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
    for part in ("downloaded from http://127.0.0.1", "image-net.org", "kitti_data.zip is damaged"):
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


def test_calibration_size_reports_what_a_fit_gives(tmp_path):
    logits, labels = simulate(1200, 3)
    np.savez(tmp_path / "hot.npz", scores=4 * logits, labels=labels, kind="logits")
    folders = ["--data-dir", str(tmp_path), "--out", str(tmp_path / "out")]
    assert (
        main(["calibration-size", "--quick", "--n-jobs", "1", "--methods", "none", *folders]) == 0
    )
    losses = pd.read_csv(tmp_path / "out" / "splits.csv").set_index(["size", "method"])["log_loss"]
    test = np.random.default_rng(0).permutation(1200)[100:]
    plain = mean_loss(softmax(4 * logits[test], axis=1), labels[test])
    assert losses[100, "none"] == pytest.approx(plain, rel=1e-3)
    assert (tmp_path / "out" / "tables.md").read_text().count(", floor 0.") == 4
    ratios = [losses[size, "none"] / losses[size, "gp"] for size in (30, 100)]
    assert (
        "| none | {:.3f} | {:.3f} |".format(*ratios) in (tmp_path / "out" / "tables.md").read_text()
    )


def test_names_stay_text_in_tables():
    table = Table("5%", pd.DataFrame({"a|b": ["1 ± 2"]}, [r"$x_1$ & \y"]))
    assert r"| a\|b |" in table.markdown()
    assert r"\$x\_1\$ \& \textbackslash{}y & 1 $\pm$ 2 \\" in table.latex()
    assert r"\caption{5\%}" in table.latex()


@pytest.mark.parametrize("name", ["online", "active-calibration"])
def test_the_files_sizes_and_seeds_can_be_chosen(name, tmp_path, capsys):
    logits, labels = simulate(600, 3)
    for file in "ab":
        np.savez(tmp_path / f"{file}.npz", scores=2 * logits, labels=labels, kind="logits")
    options = f"--data-dir {tmp_path} --out {tmp_path / 'out'} --n-jobs 1 --calibration-size 60"
    assert (
        main([name, *options.split(), "--classifiers", "b", "--seed", "5", "--n-splits", "2"]) == 0
    )
    splits = pd.read_csv(tmp_path / "out" / "splits.csv")
    assert (set(splits["file"]), set(splits["seed"])) == ({"b"}, {5, 6})
    assert main([name, *options.split(), "--classifiers", "c"]) == 1
    assert "Choose from a, b" in capsys.readouterr().err


def test_an_accuracy_far_below_the_published_one_is_flagged(tmp_path):
    def network(n_right):
        return ScoreFile(np.tile([1.0, 0], (1000, 1)), (np.arange(1000) >= n_right) * 1, True)

    files = {"resnet50": network(740), "vgg19": network(670), "mine": network(500)}
    cells = accuracy_table(Run.of(tmp_path, tmp_path), files).cells
    assert cells.loc["resnet50"].tolist() == ["74.0", "76.1", "-2.1", "1.3", "passed"]
    assert [text[:7] for text in cells["Check"][1:]] == ["too low", "-"]
