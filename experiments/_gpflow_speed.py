"""Both engines against the plain way: the published model evaluated at every score."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from experiments._measure import read_logits, seconds
from experiments._run import Run
from gpcal import GPCalibration, metrics


def main(run: Run) -> None:
    run.output.write_lines("figures.txt", _figures(run.settings.data_dir, run.settings.quick))


def _figures(data_dir: Path, quick: bool) -> Iterator[str]:
    """Fit on 1,000 ImageNet rows (20 if `quick`) and test on 300 others."""
    logits, labels = read_logits(data_dir, "imagenet_val1300_resnet50")
    order = np.random.default_rng(0).permutation(len(labels))
    fit, test = (
        (logits[rows], labels[rows]) for rows in (order[: 20 if quick else 1000], order[1000:])
    )
    GPCalibration.published(logits=True).fit(logits[:9, :2], labels[:9] % 2)  # start TensorFlow

    baseline = None
    for name, calibrator, repeats in [
        ("plain GPflow", GPCalibration.published(logits=True, exact=True), 1),
        ("published()", GPCalibration.published(logits=True), 1),
        ("default", GPCalibration(logits=True), 3),
    ]:
        time = seconds(partial(calibrator.fit, *fit), repeats)
        loss = metrics.log_loss(test[1], calibrator.predict_proba(test[0]))
        baseline = baseline or (time, loss)
        yield (
            f"{name}: {baseline[0] / time:,.0f} x as fast ({time:.3g} s, {calibrator.n_iter_} "
            f"steps), {loss / baseline[1]:.4f} x the log-loss ({loss:.4f})"
        )
