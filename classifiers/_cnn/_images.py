"""Images from files or arrays, in batches."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from PIL import Image

from classifiers._cnn._torch import timm, torch
from classifiers._utils import PathLike

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MAX_WORKERS = 8


def imagenet_folder(folder: PathLike) -> tuple[list[Path], NDArray[np.int_]]:
    """List ImageNet photos. Any subset of the 1,000 classes may be present.

    Parameters
    ----------
    folder : str or path
        It holds a subfolder for each class, named by its WordNet id.

    Returns
    -------
    paths : list of Path
        The photos, sorted.
    labels : integer array
        Their ImageNet class indices.
    """
    index = {name: k for k, name in enumerate(timm.data.ImageNetInfo().label_names())}
    paths = sorted(
        path
        for path in Path(folder).rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not paths:
        raise FileNotFoundError(f"{folder} holds no photos. Lay them out as n01440764/photo.JPEG.")
    names = [path.relative_to(folder).parts[0] for path in paths]
    if stray := [path for path, name in zip(paths, names, strict=True) if name not in index]:
        raise ValueError(
            f"{stray[0]} is in no folder of an ImageNet class. Name each folder by its WordNet "
            "id, such as n01440764."
        )
    return paths, np.array([index[name] for name in names])


class Images(torch.utils.data.Dataset):
    """Paths, PIL images or uint8 arrays, each turned into a tensor by `transform`."""

    def __init__(self, items: Any, transform: Callable[[Image.Image], Any]) -> None:
        if isinstance(items, str | os.PathLike) or not len(items):
            raise ValueError("X must be a list of paths or images, with at least one.")
        self.items = items if isinstance(items, np.ndarray) else list(items)
        self.transform = transform

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> Any:
        """The tensor and its row, or a complaint: an exception in a worker comes back garbled."""
        item = self.items[row]
        try:
            image = _to_rgb(item)
        except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
            name = item if isinstance(item, str | os.PathLike) else f"Row {row} of X"
            return f"{name} cannot be read as an image ({error}). Replace or remove it."
        return self.transform(image), row

    def batches(self, size: int, n_workers: int | None, shuffle: bool = False) -> Iterator[Any]:
        """Pairs of images and their rows. None means workers if there are several batches."""
        if n_workers is None:
            n_workers = min(MAX_WORKERS, cpu_count(), (len(self) - 1) // size) if _forks() else 0
        loader = torch.utils.data.DataLoader(
            self, size, shuffle, num_workers=n_workers, collate_fn=_collate
        )
        for batch in loader:
            if isinstance(batch, str):
                raise ValueError(batch)
            yield batch


def _forks() -> bool:
    """Other workers import the user's script again, which fails unless it guards its main code."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    return (chosen or multiprocessing.get_all_start_methods()[0]) == "fork"


def _collate(items: list[Any]) -> Any:
    complaints = [item for item in items if isinstance(item, str)]
    return complaints[0] if complaints else torch.utils.data.default_collate(items)


def _to_rgb(item: Any) -> Image.Image:
    if isinstance(item, str | os.PathLike):
        with Image.open(os.fspath(item)) as image:
            return _to_rgb(image)
    if not isinstance(item, Image.Image):
        if (pixels := np.asarray(item)).dtype != np.uint8 or pixels.ndim < 2:
            raise ValueError("an array must be uint8, of shape (height, width, channels)")
        item = Image.fromarray(pixels)
    if item.mode.startswith("I;16"):  # convert() would clip it to white
        item = Image.fromarray((np.asarray(item) >> 8).astype(np.uint8))
    return item.convert("RGBA").convert("RGB") if item.mode == "P" else item.convert("RGB")
