"""The memory of `fit_batches` on large dense outputs, and the time of the torch module."""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from experiments._measure import in_turns, ratio, read_logits, resample, run_process
from experiments._run import Run
from gpcal import GPCalibration

# The shape of a batch, its class axis, and the number of batches.
LOADERS = {
    "500 images of 19 x 512 x 1,024": ((2, 19, 512, 1024), 1, 250),
    "100,000 tokens of 50,257 classes": ((2, 500, 50_257), 2, 100),
}
MODULE_INPUTS = {"kangsepp_cifar10_resnet110": 500_000, "imagenet_val1300_resnet50": 5000}


def main(run: Run) -> None:
    run.output.write_lines("figures.txt", _figures(run))


def _figures(run: Run) -> Iterator[str]:
    import torch

    for name, (*_, n_batches) in (
        LOADERS.items() if not run.settings.quick else list(LOADERS.items())[:1]
    ):
        call = ["-m", __name__, name]
        (_, held), (time, peak) = (
            run_process([*call, str(n)]) for n in (0, 1 if run.settings.quick else n_batches)
        )
        yield f"{name}: {(peak - held) / 1e9:.2f} GB beyond one batch, in {time:.0f} s"
    for name, n_rows in MODULE_INPUTS.items():
        logits, labels = read_logits(run.settings.data_dir, name)
        module = GPCalibration(logits=True).fit(logits[:5000], labels[:5000]).to_torch()
        scores = torch.tensor(
            resample((logits, labels), n_rows // 100 if run.settings.quick else n_rows)[0]
        )
        forms = {"module": module} | (
            {} if run.settings.quick else {"compiled module": torch.compile(module)}
        )
        for form, own in forms.items():
            times = in_turns([partial(own, scores), partial(torch.log_softmax, scores, 1)], 7)
            yield ratio(
                "{} on {:,} x {:,}".format(form, *scores.shape), times[0], times[1], "log_softmax"
            )


def _fit_simulated(name: str, n_batches: int) -> None:
    """With no batch to fit, the process only holds one."""
    (shape, axis, _), rng = LOADERS[name], np.random.default_rng(0)
    logits = np.empty(shape, np.float32)

    def batch() -> tuple[Any, Any]:
        rng.standard_normal(dtype=np.float32, out=logits)
        np.multiply(logits, 4, out=logits)
        labels = logits.argmax(axis)
        return logits, np.where(rng.random(labels.shape) < 0.2, np.roll(labels, 1), labels)

    batch()
    if n_batches:
        with warnings.catch_warnings(action="ignore"):
            GPCalibration(logits=True, class_axis=axis).fit_batches(
                batch() for _ in range(n_batches)
            )


if __name__ == "__main__":
    _fit_simulated(sys.argv[1], int(sys.argv[2]))
