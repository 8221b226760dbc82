"""The `TrainedCNN` estimator."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from classifiers._cnn import _architectures, _preprocessing
from classifiers._cnn._images import Images
from classifiers._cnn._network import Network, progress_bar, run_network
from classifiers._cnn._pretrained import load_module
from classifiers._cnn._recipes import TEXT_RECIPES, Recipe, recipe_for
from classifiers._cnn._torch import choose_device, torch
from classifiers._cnn._training import Training, read_checkpoint
from classifiers._utils import Floats, PathLike, check_count, draw_seed
from gpcal import metrics


class TrainedCNN(Network):
    """A network of Kängsepp's thesis, trained by its recipe.

    `X` is a uint8 array of shape (n, height, width, 3) or, for fine-tuning, as in `PretrainedCNN`.

    Parameters
    ----------
    name : str
        "resnet110", "resnet110-sd", "resnet152-sd", "densenet40", "wide-resnet32" or
        "resnet50-finetuned".
    depth, epochs, batch_size : int, optional
        For another member of the family. The schedule stretches with `epochs`.
    weights : "pretrained", path or None
        Where fine-tuning starts.
    checkpoint : path, optional
        A file written after each epoch, from which `fit` resumes.
    device, mixed_precision, n_workers, progress
        As in `PretrainedCNN`.
    random_state : int, NumPy generator or None

    Attributes
    ----------
    module_ : torch.nn.Module
    history_ : list of dict
        Each epoch's `rate` and `loss`, and `validation_loss` and `validation_error` if measured.

    Notes
    -----
    Training is by SGD with Nesterov momentum, from a rate of 0.1.

    | name | epochs | the rate drops at | also |
    | --- | --- | --- | --- |
    | resnet110 | 200 | 80, 150 | per-pixel normalisation |
    | resnet110-sd | 500 | 250, 375 | |
    | resnet152-sd | 50 | 30, 35 | no augmentation; a rate of 0.04 in the first epoch |
    | densenet40 | 300 | 150, 225 | batches of 64 |
    | wide-resnet32 | 200 | 60, 120, 160 | |
    | resnet50-finetuned | up to 250 | never | a rate of 1e-4; stops after 10 idle epochs |

    The thesis's results come from the repository markus93/NN_calibration, so the recipes follow
    that where it differs from the text:

    - The wide network multiplies its rate by 0.2 at each drop, and has no weight decay. The others
      have Keras's `l2(1e-4)`, which is a decay of 2e-4 in PyTorch.
    - ResNet-110 activates before its convolutions, and has 1×1 projections.
    - Stochastic depth has no ReLU after the sum. With ten classes, "resnet110-sd" also divides its
      rate by 1 + steps / 10,000. It keeps the last epoch, as DenseNet does.
    - Fine-tuning adds a dense layer of 1,024 units.

    Where the thesis is silent, crops are padded with zeros (by reflection for the wide network),
    the last block survives with a probability of 0.5, and fine-tuning uses batches of 64. A
    checkpoint always resumes with the recipe that began it, and refuses other data or settings.
    """

    def __init__(
        self,
        name: str = "resnet110",
        *,
        depth: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        weights: PathLike | None = "pretrained",
        checkpoint: PathLike | None = None,
        device: str = "auto",
        mixed_precision: bool = False,
        n_workers: int | None = None,
        progress: bool | None = None,
        random_state: Any = 0,
    ) -> None:
        self.name = name
        self.depth = depth
        self.epochs = epochs
        self.batch_size = batch_size
        self.weights = weights
        self.checkpoint = checkpoint
        self.device = device
        self.mixed_precision = mixed_precision
        self.n_workers = n_workers
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, validation: tuple[Any, ArrayLike] | None = None) -> Self:
        """Train by the recipe, resuming from the checkpoint if there is one.

        Parameters
        ----------
        X : list or array of length n
            The images.
        y : array-like of shape (n,)
            The true labels.
        validation : pair of images and labels, optional
            They are scored after each epoch, and fine-tuning stops early by them.

        Returns
        -------
        self
            The fitted estimator.
        """
        classes, labels = np.unique(np.ravel(y), return_inverse=True)
        if len(labels) != len(X):
            raise ValueError(f"X has {len(X)} images and y {len(labels)} labels. Pass one each.")
        seed, device = draw_seed(self.random_state), choose_device(self.device)
        saved = None if self.checkpoint is None else read_checkpoint(self.checkpoint)
        recipe, key = self._choose_recipe(X, labels, seed, saved)

        with torch.random.fork_rng(devices=[]):  # all that is random is drawn on the CPU
            torch.default_generator.manual_seed(seed)
            module, (augment, self.transform_) = self._build(recipe, X, len(classes))
            training = Training(module.to(device), recipe, self.mixed_precision, key)
            if self.checkpoint is not None:
                Path(self.checkpoint).parent.mkdir(parents=True, exist_ok=True)
            if saved is not None:
                training.resume(saved)
            images, validate = (
                Images(X, augment),
                partial(self._validate, module, validation, classes),
            )
            epochs = {"initial": len(training.history), "total": recipe.epochs}
            with progress_bar(self.progress, unit="epoch", **epochs) as bar:
                while not training.finished:
                    epoch = np.random.default_rng([seed, len(training.history)])
                    torch.default_generator.manual_seed(draw_seed(epoch))
                    batches = images.batches(self._batch_size, self.n_workers, shuffle=True)
                    training.run_epoch(batches, torch.from_numpy(labels), validate)
                    if self.checkpoint is not None:
                        training.save(self.checkpoint)
                    bar.set_postfix(training.history[-1], refresh=False)
                    bar.update()
        if training.best is not None:
            module.load_state_dict(training.best)
        self.module_, self.history_ = module, training.history
        self.classes_, self.device_ = classes, str(device)
        return self

    def predict_logits(self, X: Any) -> Floats:
        """Run the trained network.

        Parameters
        ----------
        X : list or array of length n
            The images.

        Returns
        -------
        float32 array of shape (n, K)
            Logits, in the order of `classes_`.
        """
        check_is_fitted(self, "module_")
        return self._logits(self.module_, X, self.progress)

    def _choose_recipe(self, X: Any, labels: Any, seed: int, saved: Any) -> tuple[Recipe, str]:
        """The recipe and the run's key. A checkpoint goes on with the recipe that began it."""
        for recipe in (recipe_for(self.name, labels.max(initial=0) + 1), TEXT_RECIPES[self.name]):
            if self.epochs is not None:
                recipe = recipe.lasting(check_count("epochs", self.epochs))
            self._batch_size = check_count("batch_size", self.batch_size or recipe.batch_size)
            key = _fingerprint((recipe, self.depth, self._batch_size, seed), X, labels)
            if saved is None or saved.get("key") == key:
                return recipe, key
        raise ValueError(f"{self.checkpoint} is from other data or settings. Choose another path.")

    def _build(self, recipe: Recipe, X: Any, n_classes: int) -> tuple[Any, tuple[Any, Any]]:
        depth = check_count("depth", self.depth or recipe.depth)
        if not recipe.family.startswith("imagenet"):
            module = _architectures.build(recipe.family, depth, n_classes)
            return module, _preprocessing.for_small_images(X, recipe)
        module = load_module(f"resnet{depth}", self.weights)
        module.reset_classifier(n_classes)
        if recipe.family == "imagenet-dense":
            hidden = torch.nn.Linear(module.num_features, 1024)
            module.fc = torch.nn.Sequential(
                hidden, torch.nn.ReLU(), torch.nn.Linear(1024, n_classes)
            )
        return module, _preprocessing.for_photos()

    def _logits(self, module: Any, X: Any, progress: bool | None) -> Floats:
        batches = Images(X, self.transform_).batches(self._batch_size, self.n_workers)
        return run_network(module, batches, len(X), self.mixed_precision, progress)

    def _validate(self, module: Any, validation: Any, classes: Any) -> dict[str, float]:
        if validation is None:
            return {}
        logits = self._logits(module, validation[0], progress=False).astype(float)
        pair = np.ravel(validation[1]), softmax(logits, axis=1)
        return {
            "validation_loss": metrics.log_loss(*pair, classes=classes),
            "validation_error": metrics.error_rate(*pair, classes=classes),
        }


def _fingerprint(settings: object, X: Any, labels: Any) -> str:
    digest = hashlib.sha256(repr((settings, labels.tolist())).encode())
    for item in list(X[:: 1 + len(X) // 1000]):
        is_path = isinstance(item, str | Path)
        digest.update(Path(item).name.encode() if is_path else np.asarray(item).tobytes())
    return digest.hexdigest()
