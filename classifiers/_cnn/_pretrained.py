"""ImageNet networks from timm and torchvision."""

import os
import pickle
from typing import Any, Self

import numpy as np

from classifiers._cnn._images import Images
from classifiers._cnn._network import Network, run_network
from classifiers._cnn._recipes import IMAGENET_NETWORKS
from classifiers._cnn._torch import choose_device, timm, torch, torchvision
from classifiers._utils import Floats, PathLike, check_count


class PretrainedCNN(Network):
    """A network that is already trained, with its own preprocessing.

    `X` is a list of paths, PIL images or uint8 arrays. The weights load on `fit`, which learns
    nothing, or on the first prediction.

    Parameters
    ----------
    name : str
        One of the papers' networks, such as "resnet50", or any timm name.
    weights : "pretrained", path or None
        Download them, read a state dict or safetensors file, or leave them random.
    device : str
        "auto" is CUDA, MPS or the CPU, whichever is there; `device_` says which.
    mixed_precision : bool
    batch_size : int
    n_workers : int, optional
        Processes that load images; by default up to eight where they can be forked, else none.
    progress : bool, optional
        Whether to show a bar; by default, only on a terminal.
    """

    def __init__(
        self,
        name: str = "resnet50",
        *,
        weights: PathLike | None = "pretrained",
        device: str = "auto",
        mixed_precision: bool = False,
        batch_size: int = 32,
        n_workers: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.name = name
        self.weights = weights
        self.device = device
        self.mixed_precision = mixed_precision
        self.batch_size = batch_size
        self.n_workers = n_workers
        self.progress = progress

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the weights onto the device.

        Parameters
        ----------
        X : ignored
        y : ignored

        Returns
        -------
        self
            The fitted estimator.
        """
        device = choose_device(self.device)
        module = load_module(self.name, self.weights)
        if self.name == "alexnet":
            self.transform_ = torchvision.models.AlexNet_Weights.IMAGENET1K_V1.transforms()
        else:
            self.transform_ = timm.data.create_transform(
                **timm.data.resolve_model_data_config(module)
            )
        self.module_, self.device_ = module.to(device), str(device)
        self.classes_ = np.arange(getattr(module, "num_classes", 1000))
        return self

    def predict_logits(self, X: Any) -> Floats:
        """Run the network, loading it first if need be.

        Parameters
        ----------
        X : list or array of length n
            The images.

        Returns
        -------
        float32 array of shape (n, K)
            Logits, in the order of `classes_`.
        """
        if not hasattr(self, "module_"):
            self.fit()
        size = check_count("batch_size", self.batch_size)
        batches = Images(X, self.transform_).batches(size, self.n_workers)
        return run_network(self.module_, batches, len(X), self.mixed_precision, self.progress)


def load_module(name: str, weights: PathLike | None) -> Any:
    full_name = IMAGENET_NETWORKS.get(name, name.removeprefix("timm/"))
    download = weights == "pretrained"
    if name != "alexnet" and not timm.is_model(full_name):
        raise ValueError(f"There is no network {name!r}. timm.list_models() has the names.")
    try:
        if name == "alexnet":
            module = torchvision.models.alexnet(weights="IMAGENET1K_V1" if download else None)
        else:
            module = timm.create_model(full_name, pretrained=download)
    except (OSError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise OSError(
            f"The weights of {full_name} cannot be had ({cause}). Check the name and the "
            "connection, or pass a file as weights=."
        ) from error
    if weights is not None and not download:
        try:
            module.load_state_dict(_read_weights(os.fspath(weights)))
        except (EOFError, RuntimeError, TypeError, pickle.UnpicklingError) as error:
            raise ValueError(
                f"{weights} holds no weights of {full_name}. Pass its state dict, saved by "
                "torch.save or as safetensors."
            ) from error
    return module


def _read_weights(path: str) -> Any:
    if path.endswith(".safetensors"):
        from safetensors.torch import load_file

        return load_file(path)
    content = torch.load(path, map_location="cpu", weights_only=True)  # runs no code
    return content.get("state_dict", content) if isinstance(content, dict) else content
