"""What pretrained and trained networks share: running batches through a module."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from scipy.special import softmax
from tqdm.auto import tqdm

from classifiers._base import Classifier
from classifiers._cnn._torch import autocast, choose_device, explaining_memory, torch
from classifiers._utils import Floats


class Network(Classifier):
    @abstractmethod
    def predict_logits(self, X: Any) -> Floats:
        """Predict logits, for a calibrator with `logits=True`.

        Parameters
        ----------
        X : list or array of length n
            The images.

        Returns
        -------
        float32 array of shape (n, K)
            Logits, in the order of `classes_`.
        """

    def predict_proba(self, X: Any) -> Floats:
        """Predict the softmax of the logits.

        Parameters
        ----------
        X : list or array of length n
            The images.

        Returns
        -------
        ndarray of shape (n, K)
            Probabilities, in the order of `classes_`.
        """
        return softmax(self.predict_logits(X).astype(float), axis=1)

    def __getstate__(self) -> dict[str, Any]:
        """The weights are saved from the CPU, so that the pickle opens without a GPU."""
        state = dict(super().__getstate__())
        if state.get("device_", "cpu") != "cpu":
            state["module_"] = deepcopy(state["module_"]).cpu()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "device_" in state:
            device = torch.device("cpu")
            with suppress(ValueError):  # This machine lacks the device.
                device = choose_device(state["device_"])
            state = state | {"module_": state["module_"].to(device), "device_": str(device)}
        super().__setstate__(state)


def progress_bar(progress: bool | None, **counts: Any) -> Any:
    """If `progress` is None, it shows only on a terminal."""
    return tqdm(disable=None if progress is None else not progress, **counts)


@explaining_memory()
def run_network(
    module: Any, batches: Iterable[Any], n_images: int, mixed_precision: bool, progress: bool | None
) -> Floats:
    device, parts = next(module.parameters()).device, []
    module.eval()
    with progress_bar(progress, total=n_images, unit="image") as bar, torch.inference_mode():
        for images, _ in batches:
            with autocast(device, mixed_precision):
                parts.append(module(images.to(device)).float().cpu().numpy())
            bar.update(len(images))
    logits = np.concatenate(parts)
    if not np.isfinite(logits).all():
        raise ValueError("The network overflowed. Check its weights, or turn mixed_precision off.")
    return logits
