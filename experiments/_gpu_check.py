"""Run each path that can use a GPU, and compare its result and its time with the CPU's."""

import multiprocessing
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_sample_images

import classifiers
import gpcal
from experiments._run import Run
from experiments._tables import Table

NO_DRIVER = "No NVIDIA driver offers a GPU to {}. Check nvidia-smi and CUDA_VISIBLE_DEVICES."


class Skipped(Exception):
    """A check cannot run on this machine."""


class Check(NamedTuple):
    # Given a device and whether it is the reference, it prepares work that returns probabilities.
    prepare: Callable[[str, bool], Callable[[], Any]]
    tolerance: float


def main(run: Run) -> None:
    rows: dict[str, dict[str, str]] = {}
    for library in CHECKS:  # A process each, so that a crash or a full GPU costs one library.
        print(f"Checking {library}", flush=True)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                rows |= process.submit(
                    _check_library, library, run.settings.options["device"]
                ).result()
            except (ImportError, Skipped) as error:
                rows[library] = {"Result": f"skipped: {error}"}
            except RuntimeError as error:
                rows[library] = {"Result": f"failed: {error}"}
    columns = ["Device", "Largest difference", "Speed / CPU", "Result"]
    cells = pd.DataFrame(rows.values(), list(rows), columns).fillna("-")
    run.output.write_results(cells.rename_axis("check").reset_index(), [Table("GPU check", cells)])
    if failed := [name for name, row in rows.items() if row["Result"].startswith("failed")]:
        raise ValueError(f"These checks failed: {'; '.join(failed)}. Use the CPU for them.")
    if cells["Device"].isin(["cpu", "-"]).all():
        print("No GPU was found or asked for, so nothing ran on one.")


def _check_library(library: str, wanted: str) -> dict[str, dict[str, str]]:
    find_gpu, checks = CHECKS[library]
    device = "cpu" if wanted == "cpu" else find_gpu()
    return {name: _compare(check, device) for name, check in checks.items()}


def _compare(check: Check, device: str) -> dict[str, str]:
    results, seconds = [], []
    try:
        for work in (check.prepare("cpu", True), check.prepare(device, False)):
            work()  # The first call loads kernels and traces graphs.
            start = perf_counter()
            results.append(work())
            seconds.append(perf_counter() - start)
    except (ImportError, Skipped) as error:
        return {"Result": f"skipped: {error}"}
    except Exception as error:  # Reporting it is the purpose.
        return {"Device": device, "Result": f"failed: {error!r}"}
    difference = np.abs(results[1] - results[0]).max()
    return {
        "Device": device,
        "Largest difference": f"{difference:.1e}",
        "Speed / CPU": f"{seconds[0] / seconds[1]:.2f}",
        "Result": "passed" if difference <= check.tolerance else f"failed: over {check.tolerance}",
    }


def _photos(size: int) -> tuple[Any, Any]:
    """32 crops of scikit-learn's two photos, each labelled by its photo."""
    photos = np.array(load_sample_images().images)
    crops = [photos[k % 2, 6 * k : 6 * k + size, 12 * k : 12 * k + size] for k in range(32)]
    return np.array(crops), np.arange(32) % 2


