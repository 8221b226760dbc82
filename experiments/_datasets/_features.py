"""MNIST and KITTI, as rows of features."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
from sklearn.datasets import fetch_openml

from experiments._datasets import Part, join, read_keras_layout
from experiments._datasets._download import fetched

KITTI_URL = (
    "https://raw.githubusercontent.com/JonathanWenger/pycalib/"
    "2ec97e02374d10b57b6a33d9ee9fddcfa09c11a7/datasets/kitti/kitti_data.zip"
)


def load_mnist(folder: Path) -> Part:
    """All 70,000 images, divided by 255."""
    if (path := folder / "mnist.npz").exists():
        pixels, labels = join(*read_keras_layout(path))
    else:
        try:
            pixels, labels = fetch_openml(
                "mnist_784", version=1, data_home=str(folder), return_X_y=True, as_frame=False
            )
        except OSError as error:
            raise FileNotFoundError(
                f"{path} does not exist, and OpenML's mnist_784 cannot be reached ({error}). Save "
                "Keras's mnist.npz there, or point --data-dir at a copy."
            ) from error
    return Part(pixels.reshape(len(pixels), -1).astype(np.float32) / 255, labels.astype(int))


def load_kitti(folder: Path) -> tuple[Part, Part]:
    """The training and test rows: 60 features of a point cloud, and labels from 0 to 7."""
    with fetched(folder / "kitti_data.zip", KITTI_URL) as path, ZipFile(path) as archive:

        def read(name: str) -> np.ndarray:
            with archive.open(f"kitti_features/kitti_all_{name}") as file:
                return np.loadtxt(file, skiprows=1)  # the first line is the shape

        train, test = (
            Part(read(f"{name}.data"), read(f"{name}.labels").astype(int))
            for name in ("train", "test")
        )
    return train, test
