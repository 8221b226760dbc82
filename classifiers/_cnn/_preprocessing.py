"""The thesis's normalisation and augmentation."""

from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from classifiers._cnn._recipes import Recipe
from classifiers._cnn._torch import timm, torch, torchvision

transforms = torchvision.transforms
PADDING = 4


class Standardise:
    """Subtract the training images' mean and divide by their deviation, per channel or pixel."""

    def __init__(self, images: Any, per_pixel: bool) -> None:
        if getattr(images, "dtype", None) != np.uint8 or images.ndim != 4 or images.shape[3] != 3:
            raise ValueError("X must be a uint8 array of shape (n, height, width, 3).")
        moments = np.zeros((2, *images.shape[1:]))
        for rows in gen_batches(len(images), max(1, 2**22 // images[0].size)):
            block = images[rows] / 255
            moments += np.stack([block.sum(axis=0), (block**2).sum(axis=0)]) / len(images)
        mean, square = moments if per_pixel else moments.mean(axis=(1, 2), keepdims=True)
        deviation = np.sqrt(np.maximum(square - mean**2, 1e-6))
        self.mean, self.deviation = (
            torch.tensor(np.stack([mean, deviation])).float().permute(0, 3, 1, 2)
        )

    def __call__(self, image: Any) -> Any:
        return (transforms.functional.to_tensor(image) - self.mean) / self.deviation


def for_small_images(images: Any, recipe: Recipe) -> tuple[Any, Any]:
    """The transforms for training and for testing."""
    standardise = Standardise(images, recipe.per_pixel)
    if recipe.padding is None:
        return standardise, standardise
    crop = transforms.RandomCrop(images.shape[1:3], PADDING, padding_mode=recipe.padding)
    return transforms.Compose([standardise, crop, transforms.RandomHorizontalFlip()]), standardise


def for_photos() -> tuple[Any, Any]:
    """Likewise: the shorter side becomes 256 pixels, of which 224 are kept."""
    statistics = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    scale, finish = (
        transforms.Resize(256),
        [transforms.ToTensor(), transforms.Normalize(*statistics)],
    )
    training = [scale, transforms.RandomCrop(224), transforms.RandomHorizontalFlip(), *finish]
    return transforms.Compose(training), transforms.Compose(
        [scale, transforms.CenterCrop(224), *finish]
    )