def _logits(n_rows: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    truth = 2 * rng.normal(size=(n_rows, 10))
    return 2 * truth, (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)


def _pretrained(device: str, is_reference: bool, mixed: bool = False) -> Callable[[], Any]:
    options: dict[str, Any] = {"device": device, "mixed_precision": mixed and not is_reference}
    try:
        network = classifiers.PretrainedCNN("resnet18.a1_in1k", **options).fit()
    except OSError as error:  # The weights cannot be downloaded.
        raise Skipped(error) from error
    return partial(network.predict_proba, _photos(224)[0])


def _training(device: str, is_reference: bool, mixed: bool = False) -> Callable[[], Any]:
    """Three epochs: in one go for the reference, else on the device, the CPU and the device."""
    from classifiers._cnn._training import Training

    images, labels = _photos(32)
    stages = {3: "cpu"} if is_reference else {1: device, 2: "cpu", 3: device}
    network = classifiers.TrainedCNN(depth=8, epochs=3, batch_size=16, n_workers=0)
    network.set_params(mixed_precision=mixed and not is_reference, progress=False)

    def work() -> Any:
        with tempfile.TemporaryDirectory() as folder:
            for last, where in stages.items():
                stop = property(partial(lambda last, run: len(run.history) >= last, last))
                with patch.object(Training, "finished", stop):
                    network.set_params(device=where, checkpoint=Path(folder, "run.pt"))
                    network.fit(images, labels)
        return network.predict_proba(images)

    return work


def _torch_module(device: str, is_reference: bool) -> Callable[[], Any]:
    import torch

    logits, labels = _logits(100_000)
    calibrator = gpcal.GPCalibration(logits=True).fit(logits[:1000], labels[:1000])
    module, scores = calibrator.to_torch().to(device), torch.tensor(logits).float().to(device)
    return lambda: module(scores).exp().cpu().numpy()


def _xgboost(device: str, is_reference: bool) -> Callable[[], Any]:
    X, y = load_digits(return_X_y=True)
    return lambda: classifiers.XGBoost(30, device=device).fit(X, y).predict_proba(X)


def _gpflow(device: str, is_reference: bool) -> Callable[[], Any]:
    tensorflow, (logits, labels) = _tensorflow(), _logits(500)

    def work() -> Any:
        # Thirty steps do not converge, and the fit says so.
        with tensorflow.device(f"/{device.upper()}:0"), warnings.catch_warnings(action="ignore"):
            calibrator = gpcal.GPCalibration.published(logits=True, max_iter=30)
            return calibrator.fit(logits, labels).predict_proba(logits)

    return work


def _tensorflow() -> Any:
    import_module("gpcal.gpflow")  # first, so that TensorFlow starts quietly
    return import_module("tensorflow")


def _torch_gpu() -> str:
    import torch

    if torch.cuda.is_available() or torch.backends.mps.is_available():
        return "cuda" if torch.cuda.is_available() else "mps"
    if not torch.backends.cuda.is_built():
        raise Skipped("This build of PyTorch has no CUDA, and finds no GPU of Apple's.")
    raise Skipped(NO_DRIVER.format(f"PyTorch's CUDA {torch.version.cuda}"))


def _xgboost_gpu() -> str:
    import xgboost

    if (device := classifiers.XGBoost(1).fit(np.eye(2), [0, 1]).device_) != "cpu":
        return device
    if not xgboost.build_info()["USE_CUDA"]:
        raise Skipped("This build of XGBoost has no CUDA. Replace xgboost-cpu with xgboost.")
    raise Skipped(NO_DRIVER.format("XGBoost's CUDA"))


def _tensorflow_gpu() -> str:
    if obstacles := gpcal.gpflow.gpu_obstacles():
        raise Skipped(" ".join(obstacles))
    return "gpu"


# The tolerances allow for TF32 and half precision, and for their growth in a few steps of a fit.
CHECKS: dict[str, tuple[Callable[[], str], dict[str, Check]]] = {
    "PyTorch": (
        _torch_gpu,
        {
            "pretrained CNN": Check(_pretrained, 0.01),
            "pretrained CNN, mixed precision": Check(partial(_pretrained, mixed=True), 0.1),
            "training with a resume": Check(_training, 0.02),
            "training with a resume, mixed precision": Check(partial(_training, mixed=True), 0.1),
            "torch module": Check(_torch_module, 1e-4),
        },
    ),
    "XGBoost": (_xgboost_gpu, {"XGBoost fit": Check(_xgboost, 0.1)}),
    "TensorFlow": (_tensorflow_gpu, {"GPflow fit": Check(_gpflow, 0.01)}),
}
