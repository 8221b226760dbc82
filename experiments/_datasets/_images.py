"""The image data sets, divided as in Kängsepp's thesis."""

import os
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

import classifiers
from experiments._datasets import Part, join, read_keras_layout
from experiments._datasets._download import fetched

CIFAR_URL = "https://www.cs.toronto.edu/~kriz/"
SVHN_URL = "http://ufldl.stanford.edu/housenumbers/"
BIRDS_URL = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
SVHN_VALIDATION = {"train": 400, "extra": 200}  # images per class


class Division(NamedTuple):
    train: Part
    validation: Part  # also calibrates
    test: Part


def load_division(name: str, folder: Path) -> Division:
    if name == "svhn":
        return _svhn(folder)
    if name == "birds":
        train, test = _birds(folder)
        return Division(train, *test.divide(len(test.y) // 2))
    train, test = _cifar(name, folder)
    validation, train = train.divide(len(train.y) // 10)
    return Division(train, validation, test)


def load_imagenet(folder: Path) -> Part:
    if not folder.is_dir():
        raise FileNotFoundError(
            f"{folder} does not exist. Register at https://image-net.org for the ILSVRC2012 "
            "validation photos, sort them into folders named by WordNet id, and pass --images."
        )
    paths, labels = classifiers.imagenet_folder(folder)
    return Part(np.array(paths, dtype=object), labels)


def _cifar(name: str, folder: Path) -> tuple[Part, Part]:
    """From NAME.npz in Keras's layout, or the binary archive, which holds no pickles."""
    if (path := folder / f"{name}.npz").exists():
        return read_keras_layout(path)
    if name == "cifar10_subset":
        train, test = _cifar("cifar10", folder)
        return train.take(slice(5000)), test.take(slice(2000))
    file, n_labels = f"cifar-{name.removeprefix('cifar')}-binary.tar.gz", 1 + (name == "cifar100")
    parts = {}
    with fetched(folder / file, CIFAR_URL + file) as path, tarfile.open(path) as archive:
        for member in archive:
            if member.name.endswith(".bin") and (content := archive.extractfile(member)):
                records = np.frombuffer(content.read(), np.uint8).reshape(-1, n_labels + 3072)
                images = records[:, n_labels:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
                parts[Path(member.name).name] = Part(images, records[:, n_labels - 1].astype(int))
        test = parts.pop("test.bin" if name == "cifar100" else "test_batch.bin")
    return join(*(parts[key] for key in sorted(parts))), test


def _svhn(folder: Path) -> Division:
    def read(name: str) -> Part:
        file = f"{name}_32x32.mat"
        with fetched(folder / "svhn" / file, SVHN_URL + file) as path:
            content = loadmat(path)
            return Part(content["X"].transpose(3, 0, 1, 2), content["y"].ravel() % 10)

    rng, train, validation = np.random.default_rng(0), [], []
    for name, size in SVHN_VALIDATION.items():
        part = read(name)
        held = np.zeros(len(part.y), dtype=bool)
        for digit in range(10):
            held[rng.permutation(np.flatnonzero(part.y == digit))[:size]] = True
        train.append(part.take(~held))
        validation.append(part.take(held))
    return Division(join(*train), join(*validation), read("test"))


def _birds(folder: Path) -> tuple[Part, Part]:
    home = folder / "CUB_200_2011"
    if not home.is_dir():
        with (
            fetched(folder / "CUB_200_2011.tgz", BIRDS_URL) as path,
            tarfile.open(path) as archive,
            tempfile.TemporaryDirectory(dir=folder) as draft,
        ):
            _extract_files(archive, Path(draft))
            os.replace(Path(draft) / home.name, home)
    files, labels, is_training = (
        np.loadtxt(home / f"{name}.txt", dtype=str, usecols=1)
        for name in ("images", "image_class_labels", "train_test_split")
    )
    birds = Part(np.array([home / "images" / file for file in files]), labels.astype(int) - 1)
    return birds.take(is_training == "1"), birds.take(is_training != "1")


def _extract_files(archive: tarfile.TarFile, folder: Path) -> None:
    """Plain files only, and only into `folder`. Python before 3.11.4 has no filter for that."""
    for member in archive:
        target = (folder / member.name).resolve()
        if not target.is_relative_to(folder.resolve()):
            raise ValueError(f"{member.name} would lie outside its folder")
        if member.isfile() and (content := archive.extractfile(member)):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content.read())
